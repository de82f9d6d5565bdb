package mask

import (
	"bytes"
	"strings"
)

// This file finds a secret that only a space, a few words or a remark separates from its name.

// maxRemarkBytes bounds the words between a name and its value.
const maxRemarkBytes = 160

// addSecretsAfterWord records the secrets that belong to the word around index i, if that is a name or a command.
func (s *textScanner) addSecretsAfterWord(text []byte, i int) {
	end := i
	for end < len(text) && isNameByte(text[end]) {
		end++
	}
	s.wordsResumeIndex = end
	start := findNameStart(text, end)
	word := text[start:end]
	mayBeName := s.rules.trigrams.mayContainEnding(word)
	s.mayHaveName = s.mayHaveName || mayBeName
	switch {
	case end < len(text) && text[end] > ' ' && !isQuote(text[end]) && text[end] != '(' && text[end] != '+':
		// findValueOf classifies the name of an assignment.
		if mayBeName && strings.IndexByte("),<;", text[end]) >= 0 && s.endsWithRule(word) {
			s.addNearbySecrets(text, start)
		}
		return
	case hasPrefix(text[end:], "+"):
		isName := isCommandWord(word) || !looksGenerated(word) && s.isCertainName(word) // and not part of base64
		s.hasEncodedSpace = s.hasEncodedSpace || isName || equalsAnyFold(word, "key")
		return
	case isCommandWord(word):
		s.addCommandSecrets(text, start, end)
		return
	case !mayBeName:
		return
	case readsSecretFromStdin(word, text[end:]):
		s.addStdinSecret(text, start, end)
	}
	if start > 1 && text[start-1] == ' ' && equalsAnyFold(word, "key") { // "api key …"
		start = findNameStart(text, start-1)
	}
	isOption := text[start] == '-' // findFlagValue finds its value
	if isOption {
		return
	}
	if !hasPrefix(text[end:], " ") && !hasPrefix(text[end:], "(") {
		if s.endsWithRule(text[start:end]) {
			s.addNearbySecrets(text, start)
		}
		return
	}
	if secrecy := s.classifyName(text[start:end]); secrecy >= SecretIfText {
		if secrecy > SecretIfText && s.isCertainName(text[start:end]) {
			s.addNearbySecrets(text, start)
		}
		valueStart, valueEnd := s.findSpacedValue(assignment{text: text, nameStart: start, nameEnd: end})
		s.addSecret(text, valueStart, valueEnd)
		if valueEnd-valueStart > maxTagBytes { // a shorter value may have the name of the next secret
			s.wordsResumeIndex = valueEnd
		}
	}
}

// findSpacedValue finds the value in "ENV TOKEN value", "token (prod): value" and "the password is value". a has no
// separator yet.
func (s *textScanner) findSpacedValue(a assignment) (start, end int) {
	text, name, before := a.text, a.name(), a.text[:a.nameStart]
	// Unlike "token", "API_TOKEN" is not a word of a sentence.
	isIdentifier := !isPlainWord(name) && bytes.IndexByte(name, ' ') < 0 ||
		equalsAnyFold(name, "requirepass", "masterauth")
	start = skipBlanks(text, a.nameEnd)
	if separator := findSeparatorAfterRemark(text, start); separator > 0 {
		a.separator, a.after = separator, separator+1
		if start > a.nameEnd { // not a function's parameters
			return s.findValueOf(&a)
		}
		start = skipBlanks(text, a.after)
	}
	start = skipConnector(text, skipPromptSubject(text, start))
	window := text[start:min(len(text), start+maxNameBytes)]
	word := cutToken(window)
	if len(word) == 0 || isMessageWord(word) || word[0] == '=' || word[0] == ':' {
		return 0, 0
	}
	if endsWithSetCommand(before, isIdentifier) {
		valueStart, end := findArgument(text, start)
		if valueStart == start && isPasswordName(name) {
			end = findPasswordEnd(text, start, end, false)
		}
		return valueStart, end
	}
	isPassword := hasSuffixFold(name, "password") || hasSuffixFold(name, "passphrase")
	isQuoted := len(window) > 1 && isQuote(window[0]) && strings.IndexByte(" ,:;)]}>", window[1]) < 0
	var isSecret bool
	switch {
	case !isIdentifier && !s.matchesRule(name) || !isPassword && hasSuffixFold(before, "/"): // "auth", or a path
	case isQuoted:
		isResourceName := hasPrefix(window[len(word):], `" not found`) // as Kubernetes reports a Secret
		isSecret = isPassword || !isResourceName && (isIdentifier || resemblesPassword(word[1:]))
	case !isAlphanumeric(word[0]) || hasPrefix(word, "HTTP/"):
	case resemblesPassword(word):
		isSecret = !beginsWithField(window)
	case isIdentifier: // a line of a configuration file
		isSecret = a.beginsLine() && findLineEnd(window, 0) == len(word) && s.matchesRule(name)
	case isPassword: // a .netrc entry
		before = before[max(0, len(before)-maxRemarkBytes):]
		isSecret = bytes.Contains(before, []byte("machine ")) && bytes.Contains(before, []byte(" login "))
	}
	if !isSecret {
		return 0, 0
	}
	return findValue(text, start, nil)
}

// endsWithSetCommand reports whether before ends with a command whose arguments are a name and a value, and then at
// most a few options. A sentence may also have "set", so that needs a name that isIdentifier, or "config" before it.
func endsWithSetCommand(before []byte, isIdentifier bool) bool {
	const maxWordCount = 4
	before = before[max(0, len(before)-maxTagBytes):]
	if hasSuffixFold(before, ":") { // npm's "//host/:"
		before = before[:bytes.LastIndexByte(before, ' ')+1]
	}
	for range maxWordCount {
		before = bytes.TrimRight(before, " ")
		wordStart := findNameStart(before, len(before))
		word := before[wordStart:]
		before = before[:wordStart]
		switch {
		case string(word) == "ENV" || equalsAnyFold(word, "setenv", "setx"):
			return true
		case equalsAnyFold(word, "set"):
			return isIdentifier || hasSuffixFold(before, "config ") || hasSuffixFold(before, "configure ")
		case equalsAnyFold(word, "config"):
			return isIdentifier
		case hasSuffixFold(before, " /"): // an option on Windows
			before = before[:len(before)-1]
		case !hasPrefix(word, "-"):
			return false
		}
	}
	return false
}

// findSeparatorAfterRemark returns the index of the ":" or "=" after the "(prod)" or "[prod]" at index i, or 0.
func findSeparatorAfterRemark(text []byte, i int) int {
	window := text[:min(len(text), i+maxRemarkBytes)]
	if !hasPrefix(window[i:], "(") && !hasPrefix(window[i:], "[") {
		return 0
	}
	separator := skipBlanks(window, i+bytes.IndexAny(window[i:], ")]")+1)
	if hasPrefix(window[separator:], ":") || hasPrefix(window[separator:], "=") {
		return separator
	}
	return 0
}

// skipPromptSubject returns the index after the "for user bob:" at index i, or of the "is" in "for bob is". It returns
// i for other text.
func skipPromptSubject(text []byte, i int) int {
	const maxSubjectWordCount = 3
	window := text[:min(len(text), i+maxRemarkBytes)]
	rest, hasSubject := bytes.CutPrefix(window[i:], []byte("for "))
	for wordCount := 0; hasSubject && wordCount < maxSubjectWordCount; wordCount++ {
		word, afterWord, _ := bytes.Cut(rest, []byte(" "))
		rest = bytes.TrimLeft(afterWord, " ")
		if len(rest) > 0 && (hasSuffixFold(word, ":") || hasPrefix(rest, "is ")) {
			return len(window) - len(rest)
		}
	}
	return i
}

// skipConnector returns the index after the "is" or "to" at index i, or i for other text.
func skipConnector(text []byte, i int) int {
	for _, connector := range [...]string{"is ", "is: ", "was ", "to ", "- "} {
		if hasPrefix(text[i:], connector) {
			i += len(connector)
		}
	}
	return i
}
