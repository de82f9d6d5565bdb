// Package redact removes the values of secret parameters from logs and error messages.
package redact

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/mantid-io/mantid/api"
)

// NewReplacer returns a replacer that masks the values of the secret parameters, also where they are quoted. It skips a
// value of under 4 bytes, which would match too much other text.
func NewReplacer(parameters []api.Pair) *strings.Replacer {
	var values, pairs []string
	for _, p := range parameters {
		if !p.IsSecret() {
			continue
		}
		for _, text := range listSecretTexts(p.Value) {
			quoted := strconv.Quote(text)
			twice := strconv.Quote(quoted[1 : len(quoted)-1]) // in an error, in a log line
			values = append(values, text, quoted[1:len(quoted)-1], twice[1:len(twice)-1])
		}
	}
	slices.SortFunc(values, func(a, b string) int { return len(b) - len(a) })
	for _, value := range values {
		pairs = append(pairs, value, "***")
	}
	return strings.NewReplacer(pairs...)
}

// listSecretTexts returns a value and, if it is a URL, the parts that an HTTP client's errors quote separately.
func listSecretTexts(value string) []string {
	const minBytes, minRequestURIBytes = 4, 12
	texts := []string{value}
	if u, err := url.Parse(value); err == nil && u.Host != "" {
		password, _ := u.User.Password()
		texts = append(texts, password)
		if len(u.RequestURI()) >= minRequestURIBytes {
			texts = append(texts, u.RequestURI())
		}
	}
	return slices.DeleteFunc(texts, func(text string) bool { return len(text) < minBytes })
}
