package mql_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/internal/workload"
	"github.com/mantid-io/mantid/mql"
)

// FuzzScan checks the scanner against encoding/json: on what is valid, on what the
// values are, and on what is masked. Each matcher sees two events, since it
// remembers keys from one to the next.
func FuzzScan(f *testing.F) {
	sample := workload.Events(1, 1)[0]
	for _, seed := range []string{
		string(sample), `{}`, ` {"a" : [ ] , "b":{ }} `, `{"a":{"b":1},"a":2}`, `{"a":"\ud83d\ude00\ud83d\"\\\/"}`,
		`{"token":[{"token":1}],"a":-0.5e+10}`,
		`{"a":01}`, `{"a":1.}`, `{"a":-}`, `{"a":1,}`, `{"a":[1,]}`, `{"a":tru}`, `{"a":"\x"}`, "{\"a\":\"\x01\"}",
		`{"a":1}}`, `[1]`, `{"a":[1}]`, `{"a":12345678901234567890}`, "",
	} {
		f.Add(sample, []byte(seed))
		f.Add([]byte(seed), []byte(seed))
	}
	index := mql.NewIndex([]*mql.Query{mustParse(f, "select *"), mustParse(f, `select a where a == a`),
		mustParse(f, `select e["a"]["b"]`)})
	mask, _ := mql.NewMask([]string{"token"}, false)
	f.Fuzz(func(t *testing.T, first, event []byte) {
		m := index.NewMatcher(mask, nil)
		_, _ = m.Match(first, 0)
		matched, err := m.Match(event, 0)
		valid := json.Valid(event) && bytes.TrimSpace(event)[0] == '{'
		if err != nil && valid && !strings.Contains(err.Error(), "limit") || err == nil && !valid {
			t.Fatalf("%q: valid is %v, and the error %v", event, valid, err)
		}
		if err != nil {
			return
		}
		whole := string(m.Project([]int32{0}))
		if len(matched) != 3 || strings.ContainsAny(whole, "\r\n") {
			t.Fatalf("%q matched %v and became %q", event, matched, whole)
		}
		actual, expected := decodeJSON(t, whole).(map[string]any), decodeJSON(t, string(event))
		if !strings.Contains(whole, `"***"`) && !reflect.DeepEqual(actual, maskNaively(expected)) {
			t.Fatalf("%q became %q", event, whole)
		}
		if !reflect.DeepEqual(actual, maskNaively(decodeJSON(t, whole))) {
			t.Fatalf("%q kept a secret: %q", event, whole)
		}
		inner, _ := actual["a"].(map[string]any)
		for i, expected := range []any{map[string]any{"a": actual["a"]},
			map[string]any{"a": map[string]any{"b": inner["b"]}}} {
			null := []any{actual["a"], inner["b"]}[i] == nil
			if out := m.Project([]int32{int32(i + 1)}); (out == nil) != null || !null &&
				!reflect.DeepEqual(decodeJSON(t, string(out)), expected) {
				t.Fatalf("%q returned %q, expected %v", event, out, expected)
			}
		}
	})
}

// FuzzQuery runs whatever parses on whatever scans. Nothing may panic, and all output must be JSON.
func FuzzQuery(f *testing.F) {
	for _, c := range readReferenceCases(f) {
		f.Add(c.Query, []byte(append(toStrings(c.Events), "{}")[0]))
	}
	f.Add(`select a.b as x, count(distinct e["l"][-1]) from l join l 1s on k window 2 1 `+
		`where p like '%a_' or e[*][*] not in (1) group by a.b anomaly mad x 1 2 `+
		`having e["x"][*] between 1 and 2 order by x desc limit 3 sample 50%`,
		[]byte(`{"k":1,"t":5,"a":{"b":[1]},"l":[1e999]}`))
	for _, c := range expressionCases {
		f.Add("select *, "+c.expression+" where coalesce("+c.expression+", 1) != 0 -- comment", []byte(expressionEvent))
		f.Add("select arg_max(i, "+c.expression+") filter (where b), histogram(i, 1, 9), stddev(f) / rate() window 1s "+
			"group by "+c.expression+" order by 1", []byte(expressionEvent))
	}
	f.Fuzz(func(t *testing.T, query string, event []byte) {
		q, err := mql.Parse(query)
		if err != nil {
			_ = err.Error()
			return
		}
		check := func(out []byte) error {
			if out != nil && !json.Valid(out) {
				t.Fatalf("%s on %q returned %q", query, event, out)
			}
			return nil
		}
		m := mql.NewIndex([]*mql.Query{q}).NewMatcher(nil, nil)
		if matched, err := m.Match(event, 0); err == nil {
			_ = check(m.Project(matched))
			if len(matched) > 0 && q.CanPreAggregate() {
				m.Aggregate(0, new(mql.Pane))
			}
		}
		for _, timeField := range []string{"", "t"} {
			ev, _ := mql.NewEvaluator(q, mql.Options{TimeField: timeField, MaxBytes: 1 << 20}, check)
			for range 2 {
				_ = ev.Add(q.Streams()[0], event, 0)
			}
			_ = ev.Close()
		}
	})
}

func TestMatcher_RejectsEventsOverLimits(t *testing.T) {
	m := mql.NewIndex(nil).NewMatcher(nil, nil)
	nested := func(depth int) string {
		return `{"a":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
	}
	sized := func(size int) string { return `{"a":"` + strings.Repeat("x", size-8) + `"}` }
	for event, expected := range map[string]string{
		nested(64): "<nil>", nested(65): "limit of 64 levels", nested(200_000): "limit of 64 levels",
		sized(mql.MaxEventBytes): "<nil>", sized(mql.MaxEventBytes + 1): "limit of 1048576",
		`{"a":1 "b":2}`: `unexpected "\"" at byte 8`, `{"a":"b`: "ends too soon",
	} {
		if _, err := m.Match([]byte(event), 0); !strings.Contains(fmt.Sprint(err), expected) {
			t.Errorf("%.30s: got %v, expected %s", event, err, expected)
		}
	}
}

// Publishers admit queries by their weight, so it must not be far below their real size.
func TestQuery_WeightCoversHeap(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	repeated := func(format, separator string, n, salt int) string {
		parts := make([]string, n)
		for i := range parts {
			parts[i] = fmt.Sprintf(format, salt*n+i)
		}
		return strings.Join(parts, separator)
	}
	for name, query := range map[string]func(int) string{
		"fields": func(i int) string { return "select " + repeated("f%d", ",", 500, i) },
		"paths":  func(i int) string { return "select " + repeated("f%d.a.b.c.d.e.f", ",", 200, i) },
		"tests":  func(i int) string { return "select a where " + repeated("f%d>1", " or ", 300, i) },
		"in":     func(i int) string { return "select a where a in (" + repeated("%d", ",", 1000, i) + ")" },
		"contains": func(i int) string {
			return "select a where " + repeated("f%[1]d==+'%[1]d-abcdefghijklmnopqrstu'", " or ", 100, i)
		},
		"patterns": func(i int) string { return "select a where " + repeated(`a==~/\pL%d[a-z]{20}/`, " or ", 50, i) },
		"calls":    func(i int) string { return "select a where " + repeated("length(lower(f%d)) > 1", " or ", 100, i) },
		"chain":    func(i int) string { return "select a where " + repeated("f%d", " + ", 200, i) + " > 1" },
		"workload": func(i int) string { return workload.Queries(1, 20)[i] },
	} {
		before, weight := heap(), 0
		var queries []*mql.Query
		for i := range 20 {
			queries = append(queries, mustParse(t, query(i)))
			weight += queries[i].Weight()
		}
		m := mql.NewIndex(queries).NewMatcher(nil, nil)
		if used := heap() - before; used > weight*3/2 {
			t.Errorf("%s: weight %d, heap %d", name, weight, used)
		}
		runtime.KeepAlive(m)
	}
}
