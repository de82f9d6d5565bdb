package mask

import (
	"bytes"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/mql/internal/value"
)

// This file finds where a secret ends, once its name has been found in a text.

// findValue returns the range of the value of a secret name, without its quotes or its authentication scheme.
func findValue(text []byte, start int, name []byte) (int, int) {
	if start == len(text) {
		return 0, 0
	}
	if quote := findEncodedQuote(text[start:], hasPrefix); quote != "" {
		value, _, _ := bytes.Cut(text[start+len(quote):], []byte(quote))
		return start + len(quote), start + len(quote) + len(value)
	}
	if hasPrefix(text[start:], "b'") || hasPrefix(text[start:], "u'") {
		start++
	}
	if valueStart, end := findTripleQuotedValue(text, start); valueStart > start {
		return valueStart, end
	}
	if end := findQuotedArgumentsEnd(text, start); end > start {
		return start, end
	}
	quoteIndex := start
	for quoteIndex < len(text)-1 && text[quoteIndex] == '\\' {
		quoteIndex++
	}
	switch {
	case isQuote(text[quoteIndex]):
		return quoteIndex + 1, findClosingQuote(text, quoteIndex, quoteIndex-start)
	case text[start] == '{' || text[start] == '[':
		return start, findTokenEnd(text, findClosingBracket(text, start))
	}
	end := findTokenEnd(text, start)
	word, hasMore := text[start:end], end+1 < len(text) && text[end] == ' '
	switch {
	case equalsAnyFold(word, "null", "nil", "none", "true", "false", "<nil"):
		return 0, 0
	case hasMore && isAuthScheme(word):
		return findValue(text, skipBlanks(text, end), nil)
	case hasMore && (equalsAnyFold(word, "digest", "oauth") || hasPrefix(word, "AWS4-")):
		return start, findLineEnd(text, end)
	case hasMore && hasSuffixFold(name, "authorization") && mayBeAuthScheme(word):
		return start, findTokenEnd(text, end+1)
	}
	if hasSuffixFold(name, "cookie") {
		end = max(end, findCookiesEnd(text, start))
	}
	return start, end
}

// findTripleQuotedValue returns the range inside the """value""" or r"""value""" at start, or 0, 0 for other text.
func findTripleQuotedValue(text []byte, start int) (int, int) {
	if strings.IndexByte("bfru", text[start]) >= 0 {
		start++
	}
	for _, delimiter := range [...]string{`"""`, `'''`, `\"\"\"`} {
		if hasPrefix(text[start:], delimiter) {
			start += len(delimiter)
			content, _, _ := bytes.Cut(text[start:], []byte(delimiter))
			return start, start + len(content)
		}
	}
	return 0, 0
}

// findQuotedArgumentsEnd returns the end of a tuple or a call at start, such as SecretStr('x'), or start for neither.
func findQuotedArgumentsEnd(text []byte, start int) int {
	open := start
	for open < min(len(text), start+maxNameBytes) && isLetter(text[open]) {
		open++
	}
	if open+1 >= len(text) || text[open] != '(' || !isQuote(text[open+1]) {
		return start
	}
	_, rest, _ := bytes.Cut(text[open+2:], []byte{text[open+1], ')'})
	return len(text) - len(rest)
}

// findCookiesEnd returns the end of a Cookie header's value, which may hold quotes and JSON, but a space only after
// ";".
func findCookiesEnd(text []byte, start int) int {
	end := start
	for end < len(text) && (!value.IsSpace(text[end]) || text[end] == ' ' && end > start && text[end-1] == ';') {
		end++
	}
	return start + len(bytes.TrimRight(text[start:end], "\"'`\\,)]} "))
}

// mayBeAuthScheme reports whether word is a few letters and hyphens, as "SSWS" and "Api-Key" are.
func mayBeAuthScheme(word []byte) bool {
	const maxSchemeBytes = 24
	return len(word) <= maxSchemeBytes && !slices.ContainsFunc(word, func(c byte) bool { return !isLetter(c) && c != '-' })
}

func isAuthScheme(word []byte) bool {
	return equalsAnyFold(word, "bearer", "basic", "token", "negotiate", "ntlm", "apikey")
}

// isPlainWord reports whether word is a few letters, of which only the first may be a capital.
func isPlainWord(word []byte) bool {
	const maxWordBytes = 15
	for i, c := range word {
		if !isLetter(c) || i > 0 && isUpper(c) {
			return false
		}
	}
	return len(word) <= maxWordBytes
}

// findClosingQuote returns the index at which the quoted text ends. Its quotes follow backslashCount backslashes.
func findClosingQuote(text []byte, open, backslashCount int) int {
	run := 0
	for i := open + 1; i < len(text); i++ {
		// Each level of quoting doubles the backslashes and adds one.
		if text[i] == text[open] && run%(2*backslashCount+2) == backslashCount {
			if !hasPrefix(text[i:], "''") {
				return i - backslashCount
			}
			i++ // SQL and YAML escape a quote by doubling it
		}
		run++
		if text[i] != '\\' {
			run = 0
		}
	}
	return len(text)
}

// findClosingBracket returns the index after the bracket that closes the one at open, or the end of text.
func findClosingBracket(text []byte, open int) int {
	depth := 0
	for i := open; i < len(text); i++ {
		switch text[i] {
		case '"':
			if text[i-1] != '\\' {
				i = findClosingQuote(text, i, 0)
			}
		case '{', '[':
			depth++
		case '}', ']':
			depth--
			if depth == 0 {
				return i + 1
			}
		}
	}
	return len(text)
}

// findTokenEnd returns the end of an unquoted value. A password may hold punctuation, so that ends the value only
// where the text goes on as it would after one.
func findTokenEnd(text []byte, i int) int {
	for i < len(text) && !value.IsSpace(text[i]) {
		next := i
		for next < len(text) && strings.IndexByte("&;,|)]}>\"'`\\", text[next]) >= 0 {
			next++
		}
		if next > i && (next == len(text) || value.IsSpace(text[next]) || beginsWithAssignment(text[next:])) {
			break
		}
		i = max(next, i+1)
	}
	return i
}

// beginsWithAssignment reports whether text begins with a name, which may end in a quote, and then "=" or ":".
func beginsWithAssignment(text []byte) bool {
	for i, c := range text[:min(len(text), maxNameBytes)] {
		if !isNameByte(c) && !isQuote(c) && c != '%' && c != '\\' && (c != ' ' || i+1 == len(text) || !isUpper(text[i+1])) {
			return c == '=' || c == ':'
		}
	}
	return false
}

func findLineEnd(text []byte, i int) int {
	if length := bytes.IndexAny(text[i:], "\r\n"); length >= 0 {
		return i + length
	}
	return len(text)
}
