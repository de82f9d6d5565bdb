package mask

import (
	"bytes"
	"slices"

	"github.com/mantid-io/mantid/mql/internal/value"
)

// This file finds the value that a text assigns to a secret's name, with "=", ":", an arrow or a tab.

// assignment is the location of a name and its separator in a text.
type assignment struct {
	text               []byte
	nameStart, nameEnd int
	// The separator lies from index separator to index after.
	separator, after int
	isNameQuoted     bool
}

func (a *assignment) name() []byte { return a.text[a.nameStart:a.nameEnd] }

func (a *assignment) isColon() bool { return a.text[a.separator] == ':' }

// isTab is also true for an escaped tab.
func (a *assignment) isTab() bool { return a.text[a.separator] == '\t' || a.text[a.separator] == '\\' }

// mayBeLabel reports whether the name may introduce a message, as in "auth: bob logged in".
func (a *assignment) mayBeLabel() bool {
	return !a.isNameQuoted && a.text[a.separator] != '='
}

// beginsLine reports whether only indentation precedes the name on its line.
func (a *assignment) beginsLine() bool {
	before := bytes.TrimRight(a.text[max(0, a.nameStart-maxNameBytes):a.nameStart], " \t-")
	return len(before) == 0 || before[len(before)-1] == '\n'
}

// findAssignedValue finds the value in name=value or name: value. The separator lies from index separator to after.
func (s *textScanner) findAssignedValue(text []byte, separator, after int) (start, end int) {
	isColon := text[separator] == ':'
	if separator > 2 && isColon && isDigit(text[separator-1]) && isDigit(text[separator-2]) &&
		after+1 < len(text) && isDigit(text[after]) && isDigit(text[after+1]) {
		return 0, 0 // a time or an address
	}
	nameEnd, isQuoted := findNameEnd(text, separator)
	a := assignment{text, findNameStart(text, nameEnd), nameEnd, separator, after, isQuoted}
	name := a.name()
	switch {
	case after == len(text) || isColon && text[after] == ':':
		return 0, 0
	case len(name) < 2:
		return s.findSerializedValue(text, separator)
	case string(name) == "name" && hasSuffixFold(text[:a.nameStart], "form-data; "):
		return s.findFormPart(text, after)
	}
	return s.findValueOf(&a)
}

// findValueOf finds the value of a, if that is a secret.
func (s *textScanner) findValueOf(a *assignment) (start, end int) {
	text, name, isColon := a.text, a.name(), a.isColon()
	if a.after == len(text) {
		return 0, 0
	}
	secrecy := s.classifyAssignment(a)
	if secrecy == NeverSecret {
		return s.findDSNPassword(text, a.separator)
	}
	if secrecy > SecretIfText {
		s.addNearbySecrets(text, a.nameStart)
	}
	start = a.findValueStart()
	secrecy = min(secrecy, a.findMaxSecrecy(start))
	if secrecy == NeverSecret {
		return 0, 0
	}
	if isColon && (secrecy > SecretIfText || hasPrefix(text[start:], "|")) {
		if blockStart, blockEnd := findYAMLBlock(text, a.nameStart, start); blockStart < blockEnd {
			return blockStart, blockEnd
		}
	}
	start = skipLineBreak(text, start)
	if start == len(text) || a.isOrdinary(start) || secrecy <= SecretIfText && !s.hidesValue(a, secrecy, start) {
		return 0, 0
	}
	if springLabel := "rejected value "; hasPrefix(text[start:], springLabel) {
		start += len(springLabel)
	}
	valueStart, end := findValue(text, start, name)
	mayHaveSpaces := isPasswordName(name) || isColon && equalsAnyFold(name, "value") && a.beginsLine()
	if valueStart == start && secrecy >= SecretIfText && mayHaveSpaces {
		end = findPasswordEnd(text, start, end, hasSuffixFold(name, "passphrase") || isColon && a.beginsLine())
	}
	if valueStart == start && start > a.after && a.mayBeLabel() && isStatusMessage(text[start:end]) {
		return 0, 0
	}
	return valueStart, end
}

// skipLineBreak returns the index of a value on the next line if a line ends at index i, and otherwise i. It returns
// the length of the text if the next line is another field, a comment, a section header or a new paragraph.
func skipLineBreak(text []byte, i int) int {
	lineEnd := i
	for _, optional := range [...]string{`\`, "\r"} {
		if hasPrefix(text[lineEnd:], optional) {
			lineEnd++
		}
	}
	if !hasPrefix(text[lineEnd:], "\n") {
		return i
	}
	start := value.SkipSpace(text[:min(len(text), lineEnd+maxTagBytes)], lineEnd)
	line := text[start:min(len(text), start+maxTagBytes)]
	line = line[:findLineEnd(line, 0)]
	word, rest, _ := bytes.Cut(line, []byte(" "))
	isSection := hasPrefix(line, "[") && hasSuffixFold(line, "]") && !bytes.ContainsAny(line, `"',`)
	isParagraph := bytes.Count(text[lineEnd:start], []byte("\n")) > 1 && !resemblesPassword(word)
	isField := beginsWithField(line) || hasPrefix(rest, "=") || equalsAnyFold(word, "", "#", "-", "---", "export")
	if isField || isSection || isParagraph {
		return len(text)
	}
	return start
}

// classifyAssignment returns the secrecy of the name of a, in its context.
func (s *textScanner) classifyAssignment(a *assignment) Secrecy {
	name, before := a.name(), a.text[:a.nameStart]
	mayMatch := s.rules.trigrams.mayContainEnding(name)
	isCertain := mayMatch && s.matchesRule(name) ||
		s.rules.hasDefaults && isSecretURLParameter(before, name, a.text[a.after:])
	if !isCertain && a.nameStart > 1 && hasSuffixFold(before, " ") && equalsAnyFold(name, "key") { // "api key: …"
		isCertain = s.matchesRule(a.text[findNameStart(a.text, a.nameStart-1):a.nameEnd])
	}
	isCertain = isCertain || s.rules.hasDefaults && hasSuffixFold(before, "<cookie ") // as Python prints one
	isCertain = isCertain ||
		equalsAnyFold(name, "value") && (s.endsWithPairName(before) || s.isInSecretTag(a) || s.hasSecretSibling(a))
	if isCertain {
		return alwaysSecret
	}
	if !mayMatch {
		return NeverSecret
	}
	hasSecretLastWord := s.rules.hasSecretLastWord(name)
	secrecy := SecretIfText
	if !hasSecretLastWord {
		secrecy = s.rules.classifyWords(name)
	}
	switch {
	case secrecy == NeverSecret || secrecy > SecretIfText || !a.mayBeLabel():
		return secrecy
	case string(name) == "pass" && (hasSuffixFold(before, " -passin ") || hasSuffixFold(before, " -passout ")):
		return alwaysSecret // OpenSSL
	case string(name) == "PASS" || a.isColon() && a.text[a.after] != ' ' && a.text[a.after] != '\t':
		return NeverSecret // a test's result, or an address
	case hasSecretLastWord && hasSuffixFold(name, "auth"):
		return secretIfPasswordLike
	}
	return secrecy
}

// findValueStart returns the index at which the value begins, or the length of the text if there is no value.
func (a *assignment) findValueStart() int {
	text, start := a.text, a.after
	for start < len(text) && (text[start] == '=' || text[start] == '>') { // ==, := and =>
		start++
	}
	isLogfmt := text[a.separator] == '=' && start == a.after && a.nameEnd == a.separator
	start = skipPHPType(text, skipBlanks(text, start))
	followsMessage := a.isTab() && hasSuffixFold(text[:a.nameStart], " ") && !a.beginsLine()
	if (isLogfmt && start > a.after || followsMessage) && beginsWithField(text[start:]) {
		return len(text) // "password= user=bob", or the fields after "invalid password"
	}
	if !a.isColon() {
		return start
	}
	if valueStart := skipTypeAnnotation(text, start); valueStart > start {
		return valueStart
	}
	if start > a.after {
		return skipYAMLProperties(text, start)
	}
	return start
}

// typeWords are the words of the types with which programs declare a secret, as in "Optional[SecretStr]".
var typeWords = newWordSet(`str string bytes byte char array any secret optional option union none null undefined
	static final typing`)

// skipTypeAnnotation returns the index of the value in `str = "value"`, which begins at index i, or i for other text.
// The type consists of typeWords, or is one capitalized word before a quoted value, so that no password is skipped.
func skipTypeAnnotation(text []byte, i int) int {
	typeName, rest, _ := bytes.Cut(text[i:min(len(text), i+maxNameBytes)], []byte("="))
	initializer := bytes.TrimLeft(rest, " ")
	if len(typeName) == 0 || len(initializer) == 0 || isQuote(typeName[0]) {
		return i
	}
	word, afterWord, hasSpace := bytes.Cut(typeName, []byte(" "))
	isClassName := hasSpace && len(afterWord) == 0 && isUpper(typeName[0]) && isQuote(initializer[0]) &&
		!slices.ContainsFunc(word, func(c byte) bool { return !isLetter(c) })
	if !isClassName && !typeWords.containsAllWords(typeName, " []<>?&'|,.") {
		return i
	}
	return i + len(typeName) + len("=") + len(rest) - len(initializer)
}

// beginsWithField reports whether text begins with a JSON object, a function word or an assignment. The padding of a
// value in base64 is no assignment.
func beginsWithField(text []byte) bool {
	const minBase64Bytes = 16
	word, _, _ := bytes.Cut(text[:min(len(text), maxNameBytes)], []byte(" "))
	if len(word) >= minBase64Bytes {
		word = bytes.TrimRight(word, "=")
	}
	return hasPrefix(word, `{"`) || isFunctionWord(word) || beginsWithAssignment(word)
}

// isOrdinary reports whether the text from index start is known to be no secret, whatever the name.
func (a *assignment) isOrdinary(start int) bool {
	rest := a.text[start:]
	if a.isColon() && a.isNameQuoted && hasSuffixFold(a.text[:a.nameStart], "/") && !isQuote(rest[0]) {
		return true // a quoted URL, and then an error
	}
	if a.isColon() && !a.isNameQuoted && start > a.after && endsWithFailure(a.text[:a.nameStart]) && beginsCause(rest) {
		return true
	}
	isSpaced := start > a.after || a.isTab() || hasPrefix(a.text[a.separator:], fullWidthColon)
	return a.mayBeLabel() && isSpaced && isErrorMessage(a.name(), rest) || isOrdinaryAssignment(a.name(), rest)
}

// hidesValue reports whether the value at index start is a secret, under a name that ordinary data also has. It reads
// a bounded prefix of the value, because the scanner does not skip a value that is no secret.
func (s *textScanner) hidesValue(a *assignment, secrecy Secrecy, start int) bool {
	const maxCountBytes = 5
	text := a.text[:min(len(a.text), start+maxNameBytes)]
	if a.isNameQuoted && !isQuote(text[start]) && text[start] != '\\' {
		return false
	}
	start, end := findValue(text, start, nil)
	hasSecretLastWord := s.rules.hasSecretLastWord(a.name())
	isCount := !hasSecretLastWord && end-start <= maxCountBytes && isNumeral(text[start:end])
	if isCount || !secrecy.hidesText(text[start:end]) {
		return false
	}
	isSentence := end+1 < len(text) && text[end] == ' ' && isLetter(text[end+1]) && !beginsWithAssignment(text[end+1:])
	return !isSentence || !a.mayBeLabel() || hasSecretLastWord && secrecy == SecretIfText && a.beginsLine()
}

// findArrowValue finds the value in "password -> value". The arrow's ">" is at index i.
func (s *textScanner) findArrowValue(text []byte, i int) (start, end int) {
	separator := i - 1
	if hasSuffixFold(text[:separator], "-") {
		separator--
		if bytes.Contains(text[max(0, i-maxTagBytes):i], []byte("<!--")) {
			return 0, 0
		}
	}
	before := text[:findNameStart(text, separator)]
	if hasSuffixFold(before, "$") || hasSuffixFold(before, "->") { // a member in PHP or C
		return 0, 0
	}
	return s.findAssignedValue(text, separator, i+1)
}

// findLeftArrowValue finds the value in R's `password <- "value"`. The arrow's "-" is at index i. The value must be
// quoted, because in Go the arrow sends to a channel.
func (s *textScanner) findLeftArrowValue(text []byte, i int) (start, end int) {
	start = skipBlanks(text, i+1)
	if start == len(text) || !isQuote(text[start]) && text[start] != '\\' {
		return 0, 0
	}
	return s.findAssignedValue(text, i-1, i+1)
}

// findSerializedValue finds the value in PHP's s:8:"password";s:5:"value". The colon before "5" is at index i.
func (s *textScanner) findSerializedValue(text []byte, i int) (start, end int) {
	if !hasSuffixFold(text[:i], `";s`) {
		return 0, 0
	}
	nameEnd := i - len(`";s`)
	length, _, hasValue := bytes.Cut(text[i+1:min(len(text), i+maxNameBytes)], []byte(`:"`))
	if !hasValue || !isNumeral(length) || !s.isSecretName(text[findNameStart(text, nameEnd):nameEnd]) {
		return 0, 0
	}
	return findValue(text, i+len(length)+len("::"), nil)
}

// skipPHPType returns the index after the `string(5) ` that var_dump prints at index i, or i if there is none.
func skipPHPType(text []byte, i int) int {
	window := text[:min(len(text), i+maxNameBytes)]
	rest := window[value.SkipSpace(window, i):]
	if _, quoted, hasValue := bytes.Cut(rest, []byte(`) "`)); hasValue && hasPrefix(rest, "string(") {
		return len(window) - len(quoted) - len(`"`)
	}
	return i
}
