package mask

import (
	"bytes"
	"encoding/binary"
)

const (
	// minSecretTextBytes is the length of the shortest text with a secret, "pw=x".
	minSecretTextBytes = 4
	// maxNameBytes bounds the name of a secret, so that looking back from a separator takes constant time.
	maxNameBytes   = 64
	arrow          = "→"
	fullWidthColon = "："
)

var maskedText = []byte("***")

// textScanner finds the secrets inside a text, in time linear in its length. It stops only where two neighbouring
// bytes may end a name or a well-known prefix; see [triggers].
type textScanner struct {
	rules *Rules
	textState
	// The other fields are reused between texts.
	found          []Replacement
	path, decoded  []byte
	arguments      []argument
	isSecretColumn []bool
	// decoder scans the percent-decoded text, and is made on first use.
	decoder       *textScanner
	encodingDepth int
}

// textState is what a [textScanner] knows about the current text. Most of it prevents a repeated search.
type textState struct {
	// formsResumeIndex is the end of a long token that is not a secret.
	formsResumeIndex int
	// The other indexes are where the last search of each kind ended.
	wordsResumeIndex, stdinResumeIndex, nearbyResumeIndex, hereStringEnd int
	// siblingBytes counts the bytes that were read in search of the names of pairs.
	siblingBytes int
	// lacksClosingTag is set once a search for one has reached the end of the text.
	lacksClosingTag bool
	// mayHaveName is set if the text may have the name of a secret: by a word, or by the rules of a user.
	mayHaveName bool
	// hasEncodedSpace is set by a "+" after a name or a scheme, or before an option.
	hasEncodedSpace bool
	command         commandLine
}

// find returns the ranges of text that are secrets, which may overlap. The result is valid until the next call.
func (s *textScanner) find(text []byte) []Replacement {
	s.found, s.textState = s.found[:0], textState{}
	s.mayHaveName = !s.rules.hasDefaults || s.rules.userRules.HasRules()
	for i := findTrigger(text, 1); i < len(text); i = findTrigger(text, i+1) {
		var start, end int
		switch kind := triggers[binary.LittleEndian.Uint16(text[i-1:])]; {
		case kind == syntaxTrigger:
			start, end = s.findBySyntax(text, i)
		case !s.rules.hasDefaults:
		case kind == formTrigger:
			start, end = s.findByForm(text, i)
		case kind == wordTrigger && i >= s.wordsResumeIndex:
			s.addSecretsAfterWord(text, i)
		}
		s.addSecret(text, start, end)
		i = max(i, end-1)
	}
	if s.mayHaveName && bytes.IndexByte(text, '\n') >= 0 {
		s.addSecretColumns(text)
	}
	if s.hasEncodedSpace || bytes.IndexByte(text, '%') >= 0 {
		s.addEncodedSecrets(text)
	}
	return s.found
}

// addSecret records the range of text from start to end, unless it is empty or already masked.
func (s *textScanner) addSecret(text []byte, start, end int) {
	if start < end && string(text[start:end]) != string(maskedText) {
		s.found = append(s.found, Replacement{start, end, maskedText})
	}
}

// findBySyntax returns the range of the secret that the trigger at index i announces, or an empty one.
func (s *textScanner) findBySyntax(text []byte, i int) (start, end int) {
	switch rest := text[i:]; {
	case rest[0] == ' ':
		if endsWithScheme(text[:i]) && s.rules.hasDefaults {
			return findSchemeCredentials(text, i)
		}
	case rest[0] == '+' || text[i-1] == '+':
		s.hasEncodedSpace = s.hasEncodedSpace || rest[0] == '-' || endsWithScheme(text[:i])
	case hasPrefix(rest, "://"):
		if s.rules.hasDefaults {
			return findURLPassword(text, i+len("://"))
		}
	case rest[0] == '=' || rest[0] == ':' || rest[0] == '\t':
		return s.findAssignedValue(text, i, i+1)
	case rest[0] == 't': // an escaped tab
		return s.findAssignedValue(text, i-1, i+1)
	case hasSuffixFold(text[:i+1], arrow):
		return s.findAssignedValue(text, i+1-len(arrow), i+1)
	case rest[0] == fullWidthColon[2] && hasSuffixFold(text[:i+1], fullWidthColon):
		return s.findAssignedValue(text, i+1-len(fullWidthColon), i+1)
	case text[i-1] == '<':
		return s.findLeftArrowValue(text, i)
	case rest[0] == '>' && text[i-1] == '-':
		return s.findArrowValue(text, i)
	case text[i-1] == '&':
		return s.findEscapedElementText(text, i-1)
	case text[i-1] == '(':
		return s.findSetterArgument(text, i)
	case rest[0] == '|':
		return s.findCellValue(text, i, "|")
	case hasSuffixFold(text[:i+1], boxVertical):
		return s.findCellValue(text, i+1-len(boxVertical), boxVertical)
	case rest[0] == ',':
		return s.findTupleValue(text, i)
	case rest[0] == '\'':
		if endsWithSQLPasswordClause(text[:i]) {
			return findValue(text, i, nil)
		}
	case rest[0] == '>':
		return s.findElementText(text, i)
	case rest[0] == '-' && text[i-1] == '-' && len(rest) > 1 && isLetter(rest[1]):
		if end := findPrivateKeyEnd(text, i+1); end > 0 && s.rules.hasDefaults {
			return len(bytes.TrimRight(text[:i], "-")), end
		}
		return s.findFlagValue(text, i+1)
	case rest[0] == '-' && isBlank(text[i-1]):
		return s.findOptionValue(text, i)
	}
	return 0, 0
}

// endsWithSQLPasswordClause recognizes "WITH PASSWORD ", "IDENTIFIED BY " and "IDENTIFIED WITH plugin BY ".
func endsWithSQLPasswordClause(text []byte) bool {
	if !hasSuffixFold(text, " by ") {
		return hasSuffixFold(text, " with password ")
	}
	text = text[:len(text)-len(" by ")]
	return hasSuffixFold(text, " identified") || hasSuffixFold(text[:findNameStart(text, len(text))], " identified with ")
}

// classifyName returns the secrecy of the value of name, which is an event's text and not its key.
func (s *textScanner) classifyName(name []byte) Secrecy {
	if len(name) > maxNameBytes || !s.rules.trigrams.mayContainEnding(name) {
		return NeverSecret
	}
	name = decodeName(name)
	secrecy := alwaysSecret
	if !s.matchesRule(name) && !s.rules.hasSecretLastWord(name) {
		secrecy = s.rules.classifyWords(name)
	}
	if secrecy == NeverSecret || bytes.Count(name, []byte(" ")) > 2 || isRouteName(name) {
		return NeverSecret
	}
	return secrecy
}

// isSecretName reports whether any text is a secret under name.
func (s *textScanner) isSecretName(name []byte) bool { return s.classifyName(name) >= SecretIfText }

// matchesRule reports whether a rule covers the end of name. Unlike a key, "token.go" is not inside "token".
func (s *textScanner) matchesRule(name []byte) bool {
	s.path = appendFolded(append(s.path[:0], '.'), name)
	return s.rules.coversEnd(s.path)
}

func isNameByte(c byte) bool {
	return isAlphanumeric(c) || c == '_' || c == '-' || c == '.' || c == '[' || c == ']' || c >= 0x80
}

// findNameStart returns the index at which the name that ends at end begins.
func findNameStart(text []byte, end int) int {
	start := end
	for start > max(0, end-maxNameBytes) && isNameByte(text[start-1]) {
		start--
	}
	return start
}

// findNameEnd returns the end of the name before a separator, without the spaces and quotes in between.
func findNameEnd(text []byte, separator int) (end int, isQuoted bool) {
	for end = separator; end > max(0, separator-maxNameBytes); {
		switch c := text[end-1]; {
		case c == ' ' || c == '\t' || c == '\\' || c == ']':
			end--
		case isQuote(c):
			end, isQuoted = end-1, true
		case c != 'm' && c != '2' && c != ';': // the last bytes of the sequences below
			return end, isQuoted
		case hasSuffixFold(text[:end], "\x1b[0m"): // the end of a coloured key
			end -= len("\x1b[0m")
		case findEncodedQuote(text[:end], hasSuffixFold) != "":
			end, isQuoted = end-len(findEncodedQuote(text[:end], hasSuffixFold)), true
		default:
			return end, isQuoted
		}
	}
	return end, isQuoted
}

// endsWithPairName reports whether before ends as "name: DB_PASSWORD" does, and then only punctuation or space.
func (s *textScanner) endsWithPairName(before []byte) bool {
	before = bytes.TrimRight(before[max(0, len(before)-2*maxNameBytes):], " \t\r\n,\"'")
	start := findNameStart(before, len(before))
	label := bytes.TrimRight(before[:start], " :=\"'")
	return len(label) < start && IsPairNameKey(label) && s.isCertainName(before[start:])
}

// findTupleValue finds the value in Python's ('password', 'value'), or in a call such as put("password", "value"). The
// comma is at index i.
func (s *textScanner) findTupleValue(text []byte, i int) (start, end int) {
	nameStart := findNameStart(text, i-1)
	before := text[:nameStart]
	opensTuple := hasSuffixFold(before, "('") || hasSuffixFold(before, "(b'") ||
		hasSuffixFold(before, `("`) && nameStart > 2 && isLetter(text[nameStart-3]) // not SQL's list of columns
	start = skipBlanks(text, i+1)
	if hasPrefix(text[start:], "b'") {
		start++
	}
	if !opensTuple || start == len(text) || !isQuote(text[start]) || !s.isCertainName(text[nameStart:i-1]) {
		return 0, 0
	}
	return findValue(text, start, nil)
}

// findSetterArgument finds the value in setPassword("value"), whose opening quote is at index i.
func (s *textScanner) findSetterArgument(text []byte, i int) (start, end int) {
	name := text[findNameStart(text, i-1) : i-1]
	name = name[bytes.LastIndexByte(name, '.')+1:]
	verb, _ := cutWord(name)
	if !equalsAnyFold(verb, "set", "with", "check", "verify", "password") || !s.isCertainName(name) {
		return 0, 0
	}
	return findValue(text, i, nil)
}

// isCertainName is isSecretName without the short words that are also ordinary ones, such as "auth".
func (s *textScanner) isCertainName(name []byte) bool {
	return s.matchesRule(name) || !s.rules.hasSecretLastWord(name) && s.rules.classifyQualifiedName(name) >= SecretIfText
}

// findEncodedQuote returns the quote, as nginx or HTML escapes it, for which has(text, quote) is true, or "".
func findEncodedQuote(text []byte, has func([]byte, string) bool) string {
	for _, quote := range [...]string{`\x22`, "&quot;"} {
		if has(text, quote) {
			return quote
		}
	}
	return ""
}

// isSecretURLParameter reports whether name is a secret where it follows "?" or "&", as the signature of a URL is.
func isSecretURLParameter(before, name, rest []byte) bool {
	if !hasSuffixFold(before, "?") && !hasSuffixFold(before, "&") {
		return false
	}
	if equalsAnyFold(name, "key", "code") {
		rest = rest[:min(len(rest), maxNameBytes)]
		return looksGenerated(rest[:findTokenEnd(rest, 0)])
	}
	return equalsAnyFold(name, "sig") || hasSuffixFold(name, "signature")
}
