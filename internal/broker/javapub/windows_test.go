package javapub_test

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/broker/javapub"
	"github.com/mantid-io/mantid/internal/live"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/mql"
)

type row struct {
	Window  struct{ Start, End int64 } `json:"@window"`
	Partial bool                       `json:"@partial"`
}

// countQuery is a live query with short windows.
type countQuery struct {
	t             *testing.T
	hasPublishers bool
	mu            sync.Mutex
	rows          []row
}

func (c *countQuery) Flush() error { return nil }

func (c *countQuery) Row(text []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rows = append(c.rows, row{})
	return json.Unmarshal(text, &c.rows[len(c.rows)-1])
}

// startCountQuery returns once the query has subscribed.
func startCountQuery(t *testing.T, d *testplane.Directory, app string) *countQuery {
	query, err := mql.Parse("select count(*) window 20ms")
	testcluster.Must(t, err)
	c, subscribed := &countQuery{t: t}, make(chan bool, 1)
	ctx, cancel := context.WithCancel(testplane.Context(t))
	var wg sync.WaitGroup
	wg.Go(func() {
		defer close(subscribed)
		_, err := live.Run(ctx, live.Config{
			Discovery: d, Auth: testplane.Credentials, Query: query, App: app, Notice: func(string) {},
			Subscribed: func(hasPublishers bool) { subscribed <- hasPublishers },
		}, c)
		if err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(wg.Wait)
	t.Cleanup(cancel)
	c.hasPublishers = <-subscribed
	return c
}

// waitForCompleteWindow returns when the first complete window since some time started.
func (c *countQuery) waitForCompleteWindow(since time.Time) (start time.Time) {
	testcluster.WaitUntil(c.t, "a complete window", func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		i := slices.IndexFunc(c.rows, func(r row) bool { return !r.Partial && r.Window.Start >= since.UnixMilli() })
		if i >= 0 {
			start = time.UnixMilli(c.rows[i].Window.Start)
		}
		return testcluster.Expect(i >= 0, "none of %d is", len(c.rows))
	})
	return start
}

func TestPolling_WindowsArePartialUntilQueryPropagates(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		d, cfg := testplane.NewDirectory(), broker.Config{PollInterval: 200 * time.Millisecond}
		startSource(t, d, cfg, javapub.DefaultLimits())
		startSource(t, d, cfg, javapub.DefaultLimits()).poll("app", "checkout")
		if startCountQuery(t, d, "search").hasPublishers {
			t.Error("a query for another application found a publisher")
		}
		startTime := time.Now()
		c := startCountQuery(t, d, "checkout")
		if wait := c.waitForCompleteWindow(startTime).Sub(startTime); !c.hasPublishers || wait < cfg.PollInterval {
			t.Errorf("hasPublishers is %v, and a window that started after %v is complete", c.hasPublishers, wait)
		}
	})
}

func TestPolling_WindowsArePartialWhileRoutesAreStale(t *testing.T) {
	for name, stop := range map[string]func(*testing.T, source){
		"killed":                    func(_ *testing.T, s source) { s.Kill() },
		"drained without lingering": func(t *testing.T, s source) { testcluster.Must(t, s.Drain(testplane.Context(t))) },
	} {
		t.Run(name, func(t *testing.T) {
			testplane.RunWithFakeClock(t, func(t *testing.T) {
				d := testplane.NewDirectory()
				cfg := broker.Config{PollInterval: fastPolling.PollInterval, RefreshInterval: 2 * time.Second}
				startSource(t, d, cfg, javapub.DefaultLimits())
				s := startSource(t, d, cfg, javapub.DefaultLimits())
				s.poll()
				c := startCountQuery(t, d, "")
				c.waitForCompleteWindow(time.Now())
				startTime := time.Now()
				stop(t, s)
				if wait := c.waitForCompleteWindow(time.Now()).Sub(startTime); wait < cfg.RefreshInterval {
					t.Errorf("a window that started after %v is complete", wait)
				}
			})
		})
	}
}

func TestPolling_DrainReportsLossOnlyIfRoutesAreStale(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		s := startSource(t, testplane.NewDirectory(), broker.Config{
			PollInterval: fastPolling.PollInterval, RefreshInterval: 200 * time.Millisecond,
		}, javapub.DefaultLimits())
		sink := s.Subscribe("select *")
		s.dial().Post(formatEvent(`{"n":1}`, s.findQueryID("select * from stream")))
		s.Polling().Linger(testplane.Context(t))
		testcluster.Must(t, s.Drain(testplane.Context(t)))
		if got := sink.Rest(); len(got) != 1 || len(sink.Comments) > 0 {
			t.Errorf("got %v and %q", got, sink.Comments)
		}

		s = startDefaultSource(t)
		sink = s.Subscribe("select *")
		s.poll()
		testcluster.Must(t, s.Drain(testplane.Context(t)))
		sink.Rest()
		if len(sink.Comments) != 1 || !strings.Contains(sink.Comments[0], "may still be posting") {
			t.Errorf("got %q", sink.Comments)
		}
	})
}

func TestPolling_ReportsRecentDepartureToNewConsumer(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		d := testplane.NewDirectory()
		s := startSource(t, d, fastPolling, javapub.DefaultLimits())
		d.List(api.Endpoint{Cluster: s.Cluster, JobID: s.JobID, Addr: "127.0.0.1:1"})
		ctx, cancel := context.WithCancel(t.Context())
		queries := make(chan struct{}, 10)
		var wg sync.WaitGroup
		wg.Go(func() { s.Polling().WatchDepartures(ctx, observedDiscovery{d, queries}) })
		defer wg.Wait()
		defer cancel()
		s.poll()
		<-queries
		<-queries // so the first answer has been taken
		d.Clear()
		<-queries
		expectComment(t, s.Subscribe("select b"), "posting to a worker that has left")
	})
}

// observedDiscovery sends on queries before each query for workers.
type observedDiscovery struct {
	api.Discovery
	queries chan<- struct{}
}

func (d observedDiscovery) Workers(ctx context.Context, cluster string, after uint64) ([]api.Endpoint, uint64, error) {
	d.queries <- struct{}{}
	return d.Discovery.Workers(ctx, cluster, after)
}
