package mask

import (
	"bytes"
	"encoding/hex"
)

// This file finds the secrets in percent-encoded text, by scanning its decoded form.

// maxEncodingDepth bounds the number of times that a text is decoded.
const maxEncodingDepth = 4

// decodeByte returns the byte that text begins with in a URL's query, and the length of its encoding.
func decodeByte(text []byte) (c byte, length int) {
	var decoded [1]byte
	switch {
	case text[0] == '+':
		return ' ', 1
	case text[0] == '%' && len(text) >= len("%20"):
		if _, err := hex.Decode(decoded[:], text[1:len("%20")]); err == nil {
			return decoded[0], len("%20")
		}
	}
	return text[0], 1
}

// appendDecoded appends the decoded form of text. A "%" that begins no escape is kept.
func appendDecoded(dst, text []byte) []byte {
	copied := 0
	for i, c := range text {
		if c != '%' && c != '+' {
			continue
		}
		decoded, length := decodeByte(text[i:])
		dst = append(append(dst, text[copied:i]...), decoded)
		copied = i + length
	}
	return append(dst, text[copied:]...)
}

// decodeName returns name without any level of percent-encoding.
func decodeName(name []byte) []byte {
	for depth := 0; depth < maxEncodingDepth && bytes.IndexByte(name, '%') >= 0; depth++ {
		name = appendDecoded(nil, name)
	}
	return name
}

// addEncodedSecrets records the ranges of text whose decoded form is a secret.
func (s *textScanner) addEncodedSecrets(text []byte) {
	if s.encodingDepth == maxEncodingDepth {
		return
	}
	if s.decoder == nil {
		s.decoder = &textScanner{rules: s.rules, encodingDepth: s.encodingDepth + 1}
	}
	s.decoded = appendDecoded(s.decoded[:0], text)
	if bytes.Equal(s.decoded, text) {
		return
	}
	// index in text corresponds to decodedIndex in s.decoded.
	index, decodedIndex := 0, 0
	advance := func(decodedEnd int) {
		for ; decodedIndex < decodedEnd; decodedIndex++ {
			_, length := decodeByte(text[index:])
			index += length
		}
	}
	secrets := s.decoder.find(s.decoded)
	sortReplacements(secrets)
	for _, secret := range secrets {
		advance(secret.start)
		start := index
		advance(secret.end)
		// A "+" may be part of a token in base64, and "%20" is part of a value whose "=" is not encoded.
		isParameter := hasSuffixFold(text[:start], "=")
		for hasPrefix(text[index:], "+") || isParameter && hasPrefix(text[index:], "%20") {
			advance(findTokenEnd(s.decoded, decodedIndex+1))
		}
		s.addSecret(text, start, index)
	}
}
