package value

import (
	"bytes"
	"unicode/utf16"
	"unicode/utf8"
)

// HasValidUnicode reports whether JSON is UTF-8, and has no escape that is half a surrogate pair. Strict parsers
// refuse both.
func HasValidUnicode(data []byte) bool { return utf8.Valid(data) && findLoneSurrogate(data) < 0 }

// ReplaceInvalidUnicode returns a copy of JSON with U+FFFD for each invalid byte and each lone surrogate.
func ReplaceInvalidUnicode(data []byte) []byte {
	data = bytes.Map(func(r rune) rune { return r }, data)
	for rest := data; ; {
		i := findLoneSurrogate(rest)
		if i < 0 {
			return data
		}
		rest = rest[i+copy(rest[i:], `\ufffd`):]
	}
}

// findLoneSurrogate returns the index of the first escape that is half a surrogate pair, or -1.
func findLoneSurrogate(data []byte) int {
	for i := 0; i < len(data); i += 2 {
		offset := bytes.IndexByte(data[i:], '\\')
		if offset < 0 {
			break
		}
		i += offset
		if r := readEscapedRune(data[i:]); utf16.IsSurrogate(r) {
			if utf16.DecodeRune(r, readEscapedRune(data[i+6:])) == utf8.RuneError {
				return i
			}
			i += 6
		}
	}
	return -1
}

// readEscapedRune returns the code unit of the \u escape that text begins with, or -1.
func readEscapedRune(text []byte) rune {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return -1
	}
	return parseHexRune(text[2:])
}
