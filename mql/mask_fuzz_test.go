package mql_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/mql"
)

// A rule that is accepted masks the key that is spelt like it.
func FuzzMaskRule(f *testing.F) {
	for _, rule := range []string{"card.number", "*_pin", "a[b]", "Ünï 2", "*", "a..b"} {
		f.Add(rule)
	}
	index := mql.NewIndex([]*mql.Query{mustParse(f, "select *")})
	f.Fuzz(func(t *testing.T, rule string) {
		mask, err := mql.NewMask([]string{rule}, false)
		if err != nil {
			return
		}
		key, _ := json.Marshal(strings.TrimPrefix(strings.TrimSpace(rule), "*"))
		m := index.NewMatcher(mask, nil)
		if _, err := m.Match(fmt.Appendf(nil, `{"o":[{%s:"hidden"}]}`, key), 0); err != nil || strings.HasSuffix(string(m.Event()), `:"hidden"}]}`) {
			t.Errorf("the rule %q returned %s, %v", rule, m.Event(), err)
		}
	})
}
