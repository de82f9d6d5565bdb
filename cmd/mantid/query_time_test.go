package main

import (
	"strings"
	"testing"
)

func TestQueryFile_WarnsOfMissingTimeField(t *testing.T) {
	const events = `{"s":"a","id":1,"ts":1772618401}` + "\n" + `{"s":"b","id":1,"ts":1772619402}`
	const rateSample = `select id from a sample {"strategy":"RPS","threshold":1}`
	for query, expected := range map[string]string{
		"select count(*) from a join b 10s on id":           "the join ignores its time bound",
		"select count(*) from a join b 10s on id window 1m": "far apart, and all events are in one window",
		"select tick() from a":                              "tick() is the time of reading",
		"select id from a where ts < tick()":                "tick() is the time of reading",
		"select max(tick()) from a":                         "tick() is the time of reading",
		rateSample:                                          "the rate sample counts seconds of reading",
		"select id from a anomaly mad id 1 2":               "",
	} {
		args := []string{"query", "--file", "-", "--stream-field", "s", query}
		_, stderr, err := runCommand(t, events, args...)
		hasCandidates := strings.Contains(stderr, "these fields look like times: ts\n")
		if err != nil || !strings.Contains(stderr, expected) || hasCandidates != (expected != "") {
			t.Errorf("%s gave %q, %v; expected %q", query, stderr, err, expected)
		}
		_, stderr, err = runCommand(t, events, append(args, "--time-field", "ts")...)
		if err != nil || strings.Contains(stderr, "--time-field") {
			t.Errorf("%s with --time-field gave %q, %v", query, stderr, err)
		}
	}
	_, stderr, err := runCommand(t, events, "query", "--file", "-", "--edge", rateSample)
	if err != nil || !strings.Contains(stderr, "the rate sample counts seconds of reading") {
		t.Errorf("--edge gave %q, %v", stderr, err)
	}
}

func TestQueryFile_LateJoinEventMakesOpenRowsPartial(t *testing.T) {
	const events = `{"s":"a","id":1,"t":1}
		{"s":"a","id":2,"t":30}
		{"s":"b","id":2,"t":30}
		{"s":"b","id":1,"t":2}
		{"s":"a","id":3,"t":70}
		{"s":"b","id":3,"t":70}`
	for window, expected := range map[string]string{
		"": `{"n":2,"@partial":true}`,
		"window 1m": `{"n":1,"@window":{"start":0,"end":60000},"@partial":true}` + "\n" +
			`{"n":1,"@window":{"start":60000,"end":120000}}`,
	} {
		stdout, _, err := runCommand(t, events, "query", "--file", "-", "--stream-field", "s", "--time-field", "t",
			"--time-unit", "s", "--lateness", "5s", "select count(*) as n from a join b 10s on id "+window)
		if stdout != expected || err == nil || !strings.Contains(err.Error(), "too late to be joined") {
			t.Errorf("%q gave %s, %v; expected %s", window, stdout, err, expected)
		}
	}
}

func TestQueryFile_WarnsOnceOfAmbiguousTimeUnit(t *testing.T) {
	for _, c := range []struct{ values, flags, expected string }{
		{"20260230 20260301", "", "is 20260230, which was read as seconds since 1970: 1970-08-23"},
		{"2026030424 2026030500", "--time-zone UTC", "is 2026030424, which was read as seconds since 1970: 2034-"},
		{"260304100001", "", "milliseconds since 1970: 1978-"},
		{"2026030410000112", "--time-zone UTC", "microseconds since 1970: 2034-"},
		{`"03042026100001"`, "", "milliseconds since 1970: 2066-"},
		{"1772618401 0 1", "", "is 0, which"},
		{"1772618401 1772618402", "--time-zone UTC", "is 1772618401, which"},
		{"1772618401 1772618401000", "", ""},
		{"20260304", "--time-zone UTC", ""},
		{"20260230", "--time-unit s", ""},
	} {
		var events strings.Builder
		for value := range strings.FieldsSeq(c.values) {
			events.WriteString(`{"t":` + value + "}\n")
		}
		args := []string{"query", "--file", "-", "--time-field", "t", "select count(*) window 1h group by t"}
		_, stderr, err := runCommand(t, events.String(), append(args, strings.Fields(c.flags)...)...)
		expectedCount := min(len(c.expected), 1)
		if err != nil || !strings.Contains(stderr, c.expected) || strings.Count(stderr, "--time-unit") != expectedCount {
			t.Errorf("%s %s gave %q, %v; expected %q", c.values, c.flags, stderr, err, c.expected)
		}
	}
}
