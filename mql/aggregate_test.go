package mql_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/mql"
)

// evaluateInParts evaluates runs of the events separately, and merges their serialised states in order.
func evaluateInParts(t *testing.T, r *rand.Rand, query string, options mql.Options, events []string) []string {
	owner, rows := newEvaluator(t, query, options)
	part, _ := newEvaluator(t, query, options)
	for len(events) > 0 {
		n := 1 + r.IntN(len(events))
		addEvents(t, part, 0, events[:n]...)
		err := part.TakePartials(3, func(_ int, _ int64, chunk []byte) {
			if err := owner.MergePartial(chunk); err != nil {
				t.Fatal(err)
			}
		})
		if events = events[n:]; err != nil {
			t.Fatal(err)
		}
	}
	if err := owner.Close(); err != nil {
		t.Fatal(err)
	}
	return *rows
}

const allAggregatesQuery = `select g, v, count(*), count(v) as n, sum(v), avg(v), min(v), max(v), list(v), p50(v), p99(v),
	count(distinct v) as d, sum(distinct v) as sd, list(distinct v) as ld, p25(distinct v) window 2 1 group by g order by g`

func TestEvaluator_MergedPartialsEqualSingleEvaluation(t *testing.T) {
	values := []string{"null", "1", "1.0", "-3", "2.5", "0.25", `"x"`, "[1]", "9007199254740993", "9223372036854775807"}
	options := mql.Options{TimeField: "t", TimeUnit: time.Second}
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		var events []string
		for range r.IntN(40) {
			events = append(events, fmt.Sprintf(`{"t":%d,"g":%d,"v":%s}`, r.IntN(4), r.IntN(3), values[r.IntN(len(values))]))
		}
		// Partial results keep the order of arrival within a pane, and the order of time between panes.
		slices.SortStableFunc(events, func(a, b string) int { return strings.Compare(a[:len(`{"t":0`)], b[:len(`{"t":0`)]) })
		assertRows(t, fmt.Sprint("seed ", seed), evaluateInParts(t, r, allAggregatesQuery, options, events), evaluateEvents(t, allAggregatesQuery, options, events...)...)
	}
}

func TestEvaluator_SketchesStayWithinErrorBound(t *testing.T) {
	const query = "select p1(v) as a, p50(v) as b, p995(v) as c, count(distinct id) as d"
	r := rand.New(rand.NewPCG(1, 0))
	for _, n := range []int{10_000, 10_001, 60_000} {
		var events []string
		var values []float64
		for i := range n {
			values = append(values, math.Exp(3*r.NormFloat64())-0.1)
			events = append(events, fmt.Sprintf(`{"id":"u%d","v":%v}`, i, values[i]))
		}
		slices.Sort(values)
		at := func(q float64) float64 { return values[int(math.Ceil(float64(n)*q))-1] }
		for _, rows := range [][]string{evaluateEvents(t, query, mql.Options{}, events...), evaluateInParts(t, r, query, mql.Options{}, events)} {
			var actual struct{ A, B, C, D float64 }
			if err := json.Unmarshal([]byte(rows[0]), &actual); err != nil {
				t.Fatal(err)
			}
			tolerance := 0.0
			if n > 10_000 {
				tolerance = 0.01
			}
			near := func(actual, expected, tolerance float64) bool {
				return math.Abs(actual-expected) <= tolerance*math.Abs(expected)
			}
			if !near(actual.A, at(0.01), tolerance) || !near(actual.B, at(0.5), tolerance) || !near(actual.C, at(0.995), tolerance) ||
				!near(actual.D, float64(n), 2*tolerance) || strings.Contains(rows[0], `"@approximate":true`) != (n > 10_000) {
				t.Errorf("%d values returned %s, expected about %v, %v, %v", n, rows[0], at(0.01), at(0.5), at(0.995))
			}
		}
	}
}

func FuzzMergePartial(f *testing.F) {
	part, _ := newEvaluator(f, allAggregatesQuery, mql.Options{})
	addEvents(f, part, 0, `{"g":1,"v":2.5}`, `{"g":1,"v":9007199254740993}`, `{"v":"x"}`)
	var state []byte
	_ = part.TakePartials(1, func(_ int, _ int64, chunk []byte) { state = slices.Clone(chunk) })
	for n := range len(state) + 1 {
		f.Add(state[:n])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		ev, rows := newEvaluator(t, allAggregatesQuery, mql.Options{MaxBytes: 1 << 20})
		if err := ev.MergePartial(data); err == nil && slices.Equal(data, state[:len(state)-1]) {
			t.Error("a state that was truncated was accepted")
		}
		_ = ev.Close()
		for _, row := range *rows {
			decodeJSON(t, row)
		}
	})
}
