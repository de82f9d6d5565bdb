// Package mask decides which values of an event are secrets. Package scan applies its decisions.
//
// A secret is recognized by its key ([Rules.ClassifyKey]), which costs almost nothing, or by a search of a value
// ([Finder]): for a name and value pair, and for a secret inside a string.
package mask

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mantid-io/mantid/mql/internal/value"
)

// MaskedJSON replaces a secret value.
const MaskedJSON = `"***"`

// HasMaskedPart reports whether v may equal another value only because both are masked.
func HasMaskedPart(v value.Value) bool { return bytes.Contains(v, maskedText) }

// DefaultRules returns the rules that cover the usual secrets.
func DefaultRules() []string {
	return []string{
		"*password", "*passwords", "*password_hash", "*password_confirm", "*password_confirmation",
		"*passwd", "*passphrase", "*pwd",
		"*secret", "*secrets", "*secret_key", "*access_key", "*private_key", "*api_key", "*api_keys",
		"*token", "*jwt", "*authorization", "*cookie", "*cookies", "*credential", "*credentials",
		"*access_tokens", "*refresh_tokens", "*auth_tokens", "*api_tokens", "*bearer_tokens", "*session_tokens",
		"id_tokens",
		"*db_pass", "*passcode", "*auth_header", "*auth_key", "*signing_key", "*encryption_key", "*master_key",
		"*account_key", "*license_key", "*subscription_key", "*secret_keys", "*access_keys", "*private_keys",
		"*jsessionid", "*phpsessid", "connect.sid", "asp.net_session_id", "bearer",
		"*hmac_key", "*client_key", "tls.key", "*dockerconfigjson", "*requirepass", "*masterauth",
		"*creds", "*storepass", "*keypass", "*shared_access_signature",
		"*tokens.access", "*tokens.refresh", "*tokens.id",
	}
}

// qualifiers may follow the name of a secret, as in "authorizationHeader" and "secret_key_base".
var qualifiers = []string{"header", "value", "string", "text", "base", "plain", "pem", "data", "prod", "new", "old"}

// Rules is a compiled set of mask rules, whose syntax mql.Mask documents. A nil *Rules masks nothing.
type Rules struct {
	// endings holds, under its last byte, what a path must end with for each rule.
	endings        [256][][]byte
	maxEndingBytes int
	// trigrams covers endings, and the words of [Rules.hasSecretLastWord].
	trigrams trigramSet
	// hasDefaults also enables the detection that no rule can express.
	hasDefaults bool
	// userRules has the rules other than the defaults,
	// to which the exceptions for flags and measurements do not apply.
	userRules *Rules
}

// New compiles rules, and also [DefaultRules] if withDefaults is set.
func New(rules []string, withDefaults bool) (*Rules, error) {
	userRules, err := compileRules(rules)
	if err != nil || !withDefaults {
		return userRules, err
	}
	r, err := compileRules(append(DefaultRules(), rules...))
	if err != nil {
		return nil, err
	}
	r.hasDefaults, r.userRules = true, userRules
	for _, word := range append([]string{djangoCookie}, secretLastWords...) {
		r.trigrams.addEnding([]byte(word))
	}
	return r, nil
}

func compileRules(rules []string) (*Rules, error) {
	r := &Rules{}
	for _, rule := range rules {
		rest, isSuffixRule := strings.CutPrefix(strings.TrimSpace(rule), "*")
		ending := appendFolded([]byte("."), decodeName([]byte(rest)))
		if bytes.ContainsAny(ending, `*,"`) || bytes.Contains(ending, []byte("..")) || ending[len(ending)-1] == '.' {
			return nil, fmt.Errorf("mask rule %q: write one key or dotted path, as in ssn, card.number or *_pin", rule)
		}
		if isSuffixRule {
			ending = ending[1:]
		}
		last := ending[len(ending)-1]
		r.endings[last] = append(r.endings[last], ending)
		r.trigrams.addEnding(ending)
		r.maxEndingBytes = max(r.maxEndingBytes, len(ending))
	}
	return r, nil
}

// Secrecy says which values under a key are secrets.
type Secrecy uint8

// The levels of secrecy, in increasing order.
const (
	NeverSecret Secrecy = iota
	// secretIfPasswordLike is for a key that only begins as a secret's does, such as "api_key_stripe".
	secretIfPasswordLike
	// SecretIfText is for a key that ordinary data also uses for flags, counts and objects.
	SecretIfText
	secretUnlessBoolean
	secretUnlessNumber
	alwaysSecret
)

// Hides reports whether v, which is not null, is a secret.
func (s Secrecy) Hides(v value.Value) bool {
	switch s {
	case secretIfPasswordLike, SecretIfText:
		return v.Kind() == value.List && s.HidesLists() || v.Kind() == value.String && s.hidesText(v[1:len(v)-1])
	case secretUnlessBoolean:
		return v.Kind() != value.Bool
	case secretUnlessNumber:
		return v.Kind() != value.Number
	}
	return s == alwaysSecret
}

// hidesText reports whether the text of a string is a secret.
func (s Secrecy) hidesText(text []byte) bool {
	switch s {
	case secretIfPasswordLike:
		return resemblesPassword(text)
	case SecretIfText:
		return !isStatusWord(text)
	}
	return s != NeverSecret
}

// HidesLists reports whether a list is a secret, so that none of its elements can be read.
func (s Secrecy) HidesLists() bool { return s >= SecretIfText }

// HidesObjects reports whether an object is a secret, so that nothing inside it can be read.
func (s Secrecy) HidesObjects() bool { return s > SecretIfText }

// ClassifyKey returns the secrecy of key, in an object whose path ends with parent. It also appends to dst the end of
// the key's own path, which is the parent for the keys of its value.
func (r *Rules) ClassifyKey(dst, parent, key []byte) (path []byte, _ Secrecy) {
	key = decodeName(key)
	path, isCovered := r.extendPath(dst, parent, key)
	if !isCovered {
		if r.hasSecretLastWord(key) {
			return path, SecretIfText
		}
		return path, r.classifyQualifiedName(key)
	}
	exception := alwaysSecret
	if r.hasDefaults && isFlagName(key) {
		exception = secretUnlessBoolean
	} else if r.hasDefaults && isMeasurementName(path, key) {
		exception = secretUnlessNumber
	}
	if exception != alwaysSecret && r.userRules.HasRules() {
		if _, isCovered := r.userRules.extendPath(nil, parent, key); isCovered {
			return path, alwaysSecret
		}
	}
	return path, exception
}

// extendPath appends to dst the end of the path of key below parent, as much of it as any rule can match. It reports
// whether a rule covers the key.
func (r *Rules) extendPath(dst, parent, key []byte) (path []byte, isSecret bool) {
	if r == nil {
		return dst, false
	}
	path = appendFolded(append(append(dst, parent...), '.'), key)
	// A dotted key is secret if the nested form of any part of it would be.
	for end := len(path); end > len(parent)+1 && !isSecret; end = bytes.LastIndexByte(path[:end], '.') {
		isSecret = r.coversEnd(path[:end])
	}
	return append(path[:0], path[max(0, len(path)-r.maxEndingBytes):]...), isSecret
}

// HasRules reports whether r masks anything.
func (r *Rules) HasRules() bool { return r != nil && r.maxEndingBytes > 0 }

// HasSecret reports whether masking would change the JSON string quoted.
func (r *Rules) HasSecret(quoted value.Value) bool {
	finder := Finder{text: textScanner{rules: r}}
	return r.HasRules() && len(finder.Find(quoted)) > 0
}

// coversEnd reports whether a rule covers the last key of a folded path, which begins with a dot.
func (r *Rules) coversEnd(path []byte) bool {
	if r.hasEnding(path) {
		return true
	}
	end := len(path)
	for isDigit(path[end-1]) {
		end--
	}
	if end < len(path) && r.hasEnding(path[:end]) {
		return true
	}
	return slices.ContainsFunc(qualifiers, func(qualifier string) bool {
		return path[end-1] == qualifier[len(qualifier)-1] && hasSuffixFold(path[:end], qualifier) &&
			r.hasEnding(path[:end-len(qualifier)])
	})
}

func (r *Rules) hasEnding(path []byte) bool {
	endings := r.endings[path[len(path)-1]]
	return slices.ContainsFunc(endings, func(ending []byte) bool { return bytes.HasSuffix(path, ending) })
}

// djangoCookie is a secret, unlike the "sessionId" that applications log.
const djangoCookie = "sessionid"

var secretLastWords = []string{"pass", "pw", "auth"}

// hasSecretLastWord reports whether a key ends with a short word that is also part of ordinary ones: "smtp_pass", but
// not "bypass".
func (r *Rules) hasSecretLastWord(key []byte) bool {
	if r == nil || !r.hasDefaults {
		return false
	}
	if string(key) == djangoCookie {
		return true
	}
	return slices.ContainsFunc(secretLastWords, func(word string) bool {
		start := len(key) - len(word)
		return hasSuffixFold(key, word) &&
			(start == 0 || !isLetter(key[start-1]) || isUpper(key[start]) && !isUpper(key[start-1]))
	})
}

// appendFolded appends key in the form in which rules are matched: in lower case, and without separators.
func appendFolded(dst, key []byte) []byte {
	for len(key) > 0 {
		if c := key[0]; isAlphanumeric(c) {
			dst, key = append(dst, c|0x20), key[1:] // a digit already has bit 5
			continue
		}
		r, size := utf8.DecodeRune(key)
		switch key = key[size:]; r {
		case '_', '-', ' ', ']':
		case '[': // a form's "user[password]"
			dst = append(dst, '.')
		default:
			if r < utf8.RuneSelf {
				dst = append(dst, byte(r))
				continue
			}
			dst = utf8.AppendRune(dst, unicode.ToLower(unicode.ToUpper(r)))
		}
	}
	return dst
}
