package mask

import (
	"bytes"
	"encoding/json"
)

// Python prints lists and dictionaries almost as JSON. Rewritten byte for byte, they are masked by the same rules.

// maskPythonLiterals masks the lists, tuples and dictionaries with single-quoted strings that text holds.
func (f *Finder) maskPythonLiterals(text []byte) (_ []byte, isChanged bool) {
	if f.embeddingDepth == maxEmbeddingDepth || bytes.IndexByte(text, '\'') < 0 {
		return text, false
	}
	var secrets []Replacement
	for start := 0; ; start += len(f.rewritten) {
		offset := bytes.IndexAny(text[start:], "[{(")
		if offset < 0 {
			break
		}
		start += offset
		var isComplete bool
		f.rewritten, isComplete = appendPythonAsJSON(f.rewritten[:0], text[start:])
		if !isComplete || !json.Valid(f.rewritten) {
			continue
		}
		for _, r := range f.getEmbeddedFinder().Find(f.rewritten) {
			r.start, r.end = start+r.start, start+r.end
			if text[r.start] != '"' {
				r.text = bytes.Map(swapQuote, r.text)
			}
			secrets = append(secrets, r)
		}
	}
	if len(secrets) == 0 {
		return text, false
	}
	return ApplyReplacements(nil, text, secrets), true
}

// appendPythonAsJSON appends the literal that opens text, with one byte for each of its own. It stops after the first
// byte that no literal has there.
func appendPythonAsJSON(dst, text []byte) (_ []byte, isComplete bool) {
	for depth := 0; len(dst) < len(text); {
		rest := text[len(dst):]
		switch c := rest[0]; {
		case c == '\'' || c == '"':
			for _, b := range rest[:min(findClosingQuote(rest, 0, 0)+1, len(rest))] {
				if c == '\'' {
					b = byte(swapQuote(rune(b)))
				}
				dst = append(dst, b)
			}
		case c == '(' || c == '[':
			dst, depth = append(dst, '['), depth+1
		case c == ')' || c == ']':
			dst, depth = append(dst, ']'), depth-1
		case c == '{':
			dst, depth = append(dst, c), depth+1
		case c == '}':
			dst, depth = append(dst, c), depth-1
		case hasPrefix(rest, "b'") || hasPrefix(rest, "u'"):
			dst = append(dst, ' ')
		case hasPrefix(rest, "None"):
			dst = append(dst, "null"...)
		case hasPrefix(rest, "True"):
			dst = append(dst, "true"...)
		case hasPrefix(rest, "False"):
			dst = append(dst, "false"...)
		case isLetter(c):
			return append(dst, c), false
		default:
			dst = append(dst, c)
		}
		if depth == 0 {
			return dst, true
		}
	}
	return dst, false
}

func swapQuote(r rune) rune {
	switch r {
	case '"':
		return '\''
	case '\'':
		return '"'
	}
	return r
}
