package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/internal/workload"
	"github.com/mantid-io/mantid/mql"
)

var defaultMask = must(mql.NewMask(nil, true))

func parseAll(texts []string) (queries []*mql.Query) {
	for _, text := range texts {
		queries = append(queries, must(mql.Parse(text)))
	}
	return queries
}

func newMatcher(queries []string) *mql.Matcher {
	return mql.NewIndex(parseAll(queries)).NewMatcher(defaultMask, nil)
}

func matchAndProject(m *mql.Matcher, event []byte) int {
	matched := must(m.Match(event, 0))
	if len(matched) > 0 {
		m.Project(matched)
	}
	return len(matched)
}

func (b *bench) measureMatching() {
	b.printTable("Mask, match and project, on one core", "Subscriptions", "Time", "Yardsticks", "Events matched",
		"Matches")
	events := workload.Events(b.seed, workloadEvents)
	for _, k := range []int{1, 20, 100, 1000, 2000} {
		m, sent, matches := newMatcher(workload.Queries(b.seed, k)), 0, 0
		for _, e := range events {
			n := matchAndProject(m, e)
			sent, matches = sent+min(n, 1), matches+n
		}
		nanos, ratio := b.compare(events, func(e []byte) { matchAndProject(m, e) }, validateJSON)
		b.printRow("%d | %.0f ns | %.2f | %d | %d", k, nanos, ratio, sent, matches)
	}

	b.printTable("A count, average and p99 over 10,000 groups, in windows of 500,000 events", "Time", "Yardsticks")
	for i, e := range events {
		events[i] = append(fmt.Appendf(nil, `{"group":"g%d",`, i*7919%10_000), e[1:]...)
	}
	rows, seen := 0, int64(0)
	q := must(mql.Parse("select group, count(*), avg(latencyMs), p99(latencyMs) window 10s group by group"))
	ev := must(mql.NewEvaluator(q, mql.Options{Live: true}, func([]byte) error { rows++; return nil }))
	// A pass is a whole window, so that it includes making the groups and their rows.
	window := slices.Repeat(events, 25)
	nanos, ratio := b.compare(window, func(e []byte) {
		check(ev.Add(mql.DefaultStream, e, seen/50))
		seen++
		ev.AdvanceWatermark(seen / 50)
	}, validateJSON)
	require(int64(rows) == seen/50, "%d rows from %d events", rows, seen)
	b.printRow("%.0f ns | %.2f", nanos, ratio)
}

// measureShapes looks for a cliff on events unlike the workload's.
func (b *bench) measureShapes() {
	counts := []int{1, 20, 1000}
	b.printTable("Other events, in yardsticks (and matches an event)", "Events", "Bytes", "1 subscription", "20", "1,000")
	base := workload.Events(b.seed, 5000)
	show := func(name string, events [][]byte, queries []string) {
		line := fmt.Sprintf("%s | %d", name, len(bytes.Join(events, nil))/len(events))
		for _, k := range counts {
			m, matches, tries := newMatcher(queries[:k]), 0, 0
			_, ratio := b.compare(events, func(e []byte) { matches, tries = matches+matchAndProject(m, e), tries+1 },
				validateJSON)
			line += fmt.Sprintf(" | %.2f (%.2f)", ratio, float64(matches)/float64(tries))
		}
		b.printRow("%s", line)
	}
	rewrite := func(n int, change func(i int, e []byte) []byte) (events [][]byte) {
		for i, e := range base[:n] {
			events = append(events, change(i, e))
		}
		return events
	}
	prefixed := func(n int, members func(i int) string) [][]byte {
		return rewrite(n, func(i int, e []byte) []byte { return append([]byte("{"+members(i)+","), e[1:]...) })
	}
	queries := workload.Queries(b.seed, 1000)
	show("With a secret to mask", prefixed(len(base), func(int) string { return `"password":"hunter2"` }), queries)
	show("With ids as keys",
		prefixed(len(base), func(i int) string { return fmt.Sprintf(`"byId":{"u%d":1,"v%[1]d":2,"w%[1]d":3}`, i) }),
		queries)
	show("With a space after each , and :", rewrite(len(base), func(_ int, e []byte) []byte {
		return []byte(strings.NewReplacer(`,"`, `, "`, `":`, `": `).Replace(string(e)))
	}), queries)
	show("Keys in random order", rewrite(len(base), func(_ int, e []byte) []byte {
		var members map[string]json.RawMessage
		check(json.Unmarshal(e, &members))
		var out []byte
		for key, v := range members {
			out = fmt.Appendf(out, ",%q:%s", key, v)
		}
		return append(append([]byte("{"), out[1:]...), '}')
	}), queries)
	show("64 KiB, mostly a stack trace", prefixed(200, func(int) string {
		return `"stack":"` + strings.Repeat(`\n\tat example.billing.Ledger.post(Ledger.java:120) [billing.jar]`, 1000) + `"`
	}), queries)
	show("64 KiB, mostly small objects",
		prefixed(200, func(i int) string { return `"batch":[` + string(bytes.Join(base[i:i+109], []byte(","))) + "]" }),
		queries)
	for _, path := range b.files {
		events := bytes.Split(bytes.TrimSpace(must(os.ReadFile(path))), []byte("\n"))
		show(filepath.Base(path), events, generateQueries(events))
	}
}

// generateQueries makes 1,000 queries of two equality tests each, on paths and
// values that the events have, and each as selective as can be found.
func generateQueries(events [][]byte) (queries []string) {
	counts := map[string]int{}
	tests := make([][]string, len(events))
	var walk func(i int, path string, v any)
	walk = func(i int, path string, v any) {
		switch v := v.(type) {
		case map[string]any:
			for _, key := range slices.Sorted(maps.Keys(v)) {
				walk(i, fmt.Sprintf("%s[%q]", path, key), v[key])
			}
		case string, float64, bool:
			if test := fmt.Sprintf("%s == %s", path, must(json.Marshal(v))); !strings.Contains(test, `\`) {
				tests[i], counts[test] = append(tests[i], test), counts[test]+1
			}
		}
	}
	for i, e := range events {
		var v any
		check(json.Unmarshal(e, &v))
		walk(i, "e", v)
	}
	for i := range 1000 {
		own := tests[i*len(events)/1000]
		slices.SortStableFunc(own, func(a, b string) int { return counts[a] - counts[b] })
		queries = append(queries, fmt.Sprintf("select * where %s and %s", own[0], own[min(1, len(own)-1)]))
	}
	return queries
}
