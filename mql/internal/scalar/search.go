package scalar

import (
	"bytes"

	"github.com/mantid-io/mantid/mql/internal/value"
)

// stringSeparator is in no UTF-8 text, so no search finds a text that spans two strings.
const stringSeparator = 0xff

// AppendFoldedStrings appends each string value in event, at any depth, in lower case. It leaves out the keys.
func AppendFoldedStrings(dst []byte, event value.Value, buf *[]byte) []byte {
	for {
		start := bytes.IndexByte(event, '"')
		if start < 0 {
			return dst
		}
		end := value.SkipString(event, start)
		if event[value.SkipSpace(event, end)] != ':' {
			dst = append(value.AppendLower(dst, event[start:end].Unquote(buf)), stringSeparator)
		}
		event = event[end:]
	}
}

func bindSearch(constants []value.Value) (Binding, *ArgumentError) {
	folded := value.AppendLower(nil, []byte(getConstantText(constants[0])))
	if len(folded) == 0 {
		return Binding{}, newArgumentError(0, "the text to search for is empty")
	}
	return Binding{Substrings: [][]byte{folded}, Evaluate: func(_ *Context, args []Arg) value.Value {
		return value.FromBool(bytes.Contains(args[1].Text, folded))
	}}, nil
}
