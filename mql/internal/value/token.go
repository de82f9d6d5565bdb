package value

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// The functions named End validate one token. They return the index after it, or else the bitwise complement of the
// index of the error, which is negative.

const everyByte, highBits = 0x0101010101010101, 0x8080808080808080

// stringStops sets the high bit of the first of w's bytes that is a quote, a backslash or a control character. It may
// also set the bits of later bytes.
func stringStops(w uint64) uint64 {
	// Flipping bit 1 puts the quote, 0x22, just above the control characters.
	return (((w ^ 0x02*everyByte) - 0x21*everyByte) | ((w ^ '\\'*everyByte) - everyByte)) &^ w & highBits
}

// ASCIIStops sets the high bit of the first of w's bytes that is a quote, a backslash, a control character or not
// ASCII.
func ASCIIStops(w uint64) uint64 {
	return (((w ^ 0x02*everyByte) - 0x21*everyByte) | ((w ^ '\\'*everyByte) - everyByte) | w) & highBits
}

// NonDigits sets the high bit of the first of w's bytes that is not a digit.
func NonDigits(w uint64) uint64 {
	return ((w - '0'*everyByte) | (w + (0x7f-'9')*everyByte) | w) & highBits
}

// StringEnd validates the rest of a string from index i, which must not be inside an escape.
func StringEnd(b []byte, i int) int {
	for i < len(b) {
		if i+8 <= len(b) {
			plainBytes := bits.TrailingZeros64(stringStops(binary.LittleEndian.Uint64(b[i:]))) >> 3
			i += plainBytes
			if plainBytes == 8 {
				continue
			}
		}
		switch c := b[i]; {
		case c == '"':
			return i + 1
		case c < ' ':
			return ^i
		case c != '\\':
			i++
		case i+1 < len(b) && unescaped[b[i+1]] != 0:
			i += 2
		case i+5 < len(b) && b[i+1] == 'u' && parseHexRune(b[i+2:]) >= 0:
			i += 6
		default:
			return ^(i + 1)
		}
	}
	return ^i
}

// ScalarEnd validates the number, boolean or null that begins at i.
func ScalarEnd(b []byte, i int) int {
	switch rest := b[i:]; {
	case bytes.HasPrefix(rest, []byte("true")) || bytes.HasPrefix(rest, []byte("null")):
		return i + 4
	case bytes.HasPrefix(rest, []byte("false")):
		return i + 5
	}
	return NumberEnd(b, i)
}

// NumberEnd validates the number that begins at i.
func NumberEnd(b []byte, i int) int {
	if b[i] == '-' {
		i++
	}
	switch {
	case i == len(b) || b[i]-'0' > 9:
		return ^i
	case b[i] == '0':
		return fractionEnd(b, i+1)
	}
	return NumberEndFrom(b, i)
}

// NumberEndFrom validates the rest of a number from index i, which is in or just after an integer part other than 0.
func NumberEndFrom(b []byte, i int) int { return fractionEnd(b, skipDigits(b, i)) }

// fractionEnd validates the fraction and the exponent, if any, that begin at i.
func fractionEnd(b []byte, i int) int {
	if uint(i) < uint(len(b)) && b[i] == '.' {
		i = digitsEnd(b, i+1)
	}
	if uint(i) < uint(len(b)) && b[i]|0x20 == 'e' {
		i++
		if i < len(b) && (b[i] == '+' || b[i] == '-') {
			i++
		}
		i = digitsEnd(b, i)
	}
	return i
}

// digitsEnd validates a run of one or more digits.
func digitsEnd(b []byte, start int) int {
	i := skipDigits(b, start)
	if i == start {
		return ^i
	}
	return i
}

func skipDigits(b []byte, i int) int {
	for i < len(b) && b[i]-'0' <= 9 {
		i++
	}
	return i
}
