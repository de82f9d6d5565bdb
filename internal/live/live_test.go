package live_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/ingest/jsonl"
	"github.com/mantid-io/mantid/internal/live"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/mql"
	"github.com/mantid-io/mantid/publish"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type queryResult struct {
	live.Summary
	rows, notices []string
	err           error
}

// startQuery starts a query, and returns once it has subscribed or ended. The result
// waits for its end, first ending it if stop is set.
func startQuery(t *testing.T, cfg live.Config, query string) func(stop bool) queryResult {
	ctx, cancel := context.WithCancel(testplane.Context(t))
	subscribed, done := make(chan struct{}), make(chan struct{})
	var o queryResult
	cfg.Query, o.err = mql.Parse(query)
	testcluster.Must(t, o.err)
	cfg.Auth = testplane.Credentials
	cfg.Subscribed = func(bool) { close(subscribed) }
	cfg.Notice = func(text string) { o.notices = append(o.notices, text) }
	go func() {
		defer close(done)
		defer cancel()
		var out bytes.Buffer
		o.Summary, o.err = live.Run(ctx, cfg, jsonl.NewWriter(&out))
		o.rows = strings.Fields(out.String())
	}()
	select {
	case <-subscribed:
	case <-done:
	}
	return func(stop bool) queryResult {
		if stop {
			cancel()
		}
		<-done
		return o
	}
}

func startPublisher(t *testing.T, d *testplane.Directory) *publish.Publisher {
	p, err := publish.New(publish.Config{App: "shop", Discovery: d})
	if err == nil {
		t.Cleanup(func() { _ = p.Close(t.Context()) })
		err = p.WaitReady(testplane.Context(t))
	}
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestRun_DrainsEventsPublishedBeforeEnd(t *testing.T) {
	d := testplane.NewDirectory()
	d.StartWorker(t, broker.Config{})
	d.StartWorker(t, broker.Config{})
	p := startPublisher(t, d)
	filter := startQuery(t, live.Config{Discovery: d}, "select n as m where odd == 1")
	count := startQuery(t, live.Config{Discovery: d}, "select count(*) as n window 20ms")
	limited := startQuery(t, live.Config{Discovery: d}, "select n limit 3")
	var expected []string
	for n := range 20_000 {
		p.Publish(fmt.Appendf(nil, `{"n":%d,"odd":%d}`, n, n%2))
		if n%2 == 1 {
			expected = append(expected, fmt.Sprintf(`{"m":%d}`, n))
		}
	}
	if o := filter(true); o.err != nil || o.notices != nil ||
		!slices.Equal(slices.Sorted(slices.Values(o.rows)), slices.Sorted(slices.Values(expected))) {
		t.Errorf("the filter gave %d rows: %+v, %v, %v", len(o.rows), o.Summary, o.notices, o.err)
	}
	total, o := 0, count(true)
	for _, row := range o.rows {
		var n int
		_, _ = fmt.Sscanf(row, `{"n":%d`, &n)
		total += n
	}
	if total != 20_000 || o.err != nil {
		t.Errorf("the windows add up to %d: %v", total, o.err)
	}
	if o := limited(false); len(o.rows) != 3 || o.err != nil || o.notices != nil {
		t.Errorf("the limited query gave %+v", o)
	}
}

func TestRun_JoinsStreams(t *testing.T) {
	d := testplane.NewDirectory()
	d.StartWorker(t, broker.Config{})
	p := startPublisher(t, d)
	waitForResult := startQuery(t, live.Config{Discovery: d},
		"select path, ms from requests join replies 1m on id where ms > 10")
	p.Stream("replies").Publish([]byte(`{"id":1,"ms":50}`))
	p.Stream("requests").Publish([]byte(`{"id":1,"path":"/a"}`))
	p.Stream("requests").Publish([]byte(`{"id":2,"path":"/b"}`))
	p.Stream("replies").Publish([]byte(`{"id":2,"ms":5}`))
	if o := waitForResult(true); !slices.Equal(o.rows, []string{`{"path":"/a","ms":50}`}) {
		t.Errorf("got %+v", o)
	}
}

func TestRun_JoinsOnKeysWithDifferentNames(t *testing.T) {
	d := testplane.NewDirectory()
	d.StartWorker(t, broker.Config{})
	p := startPublisher(t, d)
	waitForResult := startQuery(t, live.Config{Discovery: d},
		"select upper(path) as p from requests join replies 1m on id = requestId where ms / 1000 > 1")
	p.Stream("replies").Publish([]byte(`{"id":2,"requestId":1,"ms":5000}`))
	p.Stream("requests").Publish([]byte(`{"id":1,"path":"/a"}`))
	p.Stream("requests").Publish([]byte(`{"id":2,"path":"/b"}`))
	if o := waitForResult(true); !slices.Equal(o.rows, []string{`{"p":"/A"}`}) {
		t.Errorf("got %+v", o)
	}
}

func TestRun_SurvivesWorkerFailureAndReportsGap(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		d := testplane.NewDirectory()
		first := d.StartWorker(t, broker.Config{})
		p := startPublisher(t, d)
		waitForResult := startQuery(t, live.Config{Discovery: d}, "select n")
		first.Kill()
		second := d.StartWorker(t, broker.Config{})
		testcluster.WaitUntil(t, "an event to pass the new worker", func() error {
			p.Publish([]byte(`{"n":1}`))
			return testcluster.Expect(second.Metric("events_delivered_total") > 0, "none yet")
		})
		if o := waitForResult(true); len(o.rows) == 0 || o.Gaps == 0 ||
			!strings.Contains(strings.Join(o.notices, "\n"), "events may be missing") {
			t.Errorf("got %+v", o)
		}
	})
}

func TestRun_FailsIfQueryNeverStarts(t *testing.T) {
	empty, unmapped, down := testplane.NewDirectory(), testplane.NewDirectory(), testplane.NewDirectory()
	unmapped.Map(map[string]map[string]string{"shop": {"orders": "Orders"}})
	down.Fail(errors.New("no master answers"))
	for expected, d := range map[string]*testplane.Directory{
		"no worker is running": empty, "gives no Source Job": unmapped, "no master answers": down,
	} {
		t.Run(expected, func(t *testing.T) {
			testplane.RunWithFakeClock(t, func(t *testing.T) {
				o := startQuery(t, live.Config{Discovery: d, Duration: time.Millisecond}, "select *")(false)
				if o.err == nil || !strings.Contains(o.err.Error(), expected) {
					t.Errorf("got %+v", o)
				}
			})
		})
	}
}

func TestRun_CostIncludesPaneSentAfterLastEvent(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		d := testplane.NewDirectory()
		d.StartWorker(t, broker.Config{})
		p := startPublisher(t, d)
		var evaluated atomic.Int64
		cfg := live.Config{Discovery: d, Status: func(c api.Completeness) { evaluated.Store(c.Evaluated) }}
		waitForResult := startQuery(t, cfg, "select count(*) as n window 24h")
		p.Publish([]byte(`{}`))
		testcluster.WaitUntil(t, "the event to be counted", func() error {
			return testcluster.Expect(evaluated.Load() == 1, "not yet")
		})
		if c := waitForResult(true).Completeness; c.Aggregated != 1 || c.Bytes == 0 || c.Bytes != p.Stats().SentBytes {
			t.Errorf("got %+v, expected %d bytes", c, p.Stats().SentBytes)
		}
	})
}
