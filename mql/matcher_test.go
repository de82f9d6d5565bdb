package mql_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/mantid-io/mantid/internal/testing/mqltest"
	"github.com/mantid-io/mantid/mql"
)

func maskNaively(v any) any {
	switch v := v.(type) {
	case []any:
		for _, element := range v {
			maskNaively(element)
		}
	case map[string]any:
		for key, member := range v {
			maskNaively(member)
			if key == "token" && member != nil {
				v[key] = "***"
			}
		}
	}
	return v
}

// The index must match what the naive evaluator matches. And a query's row
// must be the same whether it is made from the event, or from its projection
// by the publisher, for all matching queries, and then by the Source Job.
func TestMatcher_AgreesWithNaiveEvaluation(t *testing.T) {
	matchCount, attemptCount := 0, 0
	for seed := range uint64(scaleCaseCount(120)) {
		g := mqltest.NewGenerator(seed)
		g.Secrets = true
		var queries []*mql.Query
		var conditions []func(any) bool
		var selected []func(any) []any
		for range 1 + g.IntN(1+int(seed*seed/100)) {
			where, path := g.GenerateCondition(3), g.GeneratePath(false)
			text := "select " + path.Text + " as v" + g.Choose("", "", "", `, e[^"a."]`) + " where " + where.Text
			queries = append(queries, mustParse(t, text))
			conditions, selected = append(conditions, where.Holds), append(selected, path.Resolve)
		}
		m := mql.NewIndex(queries).NewMatcher(newDefaultMask(t), nil)
		paths := make([]*sourceJobPath, len(queries))
		for range 60 {
			chosen := chooseEvent(g)
			event, decoded := chosen.text, chosen.masked
			var expected []int32
			for i, holds := range conditions {
				if holds(decoded) {
					expected = append(expected, int32(i))
				}
			}
			actual, err := m.Match([]byte(event), 0)
			if err != nil || !slices.Equal(actual, expected) {
				t.Fatalf("seed %d: %s matched %v (%v), expected %v, of %v", seed, event, actual, err, expected, queries)
			}
			matchCount, attemptCount = matchCount+len(expected), attemptCount+len(conditions)
			if len(expected) == 0 {
				continue
			}
			i := expected[g.IntN(len(expected))]
			superset := m.Project(actual)
			// A job reads what is sent as an event, so the condition must still hold for it.
			if superset != nil && !conditions[i](decodeJSON(t, string(superset))) {
				t.Fatalf("seed %d: %v on %s does not hold for what was sent, %s", seed, queries[i], event, superset)
			}
			if paths[i] == nil {
				paths[i] = newSourceJobPath(t, queries[i])
			}
			v, expectedValue := paths[i].evaluate(t, superset), selected[i](decoded)[0]
			if canonicalize(v) != canonicalize(expectedValue) {
				t.Fatalf("seed %d: %v on %s, sent as %s, returned %v, expected %v", seed, queries[i], event, superset, v,
					expectedValue)
			}
		}
	}
	if matchCount < attemptCount/20 || matchCount > attemptCount/2 {
		t.Errorf("%d matches in %d tries: the generator no longer tests much", matchCount, attemptCount)
	}
}

// sourceJobPath projects events for one query as a Source Job does, and evaluates the result as a consumer does.
type sourceJobPath struct {
	projector *mql.Matcher
	consumer  *mql.Evaluator
	rows      *[]string
}

func newSourceJobPath(t *testing.T, q *mql.Query) *sourceJobPath {
	consumer, rows := newEvaluator(t, q.String(), mql.Options{Live: true})
	return &sourceJobPath{mql.NewIndex([]*mql.Query{q}).NewMatcher(nil, nil), consumer, rows}
}

// evaluate returns the column "v" of the row for what a publisher sent, which may be nil.
func (p *sourceJobPath) evaluate(t *testing.T, sent []byte) any {
	if sent == nil {
		return nil
	}
	if err := p.projector.Load(sent); err != nil {
		t.Fatalf("%s: %v", sent, err)
	}
	projected := p.projector.Project([]int32{0})
	if projected == nil {
		return nil
	}
	*p.rows = nil
	addEvents(t, p.consumer, testNow, string(projected))
	return decodeJSON(t, (*p.rows)[0]).(map[string]any)["v"]
}

// testEvent is a generated event, and its decoded forms without and with masking.
type testEvent struct {
	text            string
	decoded, masked any
}

// getTestEvents returns events that the property tests share, because decoding costs more than matching.
var getTestEvents = sync.OnceValue(func() []testEvent {
	g := mqltest.NewGenerator(1 << 32)
	g.Secrets = true
	events := make([]testEvent, 3000)
	for i := range events {
		text := g.GenerateObject()
		events[i] = testEvent{text, mqltest.Decode(text), maskNaively(mqltest.Decode(text))}
	}
	return events
})

func chooseEvent(g mqltest.Generator) testEvent {
	events := getTestEvents()
	return events[g.IntN(len(events))]
}
