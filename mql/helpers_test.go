package mql_test

import (
	"encoding/json"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mantid-io/mantid/internal/testing/mqltest"
	"github.com/mantid-io/mantid/mql"
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(800) // the property tests make much garbage, and retain little
	m.Run()
}

const testNow = 1_800_000_000_000

func mustParse(t testing.TB, query string) *mql.Query {
	t.Helper()
	q, err := mql.Parse(query)
	if err != nil {
		t.Fatal(err)
	}
	return q
}

var loadDefaultMask = sync.OnceValues(func() (*mql.Mask, error) { return mql.NewMask(nil, true) })

func newDefaultMask(t testing.TB, more ...string) *mql.Mask {
	mask, err := loadDefaultMask()
	if len(more) > 0 {
		mask, err = mql.NewMask(more, true)
	}
	if err != nil {
		t.Fatal(err)
	}
	return mask
}

// projectEvents returns what a publisher would send for one query.
func projectEvents(t testing.TB, query string, events ...string) (sent []string) {
	t.Helper()
	m := mql.NewIndex([]*mql.Query{mustParse(t, query)}).NewMatcher(newDefaultMask(t), nil)
	for _, e := range events {
		matched, err := m.Match([]byte(e), testNow)
		if err != nil {
			t.Fatal(err)
		}
		if out := m.Project(matched); out != nil {
			sent = append(sent, string(out))
		}
	}
	return sent
}

// newEvaluator returns an evaluator and the rows that it has emitted so far.
func newEvaluator(t testing.TB, query string, options mql.Options) (*mql.Evaluator, *[]string) {
	t.Helper()
	rows := new([]string)
	ev, err := mql.NewEvaluator(mustParse(t, query), options, func(row []byte) error {
		*rows = append(*rows, string(row))
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return ev, rows
}

func addEvents(t testing.TB, ev *mql.Evaluator, now int64, events ...string) {
	t.Helper()
	for _, e := range events {
		if err := ev.Add(mql.DefaultStream, []byte(e), now); err != nil {
			t.Fatal(err)
		}
	}
}

func evaluateEvents(t testing.TB, query string, options mql.Options, events ...string) []string {
	t.Helper()
	ev, rows := newEvaluator(t, query, options)
	addEvents(t, ev, testNow, events...)
	if err := ev.Close(); err != nil {
		t.Fatal(err)
	}
	return *rows
}

func decodeJSON(t testing.TB, text string) (v any) {
	t.Helper()
	d := json.NewDecoder(strings.NewReader(text))
	d.UseNumber()
	if err := d.Decode(&v); err != nil || !json.Valid([]byte(text)) {
		t.Fatalf("%s is not JSON: %v", text, err)
	}
	return v
}

// canonicalizeRows rewrites JSON so that equal values are equal strings.
func canonicalizeRows(t testing.TB, rows []string) (out []string) {
	t.Helper()
	for _, row := range rows {
		out = append(out, canonicalize(decodeJSON(t, row)))
	}
	return out
}

func canonicalize(v any) string { return mqltest.Canonicalize(v) }

func assertRows(t *testing.T, description string, actual []string, expected ...string) {
	t.Helper()
	if !slices.Equal(canonicalizeRows(t, actual), canonicalizeRows(t, expected)) {
		t.Errorf("%s\n got %v\nexpected %v", description, actual, expected)
	}
}

// scaleCaseCount returns a quarter of caseCount under -short, and otherwise all of it.
func scaleCaseCount(caseCount int) int {
	if testing.Short() {
		return caseCount / 4
	}
	return caseCount
}
