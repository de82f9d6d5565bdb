package value

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Unquote returns the characters of a string. The result is part of v, or of *buf if v has escapes.
// It replaces encoding/json because matching must not allocate.
func (v Value) Unquote(buf *[]byte) []byte {
	s := v[1 : len(v)-1]
	backslash := bytes.IndexByte(s, '\\')
	if backslash < 0 {
		return s
	}
	out := (*buf)[:0]
	for ; backslash >= 0; backslash = bytes.IndexByte(s, '\\') {
		out, s = append(out, s[:backslash]...), s[backslash:]
		if s[1] != 'u' {
			out, s = append(out, unescaped[s[1]]), s[2:]
			continue
		}
		r := parseHexRune(s[2:6])
		s = s[6:]
		if len(s) >= 6 && s[0] == '\\' && s[1] == 'u' {
			if pair := utf16.DecodeRune(r, parseHexRune(s[2:6])); pair != utf8.RuneError {
				r, s = pair, s[6:]
			}
		}
		out = utf8.AppendRune(out, r)
	}
	out = append(out, s...)
	*buf = out
	return out
}

// unescaped maps the letter after a backslash to the character that it denotes, or to 0 if the escape is invalid.
var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// parseHexRune parses four hexadecimal digits, or returns -1.
func parseHexRune(digits []byte) rune {
	var unit [2]byte
	if _, err := hex.Decode(unit[:], digits[:4]); err != nil {
		return -1
	}
	return rune(binary.BigEndian.Uint16(unit[:]))
}

// Text returns the text that ==+, ==~ and sticky samples operate on, which is part of v or of *buf. It follows Java's
// toString, as Mantis does. For null it returns nil.
func (v Value) Text(buf *[]byte) []byte {
	switch v.Kind() {
	case Null:
		return nil
	case String:
		return v.Unquote(buf)
	}
	*buf = v.AppendText((*buf)[:0])
	return *buf
}

// AppendText appends the result of [Value.Text], or "null" for null.
func (v Value) AppendText(dst []byte) []byte {
	switch v.Kind() {
	case String:
		var buf []byte
		return append(dst, v.Unquote(&buf)...)
	case Number:
		return v.appendNumberText(dst)
	case List, Object:
		dst = append(dst, v[0])
		separator := ""
		for c := v.Children(); c.Next(); separator = ", " {
			dst = append(dst, separator...)
			if c.Key != nil {
				dst = append(c.Key.AppendText(dst), '=')
			}
			dst = c.Value.AppendText(dst)
		}
		return append(dst, v[len(v)-1])
	}
	return v.AppendJSON(dst)
}

// AppendLower appends text in lower case.
func AppendLower(dst, text []byte) []byte {
	start := len(dst)
	dst = append(dst, text...)
	for i, c := range text {
		if c >= utf8.RuneSelf {
			dst = dst[:start+i]
			for _, r := range string(text[i:]) {
				dst = utf8.AppendRune(dst, unicode.ToLower(r))
			}
			break
		}
		if c-'A' <= 'Z'-'A' {
			dst[start+i] = c + ('a' - 'A')
		}
	}
	return dst
}
