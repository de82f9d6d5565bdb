package scalar

import (
	"bytes"

	"github.com/mantid-io/mantid/mql/internal/value"
)

// evaluateLogfmtExtract returns the value of the first pair with the key. Words that are no pair are skipped, so the
// pairs may follow a message.
func evaluateLogfmtExtract(c *Context, args []Arg) value.Value {
	text, key := args[0].Text, args[1].Text
	for offset := 0; offset < len(text); offset++ {
		start := offset
		for offset < len(text) && text[offset] > ' ' && text[offset] != '=' {
			offset++
		}
		if offset == len(text) || text[offset] != '=' {
			continue
		}
		isKey := bytes.Equal(text[start:offset], key)
		length, isQuoted := measureLogfmtValue(text[offset+1:])
		found := text[offset+1:][:length]
		switch {
		case isKey && isQuoted && value.StringEnd(found, 1) == length:
			return c.newString(value.Value(found).Unquote(&c.scratch))
		case isKey && isQuoted: // it has an escape that JSON lacks
			return c.newString(found[1 : length-1])
		case isKey:
			return c.newString(found)
		}
		offset += length
	}
	return nil
}

// measureLogfmtValue returns the length of the value that text begins with. One whose quote is not closed is unquoted.
func measureLogfmtValue(text []byte) (length int, isQuoted bool) {
	if len(text) > 0 && text[0] == '"' {
		for i := 1; i < len(text); i++ {
			switch text[i] {
			case '\\':
				i++
			case '"':
				return i + 1, true
			}
		}
		return len(text), false
	}
	for length < len(text) && text[length] > ' ' {
		length++
	}
	return length, false
}
