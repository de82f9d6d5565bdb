package mql_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/mql"
)

func formatWindowRow(fields string, start, end int64, partial bool) string {
	row := fmt.Sprintf(`{%s,"@window":{"start":%d,"end":%d}`, fields, start, end)
	if partial {
		row += `,"@partial":true`
	}
	return row + "}"
}

func TestWindow_ClosesAtWatermark(t *testing.T) {
	ev, rows := newEvaluator(t, "select count(*) as n window 1", mql.Options{Live: true})
	ev.SetStartTime(10_400)
	addEvents(t, ev, 10_999, `{}`)
	addEvents(t, ev, 11_000, `{}`, `{}`)
	ev.AdvanceWatermark(10_999)
	assertRows(t, "before the end", *rows)
	ev.MarkIncomplete(13_100, 13_200)
	ev.AdvanceWatermark(15_000)
	addEvents(t, ev, 14_999, `{}`)
	assertRows(t, "after", *rows,
		formatWindowRow(`"n":1`, 10_000, 11_000, true), formatWindowRow(`"n":2`, 11_000, 12_000, false),
		formatWindowRow(`"n":0`, 12_000, 13_000, false),
		formatWindowRow(`"n":0`, 13_000, 14_000, true), formatWindowRow(`"n":0`, 14_000, 15_000, false))
	if actual := ev.Counts(); actual != (mql.Counts{Late: 1}) {
		t.Errorf("counts are %+v", actual)
	}
}

func TestWindow_LongGapEmitsOneRow(t *testing.T) {
	const gapEnd = 20_000_000
	const query = "select count(*) as n window 1 having n == 0"
	options := mql.Options{TimeField: "t", TimeUnit: time.Millisecond}
	assertRows(t, "file", evaluateEvents(t, query, options, `{"t":0}`, fmt.Sprintf(`{"t":%d}`, gapEnd)),
		formatWindowRow(`"n":0`, 1000, gapEnd, false))

	ev, rows := newEvaluator(t, query, mql.Options{Live: true})
	ev.SetStartTime(0)
	ev.SkipWindowsBefore(1500)
	ev.MarkIncomplete(5000, 5000)
	ev.AdvanceWatermark(gapEnd)
	ev.AdvanceWatermark(gapEnd + 1000)
	assertRows(t, "live", *rows, formatWindowRow(`"n":0`, 2000, gapEnd, true), formatWindowRow(`"n":0`, gapEnd,
		gapEnd+1000, false))
}

func TestMarkIncomplete_FlagsOnlyOpenCountWindow(t *testing.T) {
	ev, rows := newEvaluator(t, "select a", mql.Options{Live: true})
	ev.MarkIncomplete(0, 5)
	addEvents(t, ev, 9, `{"a":1}`)
	assertRows(t, "plain", *rows, `{"a":1}`)

	ev, rows = newEvaluator(t, "select count(*) as n window |2|", mql.Options{Live: true})
	ev.MarkIncomplete(0, 5)
	addEvents(t, ev, 9, `{}`, `{}`, `{}`)
	ev.MarkIncomplete(9, 9)
	addEvents(t, ev, 9, `{}`)
	assertRows(t, "count windows", *rows, `{"n":2}`, `{"n":2,"@partial":true}`)
}

func TestWindow_AssignsByEventTime(t *testing.T) {
	options := mql.Options{TimeField: "t", TimeUnit: time.Millisecond}
	events := []string{`{"t":2600,"a":4}`, `{"t":100,"a":1}`, `{"t":1400,"a":2}`}
	assertRows(t, "sliding", evaluateEvents(t, "select sum(a) as s window 2 1", options, events...),
		formatWindowRow(`"s":1`, -1000, 1000, false), formatWindowRow(`"s":3`, 0, 2000, false),
		formatWindowRow(`"s":6`, 1000, 3000, false), formatWindowRow(`"s":4`, 2000, 4000, false))
	assertRows(t, "gaps", evaluateEvents(t, "select sum(a) as s window 0.5 1", options, events...),
		formatWindowRow(`"s":1`, 0, 500, false), formatWindowRow(`"s":2`, 1000, 1500, false),
		formatWindowRow(`"s":0`, 2000, 2500, false))
	assertRows(t, "filtered", evaluateEvents(t, "select count(*) as n window 1 where a == 2", options, events...),
		formatWindowRow(`"n":0`, 0, 1000, false), formatWindowRow(`"n":1`, 1000, 2000, false),
		formatWindowRow(`"n":0`, 2000, 3000, false))
	assertRows(t, "sorted", evaluateEvents(t, "select a window 2 order by a desc", options, events...),
		formatWindowRow(`"a":2`, 0, 2000, false), formatWindowRow(`"a":1`, 0, 2000, false),
		formatWindowRow(`"a":4`, 2000, 4000, false))
	if rows := evaluateEvents(t, "select count(*) window 1", options, `{"t":0}`, `{"t":1e12}`); len(rows) != 3 {
		t.Errorf("a gap of 30 years returned %d rows", len(rows))
	}

	options.Lateness = time.Second
	ev, rows := newEvaluator(t, "select count(*) as n window 1", options)
	addEvents(t, ev, 0, `{"t":1}`, `{"t":1999}`, `{"t":2}`, `{"t":2000}`, `{"t":3}`)
	assertRows(t, "lateness", *rows, formatWindowRow(`"n":2`, 0, 1000, false))
	if ev.Counts().Late != 1 {
		t.Errorf("counts are %+v", ev.Counts())
	}
}

func TestEvaluator_ParsesTimeFieldFormats(t *testing.T) {
	var events []string
	for _, form := range []string{
		`1700000000.001`, `1700000000001`, `1700000000001999`, `1700000000001999999`, `"1700000000001"`,
		`"2023-11-15T00:13:20.001+02:00"`,
	} {
		events = append(events, `{"at":{"t":`+form+`}}`)
	}
	assertRows(t, "forms", evaluateEvents(t, "select count(*) as n window 1ms", mql.Options{TimeField: "at.t"},
		events...), formatWindowRow(`"n":6`, 1700000000001, 1700000000002, false))
	ev, _ := newEvaluator(t, "select count(*) window 1", mql.Options{TimeField: "t"})
	for _, event := range []string{`{}`, `{"t":"2023-11-15 00:13:20"}`, `{"t":1e300}`, `{"t":[]}`} {
		if err := ev.Add("", []byte(event), 0); err == nil || !strings.HasPrefix(err.Error(), "time field t is") {
			t.Errorf("%s returned %v", event, err)
		}
	}
}

func TestEvaluator_TimeZoneAppliesOnlyToUnambiguousLocalTimes(t *testing.T) {
	zone, err := time.LoadLocation("Europe/Paris")
	if err != nil {
		t.Fatal(err)
	}
	query := mustParse(t, "select count(*) as n window 1s")
	for text, expected := range map[string]string{
		"2026-03-04 11:00:01": "2026-03-04T10:00:01Z", "2026-03-04 11:00:01Z": "2026-03-04T11:00:01Z",
		"2026-03-29 01:59:59": "2026-03-29T00:59:59Z", "2026-03-29 03:00:00": "2026-03-29T01:00:00Z",
		"2026-03-29 02:30:00": "", "2026-10-25 02:30:00": "",
	} {
		var actual string
		var ev *mql.Evaluator
		ev, err := mql.NewEvaluator(query, mql.Options{TimeField: "t"}, func([]byte) error {
			actual = time.UnixMilli(ev.RowInfo().Start).UTC().Format(time.RFC3339)
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		ev.SetTimeZone(zone)
		err = errors.Join(ev.Add("", []byte(`{"t":"`+text+`"}`), 0), ev.Close())
		if actual != expected || (err != nil) != (expected == "") {
			t.Errorf("%s returned %q, %v; expected %q", text, actual, err, expected)
		}
	}
}

func TestJoin_IsSymmetric(t *testing.T) {
	options := mql.Options{TimeField: "t", TimeUnit: time.Second, StreamField: "s"}
	events := []string{
		`{"s":"r","t":0,"k":1,"v":"r0","w":0}`, `{"s":"l","t":5,"k":1.0,"v":"l5"}`, `{"s":"r","t":10,"k":1,"w":10}`,
		`{"s":"r","t":11,"k":1,"w":11}`, `{"s":"r","t":6,"k":2,"w":6}`, `{"s":"other","t":5,"k":1,"w":5}`,
		`{"s":"l","t":5}`, `{"s":"r","t":5}`,
		`{"s":"third","t":10,"w":10,"x":true}`,
	}
	assertRows(t, "two streams", evaluateEvents(t, "select v, w from l join r 5 seconds on k", options, events...),
		`{"v":"l5","w":0}`, `{"v":"l5","w":10}`)
	assertRows(t, "three", evaluateEvents(t,
		"select v, x from l join r 5 seconds on k join third 1s on w where x == true", options, events...),
		`{"v":"l5","x":true}`)
}

func TestEvaluator_CountsAndFlagsRefusedInput(t *testing.T) {
	var events []string
	for i := range 5000 {
		events = append(events, fmt.Sprintf(`{"k":%d,"text":"%0100d"}`, i, i))
	}
	for _, c := range []struct {
		query   string
		options mql.Options
	}{
		{"select k, count(*) group by k", mql.Options{MaxGroups: 10}},
		{"select k, count(*) group by k", mql.Options{MaxBytes: 100_000}},
		{"select list(text)", mql.Options{MaxBytes: 100_000}},
		{"select sum(distinct k)", mql.Options{MaxBytes: 100_000}},
		{"select count(*) from stream join stream 1h on k", mql.Options{MaxBytes: 100_000}},
	} {
		ev, rows := newEvaluator(t, c.query, c.options)
		addEvents(t, ev, 0, events...)
		if err := ev.Close(); err != nil || ev.Counts().Refused == 0 || len(*rows) == 0 ||
			slices.ContainsFunc(*rows, func(row string) bool { return !strings.HasSuffix(row, `"@partial":true}`) }) {
			t.Errorf("%s: error %v, counts %+v, %d rows", c.query, err, ev.Counts(), len(*rows))
		}
		if c.options.MaxGroups > 0 && (len(*rows) != 10 || ev.Counts().Refused != 4990) {
			t.Errorf("%d rows and %+v", len(*rows), ev.Counts())
		}
	}
	small := mql.Options{MaxBytes: 100_000}
	assertRows(t, "top rows", evaluateEvents(t, "select k order by text desc limit 2", small, events...),
		`{"k":4999}`, `{"k":4998}`)
	ev, rows := newEvaluator(t, "select * order by k", small)
	addEvents(t, ev, 0, events...)
	if err := ev.Close(); err == nil || !strings.Contains(err.Error(), "add a limit") || len(*rows) > 0 {
		t.Errorf("sorting too much returned %d rows and %v", len(*rows), err)
	}
}

func TestAnomaly_IsNullForGroupOverLimit(t *testing.T) {
	rows := evaluateEvents(t, "select g window |2| group by g anomaly mad v 1 2", mql.Options{MaxGroups: 1},
		`{"g":1,"v":1}`, `{"g":2,"v":1}`)
	expected := []string{`{"g":1,"anomalous":false}`, `{"g":2,"anomalous":null,"@partial":true}`}
	if !slices.Equal(rows, expected) {
		t.Errorf("got %q, expected %q", rows, expected)
	}
}
