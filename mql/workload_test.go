package mql_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/mantid-io/mantid/internal/workload"
	"github.com/mantid-io/mantid/mql"
)

func parseWorkloadQueries(t testing.TB, k int) (queries []*mql.Query) {
	for _, text := range workload.Queries(1, k) {
		queries = append(queries, mustParse(t, text))
	}
	return queries
}

func TestMatcher_AgreesWithMantisOnWorkload(t *testing.T) {
	events := workload.Events(1, 20_000)
	for _, expected := range []struct{ k, events, matchCount int }{{1, 63, 63}, {20, 510, 626}, {100, 1520, 2629},
		{1000, 6497, 22465}} {
		m := mql.NewIndex(parseWorkloadQueries(t, expected.k)).NewMatcher(newDefaultMask(t), nil)
		each, sent, matchCount := make([]int, expected.k), 0, 0
		for _, e := range events {
			matched, err := m.Match(e, testNow)
			if err != nil {
				t.Fatal(err)
			}
			for _, i := range matched {
				each[i]++
			}
			sent, matchCount = sent+min(1, len(matched)), matchCount+len(matched)
		}
		if sent != expected.events || matchCount != expected.matchCount {
			t.Errorf("%d queries: %d events and %d matches, expected %+v", expected.k, sent, matchCount, expected)
		}
		if first := []int{63, 0, 7, 52, 10, 0, 76, 26, 71, 0, 83, 42, 28, 0, 40, 23, 9, 65, 31,
			0}; expected.k == 20 && !slices.Equal(each, first) {
			t.Errorf("matches of each query are %v, expected %v", each, first)
		}
	}
}

func TestMatcher_DoesNotAllocate(t *testing.T) {
	queries := append(parseWorkloadQueries(t, 1000),
		mustParse(t, `select a where region in ("x", 4) or host ==+ 12.5 or e["calls"][-1]["ms"] < 0`))
	m := mql.NewIndex(queries).NewMatcher(newDefaultMask(t), nil)
	events := append(workload.Events(1, 500),
		[]byte(`{"path":"\/a\u003cb","password":"x","host":2.5e10,"latencyMs":0.5,"pa\u0074h":1}`))
	pass := func() {
		for _, e := range events {
			matched, _ := m.Match(e, testNow)
			m.Project(matched)
		}
	}
	// The race detector makes regexp's pool drop some of its buffers.
	if allocs := testing.AllocsPerRun(5, pass); allocs > 0 && !isRaceEnabled || allocs > float64(len(events)) {
		t.Errorf("%v allocations for %d events", allocs, len(events))
	}
}

func BenchmarkJSONValidBaseline(b *testing.B) {
	events := workload.Events(1, 20_000)
	for i := 0; b.Loop(); i++ {
		json.Valid(events[i%len(events)])
	}
}

func BenchmarkMatch(b *testing.B) {
	events := workload.Events(1, 20_000)
	for _, k := range []int{0, 1, 20, 100, 1000} {
		b.Run(fmt.Sprint(k), func(b *testing.B) {
			m := mql.NewIndex(parseWorkloadQueries(b, k)).NewMatcher(newDefaultMask(b), nil)
			for i := 0; b.Loop(); i++ {
				if matched, _ := m.Match(events[i%len(events)], testNow); len(matched) > 0 {
					m.Project(matched)
				}
			}
		})
	}
}

func BenchmarkMatchFunctions(b *testing.B) {
	events, m := workload.Events(1, 20_000), newMatcher(b, workload.FunctionQueries(1, 20)...)
	for i := 0; b.Loop(); i++ {
		if matched, _ := m.Match(events[i%len(events)], testNow); len(matched) > 0 {
			m.Project(matched)
		}
	}
}

func BenchmarkMatchWholeEvents(b *testing.B) {
	events := workload.Events(1, 20_000)
	m := mql.NewIndex([]*mql.Query{mustParse(b, "select *")}).NewMatcher(newDefaultMask(b), nil)
	for i := 0; b.Loop(); i++ {
		matched, _ := m.Match(events[i%len(events)], testNow)
		m.Project(matched)
	}
}

func BenchmarkNewIndex(b *testing.B) {
	queries, mask := parseWorkloadQueries(b, 1000), newDefaultMask(b)
	for b.Loop() {
		mql.NewIndex(queries).NewMatcher(mask, nil)
	}
}

func BenchmarkSummary(b *testing.B) {
	events := workload.Events(1, 20_000)
	q := mustParse(b, "select bytesOut, count(*), avg(latencyMs), p99(latencyMs) window 10s group by bytesOut")
	ev, _ := mql.NewEvaluator(q, mql.Options{Live: true}, func([]byte) error { return nil })
	for i := int64(0); b.Loop(); i++ {
		_ = ev.Add(mql.DefaultStream, events[int(i)%len(events)], i/50)
		ev.AdvanceWatermark(i / 50)
	}
}

// BenchmarkSlidingSummary runs 10,000 events through 1,200 windows, each of which overlaps 600 others.
func BenchmarkSlidingSummary(b *testing.B) {
	r := rand.New(rand.NewPCG(1, 0))
	var events [][]byte
	for i := range 10_000 {
		events = append(events, fmt.Appendf(nil, `{"k":%d,"x":%v,"id":"user-%d"}`, r.IntN(100), r.Float64(), i))
	}
	q := mustParse(b, "select k, p99(x), count(distinct id) window 10m 1s group by k")
	for b.Loop() {
		ev, _ := mql.NewEvaluator(q, mql.Options{Live: true}, func([]byte) error { return nil })
		for i, event := range events {
			ev.AdvanceWatermark(int64(i) * 60)
			_ = ev.Add(mql.DefaultStream, event, int64(i)*60)
		}
		_ = ev.Close()
	}
}
