//go:build integration

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/testing/cookbook"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
)

// startRowRecorder serves a webhook. getRows returns the rows that it has received.
func startRowRecorder(t *testing.T) (url string, getRows func() []string) {
	var mu sync.Mutex
	var rows []string
	addr := testplane.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		var batch []json.RawMessage
		if err := json.NewDecoder(r.Body).Decode(&batch); err != nil {
			t.Errorf("decode a batch: %v", err)
		}
		for _, row := range batch {
			rows = append(rows, string(row))
		}
	}))
	return "http://" + addr, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(rows)
	}
}

func TestExpressions_GiveTheSameRowsOnAFileLiveAndInAResizedJob(t *testing.T) {
	t.Parallel()
	// Live events get the time of their arrival. This window is so long that they all fall in one.
	const query = `select regexp_replace(url_path(url), "[0-9]+", ":id", "g") as endpoint, floor(status / 100) as class,
		count_if(latencyMs > 100) / count(*) as slow_ratio, p99(latencyMs / 1000) as p99, -- in seconds
		stddev(bytesOut) as spread, histogram(latencyMs, 50, 500) as latency, arg_max(traceId, latencyMs) as trace,
		count(distinct log_pattern(message)) filter (where version != "2.3.0") as patterns
		window 8760h where not cidr_contains("10.3.0.0/16", clientIp) group by endpoint, 2 having count(*) > 5`
	in := testcluster.StartDev(t).Installation
	webhookURL, getJobRows := startRowRecorder(t)
	job := runMQL(in, "Endpoints", "query="+query, "webhook="+webhookURL)
	live := startQuery(t, in, query)
	events := slices.Collect(cookbook.GenerateEvents(2, 9000, time.Millisecond))
	for i, workerCount := range []int{3, 2, 1} {
		file := writeFile(t, "events.jsonl", bytes.Join(events[i*3000:][:3000], []byte("\n")))
		mustRun(t, in, "", "publish", "--app", fmt.Sprint("shop", i), file)
		in.ScaleStage(job, len(job.Stages), workerCount)
	}
	file := writeFile(t, "events.jsonl", bytes.Join(events, []byte("\n")))
	expected := strings.Fields(mustRun(t, in, "", "query", "--file", file, query).Stdout)
	if err := cookbook.CompareRows(stopQuery(t, live), expected); err != nil || len(expected) < 10 {
		t.Errorf("live: %d rows, error %v", len(expected), err)
	}
	mustRun(t, in, "", "job", "stop", job.Metadata.JobID)
	testcluster.WaitUntil(t, "the job's rows", func() error { return cookbook.CompareRows(getJobRows(), expected) })
}
