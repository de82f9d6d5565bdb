package scalar

import (
	"bytes"

	"github.com/mantid-io/mantid/mql/internal/value"
)

const placeholder = "<*>"

// The classes of a byte, as bits.
const (
	digitClass = 1 << iota
	letterClass
	hexClass
)

var byteClasses = func() (classes [256]uint8) {
	for c := byte('0'); c <= '9'; c++ {
		classes[c] = digitClass | hexClass
	}
	for c := byte('a'); c <= 'z'; c++ {
		classes[c] = letterClass
		if c <= 'f' {
			classes[c] |= hexClass
		}
		classes[c-'a'+'A'] = classes[c]
	}
	return classes
}()

func isHexDigit(c byte) bool { return byteClasses[c]&hexClass != 0 }

// countRun returns the length of the run of bytes, at the start of text, that have one of classes.
func countRun(text []byte, classes uint8) (length int) {
	for length < len(text) && byteClasses[text[length]]&classes != 0 {
		length++
	}
	return length
}

func evaluateLogPattern(c *Context, args []Arg) value.Value {
	text, result, copiedEnd := args[0].Text, c.scratch[:0], 0
	for offset := 0; offset < len(text) && len(result) <= MaxResultBytes; {
		wordLength := countRun(text[offset:], digitClass|letterClass)
		tokenLength := 0
		if wordLength > 0 || text[offset] == ':' {
			tokenLength = measureVariableToken(text[offset:], wordLength)
		}
		if tokenLength == 0 {
			offset += max(wordLength, 1)
			continue
		}
		result = append(append(result, text[copiedEnd:offset]...), placeholder...)
		copiedEnd = offset + tokenLength
		offset = copiedEnd + countRun(text[copiedEnd:], letterClass) // a unit
	}
	return c.newScratchString(append(result, text[copiedEnd:]...))
}

// measureVariableToken returns the length of the variable token that text begins with, or 0. text begins with a word of
// wordLength letters and digits, or with a colon.
func measureVariableToken(text []byte, wordLength int) int {
	const uuidShape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"
	if wordLength == len("xxxxxxxx") && hasShape(text, uuidShape) {
		return len(uuidShape)
	}
	if wordLength <= 4 && wordLength < len(text) && text[wordLength] == ':' {
		if length := measureColonAddress(text); length > 0 {
			return length
		}
	}
	switch {
	case wordLength == 0:
	case byteClasses[text[0]]&digitClass != 0:
		return measureNumeric(text, wordLength)
	case isIdentifier(text[:wordLength]):
		return wordLength
	}
	return 0
}

// hasShape reports whether text begins with shape, in which x is a hexadecimal digit, 9 a decimal one and a a letter.
func hasShape(text []byte, shape string) bool {
	if len(text) < len(shape) {
		return false
	}
	for i := range len(shape) {
		isMatch := text[i] == shape[i]
		switch shape[i] {
		case 'x':
			isMatch = isHexDigit(text[i])
		case '9':
			isMatch = byteClasses[text[i]]&digitClass != 0
		case 'a':
			isMatch = byteClasses[text[i]]&letterClass != 0
		}
		if !isMatch {
			return false
		}
	}
	return true
}

// measureColonAddress returns the length of the IPv6 or MAC address that text begins with, or 0.
func measureColonAddress(text []byte) int {
	const maxLength, minColonCount = len("ffff:ffff:ffff:ffff:ffff:ffff:255.255.255.255"), 5
	length := 0
	for length < min(len(text), maxLength) && (isHexDigit(text[length]) || text[length] == ':' || text[length] == '.') {
		length++
	}
	if countRun(text[length:], digitClass|letterClass) > 0 {
		return 0 // a name such as std::bad_alloc
	}
	address := bytes.TrimRight(text[:length], ".")
	if !bytes.HasSuffix(address, []byte("::")) {
		address = bytes.TrimSuffix(address, []byte(":"))
	}
	isAddress := bytes.Contains(address, []byte("::")) || bytes.Count(address, []byte(":")) >= minColonCount
	if !isAddress || !bytes.ContainsAny(address, "0123456789") {
		return 0
	}
	return len(address)
}

// dateShapes are the dates whose parts measureNumeric would not join. A time may follow the last of them.
var dateShapes = []string{"9999-99-99 99:99", "9999/99/99 99:99", "9999/99/99", "99/aaa/9999", "99/99/9999"}

// measureNumeric measures a token that begins with a digit: a number without its unit, an address, a version, a time, or
// else the whole word.
func measureNumeric(text []byte, wordLength int) int {
	const maxUnitLength = 3
	length := countRun(text, digitClass)
	if length < len(text) && (text[length] == '-' || text[length] == '/') {
		for _, shape := range dateShapes {
			if hasShape(text, shape) {
				length = len(shape)
				break
			}
		}
	}
	for isTime := false; length+1 < len(text) && byteClasses[text[length+1]]&digitClass != 0; {
		separator := text[length]
		isTime = isTime || separator == ':'
		isJoined := separator == '.' || separator == ':' || separator == '-' || separator == 'T' ||
			isTime && (separator == '+' || separator == ',') || byteClasses[separator]&digitClass != 0
		if !isJoined {
			break
		}
		length += 1 + countRun(text[length+1:], digitClass)
	}
	suffix := text[length:][:countRun(text[length:], digitClass|letterClass)]
	isUnit := len(suffix) <= maxUnitLength && countRun(suffix, letterClass) == len(suffix) && string(suffix) != "Z"
	isHexNumber := wordLength > length && wordLength >= 7 && countRun(text, hexClass) == wordLength
	if isUnit && !isHexNumber && !bytes.HasPrefix(text, []byte("0x")) {
		return length
	}
	return length + len(suffix)
}

// isIdentifier reports whether a word that begins with a letter reads as an id, and not as a name such as sha256.
func isIdentifier(word []byte) bool {
	const minLength, minDigitCount, minSwitchCount, minHexLength = 5, 4, 3, 16
	if len(word) < minLength {
		return false
	}
	digitCount, switchCount := 0, 0
	for i := 1; i < len(word); i++ {
		digitCount += int(byteClasses[word[i]] & digitClass)
		switchCount += int((byteClasses[word[i]] ^ byteClasses[word[i-1]]) & digitClass)
	}
	isHex := countRun(word, hexClass) == len(word)
	return digitCount >= minDigitCount || switchCount >= minSwitchCount ||
		isHex && (digitCount > 0 && len(word) > minLength || len(word) >= minHexLength)
}
