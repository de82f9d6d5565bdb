package mask

import (
	"bytes"
	"slices"
	"strings"
)

// This file classifies the names that have more words after the name of a secret, such as "GITHUB_TOKEN_RO".

// variantWords say which instance of a secret a name refers to: its environment, role, generation or encoding.
var variantWords = newWordSet(`dev development test staging stage stg qa uat sandbox live prod prd production local
	eu us ro rw readonly readwrite admin root primary secondary replica backup shared current previous prev next legacy
	old new v raw plain plaintext encoded encrypted hashed b base hex pem value`)

// attributeWords say that a name refers to a property of a secret, and not to the secret.
var attributeWords = newWordSet(`count length len size limit max min total usage rate cost price index version
	type kind format scheme method mode algorithm alg policy strength rule rules scope scopes status state result reason
	id ids uuid name names label ref arn path file dir url uri endpoint host port domain address region prefix
	at on time timestamp date age ttl timeout expiry expires expiration lifetime duration interval ms seconds days
	issuer iss audience aud subject sub owner provider source field error exception message`)

// wordSet holds words in lower case.
type wordSet map[string]bool

func newWordSet(words string) wordSet {
	set := wordSet{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// containsAllWords reports whether text has at least one word, and consists only of words of s, in any case, and of
// bytes of punctuation.
func (s wordSet) containsAllWords(text []byte, punctuation string) bool {
	isForeign := func(c byte) bool { return !isLetter(c) && strings.IndexByte(punctuation, c) < 0 }
	if len(text) > maxNameBytes || slices.ContainsFunc(text, isForeign) {
		return false
	}
	var buffer [maxNameBytes]byte
	for word, rest := cutWord(text); len(word) > 0; word, rest = cutWord(rest) {
		for i, c := range word {
			buffer[i] = toLower(c)
		}
		if !s[string(buffer[:len(word)])] {
			return false
		}
	}
	return slices.ContainsFunc(text, isLetter)
}

// classifyQualifiedName returns the secrecy of a name in which words follow the name of a secret. The last word that is
// not in variantWords decides:
//
//   - none, as in "api_key_v2": the value is a secret;
//   - an attribute or a participle, as in "token_type" and "password_changed": it is not;
//   - any other word: it is if it resembles a password, or is the text of an environment variable.
func (r *Rules) classifyQualifiedName(name []byte) Secrecy {
	if r == nil || !r.trigrams.mayContainEnding(name) {
		return NeverSecret
	}
	return r.classifyWords(name)
}

// classifyWords is classifyQualifiedName for a name that has passed the trigram filter.
func (r *Rules) classifyWords(name []byte) Secrecy {
	if !r.hasDefaults || isPlainWord(name) { // a qualified name has several words
		return NeverSecret
	}
	start := findNameStart(name, len(name))
	var buffer [1 + maxNameBytes]byte
	path := append(buffer[:0], '.')
	// maxSecrecy is that of the last secret word so far.
	secrecy, maxSecrecy := NeverSecret, NeverSecret
	for word, rest := cutWord(name[start:]); len(word) > 0; word, rest = cutWord(rest) {
		wordStart := len(path)
		for _, c := range word {
			path = append(path, toLower(c))
		}
		folded := path[wordStart:]
		switch {
		case r.hasEnding(path):
			secrecy, maxSecrecy = secretUnlessBoolean, secretUnlessBoolean
		case wordStart > 1 && (string(folded) == "pass" || string(folded) == "pw"):
			secrecy, maxSecrecy = SecretIfText, SecretIfText
		case maxSecrecy == NeverSecret || variantWords[string(folded)]:
		// Vault's "secret_id" is a credential, unlike the "secretId" of AWS.
		case attributeWords[string(folded)] && !hasSuffixFold(name[:len(name)-len(rest)], "secret_id"),
			hasSuffixFold(folded, "ed") && !hasSuffixFold(folded, "eed"):
			secrecy = NeverSecret
		case slices.ContainsFunc(name, isLower):
			secrecy = secretIfPasswordLike
		default:
			secrecy = SecretIfText
		}
	}
	if start > 0 { // the number under "GET /token_v2" is a count
		return min(secrecy, SecretIfText)
	}
	return secrecy
}

// cutWord returns the first run of letters in name, up to a change of case as in "apiKey" and "APIKey".
func cutWord(name []byte) (word, rest []byte) {
	for len(name) > 0 && !isLetter(name[0]) {
		name = name[1:]
	}
	end := min(1, len(name))
	for end < len(name) && isUpper(name[end]) && isUpper(name[end-1]) && (end+1 == len(name) || !isLower(name[end+1])) {
		end++
	}
	for end < len(name) && isLower(name[end]) {
		end++
	}
	return name[:end], name[end:]
}

// resemblesPassword reports whether text is one word of letters and digits, other than a path, a URL, a time, a
// quantity or a version.
func resemblesPassword(text []byte) bool {
	const minPasswordBytes, minLetterCount = 6, 3
	if len(text) < minPasswordBytes || strings.IndexByte("/{[<(", text[0]) >= 0 {
		return false
	}
	letterCount := 0
	for _, c := range text {
		if isLetter(c) {
			letterCount++
		}
	}
	return letterCount >= minLetterCount && slices.ContainsFunc(text, isDigit) &&
		bytes.IndexByte(text, ' ') < 0 && !bytes.Contains(text, []byte("://"))
}
