package syntax

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/mantid-io/mantid/mql/internal/value"
)

// lexer reads the tokens of a query. No word is reserved, so the parser asks for the kind of token that it expects.
// A failure panics with an [*Error], which [Parse] recovers.
type lexer struct {
	source string
	offset int
}

func (l *lexer) failAt(offset int, format string, args ...any) {
	panic(&Error{l.source, offset, fmt.Sprintf(format, args...)})
}

// failExpected fails because the next token is not what description says.
func (l *lexer) failExpected(description string) {
	found := "the end of the query"
	if word := l.peekWord(); word != "" {
		found = fmt.Sprintf("%.40q", word)
	} else if rest := l.peekRest(); rest != "" {
		found = fmt.Sprintf("%.1q", rest)
	}
	l.failAt(l.offset, "expected %s, found %s%s", description, found, findSQLHint(l.source, l.offset))
}

// peekRest skips white space and comments, and returns the rest of the source.
func (l *lexer) peekRest() string {
	rest := skipBlank(l.source[l.offset:])
	if isTerminator(rest) {
		rest = ""
	}
	l.offset = len(l.source) - len(rest)
	return rest
}

// skipBlank returns text without its leading white space and comments.
func skipBlank(text string) string {
	for {
		text = strings.TrimLeftFunc(text, unicode.IsSpace)
		if !beginsComment(text) {
			return text
		}
		end := strings.IndexAny(text, "\r\n")
		if end < 0 {
			return ""
		}
		text = text[end:]
	}
}

func beginsComment(text string) bool {
	rest, hasHyphens := strings.CutPrefix(text, "--")
	next, size := utf8.DecodeRuneInString(rest)
	return hasHyphens && (size == 0 || unicode.IsSpace(next))
}

// isTerminator reports whether text is a final ";", with nothing after it but more of them, white space and comments.
func isTerminator(text string) bool {
	if !strings.HasPrefix(text, ";") {
		return false
	}
	for strings.HasPrefix(text, ";") {
		text = skipBlank(text[1:])
	}
	return text == ""
}

// nextOffset skips white space, and returns the offset of the next token.
func (l *lexer) nextOffset() int {
	l.peekRest()
	return l.offset
}

// acceptSymbol consumes s if it comes next.
func (l *lexer) acceptSymbol(s string) bool {
	if !strings.HasPrefix(l.peekRest(), s) {
		return false
	}
	l.offset += len(s)
	return true
}

func (l *lexer) expectSymbol(s string) {
	if !l.acceptSymbol(s) {
		l.failExpected(fmt.Sprintf("%q", s))
	}
}

// peekWord returns the next unquoted word, or "".
func (l *lexer) peekWord() string {
	rest := l.peekRest()
	for i, r := range rest {
		isEnd := r == ';' && i > 0 && rest[i-1] != ';' && isTerminator(rest[i:])
		if isEnd || unicode.IsSpace(r) || strings.ContainsRune(`"',*()=!<>~`, r) ||
			strings.HasPrefix(rest[i:], "&&") || strings.HasPrefix(rest[i:], "||") || beginsComment(rest[i:]) {
			return rest[:i]
		}
	}
	return rest
}

// isKeywordNext reports whether word, in upper or lower case, comes next.
func (l *lexer) isKeywordNext(word string) bool {
	rest := l.peekRest()
	return len(rest) >= len(word) && strings.EqualFold(rest[:len(word)], word) && len(l.peekWord()) == len(word)
}

// acceptKeyword consumes word if it comes next.
func (l *lexer) acceptKeyword(word string) bool {
	if !l.isKeywordNext(word) {
		return false
	}
	l.offset += len(word)
	return true
}

func (l *lexer) expectKeyword(word string) {
	if !l.acceptKeyword(word) {
		l.failExpected(fmt.Sprintf("%q", word))
	}
}

// acceptRun consumes and returns the longest run of the characters in set.
func (l *lexer) acceptRun(set string) string {
	rest := l.peekRest()
	n := len(rest) - len(strings.TrimLeft(rest, set))
	l.offset += n
	return rest[:n]
}

// acceptString consumes a string if one comes next. A backslash is an ordinary character.
func (l *lexer) acceptString() (string, bool) {
	rest := l.peekRest()
	if rest == "" || rest[0] != '"' && rest[0] != '\'' {
		return "", false
	}
	end := strings.IndexAny(rest[1:], rest[:1]+"\n")
	if end < 0 || rest[1+end] == '\n' {
		l.failAt(l.offset, "expected a closing %s on this line", rest[:1])
	}
	l.offset += end + 2
	return rest[1 : 1+end], true
}

// rejectCurlyQuotes fails at a typographic quote or a backtick, as a chat program or a word processor inserts them. The
// string would otherwise be parsed as the name of a field that no event has.
func (l *lexer) rejectCurlyQuotes() {
	if r, _ := utf8.DecodeRuneInString(l.peekRest()); strings.ContainsRune("“”„‘’«`", r) {
		l.failAt(l.offset, `%c is no quote in MQL: write "text" for a string and e["name"] for a field`, r)
	}
}

// acceptNot consumes the keyword "not", unless that is a field's name.
func (l *lexer) acceptNot() bool {
	start := l.offset
	if l.acceptKeyword("not") && l.peekRest() != "" && strings.IndexAny(l.peekRest(), "=<>,)") != 0 &&
		!strings.HasPrefix(l.peekRest(), "!=") {
		return true
	}
	l.offset = start
	return false
}

func (l *lexer) parseNumber(description string) float64 {
	start := l.nextOffset()
	number, ok := value.ParseDecimal(l.acceptRun("0123456789.+-eE"))
	if !ok || math.IsInf(number.Float(), 0) {
		l.offset = start
		l.failExpected(description)
	}
	return number.Float()
}

func (l *lexer) parseCount(description string, minimum float64) int64 {
	start := l.nextOffset()
	n := l.parseNumber(description)
	if n < minimum || n != math.Trunc(n) {
		l.offset = start
		l.failExpected(description)
	}
	return int64(min(n, 1<<60))
}

var spelledUnits = []struct{ word, unit string }{{"second", "s"}, {"minute", "m"}, {"hour", "h"}}

// parseDuration parses "10", "1.5", "500ms", "1m30s" or "2 minutes", and returns milliseconds.
func (l *lexer) parseDuration(description string) int64 {
	start, word := l.nextOffset(), l.peekWord()
	l.offset += len(word)
	if number, ok := value.ParseDecimal(word); ok {
		unit := "s"
		for _, u := range spelledUnits {
			if l.acceptKeyword(u.word) || l.acceptKeyword(u.word+"s") {
				unit = u.unit
				break
			}
		}
		word = strconv.FormatFloat(number.Float(), 'f', -1, 64) + unit
	}
	d, err := time.ParseDuration(strings.ToLower(word))
	if err != nil {
		l.offset = start
		l.failExpected(description)
	}
	if d < time.Millisecond || d > maxDuration || d%time.Millisecond != 0 {
		l.failAt(start, "a period is a whole number of milliseconds, from 1ms to 366 days")
	}
	return d.Milliseconds()
}

// parseRegexp parses a regular expression between slashes, and returns it without them.
func (l *lexer) parseRegexp() string {
	start := l.nextOffset()
	if !l.acceptSymbol("/") {
		l.failExpected("a regular expression between slashes")
	}
	for ; l.offset < len(l.source); l.offset++ {
		switch l.source[l.offset] {
		case '\\':
			l.offset++
		case '/':
			l.offset++
			return l.source[start+1 : l.offset-1]
		}
	}
	l.failAt(start, "expected a closing / for this regular expression")
	return ""
}
