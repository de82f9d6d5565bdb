// Package marker keeps results apart from markers, which are the rows that have no members but "@partial", "@window"
// and "@id".
package marker

import (
	"bytes"
	"encoding/json/jsontext"
)

// Escape returns the JSON object row itself, unless a reader would take it for a marker. It then returns a copy with
// "_" in front of each name. It parses no further than the first member of an ordinary row.
func Escape(row []byte) []byte {
	if !mayStartLikeMarker(row) {
		return row
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(row),
		jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	_, _ = decoder.ReadToken() // it is "{"
	escaped, isPartial := []byte("{"), false
	for decoder.PeekKind() != '}' {
		token, err := decoder.ReadToken()
		name := token.String()
		if err != nil || name != "@partial" && name != "@window" && name != "@id" {
			return row
		}
		value, err := decoder.ReadValue()
		if err != nil {
			return row
		}
		isPartial = isPartial || name == "@partial" && value.Kind() == 't'
		escaped = append(append(append(escaped, `"_`+name+`":`...), value...), ',')
	}
	if !isPartial {
		return row
	}
	escaped[len(escaped)-1] = '}'
	return escaped
}

// mayStartLikeMarker reports whether row is an object whose first name begins with "@" or with an escape.
func mayStartLikeMarker(row []byte) bool {
	start := bytes.IndexByte(row, '"') + 1
	return start > 0 && start < len(row) && (row[start] == '@' || row[start] == '\\') &&
		string(bytes.TrimSpace(row[:start-1])) == "{"
}
