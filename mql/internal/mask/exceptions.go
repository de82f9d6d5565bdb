package mask

import (
	"bytes"
	"slices"
)

// This file recognizes the ordinary data that has a secret's name. Each exception is narrow, since a wrong one leaks.

// isFlagName reports whether key is that of a boolean about a secret, as "hasPassword" is.
func isFlagName(key []byte) bool {
	end := 1
	for end < len(key) && isLetter(key[end]) && (!isUpper(key[end]) || isUpper(key[end-1])) {
		end++
	}
	return end < len(key) &&
		equalsAnyFold(key[:end], "has", "is", "with", "use", "uses", "using", "allow", "require", "requires", "needs")
}

// isMeasurementName reports whether a folded path is that of a count or a duration, as "ms_per_token" and a counter for
// the route "/oauth/token" are.
func isMeasurementName(path, key []byte) bool {
	return hasPrefix(key, "/") || isRouteName(key) ||
		slices.ContainsFunc([]string{"spertoken", "costpertoken", "timepertoken", "firsttoken"}, func(ending string) bool {
			return hasSuffixFold(path, ending)
		})
}

// isRouteName recognizes "POST /oauth/token".
func isRouteName(name []byte) bool { return bytes.Contains(name, []byte(" /")) }

// isStatusWord reports whether word says what state or kind of authentication there is.
func isStatusWord(word []byte) bool {
	return equalsAnyFold(word, "up", "down", "ok", "healthy", "unhealthy", "on", "off", "yes", "no", "none", "enabled",
		"disabled", "required", "optional", "success", "failure", "failed", "anonymous", "basic", "bearer", "oauth",
		"oauth2", "oidc", "saml", "ldap", "mtls", "jwt")
}

// messageWords are the words of short messages about a secret, such as "expired" and "too short".
var messageWords = newWordSet(`expired invalid valid missing empty required revoked rejected denied accepted incorrect
	wrong mismatch malformed unknown unset failed succeeded successful refreshed renewed rotated changed updated found
	field message provided received retry retrying error too short long weak not set ok`)

// isStatusMessage reports whether text consists of messageWords, written as in a sentence.
func isStatusMessage(text []byte) bool {
	return messageWords.containsAllWords(bytes.TrimRight(text, ".:"), " ") && !slices.ContainsFunc(text[1:], isUpper)
}

// isMessageWord reports whether word, which follows a name or a command, continues a message and is not a value.
func isMessageWord(word []byte) bool {
	return isFunctionWord(word) || isStatusWord(word) || isStatusMessage(word)
}

// beginsSentence reports whether text goes on as "not found" or "is required" does, and so not with a secret.
func beginsSentence(text []byte) bool {
	word, rest, _ := bytes.Cut(text[:min(len(text), maxNameBytes)], []byte(" "))
	return len(rest) > 0 && isLetter(rest[0]) &&
		equalsAnyFold(word, "is", "was", "must", "not", "no", "cannot", "could", "unable", "failed", "invalid", "missing",
			"permission", "context", "connection", "unexpected", "flag", "timed")
}

// isErrorMessage recognizes "refresh token: signature expired" and "token: 401 Unauthorized". A generated secret is
// never a short lower-case word, but a password may be.
func isErrorMessage(name, rest []byte) bool {
	const maxWordBytes, statusCodeBytes = 12, 3
	if beginsSentence(rest) {
		return true
	}
	if !hasSuffixFold(name, "token") &&
		!equalsAnyFold(name, "jwt", "cookie", "credential", "credentials", "authorization") {
		return false
	}
	if hasPrefix(rest, "token ") && !equalsAnyFold(name, "authorization") { // a sentence's subject, and not a scheme
		rest = rest[len("token "):]
		if isMessageWord(cutToken(rest[:min(len(rest), maxNameBytes)])) {
			return true
		}
	}
	word, after, _ := bytes.Cut(rest[:min(len(rest), maxWordBytes+2)], []byte(" "))
	if len(after) == 0 || !isLetter(after[0]) || isAuthScheme(word) {
		return false
	}
	return isPlainWord(word) && !isUpper(word[0]) || len(word) == statusCodeBytes && isNumeral(word)
}

// endsWithFailure reports whether before ends as "failed to read the " or "error reading " does, so that the name after
// it is the object of the verb, and its colon introduces a cause. In "failed to log in with password:" it is not.
func endsWithFailure(before []byte) bool {
	const maxWordCount = 4
	for range maxWordCount {
		if !hasSuffixFold(before, " ") {
			return false
		}
		wordStart := findNameStart(before, len(before)-1)
		word := before[wordStart : len(before)-1]
		before = before[:wordStart]
		if len(word) == 0 || equalsAnyFold(word, "with", "using", "and", "user") {
			return false
		}
		hasWording := func(wording string) bool { return hasSuffixFold(before, wording) }
		if slices.ContainsFunc(failureWordings, hasWording) ||
			hasSuffixFold(word, "ing") && (hasWording("error ") || hasWording("failed ")) {
			return true
		}
	}
	return false
}

var failureWordings = []string{"failed to ", "unable to ", "could not ", "couldn't ", "cannot ", "can't "}

// beginsCause reports whether text, which follows a failure, begins with a word that is not password-like. A quoted
// value, a structure and a cookie are no cause.
func beginsCause(text []byte) bool {
	text = text[:min(len(text), maxNameBytes)]
	word := cutToken(text)
	if isAuthScheme(word) && len(word) < len(text) {
		return beginsCause(text[len(word)+1:])
	}
	if len(word) == 0 || !isAlphanumeric(word[0]) || bytes.IndexByte(word, '=') >= 0 {
		return false
	}
	source, isSource := bytes.CutSuffix(word, []byte(":")) // a package or an exception
	isKnownSource := equalsAnyFold(source, "oauth2", "base64", "pkcs12", "argon2") || isSource && hasNameForm(source)
	return isKnownSource || !resemblesPassword(source)
}

// isOrdinaryAssignment recognizes a test run's "pass=10", sudo's "PWD=/root", a parser's "token: '<'" and MySQL's
// "(using password: YES)".
func isOrdinaryAssignment(name, rest []byte) bool {
	const maxCountBytes = 3 // a PIN has more
	switch {
	case string(name) == "PWD" || string(name) == "OLDPWD":
		return hasPrefix(rest, "/")
	case equalsAnyFold(name, "pass"):
		count, _, _ := bytes.Cut(rest[:min(len(rest), maxCountBytes+1)], []byte(" "))
		return len(count) <= maxCountBytes && isNumeral(bytes.TrimRight(count, ","))
	case equalsAnyFold(name, "token") && len(rest) > 2 && isQuote(rest[0]) && rest[2] == rest[0]: // a parser's error
		return rest[1] != rest[0] // not a triple quote
	}
	return hasPrefix(rest, "YES)") || hasPrefix(rest, "NO)")
}

func isNumeral(word []byte) bool {
	return len(word) > 0 && !slices.ContainsFunc(word, func(c byte) bool { return !isDigit(c) })
}
