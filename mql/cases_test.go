package mql_test

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/mantid-io/mantid/mql"
)

// referenceCase is a query and what Mantis's own engine gave for it.
type referenceCase struct {
	Name, Mode, Query string
	Events, Expect    []json.RawMessage
	Error, Unordered  bool
}

func readReferenceCases(t testing.TB) (cases []referenceCase) {
	data, err := os.ReadFile("testdata/cases.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(data) {
		var c referenceCase
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		cases = append(cases, c)
	}
	return cases
}

func TestEvaluator_AgreesWithMantisReferenceCases(t *testing.T) {
	cases := readReferenceCases(t)
	if len(cases) != 391 {
		t.Fatalf("read %d cases", len(cases))
	}
	for _, c := range cases {
		if _, err := mql.Parse(c.Query); (err != nil) != c.Error {
			t.Errorf("%s: %s: error is %v", c.Name, c.Query, err)
			continue
		}
		if c.Error {
			continue
		}
		events, expected := toStrings(c.Events), canonicalizeRows(t, toStrings(c.Expect))
		var actual []string
		if c.Mode == "edge" {
			actual = canonicalizeRows(t, projectEvents(t, c.Query, events...))
		} else {
			actual = canonicalizeRows(t, evaluateEvents(t, c.Query, mql.Options{}, events...))
		}
		if c.Unordered {
			slices.Sort(actual)
			slices.Sort(expected)
		}
		if !slices.Equal(actual, expected) {
			t.Errorf("%s: %s\n got %v\nexpected %v", c.Name, c.Query, actual, expected)
		}
	}
}

func toStrings(raw []json.RawMessage) (out []string) {
	for _, r := range raw {
		out = append(out, string(r))
	}
	return out
}
