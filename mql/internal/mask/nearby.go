package mask

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"
)

// This file finds the secrets in a line that has a secret's name, but in no known syntax.

// maxNearbyBytes bounds the distance from a secret to its name, or to the previous secret of its line.
const maxNearbyBytes = 160

// labelWords are the last words of the labels that introduce an identifier, as in `for user "app123"`.
var labelWords = newWordSet(`id uid user username name account role client tenant request trace span session job pod
	node host database table column version for`)

// addNearbySecrets records the random-looking words around the secret's name that begins at index nameStart. It reads
// no word twice.
func (s *textScanner) addNearbySecrets(text []byte, nameStart int) {
	if !s.rules.hasDefaults || hasSuffixFold(text[:nameStart], "/") { // a route or a file
		return
	}
	i := max(s.nearbyResumeIndex, nameStart-maxNearbyBytes)
	if i < nameStart {
		i += bytes.LastIndexByte(text[i:nameStart], '\n') + 1
	}
	for i > s.nearbyResumeIndex && !isWordDelimiter(text[i-1]) {
		i--
	}
	for limit := nameStart + maxNearbyBytes; i < min(limit, len(text)) && text[i] != '\n'; {
		end := findNearbyWordEnd(text, i)
		wordEnd := i + len(bytes.TrimRight(text[i:end], "."))
		if isNearbySecret(text, i, wordEnd) {
			s.addSecret(text, i, wordEnd)
			limit = max(limit, end+maxNearbyBytes)
		}
		i = max(end, skipEscape(text, i))
	}
	s.nearbyResumeIndex = i
}

// endsWithRule is matchesRule without final digits and qualifiers. It first compares the last bytes, which rejects a
// word such as "session" without folding it.
func (s *textScanner) endsWithRule(name []byte) bool {
	if len(name) == 0 {
		return false
	}
	for _, ending := range s.rules.endings[toLower(name[len(name)-1])] {
		i, j := len(name)-1, len(ending)-1
		for i >= 0 && j >= 0 && toLower(name[i]) == ending[j] {
			i, j = i-1, j-1
		}
		if i < 0 || j < 0 || !isLetter(name[i]) {
			return s.matchesRule(name)
		}
	}
	return false
}

// skipEscape returns the index after the escape at index i, such as `\t` or `\x22`, and otherwise i+1.
func skipEscape(text []byte, i int) int {
	for _, escape := range [...]string{`\t`, `\n`, `\r`, `\x22`} {
		if hasPrefix(text[i:], escape) {
			return i + len(escape)
		}
	}
	return i + 1
}

func isWordDelimiter(c byte) bool {
	return !isAlphanumeric(c) && (c <= ' ' || c >= utf8.RuneSelf || strings.IndexByte("\"'`\\()[]{}<>,;:=|&", c) >= 0)
}

// findNearbyWordEnd returns the end of the word that begins at index start. A generated password may contain
// delimiters, so a word includes them if it fills a pair of quotes, or the rest of a line after ": ".
func findNearbyWordEnd(text []byte, start int) int {
	window := text[start:min(len(text), start+maxNameBytes)]
	followsColon := hasSuffixFold(text[:start], ": ")
	followsQuote := start > 0 && isQuote(text[start-1]) && !isWordDelimiter(window[0])
	mayBeField := len(window) > 1 && isLower(window[0]) && isLower(window[1])
	if (followsColon || followsQuote) && (!mayBeField || !beginsWithAssignment(window)) {
		length := slices.IndexFunc(window, func(c byte) bool { return c <= ' ' || isQuote(c) || c == '\\' })
		if length < 0 {
			length = len(window)
		}
		end := start + length
		isWhole := followsColon && (end == len(text) || text[end] == '\n') || isQuotedRange(text, start, end)
		if isWhole && looksRandom(text[start:end]) && !hasPathForm(text[start:end]) {
			return end
		}
	}
	end := start
	for end < len(text) && !isWordDelimiter(text[end]) {
		end++
	}
	return end
}

// isQuotedRange reports whether the range of text from start to end fills a pair of quotes, which may be escaped.
func isQuotedRange(text []byte, start, end int) bool {
	after := bytes.TrimPrefix(text[end:], []byte(`\`))
	return start > 0 && len(after) > 0 && isQuote(after[0]) && text[start-1] == after[0]
}

// isNearbySecret reports whether the word from index start to end is a secret, given that a secret's name is nearby.
func isNearbySecret(text []byte, start, end int) bool {
	word := text[start:end]
	if !resemblesPassword(word) || hasIDForm(word) || hasPathForm(word) || hasPercentEscape(word) {
		return false
	}
	isQuotedPassword := isQuotedRange(text, start, end) && !hasNameForm(word)
	return (isQuotedPassword || looksRandom(word)) && !endsWithFieldLabel(text[:start])
}

// endsWithFieldLabel reports whether before ends with the name of a field, and not with the words of a message, as
// "API key provided: " does.
func endsWithFieldLabel(before []byte) bool {
	before = before[max(0, len(before)-2*maxNameBytes):]
	label := bytes.TrimRight(before, " \t\\\"'`:=[")
	separator := before[len(label):]
	nameStart := findNameStart(label, len(label))
	var lastWord []byte
	for word, rest := cutWord(label[nameStart:]); len(word) > 0; word, rest = cutWord(rest) {
		lastWord = word
	}
	if lastWord == nil || hasSuffixFold(label[:nameStart], "@") {
		return false
	}
	followsDelimiter := hasSuffixFold(label[:nameStart], ", ") || hasSuffixFold(label[:nameStart], "; ")
	switch {
	case hasPrefix(separator, "="):
		return true
	case len(separator) > 0 && !isBlank(separator[0]) && separator[0] != ':': // a quoted key
		return bytes.IndexByte(separator, ':') >= 0
	}
	return followsDelimiter && bytes.ContainsAny(separator, ":=") || labelWords.containsAllWords(lastWord, "")
}
