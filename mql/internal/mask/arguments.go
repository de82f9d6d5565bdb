package mask

import (
	"bytes"
	"slices"

	"github.com/mantid-io/mantid/mql/internal/value"
)

// This file finds the secrets that a command takes as a positional argument, or on its standard input.

// maxArgumentCount bounds the arguments that are read after a command word.
const maxArgumentCount = 32

// argument is an argument of a command, without its quotes. It begins at index start of a text.
type argument struct {
	word  []byte
	start int
}

// isCommandWord reports whether [selectSecretArguments] knows word.
func isCommandWord(word []byte) bool {
	switch string(word) {
	case "AUTH", "auth", "vault", "htpasswd", "rabbitmqctl":
		return true
	}
	return false
}

// selectSecretArguments returns the secrets among the arguments of command, and may overwrite arguments.
func selectSecretArguments(command []byte, arguments []argument, followsRedisClient bool) []argument {
	switch {
	case string(command) == "vault":
		return selectVaultToken(arguments)
	case string(command) == "htpasswd":
		return selectHtpasswdPassword(arguments)
	case string(command) == "rabbitmqctl":
		return selectRabbitMQPassword(arguments)
	case followsRedisClient || string(command) == "AUTH":
		return selectRedisPassword(arguments, followsRedisClient)
	}
	return nil
}

// selectVaultToken selects from the arguments "login [options] token" or "operator unseal [options] key".
func selectVaultToken(arguments []argument) []argument {
	index := slices.IndexFunc(arguments, func(a argument) bool {
		return !hasPrefix(a.word, "-") && string(a.word) != "operator"
	})
	if index < 0 || !equalsAnyFold(arguments[index].word, "login", "unseal") {
		return nil
	}
	secrets, mayBeOptionValue := arguments[:0], false
	for _, a := range arguments[index+1:] {
		isOption, hasValue := hasPrefix(a.word, "-"), bytes.IndexByte(bytes.TrimRight(a.word, "="), '=') >= 0
		if isMessageWord(a.word) {
			break
		}
		if !isOption && !hasValue {
			secrets = append(secrets, a)
			if !mayBeOptionValue {
				break
			}
		}
		mayBeOptionValue = isOption && !hasValue
	}
	return secrets
}

// selectHtpasswdPassword selects from the arguments "-b file user password" or "-nb user password".
func selectHtpasswdPassword(arguments []argument) []argument {
	isBatch, passwordIndex := false, 2
	for len(arguments) > 0 && (hasPrefix(arguments[0].word, "-") || isNumeral(arguments[0].word)) { // as in "-C 12"
		isBatch = isBatch || bytes.IndexByte(arguments[0].word, 'b') >= 0
		if bytes.IndexByte(arguments[0].word, 'n') >= 0 {
			passwordIndex = 1
		}
		arguments = arguments[1:]
	}
	if !isBatch || passwordIndex >= len(arguments) {
		return nil
	}
	return arguments[passwordIndex : passwordIndex+1]
}

// selectRabbitMQPassword selects from the arguments "[options] add_user user password".
func selectRabbitMQPassword(arguments []argument) []argument {
	index := slices.IndexFunc(arguments, func(a argument) bool {
		return equalsAnyFold(a.word, "add_user", "change_password", "authenticate_user")
	})
	if index < 0 || index+2 >= len(arguments) {
		return nil
	}
	return arguments[index+2 : index+3]
}

// selectRedisPassword selects from the arguments "[user] password". Unless isCertain is set, they may instead be a
// message or a mechanism, as in "AUTH failed for bob" and "AUTH TLS".
func selectRedisPassword(arguments []argument, isCertain bool) []argument {
	isSentence := !isCertain && len(arguments) > 2
	arguments = arguments[:min(len(arguments), 2)]
	if len(arguments) == 0 || isMessageWord(arguments[0].word) {
		return nil
	}
	if len(arguments) == 2 && !resemblesPassword(arguments[0].word) && !isMessageWord(arguments[1].word) {
		arguments = arguments[1:]
	}
	return slices.DeleteFunc(arguments, func(a argument) bool {
		isMechanism := !slices.ContainsFunc(a.word, func(c byte) bool { return !isUpper(c) })
		return isMessageWord(a.word) || isSentence && !resemblesPassword(a.word) ||
			!isCertain && (isMechanism || beginsWithField(a.word))
	})
}

// addCommandSecrets records the secret arguments of the command word from index start to end.
func (s *textScanner) addCommandSecrets(text []byte, start, end int) {
	command, followsRedisClient := text[start:end], s.command.hasRedisClient(text[:start])
	if string(command) == "auth" && !followsRedisClient {
		return
	}
	if end < len(text) && isQuote(text[end]) { // as Redis logs a command
		end++
	}
	s.arguments = s.arguments[:0]
	for len(s.arguments) < maxArgumentCount {
		next := skipBlanks(text, end)
		if hasPrefix(text[next:], "\\\n") {
			next = skipBlanks(text, next+len("\\\n"))
		}
		if next == end || next == len(text) {
			break
		}
		wordStart, wordEnd := findArgument(text, next)
		if wordEnd == next || wordStart == next && isShellOperator(text[wordStart:wordEnd]) {
			break
		}
		s.arguments = append(s.arguments, argument{text[wordStart:wordEnd], wordStart})
		end = min(len(text), wordEnd+wordStart-next) // after a closing quote
	}
	for _, a := range selectSecretArguments(command, s.arguments, followsRedisClient) {
		s.addSecret(text, a.start, a.start+len(a.word))
	}
}

func isShellOperator(word []byte) bool {
	return hasPrefix(word, ">") || hasPrefix(word, "2>") || equalsAnyFold(word, "<", "#", "<password")
}

// findArgument returns the range of the argument that begins at index i, without its quotes.
func findArgument(text []byte, i int) (start, end int) {
	if isQuote(text[i]) {
		return i + 1, findClosingQuote(text, i, 0)
	}
	return i, findTokenEnd(text, i)
}

// maskCommandArguments is addCommandSecrets for a list. The element after command begins at index i of b.
func (f *Finder) maskCommandArguments(b []byte, i int, command []byte, followsRedisClient bool) {
	arguments := f.text.arguments[:0]
	for b[i] == '"' && len(arguments) < maxArgumentCount {
		end := value.SkipValue(b, i)
		arguments = append(arguments, argument{b[i+1 : end-1], i + 1})
		i = skipSeparator(b, end)
	}
	f.text.arguments = arguments
	for _, a := range selectSecretArguments(command, arguments, followsRedisClient) {
		f.maskValue(b, a.start-1, a.start+len(a.word)+1)
	}
}

// readsSecretFromStdin reports whether word, which rest follows, makes a command read a secret from standard input.
func readsSecretFromStdin(word, rest []byte) bool {
	switch string(word) {
	case "--with-token", "chpasswd":
		return true
	case "passwd":
		return hasPrefix(rest, " --stdin")
	}
	return hasSuffixFold(word, "-stdin")
}

// addStdinSecret records the value in "echo value | command" or "command <<< value". The word of the command that makes
// it read a secret lies from index start to end.
func (s *textScanner) addStdinSecret(text []byte, start, end int) {
	searchStart := max(s.stdinResumeIndex, s.command.findStart(text[:start]))
	s.stdinResumeIndex = start
	rest := text[end:min(len(text), end+maxTagBytes)]
	if index := bytes.Index(rest[:findLineEnd(rest, 0)], []byte("<<<")); index >= 0 {
		if next := skipBlanks(text, end+index+len("<<<")); next < len(text) && next > s.hereStringEnd {
			valueStart, valueEnd := findArgument(text, next)
			s.addSecret(text, valueStart, valueEnd)
			s.hereStringEnd = valueEnd
		}
	}
	line := text[searchStart:start]
	line = bytes.TrimRight(line[:max(0, bytes.LastIndexByte(line, '|'))], " \t\\\r\n")
	commandStart := max(bytes.LastIndex(line, []byte("echo ")), bytes.LastIndex(line, []byte("printf ")))
	if commandStart < 0 {
		return
	}
	_, input, _ := bytes.Cut(line[commandStart:], []byte(" "))
	input = bytes.TrimPrefix(input, []byte("-n "))
	inputEnd := searchStart + len(line)
	if len(input) > 1 && isQuote(input[0]) && findClosingQuote(input, 0, 0) == len(input)-1 {
		s.addSecret(text, inputEnd-len(input)+1, inputEnd-1)
	} else if !bytes.Contains(input, []byte("; cat ")) && !bytes.Contains(input, []byte(" && ")) {
		s.addSecret(text, inputEnd-len(input), inputEnd)
	}
}
