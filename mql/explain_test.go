package mql_test

import (
	"strings"
	"testing"

	"github.com/mantid-io/mantid/mql"
	"github.com/mantid-io/mantid/mql/inspect"
)

func TestPlan_DescribesWhatIsSent(t *testing.T) {
	for query, expected := range map[string]string{
		"select *":                                "send whole events",
		"select a where b > 1 sample 5%":          "send only a, b of each event",
		"select count(a) window |100|":            "send only a of each event",
		"select count(*) window 1m 25s":           "every 5000 ms",
		"select a from x join y 1s on id":         "join, and then",
		"select a where a ==~ /(a|b)+c/ limit 10": "timed against the budget",
	} {
		q, err := mql.Parse(query)
		if err != nil {
			t.Fatal(err)
		}
		if plan := q.Plan(true); !strings.Contains(strings.Join(append(plan.Publisher, plan.Consumer...), "\n"), expected) {
			t.Errorf("%s returned %q, expected %s", query, plan, expected)
		}
	}
}

func TestParse_ExtrapolatesDistinctOnlyForStickyKey(t *testing.T) {
	for query, isRejected := range map[string]bool{
		`select count(distinct a) sample {"strategy":"RANDOM","threshold":10,"extrapolate":true}`:                     true,
		`select sum(distinct a) sample {"strategy":"STICKY","keys":["b"],"threshold":10,"extrapolate":true}`:          true,
		`select count(distinct a) sample {"strategy":"STICKY","keys":["a"],"threshold":10,"extrapolate":true}`:        false,
		`select count(*) having count(distinct a) > 1 sample {"strategy":"RANDOM","threshold":10,"extrapolate":true}`: true,
		`select count(distinct a) sample 10%`: false,
	} {
		if _, err := mql.Parse(query); isRejected != (err != nil) || isRejected &&
			!strings.Contains(err.Error(), "cannot be extrapolated") {
			t.Errorf("%s returned %v", query, err)
		}
	}
}

func TestFormatPath_SelectsItsField(t *testing.T) {
	for _, key := range []string{"a", "a b", "1", "true", "False", "null", "not"} {
		event := `{"` + key + `":7}`
		assertRows(t, key, evaluateEvents(t, "select "+inspect.FormatPath([]string{key})+" as x", mql.Options{},
			event), `{"x":7}`)
	}
}
