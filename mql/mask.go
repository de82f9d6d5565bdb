package mql

import "github.com/mantid-io/mantid/mql/internal/mask"

// Mask says which values are replaced by "***" before any query sees them.
//
// A rule is a key, or several joined by dots, and applies at any depth and inside lists: "card.number" covers both
// {"card":{"number":..}} and {"card.number":..}. Case, spaces, "_", "-" and a key's final digits are ignored, and "a[b]"
// is "a.b". A rule that begins with "*" also covers keys that end with it. A final "header", "value", "string", "text",
// "base", "plain", "pem", "data", "prod", "new" or "old" is ignored too.
//
// A rule also covers the value of a name and value pair, such as {"name":"token","value":…}, and name=value inside a
// string. The defaults also mask strings and lists under a key whose last word is "pass", "pw" or "auth", the password
// in a URL, and tokens and private keys of well-known formats.
//
// A nil *Mask masks nothing.
type Mask mask.Rules

// DefaultMaskRules returns the rules that cover the usual secrets.
func DefaultMaskRules() []string { return mask.DefaultRules() }

// NewMask compiles rules, and also [DefaultMaskRules] if withDefaults is set.
func NewMask(rules []string, withDefaults bool) (*Mask, error) {
	compiled, err := mask.New(rules, withDefaults)
	return (*Mask)(compiled), err
}

func (m *Mask) rules() *mask.Rules { return (*mask.Rules)(m) }
