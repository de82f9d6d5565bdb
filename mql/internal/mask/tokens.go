package mask

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"slices"
	"strings"
)

// This file finds the secrets that are recognized by their format, without a name.

// tokenForm is a kind of secret that begins with a well-known prefix.
type tokenForm struct {
	prefix string
	// triggerOffset is the index in prefix of the second of two bytes that are rare in ordinary text.
	triggerOffset int
	// The body follows the prefix: at least minBodyBytes letters, digits and bytes of punctuation.
	minBodyBytes int
	punctuation  string
}

const jwtPrefix = "eyJ"

var tokenForms = [...]tokenForm{
	{jwtPrefix, 2, 16, "-_.="},
	{"mantid_", 6, 40, ""},
	// AWS and Google
	{"AKIA", 3, 16, ""}, {"ASIA", 3, 16, ""}, {"AIza", 2, 30, "-_"}, {"ya29.", 1, 16, "-_."}, {"GOCSPX-", 5, 16, "-_"},
	// GitHub and GitLab
	{"ghp_", 3, 16, ""}, {"gho_", 3, 16, ""}, {"ghu_", 3, 16, ""}, {"ghs_", 3, 16, ""}, {"ghr_", 3, 16, ""},
	{"github_pat_", 6, 16, "_"}, {"glpat-", 2, 16, "-_."},
	// Slack
	{"xoxb-", 1, 10, "-"}, {"xoxp-", 1, 10, "-"}, {"xoxa-", 1, 10, "-"}, {"xoxs-", 1, 10, "-"}, {"xapp-", 1, 10, "-"},
	{"hooks.slack.com/services/", 11, 16, "/"},
	// Telegram and Discord
	{"api.telegram.org/bot", 16, 30, ":-_"}, {"discord.com/api/webhooks/", 11, 30, "/-_"},
	// Stripe
	{"sk_live_", 2, 10, ""}, {"sk_test_", 2, 10, ""}, {"rk_live_", 2, 10, ""}, {"rk_test_", 2, 10, ""},
	{"whsec_", 5, 16, ""},
	// Vault, model providers, package registries and others
	{"hvs.", 1, 20, "-_"}, {"hvb.", 1, 20, "-_"}, {"sk-", 2, 20, "-_"}, {"hf_", 1, 30, ""}, {"npm_", 3, 30, ""},
	{"pypi-", 2, 40, "-_"}, {"SG.", 2, 30, "-_."}, {"shpat_", 2, 30, ""}, {"dop_v1_", 3, 30, ""},
}

// A trigger is two neighbouring bytes at which a [textScanner] stops.
const (
	// syntaxTrigger may follow a name or a scheme, or begin a flag or a PEM block.
	syntaxTrigger = 1 << iota
	// formTrigger may be part of a prefix in tokenForms.
	formTrigger
	// wordTrigger may be part of a default rule's name, or of a command word.
	wordTrigger
	// passTrigger is only for [HasTrigger]. It begins an escape, or ends a line or a remark.
	passTrigger
)

// triggers is indexed by two bytes, read as a little-endian integer.
var triggers [1 << 16]uint8

// formsByTrigger holds tokenForms, under the second byte of their triggers.
var formsByTrigger [256][]tokenForm

func init() {
	add := func(first, second byte, kind uint8) { triggers[uint16(first)|uint16(second)<<8] = kind }
	for c := range 256 {
		add(byte(c), '\n', passTrigger)
		add('\\', byte(c), passTrigger) // a JSON escape may stand for anything
		if isAlphanumeric(byte(c)) {
			add('%', byte(c), passTrigger)
		}
		if first := byte(c); isNameByte(first) || isQuote(first) || strings.IndexByte(" \t;", first) >= 0 {
			for _, separator := range []byte("=:>\t|") {
				add(first, separator, syntaxTrigger)
			}
		}
	}
	add(')', ':', passTrigger)
	add(')', '=', passTrigger)
	for _, pair := range []string{
		"--", "r ", "R ", "c ", "r+", "R+", "c+", "+-", "',", `",`, "('", `("`, " '", " -", "&g", arrow[1:],
		"\t-", "<-", fullWidthColon[1:], boxVertical[1:], `\t`, `\=`, `\:`,
	} {
		add(pair[0], pair[1], syntaxTrigger)
	}
	// Each default name has one of these pairs, which are much rarer than its last letter and a space.
	for _, pair := range []string{"ss", "ke", "cr", "pw", "wt", "au", "ki", ".s"} {
		upper := strings.ToUpper(pair)
		add(pair[0], pair[1], wordTrigger)
		add(upper[0], pair[1], wordTrigger)
		add(upper[0], upper[1], wordTrigger)
	}
	add('q', 'c', wordTrigger) // rabbitmqctl
	for _, form := range tokenForms {
		last := form.prefix[form.triggerOffset]
		add(form.prefix[form.triggerOffset-1], last, formTrigger)
		formsByTrigger[last] = append(formsByTrigger[last], form)
	}
}

// findTrigger returns the index of the second byte of the first trigger that ends at or after index i, or len(text).
func findTrigger(text []byte, i int) int {
	rest := text[min(len(text), i-1):]
	for len(rest) > 4 && combineTriggers(rest) == 0 {
		rest = rest[4:]
	}
	for len(rest) > 1 && triggers[binary.LittleEndian.Uint16(rest)] == 0 {
		rest = rest[1:]
	}
	return len(text) - max(0, len(rest)-1)
}

// combineTriggers returns the kinds of the triggers in the first five bytes of text.
func combineTriggers(text []byte) uint8 {
	word := binary.LittleEndian.Uint32(text)
	return triggers[uint16(word)] | triggers[uint16(word>>8)] | triggers[word>>16] |
		triggers[binary.LittleEndian.Uint16(text[3:])]
}

// HasTrigger reports whether a text, or a JSON string as written, has a trigger and so may contain a secret.
func HasTrigger(text []byte) bool {
	var kinds uint8
	if len(text) > 4 {
		kinds = combineTriggers(text[len(text)-5:])
		for rest := text; len(rest) > 5; rest = rest[4:] {
			kinds |= combineTriggers(rest)
		}
	} else {
		for i := 1; i < len(text); i++ {
			kinds |= triggers[uint16(text[i-1])|uint16(text[i])<<8]
		}
	}
	if kinds == wordTrigger { // a word alone has no value
		return bytes.IndexByte(text, ' ') >= 0 || bytes.IndexByte(text, '+') >= 0
	}
	return kinds != 0
}

// findByForm finds a token with a well-known prefix at the trigger that ends at index i.
func (s *textScanner) findByForm(text []byte, i int) (start, end int) {
	for _, form := range formsByTrigger[text[i]] {
		start = i - form.triggerOffset
		if start < s.formsResumeIndex || text[start] != form.prefix[0] || !hasPrefix(text[start:], form.prefix) ||
			!beginsWord(text, start) {
			continue
		}
		end = start + len(form.prefix)
		for end < len(text) && (isAlphanumeric(text[end]) || strings.IndexByte(form.punctuation, text[end]) >= 0) {
			end++
		}
		body := text[start+len(form.prefix) : end]
		if form.isSecret(body) {
			return start, start + len(form.prefix) + len(bytes.TrimRight(body, "."))
		}
		if len(body) > maxNameBytes {
			s.formsResumeIndex = end
		}
	}
	return 0, 0
}

func (f tokenForm) isSecret(body []byte) bool {
	if f.prefix == jwtPrefix && bytes.IndexByte(body, '.') < 0 {
		return false // other JSON in base64, such as a page's cursor
	}
	// A name such as "sk-learn-feature-pipeline" has neither a digit nor a capital.
	isGenerated := f.prefix != "sk-" || slices.ContainsFunc(body, func(c byte) bool { return isDigit(c) || isUpper(c) })
	return len(body) >= f.minBodyBytes && isGenerated
}

// looksGenerated reports whether word mixes letters and digits as a random key does, and a name or a number does not.
func looksGenerated(word []byte) bool {
	const minMixedCaseBytes, minSingleCaseBytes = 10, 24
	hasLower := slices.ContainsFunc(word, func(c byte) bool { return isLetter(c) && !isUpper(c) })
	hasUpper := slices.ContainsFunc(word, isUpper)
	if !slices.ContainsFunc(word, isDigit) || bytes.ContainsAny(word, "/.:") {
		return false
	}
	if hasLower && hasUpper {
		return len(word) >= minMixedCaseBytes
	}
	return (hasLower || hasUpper) && len(word) >= minSingleCaseBytes
}

// beginsWord reports whether no letter or digit precedes index i, other than those of an escape such as %20 or \n.
func beginsWord(text []byte, i int) bool {
	return i == 0 || !isAlphanumeric(text[i-1]) || i >= 2 && text[i-2] == '\\' || i >= 3 && text[i-3] == '%'
}

func endsWithScheme(text []byte) bool {
	return hasSuffixFold(text, "bearer") || hasSuffixFold(text, "basic")
}

// findSchemeCredentials finds the credentials in "Bearer …" or "Basic …", whose space is at index i.
func findSchemeCredentials(text []byte, i int) (start, end int) {
	isBearer := hasSuffixFold(text[:i], "bearer")
	if hasSuffixFold(text[:i], "type=bearer") {
		return 0, 0
	}
	start, end = i+1, findTokenEnd(text, i+1)
	word := bytes.TrimRight(text[start:end], ".:")
	if isBearer && !isPlainWord(word) && !hasPrefix(word, "realm=") && !hasPrefix(word, "error=") {
		return start, end
	}
	if !isBearer {
		decoded, err := base64.StdEncoding.AppendDecode(nil, word)
		if err == nil && !isPlainWord(word) && bytes.IndexByte(decoded, ':') >= 0 {
			return start, end
		}
	}
	return 0, 0
}

// findPrivateKeyEnd returns the end of the PEM private key whose "BEGIN" is at index i, or 0 if there is none.
func findPrivateKeyEnd(text []byte, i int) int {
	header := text[i:min(len(text), i+maxNameBytes)]
	label, _, _ := bytes.Cut(header, []byte("-"))
	if !hasPrefix(label, "BEGIN ") || !bytes.Contains(label, []byte("PRIVATE KEY")) {
		return 0
	}
	const dashes = "-----"
	_, footer, _ := bytes.Cut(text[i:], []byte(dashes+"END "))
	_, rest, _ := bytes.Cut(footer, []byte(dashes))
	return len(text) - len(rest)
}

// maxUserInfoBytes bounds the search for the "@" after a password.
const maxUserInfoBytes = 256

// findURLPassword finds the password in scheme://user:password@host, or a token in place of the user. The user begins
// at index start.
func findURLPassword(text []byte, start int) (int, int) {
	const minTokenBytes = 20
	url := text[start:min(len(text), start+maxUserInfoBytes)]
	if end := bytes.IndexAny(url, " \t\r\n\""); end >= 0 {
		url = url[:end]
	}
	firstAt := bytes.IndexByte(url, '@')
	if firstAt < 0 {
		return 0, 0
	}
	authorityEnd := len(url)
	if end := bytes.IndexAny(url, "/?#,"); end >= 0 {
		authorityEnd = end
	}
	at, colon := bytes.LastIndexByte(url[:authorityEnd], '@'), bytes.IndexByte(url[:authorityEnd], ':')
	// A password may have a character that should have been escaped. Only in a web address or a query may an "@"
	// follow a port.
	isWeb := hasSuffixFold(text[:start], "http://") || hasSuffixFold(text[:start], "https://")
	mayHavePort := isWeb || bytes.IndexByte(url[:firstAt], '=') >= 0
	if at < 0 && colon >= 0 && url[0] != '[' && (!mayHavePort || !isNumeral(url[colon+1:authorityEnd])) {
		at = firstAt
	}
	switch {
	case colon >= 0 && colon < at:
		return start + colon + 1, start + at
	case at >= minTokenBytes || at > 0 && looksGenerated(url[:at]):
		return start, start + at
	}
	return 0, 0
}

// findDSNPassword finds the password in user:password@host:port, MySQL's user:password@tcp(host) or Oracle's
// jdbc:oracle:thin:user/password@host. The colon is at index i.
func (s *textScanner) findDSNPassword(text []byte, i int) (start, end int) {
	if text[i] != ':' || !s.rules.hasDefaults {
		return 0, 0
	}
	rest := text[i+1 : min(len(text), i+maxNameBytes)]
	length := bytes.IndexByte(rest, '@')
	if length < 0 {
		return 0, 0
	}
	isMySQL := bytes.Contains(rest[length:], []byte("@tcp("))
	if isMySQL {
		length = bytes.Index(rest, []byte("@tcp("))
	}
	isOracle := hasSuffixFold(text[:i], "oracle:thin") || hasSuffixFold(text[:i], "oracle:oci")
	if isMySQL && length > 0 && bytes.IndexByte(rest[:length], ' ') < 0 ||
		resemblesPassword(rest[:length]) && !bytes.ContainsAny(rest[:length], ":/") && beginsWithHostPort(rest[length+1:]) {
		return i + 1, i + 1 + length
	}
	if isOracle {
		url, _, _ := bytes.Cut(rest, []byte(" "))
		if slash, at := bytes.IndexByte(url, '/'), bytes.LastIndexByte(url, '@'); 0 < slash && slash < at {
			return i + 2 + slash, i + 1 + at
		}
	}
	return 0, 0
}

// beginsWithHostPort recognizes "db:5432", but not an image's "sha256:5432…".
func beginsWithHostPort(text []byte) bool {
	host, port, _ := bytes.Cut(text, []byte(":"))
	return len(port) > 0 && isDigit(port[0]) && findNameStart(host, len(host)) == 0 && string(host) != "sha256"
}
