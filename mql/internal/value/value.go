// Package value operates on JSON values in their encoded form, without decoding or allocating: it iterates over them,
// reads their numbers and text, and defines MQL's equality and order.
package value

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/mantid-io/mantid/internal/varint"
)

// MaxDepth bounds the nesting of events, conditions and paths.
const MaxDepth = 64

// Value is one valid JSON value, with no surrounding white space. Null and an absent value are both nil.
type Value []byte

// True and False are the boolean values.
var (
	True  = Value("true")
	False = Value("false")
)

// IsTruthy reports whether v is neither null nor false.
func (v Value) IsTruthy() bool { return len(v) > 0 && v[0] != 'f' }

// Holds reports whether v is true as a condition. Logs write a flag in many ways, so 0, "0", "false" and "" are not.
func (v Value) Holds() bool {
	switch v.Kind() {
	case Number:
		return v.Float() != 0
	case String:
		return len(v) > len(`""`) && string(v) != `"0"` && !bytes.EqualFold(v, []byte(`"false"`))
	}
	return v.IsTruthy()
}

// FromBool returns [True] or [False].
func FromBool(b bool) Value {
	if b {
		return True
	}
	return False
}

// Quote returns s as a JSON string.
func Quote(s string) Value {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(s) // a string always encodes
	return slices.Clip(bytes.TrimSpace(buf.Bytes()))
}

// AppendJSON appends v, or "null" if v is nil.
func (v Value) AppendJSON(dst []byte) []byte {
	if len(v) == 0 {
		return append(dst, "null"...)
	}
	return append(dst, v...)
}

// AppendKey appends a member's key and colon to the unclosed object in dst.
func AppendKey(dst []byte, quoted Value) []byte {
	if dst[len(dst)-1] != '{' {
		dst = append(dst, ',')
	}
	return append(append(dst, quoted...), ':')
}

// AppendUnclosed appends object without its closing brace, so that more members can follow.
func AppendUnclosed(dst, object []byte) []byte {
	dst = append(dst, object[:len(object)-1]...)
	for IsSpace(dst[len(dst)-1]) {
		dst = dst[:len(dst)-1]
	}
	return dst
}

// Decode reads a value that [varint.AppendBytes] wrote. It validates the JSON, which no other function here does.
func Decode(d *varint.Decoder) Value {
	v := Value(d.ReadBytes())
	if len(v) == 0 {
		return nil
	}
	if !json.Valid(v) || IsSpace(v[0]) || IsSpace(v[len(v)-1]) || v[0] == 'n' {
		d.Fail()
		return nil
	}
	return v
}
