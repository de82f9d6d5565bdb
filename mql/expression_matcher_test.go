package mql_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/internal/workload"
	"github.com/mantid-io/mantid/mql"
)

func newMatcher(t testing.TB, texts ...string) *mql.Matcher {
	var queries []*mql.Query
	for _, text := range texts {
		queries = append(queries, mustParse(t, text))
	}
	return mql.NewIndex(queries).NewMatcher(newDefaultMask(t), nil)
}

func matchEvent(t testing.TB, m *mql.Matcher, event []byte) []int32 {
	t.Helper()
	matched, err := m.Match(event, testNow)
	if err != nil {
		t.Fatal(err)
	}
	return matched
}

// The queries share an index and their subexpressions.
func TestMatcher_MatchesEveryExpressionByItsValue(t *testing.T) {
	var queries []string
	for _, c := range expressionCases {
		if !strings.ContainsAny(c.value, `{\`) {
			queries = append(queries, "select i where ("+c.expression+") == "+c.value)
		}
		if c.value == "true" {
			queries = append(queries, "select i where "+c.expression)
		}
	}
	m := newMatcher(t, queries...)
	matchEvent(t, m, []byte(`{"i":1,"j":5,"s":"other"}`)) // none of its results may be reused
	matched := matchEvent(t, m, []byte(expressionEvent))
	for i, query := range queries {
		if !slices.Contains(matched, int32(i)) {
			t.Errorf("%s did not match", query)
		}
	}
}

// The index inverts arithmetic, and must not lose a value at a bound to rounding. An evaluator has no index.
func TestMatcher_AgreesWithEvaluatorOnIndexedArithmetic(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	numbers := strings.Fields("0 1 3 -3 7 0.1 0.3 0.30000000000000004 2.1 100 1e-320 1e17 1e308 9007199254740993 1e999")
	choose := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	events := []string{`{"x/3":7}`, `{"x/3":"1"}`}
	for _, number := range numbers {
		events = append(events, `{"x":`+number+`}`, `{"x":"`+number+`"}`)
	}
	for range 1000 {
		left := "x" + choose(" / ", " * ", "/") + choose(numbers...)
		left = choose(left, "floor("+left+")", "("+left+") * "+choose(numbers...))
		bound := choose(numbers...)
		query := "select * where " + left + choose(" == "+bound, " <= "+bound, " >= "+bound, " in (1, "+bound+")")
		m := newMatcher(t, query)
		matched := slices.DeleteFunc(slices.Clone(events), func(event string) bool {
			return len(matchEvent(t, m, []byte(event))) == 0
		})
		if expected := evaluateEvents(t, query, mql.Options{}, events...); len(matched) != len(expected) {
			t.Fatalf("%s matched %s, expected %s", query, matched, expected)
		}
	}
}

func TestMatcher_FunctionsSeeOnlyMaskedValues(t *testing.T) {
	const event = `{"password":"hunter2","url":"/a?access_token=hunter2","body":"{\"secret\":\"hunter2\"}"}`
	probes := []string{
		`starts_with(password, "h")`, "length(password) == 7", `search("hunter")`, `contains(url, "hunter")`,
		`url_param(url, "access_token") == "hunter2"`, `json_extract(body, "$.secret") == "hunter2"`,
		`regexp_matches(body, "hunt")`, `upper(url) ilike "%hunter%"`,
	}
	for _, probe := range probes {
		query := "select * where " + probe
		if len(evaluateEvents(t, query, mql.Options{}, event)) != 1 {
			t.Errorf("%s does not match the unmasked event", probe)
		}
		if sent := projectEvents(t, query, event); len(sent) > 0 {
			t.Errorf("%s matched the masked event", probe)
		}
	}
}

func TestMatcher_ReportsEventWhoseResultIsOverLimit(t *testing.T) {
	event := []byte(`{"s":"` + strings.Repeat("a", 2000) + `"}`)
	m := newMatcher(t, `select s where length(replace(s, "a", s)) != 1`, "select s where length(s) == 2000")
	if matched := matchEvent(t, m, event); !slices.Equal(matched, []int32{1}) {
		t.Errorf("matched %v, expected only the second query", matched)
	}
	skippedCounts := make([]int64, 2)
	m.TakeSkipped(func(query int, _ string, eventCount int64) { skippedCounts[query] += eventCount })
	if !slices.Equal(skippedCounts, []int64{1, 0}) {
		t.Errorf("the skipped counts are %v, expected 1 and 0", skippedCounts)
	}
	ev, rows := newEvaluator(t, `select count(replace(s, "a", s)) as n`, mql.Options{})
	addEvents(t, ev, testNow, string(event))
	if err := ev.Close(); err != nil || len(*rows) != 1 || !strings.Contains((*rows)[0], `"@partial":true`) {
		t.Errorf("got %v and the error %v, expected a partial row", *rows, err)
	}
}

// exhaustedThrottle lets nothing be evaluated.
type exhaustedThrottle struct{}

func (exhaustedThrottle) Begin(int) bool { return false }
func (exhaustedThrottle) Expired() bool  { return true }
func (exhaustedThrottle) End() bool      { return false }

func TestMatcher_ThrottlesPatternsOutsideWhere(t *testing.T) {
	for query, isThrottled := range map[string]bool{
		`select count(*) window 1s group by regexp_replace(s, "\d+", "n")`: true,
		`select count_if(regexp_matches(s, "a.*b+")) window 1s`:            true,
		`select max(a) filter (where s ==~ /(a|b)+c/) window 1s`:           true,
		`select sum(a * 2) window 1s group by lower(s)`:                    false,
	} {
		m := newMatcher(t, query)
		m.Throttle = exhaustedThrottle{}
		matchEvent(t, m, []byte(`{"s":"ab1","a":1}`))
		if isComplete := m.Aggregate(0, new(mql.Pane)); isComplete == isThrottled {
			t.Errorf("%s: isComplete is %v", query, isComplete)
		}
	}
}

func TestMatcher_FunctionsAllocateNothing(t *testing.T) {
	m, events := newMatcher(t, workload.FunctionQueries(1, 20)...), workload.Events(1, 500)
	matchCount := 0
	allocationCount := testing.AllocsPerRun(3, func() {
		for _, event := range events {
			matched, _ := m.Match(event, testNow)
			matchCount += len(matched)
		}
	})
	if allocationCount > 0 && !isRaceEnabled || matchCount == 0 {
		t.Errorf("%v allocations for %d events, with %d matches", allocationCount, len(events), matchCount)
	}
}
