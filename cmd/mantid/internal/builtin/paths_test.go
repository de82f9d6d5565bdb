package builtin_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/cmd/mantid/internal/filequery"
	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/ingest/jsonl"
	"github.com/mantid-io/mantid/internal/live"
	"github.com/mantid-io/mantid/internal/testing/mqltest"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/mql"
	"github.com/mantid-io/mantid/publish"
)

func parseQuery(t *testing.T, text string) *mql.Query {
	q, err := mql.Parse(text)
	testcluster.Must(t, err)
	return q
}

func runFileQuery(t *testing.T, query string, events []mqltest.Event) []string {
	var in, out bytes.Buffer
	for _, event := range events {
		in.WriteString(event.JSON + "\n")
	}
	input := filequery.Input{Name: "events", Open: func() (io.ReadCloser, error) { return io.NopCloser(&in), nil }}
	file := filequery.Files{Inputs: []filequery.Input{input}, Out: &out, Notice: func(string) {}}
	testcluster.Must(t, file.WriteRows(t.Context(), parseQuery(t, query), mql.Options{TimeField: "t"}))
	return slices.Collect(strings.Lines(out.String()))
}

// startLiveQuery returns once the query has subscribed. The result ends it and returns its rows.
func startLiveQuery(t *testing.T, directory *testplane.Directory, query string, eventsOnly bool) func() []string {
	ctx, cancel := context.WithCancel(testplane.Context(t))
	subscribed, done := make(chan struct{}), make(chan struct{})
	cfg := live.Config{
		Discovery: directory, Query: parseQuery(t, query), EventsOnly: eventsOnly,
		Notice: func(string) {}, Subscribed: func(bool) { close(subscribed) },
	}
	var out bytes.Buffer
	go func() {
		defer close(done)
		if summary, err := live.Run(ctx, cfg, jsonl.NewWriter(&out)); err != nil || summary.Lost > 0 {
			t.Errorf("%s: %d events lost, error %v", query, summary.Lost, err)
		}
	}()
	select {
	case <-subscribed:
	case <-done:
	}
	stop := func() []string {
		cancel()
		<-done
		return slices.Collect(strings.Lines(out.String()))
	}
	t.Cleanup(func() { stop() })
	return stop
}

// startJob returns once builtin:mql has started. stop drains it and returns the rows that its webhook got.
func startJob(t *testing.T, directory *testplane.Directory, name, query string) (stop func() []string) {
	var mu sync.Mutex
	var rows []string
	webhook := testplane.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		var batch []json.RawMessage
		if err := json.NewDecoder(r.Body).Decode(&batch); err != nil {
			t.Errorf("decode webhook batch: %v", err)
		}
		for _, row := range batch {
			rows = append(rows, string(row))
		}
	}))
	host := &fakeHost{Directory: directory, t: t}
	service := host.start(name, api.MQLArtifact, testplane.Serve(t, host),
		api.Pair{Name: "query", Value: query}, api.Pair{Name: "webhook", Value: "http://" + webhook})
	return func() []string {
		err := service.Drain(testplane.Context(t))
		if err != nil && !strings.Contains(err.Error(), "open windows were emitted as partial") {
			t.Errorf("%s: drain: %v", query, err)
		}
		mu.Lock()
		defer mu.Unlock()
		return rows
	}
}

// One publisher feeds every query at once, so they share its index and its projections.
func TestQueryPaths_AgreeWithNaiveEvaluation(t *testing.T) {
	const day = 24 * 60 * 60 * 1000
	queryCount := 24
	if testing.Short() {
		queryCount = 8
	}
	// Live events get the time of their arrival. These windows are so long that all fall in one pane.
	windows := []mqltest.Window{{Size: 360 * day, Slide: 360 * day}, {Size: 360 * day, Slide: 120 * day}}
	g := mqltest.NewGenerator(1)
	events := g.GenerateEvents(slices.Repeat([]int64{time.Now().UnixMilli()}, 200))

	directory := testplane.NewDirectory()
	directory.StartWorker(t, broker.Config{})
	publisher, err := publish.New(publish.Config{App: "shop", Discovery: directory, Backpressure: true})
	testcluster.Must(t, err)
	t.Cleanup(func() { _ = publisher.Close(context.Background()) })
	testcluster.Must(t, publisher.WaitReady(testplane.Context(t)))

	type run struct {
		path      string
		query     *mqltest.Query
		tolerance mqltest.Tolerance
		stop      func() []string
	}
	var runs []run
	for i := range queryCount {
		query := g.GenerateQuery(windows[i%2])
		fileRows := runFileQuery(t, query.Text, events)
		// A window is partial if its query starts or stops inside it.
		exact, sketched := mqltest.Tolerance{Partial: true}, mqltest.Tolerance{Partial: true, Sketches: true}
		runs = append(runs,
			run{"file", query, mqltest.Tolerance{}, func() []string { return fileRows }},
			run{"live events", query, exact, startLiveQuery(t, directory, query.Text, true)},
			run{"live panes", query, sketched, startLiveQuery(t, directory, query.Text, false)},
			run{"job", query, sketched, startJob(t, directory, "Job"+string(rune('A'+i)), query.Text)})
	}
	for _, event := range events {
		publisher.Publish([]byte(event.JSON))
	}
	// Closing delivers the events and the open panes.
	testcluster.Must(t, publisher.Close(testplane.Context(t)))

	var totalRows atomic.Int64
	var wg sync.WaitGroup
	for _, r := range runs {
		wg.Go(func() {
			rowCount, err := r.query.Check(events, r.stop(), r.tolerance)
			if err != nil {
				t.Errorf("%s: %v", r.path, err)
			}
			totalRows.Add(int64(rowCount))
		})
	}
	wg.Wait()
	if totalRows.Load() < 5*int64(len(runs)) {
		t.Errorf("only %d rows were compared", totalRows.Load())
	}
}
