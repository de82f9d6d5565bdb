//go:build integration

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/publish"
)

// countQuery gives the rows that the word count example gives.
const countQuery = "query=select text as key, count(*) as value window 1s group by text"

// row is one of a keyed, windowed count.
type row struct {
	Key     string
	Value   int
	Window  struct{ Start int64 } `json:"@window"`
	Partial bool                  `json:"@partial"`
	ID      string                `json:"@id"`
	marker  bool                  // it has no field at all, not even a null one
}

// rowCollector gathers a job's rows, from whichever sink.
type rowCollector struct {
	t    *testing.T
	name string
	// refusedCount is the requests that a webhook has refused.
	refusedCount atomic.Int32

	mu   sync.Mutex
	rows []row
}

func (y *rowCollector) add(data []byte) {
	var r row
	if err := json.Unmarshal(data, &r); err != nil {
		y.t.Errorf("%s gave %s: %v", y.name, data, err)
	}
	r.marker = wire.ReadRowMetadata(data).Marker
	y.mu.Lock()
	defer y.mu.Unlock()
	y.rows = append(y.rows, r)
}

// collectJobRows follows a job's merged SSE sink.
func collectJobRows(t *testing.T, in *testcluster.Installation, job api.Job) *rowCollector {
	return collectRows(t, job.Metadata.JobID, masterURL(in)+"/api/v1/jobconnectbyid/"+job.Metadata.JobID)
}

func collectRows(t *testing.T, name, url string) *rowCollector {
	y := &rowCollector{t: t, name: name}
	stream := testplane.Open(t, url)
	var reading sync.WaitGroup
	reading.Go(func() {
		for line, ok := stream.Line(); ok; line, ok = stream.Line() {
			if data, ok := strings.CutPrefix(line, "data: "); ok {
				y.add([]byte(data))
			}
		}
	})
	t.Cleanup(reading.Wait)
	return y
}

func masterURL(in *testcluster.Installation) string {
	for _, entry := range in.Env {
		if addrs, ok := strings.CutPrefix(entry, "MANTID_ADDR="); ok {
			first, _, _ := strings.Cut(addrs, ",")
			return "http://" + strings.TrimPrefix(first, "http://")
		}
	}
	return ""
}

// waitForRow returns the rows once one satisfies expected.
func (y *rowCollector) waitForRow(what string, expected func(row) bool) (rows []row) {
	y.t.Helper()
	testcluster.WaitUntil(y.t, y.name+" to give "+what, func() error {
		y.mu.Lock()
		defer y.mu.Unlock()
		rows = y.rows
		if slices.ContainsFunc(rows, expected) {
			return nil
		}
		return fmt.Errorf("it gave %d rows, the last %+v", len(rows), rows[max(0, len(rows)-1):])
	})
	return rows
}

// waitForCompleteWindow waits for a row that is not partial, of a window that begins after now.
func (y *rowCollector) waitForCompleteWindow() {
	y.t.Helper()
	now := time.Now().UnixMilli()
	y.waitForRow("a whole window", func(r row) bool { return r.Window.Start > now && !r.Partial })
}

// expectCounts checks that the rows of the counted keys add up to expected, with
// one row for each key and window, and none partial.
func (y *rowCollector) expectCounts(expected map[string]int) {
	y.t.Helper()
	y.waitForCompleteWindow()
	got, seen, repeated, partial := map[string]int{}, map[string]bool{}, 0, map[int64]bool{}
	rows, firstStart := y.waitForRow("any row", func(row) bool { return true }), int64(math.MaxInt64)
	for _, r := range rows {
		if !r.Partial {
			firstStart = min(firstStart, r.Window.Start)
		}
	}
	for _, r := range rows {
		if r.Key == idleKey || r.marker && r.Window.Start < firstStart { // the job began inside those windows
			continue
		}
		id := fmt.Sprint(r.Key, " ", r.Window.Start)
		if seen[id] {
			repeated++
		}
		if got[r.Key], seen[id] = got[r.Key]+r.Value, true; r.Partial {
			partial[r.Window.Start] = true
		}
	}
	if !maps.Equal(got, expected) || repeated > 0 || len(partial) > 0 || len(expected) == 0 {
		y.t.Errorf("%s counted %d events of %d, repeated %d rows, and has the partial windows %v", y.name, sumCounts(got),
			sumCounts(expected), repeated, partial)
	}
}

func sumCounts(counts map[string]int) (sum int) {
	for _, n := range counts {
		sum += n
	}
	return sum
}

// idleKey is published outside the period that a test counts, so that windows go on closing.
const idleKey = "idle"

// load publishes about 4,000 events a second, each of one word.
type load struct {
	mu       sync.Mutex
	counting bool
	counts   map[string]int
}

func startLoad(t *testing.T, send func(i int, event []byte)) *load {
	l := &load{counts: map[string]int{}}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		ticker := time.NewTicker(5 * time.Millisecond)
		defer ticker.Stop()
		for i := 0; t.Context().Err() == nil; <-ticker.C {
			l.mu.Lock()
			for end := i + 20; i < end; i++ {
				key := idleKey
				if l.counting {
					key = fmt.Sprint("w", i%211)
					l.counts[key]++
				}
				send(i, fmt.Appendf(nil, `{"text":%q,"n":%d}`, key, i))
			}
			l.mu.Unlock()
		}
	})
	return l
}

// count returns what was published while do ran.
func (l *load) count(do func()) map[string]int {
	set := func(counting bool) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.counting = counting
	}
	set(true)
	do()
	set(false)
	return l.counts
}

func startPublisher(t *testing.T, cfg publish.Config) *publish.Publisher {
	cfg.App, cfg.Log = "load", slog.New(slog.DiscardHandler)
	p, err := publish.New(cfg)
	testcluster.Must(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = p.Close(ctx)
	})
	return p
}

func publishLoad(t *testing.T, in *testcluster.Installation) *load {
	p := startPublisher(t, publish.Config{Discovery: in.Client})
	return startLoad(t, func(_ int, event []byte) { p.Publish(event) })
}

// resizeJobs takes every stage of the jobs through 4, 2 and 1 workers. The stages
// change together, and at no particular point of a window.
func resizeJobs(t *testing.T, in *testcluster.Installation, jobs ...api.Job) {
	for _, n := range []int{4, 2, 1} {
		startTime := time.Now()
		for _, job := range jobs {
			for stage := range job.Metadata.NumStages {
				testcluster.Must(t,
					in.Client.Scale(t.Context(), api.ScaleRequest{JobID: job.Metadata.JobID, Stage: stage + 1, Workers: n}))
			}
		}
		for _, job := range jobs {
			for stage := range job.Metadata.NumStages {
				in.WaitStage(job, stage+1, n)
			}
		}
		t.Logf("at %d workers after %v", n, time.Since(startTime).Round(time.Millisecond))
		for _, job := range jobs {
			waitForInput(in, job)
		}
	}
}

// waitForInput waits until all a job's workers have reported events.
func waitForInput(in *testcluster.Installation, job api.Job) {
	in.WaitJob(job.Metadata.Cluster, "events in every worker", func(job api.Job) bool {
		for _, w := range job.Workers {
			if w.Report == nil || w.Report.EventsIn == 0 {
				return false
			}
		}
		return true
	})
}
