package mask

import "slices"

// hasSuffixFold reports whether text ends with suffix, which is in lower case, ignoring the case of ASCII letters.
func hasSuffixFold(text []byte, suffix string) bool {
	if len(text) < len(suffix) {
		return false
	}
	for i, c := range text[len(text)-len(suffix):] {
		if toLower(c) != suffix[i] {
			return false
		}
	}
	return true
}

func equalsAnyFold(text []byte, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool {
		return len(word) == len(text) && hasSuffixFold(text, word)
	})
}

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

func toLower(c byte) byte {
	if isUpper(c) {
		return c | 0x20
	}
	return c
}

func isUpper(c byte) bool { return c-'A' < 26 }

func isLower(c byte) bool { return c-'a' < 26 }

func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }

func isDigit(c byte) bool { return c-'0' < 10 }

func isAlphanumeric(c byte) bool { return isLetter(c) || isDigit(c) }

func isQuote(c byte) bool { return c == '"' || c == '\'' || c == '`' }

func isBlank(c byte) bool { return c == ' ' || c == '\t' }

func skipBlanks(text []byte, i int) int {
	for i < len(text) && isBlank(text[i]) {
		i++
	}
	return i
}
