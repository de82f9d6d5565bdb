//go:build integration

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/internal/testing/cookbook"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

func TestLegacyPublisher_GivesTheSameRowsAsAFile(t *testing.T) {
	t.Parallel()
	in := testcluster.StartDev(t).Installation
	file := writeFile(t, "events.jsonl", []byte(`{"id":1,"status":502,"ok":true,"a":4,"b":2,"x":{"y.z":1}}
{"id":2,"status":"502","ok":false,"a":1,"b":2,"x.y":{"z":2}}
{"id":3,"status":"200","ok":true,"a":-3,"b":1,"x":{"y":{"z":3}}}
{"id":4,"status":"none","ok":2}
{"id":5}
`))
	var queries []string
	for _, condition := range []string{
		"status >= 500", "status != 502", "status not in (502, 503)", "not a == 1", "x.y.z < 3", "a/b > 1",
	} {
		queries = append(queries, "select id where "+condition, "select * where "+condition)
	}
	// This window is so long that all events fall in one.
	queries = append(queries,
		"select count(*), sum(ok), avg(ok), max(status), p50(a), count(b), count(distinct b), sum(x.y.z) window 8760h",
		"select b as a, count(*) as n window 8760h group by a")
	var running []*testcluster.Process
	for _, query := range queries {
		running = append(running, startQuery(t, in, query))
	}
	publisher := testcluster.Start(t, "publish", in.Env, testcluster.LastReleaseBinary(t), "publish", "--app", "old", file)
	testcluster.WaitUntil(t, "the publisher's counts", func() error {
		return testcluster.Expect(strings.Contains(publisher.Output(), "read 5 events"), "%s", publisher.Output())
	})
	for i, query := range queries {
		expected := slices.Collect(strings.Lines(mustRun(t, in, "", "query", "--file", file, query).Stdout))
		if err := cookbook.CompareRows(stopQuery(t, running[i]), expected); err != nil {
			t.Errorf("%s: %v", query, err)
		}
	}
}

func TestLegacyPublisher_RefusesAQueryWithFunctions(t *testing.T) {
	t.Parallel()
	in := testcluster.StartDev(t).Installation
	file := writeFile(t, "events.jsonl", []byte(strings.Repeat(`{"a":4,"b":2}`+"\n", 10_000)))
	testcluster.Start(t, "publish", in.Env, testcluster.LastReleaseBinary(t), "publish", "--app", "old", "--rate", "10", file)
	// The last release would read -a as a name.
	for _, query := range []string{
		"select a where abs(a) > 1", "select a where -a < 0", "select count(*) window 1s having stddev(a) > 0",
	} {
		p := startQuery(t, in, query)
		testcluster.WaitUntil(t, "the refusal", func() error {
			return testcluster.Expect(strings.Contains(p.Output(), "needs a newer library"), "%s", p.Output())
		})
	}
}
