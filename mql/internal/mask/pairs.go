package mask

import (
	"strings"

	"github.com/mantid-io/mantid/mql/internal/value"
)

// This file finds the values of name and value pairs, such as {"name":"token","value":…} and ["token",…].

// maskPairValues masks the values of object, which is part of b, if it names a secret.
func (f *Finder) maskPairValues(b []byte, object value.Value) {
	secrecy := NeverSecret
	for c := object.Children(); c.Next() && secrecy != alwaysSecret; {
		if c.Value.Kind() != value.String {
			continue
		}
		key := c.Key.Unquote(&f.unquoted)
		if !IsPairNameKey(key) {
			continue
		}
		maxSecrecy := alwaysSecret
		if isAmbiguousPairNameKey(key) {
			maxSecrecy = SecretIfText
		}
		secrecy = max(secrecy, min(maxSecrecy, f.text.classifyName(c.Value.Unquote(&f.unquoted))))
	}
	for c := object.Children(); secrecy != NeverSecret && c.Next(); {
		if c.Value != nil && IsPairValueKey(c.Key.Unquote(&f.unquoted)) && secrecy.Hides(c.Value) {
			start := cap(b) - cap(c.Value)
			f.maskValue(b, start, start+len(c.Value))
		}
	}
}

// IsPairValueKey reports whether a key may hold the value of a name and value pair.
func IsPairValueKey(key []byte) bool {
	if len(key) == 0 {
		return false
	}
	switch key[len(key)-1] | 0x20 {
	case 'e':
		return hasSuffixFold(key, "value")
	case 's':
		return hasSuffixFold(key, "values")
	case 'l', 'v', 'r', 'd', 'w':
		return equalsAnyFold(key, "val", "v", "vstr", "v_str", "old", "new")
	}
	return false
}

// IsPairNameKey reports whether a key may hold the name of a name and value pair.
func IsPairNameKey(key []byte) bool {
	return hasSuffixFold(key, "name") || hasSuffixFold(key, "key") || isAmbiguousPairNameKey(key) ||
		equalsAnyFold(key, "k", "header", "field", "param", "parameter", "property", "attribute", "variable", "path",
			"setting")
}

// isAmbiguousPairNameKey reports whether a key also names measurements, as in {"type":"token","value":3}.
func isAmbiguousPairNameKey(key []byte) bool { return equalsAnyFold(key, "id", "type", "label") }

// MayBeMaskedKey reports whether a key that a query names may contain a secret under some rules, or be a masked key.
// The keys of its object are then known only after that object has been searched.
func MayBeMaskedKey(key string) bool {
	if strings.ContainsAny(key, "*=:%+|>&'\" \t\n\\"+arrow+fullWidthColon+boxVertical) {
		return true
	}
	forms := textScanner{rules: &namelessRules}
	return len(forms.find([]byte(key))) > 0
}

// namelessRules finds only the secrets that are recognized without a name.
var namelessRules = Rules{hasDefaults: true}
