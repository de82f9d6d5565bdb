package mql_test

import (
	"encoding/json"
	"fmt"
	"math"
	"runtime"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/internal/testing/testmem"
	"github.com/mantid-io/mantid/mql"
)

// The heap grows to twice what is live, so state must stay within about 3/4 of
// MaxBytes for the process to stay within the limit and half as much again.
func TestEvaluator_LiveHeapStaysWithinMaxBytes(t *testing.T) {
	const maxBytes = 2 << 20
	for _, query := range []string{
		"select id, count(*) window 1h group by id",
		"select id, text, sum(x), avg(x), min(x), max(big) window 1h group by id",
		"select list(text) window 1h group by k",
		"select p99(x), p50(big) window 1h group by k",
		"select count(distinct id) window 1h group by k",
		"select count(distinct x), list(distinct text) window 1h group by id",
		"select p99(x), count(distinct id) window 10m 1s group by k",
		"select count(*) window 10m 1s group by k",
		"select id, text window 1h order by x",
		"select id, text window 10m 1s order by x",
		"select count(*) from stream join stream 1h on id window 1h",
	} {
		before := testmem.Live()
		ev, _ := newEvaluator(t, query, mql.Options{Live: true, MaxBytes: maxBytes})
		for i := 0; ev.Counts().Refused == 0; i++ {
			event := fmt.Sprintf(`{"id":"user-%d","k":%d,"x":%d,"big":17000000000%08[1]d,"text":"%0100[1]d"}`,
				i, i%200, i*7919%10007)
			addEvents(t, ev, int64(i), event)
		}
		live := testmem.Live() - before
		if live > maxBytes*85/100 || live < maxBytes/4 {
			t.Errorf("%s: %d bytes are live under a limit of %d", query, live, maxBytes)
		}
		runtime.KeepAlive(ev)
	}
}

func TestSlidingWindow_StoresEventOnce(t *testing.T) {
	const eventCount = 600
	ev, rows := newEvaluator(t, "select p99(x), count(distinct id) as n window 10m 1s",
		mql.Options{Live: true, MaxBytes: 1 << 20})
	for i := range int64(eventCount) {
		addEvents(t, ev, i*1000, fmt.Sprintf(`{"x":%d,"id":"user-%[1]d"}`, i))
	}
	ev.AdvanceWatermark(eventCount * 1000)
	assertRows(t, "the full window", (*rows)[len(*rows)-1:], formatWindowRow(`"P99(x)":593,"n":600`, 0, eventCount*1000, false))
	if counts := ev.Counts(); counts != (mql.Counts{}) {
		t.Errorf("counts are %+v", counts)
	}
}

// A pane may turn to a sketch only if none of its remaining windows could be exact.
func TestSlidingWindow_IsExactBelowSketchThreshold(t *testing.T) {
	paneSizes := []int{3000, 6000, 6000, 3000, 500, 11_000, 10}
	ev, rows := newEvaluator(t, "select p50(x) as p, count(distinct x) as n, count(distinct k) as keys window 3s 1s",
		mql.Options{Live: true})
	offsets := []int{0}
	for second, size := range paneSizes {
		for i := range size {
			addEvents(t, ev, int64(second)*1000, fmt.Sprintf(`{"x":%d,"k":%d}`, offsets[second]+i+1, i))
		}
		offsets = append(offsets, offsets[second]+size)
		ev.AdvanceWatermark(int64(second+1) * 1000)
	}
	if err := ev.Close(); err != nil || len(*rows) != len(paneSizes)+2 {
		t.Fatalf("%d rows, error %v", len(*rows), err)
	}
	for i, text := range *rows {
		var row struct {
			P, N, Keys  float64
			Approximate bool `json:"@approximate"`
		}
		if err := json.Unmarshal([]byte(text), &row); err != nil {
			t.Fatal(err)
		}
		first, end := max(i-2, 0), min(i+1, len(paneSizes))
		count, keyCount, tolerance := offsets[end]-offsets[first], 0, 0.0
		for _, size := range paneSizes[first:end] {
			keyCount = max(keyCount, size)
		}
		if count > 10_000 {
			tolerance = 0.02
		}
		isNear := func(actual float64, expected int) bool { return math.Abs(actual/float64(expected)-1) <= tolerance }
		if row.Approximate != (count > 10_000) || !isNear(row.N, count) || !isNear(row.Keys, keyCount) ||
			!isNear(row.P, offsets[first]+(count+1)/2) {
			t.Errorf("window %d of %d values is %s", i, count, text)
		}
	}
}

func TestSlidingWindow_AddsLateEventToOpenWindows(t *testing.T) {
	ev, rows := newEvaluator(t, "select count(distinct u) as n, list(distinct u) as l window 2 1", mql.Options{Live: true})
	addEvents(t, ev, 10_000, `{"u":1}`)
	ev.AdvanceWatermark(11_000)
	addEvents(t, ev, 10_500, `{"u":1}`, `{"u":2}`)
	ev.AdvanceWatermark(12_000)
	assertRows(t, "rows", *rows,
		formatWindowRow(`"n":1,"l":[1]`, 9000, 11_000, false), formatWindowRow(`"n":2,"l":[1,2]`, 10_000, 12_000, false))
	if counts := ev.Counts(); counts != (mql.Counts{Late: 2}) {
		t.Errorf("counts are %+v", counts)
	}
}

func TestTakePartials_FlagsOnlyWindowsThatOverlapLoss(t *testing.T) {
	const query = "select count(*) as n window 3 1"
	source, _ := newEvaluator(t, query, mql.Options{Live: true})
	target, rows := newEvaluator(t, query, mql.Options{Live: true})
	addEvents(t, source, 10_000, `{}`)
	source.MarkIncomplete(9500, 9500)
	err := source.TakePartials(1, func(_ int, _ int64, chunk []byte) {
		if err := target.MergePartial(chunk); err != nil {
			t.Error(err)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	target.AdvanceWatermark(13_000)
	assertRows(t, "rows", *rows, formatWindowRow(`"n":1`, 8000, 11_000, true), formatWindowRow(`"n":1`, 9000, 12_000, true),
		formatWindowRow(`"n":1`, 10_000, 13_000, false))
}

func TestSlidingWindow_EnforcesMaxGroups(t *testing.T) {
	ev, rows := newEvaluator(t, "select k, count(*) as n window 2 1 group by k", mql.Options{Live: true, MaxGroups: 1})
	addEvents(t, ev, 10_000, `{"k":1}`)
	addEvents(t, ev, 11_000, `{"k":2}`)
	ev.AdvanceWatermark(13_000)
	assertRows(t, "rows", *rows, formatWindowRow(`"k":1,"n":1`, 9000, 11_000, false),
		formatWindowRow(`"k":1,"n":1`, 10_000, 12_000, true),
		formatWindowRow(`"k":2,"n":1`, 11_000, 13_000, false))
	if counts := ev.Counts(); counts != (mql.Counts{Refused: 1}) {
		t.Errorf("counts are %+v", counts)
	}
}

// Every value is either in a row or counted, and only a row that lacks some is partial.
func TestEvaluator_TruncatesAndCountsOversizedLists(t *testing.T) {
	const maxRowBytes = 10_000
	for _, query := range []string{
		"select list(m) as a, count(*) as n window 2",
		"select list(m) as a, list(distinct m) as b, count(*) as n window 2",
		"select list(m) as a, list(distinct m) as b, count(*) as n window 2 1",
	} {
		for _, eventCount := range []int{10, 70, 95, 150, 500} {
			ev, rows := newEvaluator(t, query, mql.Options{Live: true, MaxRowBytes: maxRowBytes})
			for i := range eventCount {
				addEvents(t, ev, int64(10_000+i*2000/eventCount), fmt.Sprintf(`{"m":"%0100d"}`, i))
			}
			ev.AdvanceWatermark(12_000)
			missing := 0
			for _, text := range *rows {
				var row struct {
					A, B    []string
					N       int
					Partial bool `json:"@partial"`
				}
				if err := json.Unmarshal([]byte(text), &row); err != nil {
					t.Fatal(err)
				}
				rowMissing := strings.Count(query, "list")*row.N - len(row.A) - len(row.B)
				missing += rowMissing
				if len(text) > maxRowBytes || row.Partial != (rowMissing > 0) || row.Partial && len(text) < maxRowBytes*9/10 {
					t.Errorf("%s: a row of %d bytes lacks %d values, and partial is %v", query, len(text), rowMissing, row.Partial)
				}
			}
			// A value that a pane refuses is counted once, however many windows lack it.
			refusedCount := int(ev.Counts().Refused)
			if refusedCount > missing || refusedCount < missing/2 || refusedCount != missing && len(*rows) == 1 {
				t.Errorf("%s: %d values are missing and %d are counted", query, missing, refusedCount)
			}
		}
	}
}

func TestEvaluator_TruncatesOversizedRowAndContinues(t *testing.T) {
	var items []string
	for i := range 40 {
		items = append(items, fmt.Sprintf("m as m%d", i))
	}
	ev, rows := newEvaluator(t, "select id, "+strings.Join(items, ", "), mql.Options{Live: true})
	addEvents(t, ev, 0, `{"id":1,"m":"`+strings.Repeat("x", 900_000)+`"}`, `{"id":2}`)
	if len(*rows) != 2 || ev.Counts().Refused == 0 {
		t.Fatalf("%d rows, counts %+v", len(*rows), ev.Counts())
	}
	if row := decodeJSON(t, (*rows)[0]).(map[string]any); row["@partial"] != true || row["id"] != json.Number("1") {
		t.Errorf("the first row is %.200s", (*rows)[0])
	}
	assertRows(t, "the second row", (*rows)[1:], `{"id":2}`)
}
