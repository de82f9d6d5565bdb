package mask

import (
	"bytes"
	"strings"
)

// This file handles what is particular to passwords: people put spaces in them.

// isPasswordName reports whether name is that of a secret that a person may have chosen.
func isPasswordName(name []byte) bool {
	for word, rest := cutWord(name); len(word) > 0; word, rest = cutWord(rest) {
		for _, suffix := range [...]string{"password", "passwd", "passphrase", "passcode", "pass", "pwd", "pw", "secret"} {
			if hasSuffixFold(word, suffix) {
				return true
			}
		}
	}
	return false
}

// isFunctionWord reports whether word continues a sentence after a value, as in "password: S for bob".
func isFunctionWord(word []byte) bool {
	return equalsAnyFold(word, "for", "from", "at", "in", "on", "to", "by", "with", "via", "and", "but", "is", "was",
		"has", "does", "did", "not")
}

// findPasswordEnd returns the end of an unquoted password whose first word lies from start to firstEnd. The password
// extends to the next assignment, delimiter or line. Unless isWholeField is set, it has only one word if a sentence
// continues after that word, or if the words are a command, as in "PGPASSWORD=S psql -h db".
func findPasswordEnd(text []byte, start, firstEnd int, isWholeField bool) int {
	const maxWordCount = 32
	if start == firstEnd || bytes.Equal(text[start:firstEnd], maskedText) ||
		text[start] == '{' || text[start] == '[' || findQuotedArgumentsEnd(text, start) > start {
		return firstEnd
	}
	end := firstEnd
	for wordCount := 1; wordCount < maxWordCount; wordCount++ {
		next := findNextWord(text, end, isWholeField)
		if next == end {
			break
		}
		rest := text[next:]
		isOption := len(rest) > 1 && rest[0] == '-' && rest[1] != ' ' && rest[1] != '>'
		if isOption && !isWholeField {
			return firstEnd
		}
		if len(rest) == 0 || strings.IndexByte("\r\n#([{<>)]}|;,=\"'`-", rest[0]) >= 0 || beginsWithAssignment(rest) {
			break
		}
		wordEnd := findTokenEnd(text, next)
		if wordEnd == next || wordCount == 1 && !isWholeField && isFunctionWord(text[next:wordEnd]) {
			break
		}
		end = wordEnd
	}
	return end
}

// findNextWord returns the index after the spaces at index i and, if skipsPunctuation is set, after a "," or a separate
// "-" or "&" among them. It returns i if there is no space.
func findNextWord(text []byte, i int, skipsPunctuation bool) int {
	for _, punctuation := range [...]string{", ", " - ", " & "} {
		if skipsPunctuation && hasPrefix(text[i:], punctuation) {
			return i + len(punctuation)
		}
	}
	return len(text) - len(bytes.TrimLeft(text[i:], " "))
}

// cutToken returns the unquoted value with which text begins.
func cutToken(text []byte) []byte { return text[:findTokenEnd(text, 0)] }
