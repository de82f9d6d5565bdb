package live_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/broker/javapub"
	"github.com/mantid-io/mantid/internal/ingest/jsonl"
	"github.com/mantid-io/mantid/internal/live"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
	"github.com/mantid-io/mantid/publish"
)

// startLosslessPublisher returns a publisher that loses nothing to a busy machine, and one of its streams.
func startLosslessPublisher(
	t *testing.T, d *testplane.Directory, cfg publish.Config, stream string,
) (*publish.Publisher, *publish.Stream) {
	cfg.Discovery, cfg.Backpressure = d, true
	p, err := publish.New(cfg)
	testcluster.Must(t, err)
	t.Cleanup(func() { _ = p.Close(t.Context()) })
	s := p.Stream(stream)
	testcluster.Must(t, p.WaitReady(testplane.Context(t)))
	return p, s
}

func expectCountsAddUp(t *testing.T, c api.Completeness, published int64) {
	t.Helper()
	if c.Evaluated+api.Total(c.NotEvaluated) != published ||
		c.Matched != c.SampledOut+c.Empty+api.Total(c.Dropped)+c.Delivered {
		t.Errorf("%d events do not add up to %+v", published, c)
	}
}

func TestRun_CompletenessCountsAddUp(t *testing.T) {
	d := testplane.NewDirectory()
	d.StartWorker(t, broker.Config{})
	d.StartWorker(t, broker.Config{})
	_, a := startLosslessPublisher(t, d, publish.Config{App: "a"}, "s")
	_, b := startLosslessPublisher(t, d, publish.Config{App: "b"}, "s")
	sampled := startQuery(t, live.Config{Discovery: d}, "select n from s where odd == 1 sample 10%")
	sparse := startQuery(t, live.Config{Discovery: d}, "select rare from s")
	allFields := startQuery(t, live.Config{Discovery: d, App: "a"}, "select * from s")
	for n := range 10_000 {
		a.Publish(fmt.Appendf(nil, `{"n":%d,"odd":%d}`, n, n%2))
		b.Publish(fmt.Appendf(nil, `{"n":%d,"odd":0,"rare":1}`, n))
	}
	a.Publish([]byte(`{"n":`))
	o := sampled(true)
	if c := o.Completeness; c.Reached != 2 || c.Known != 2 || c.Matched != 5000 || c.SampledOut == 0 ||
		c.Delivered != int64(len(o.rows)) || c.NotEvaluated["invalid_event"] != 1 {
		t.Errorf("the sample has %d rows, and %+v", len(o.rows), c)
	}
	expectCountsAddUp(t, o.Completeness, 20_001)
	o = sparse(true)
	if o.Completeness.Empty != 10_000 || len(o.rows) != 10_000 {
		t.Errorf("a field that half the events have gave %d rows, and %+v", len(o.rows), o.Completeness)
	}
	expectCountsAddUp(t, o.Completeness, 20_001)
	o = allFields(true)
	if o.Completeness.Known != 1 || o.Completeness.Bytes < 150_000 || o.Completeness.CPUSeconds == 0 {
		t.Errorf("one application gave %+v", o.Completeness)
	}
	expectCountsAddUp(t, o.Completeness, 10_001)
}

func TestRun_StatusIncludesReceivedEvents(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		d := testplane.NewDirectory()
		d.StartWorker(t, broker.Config{})
		_, s := startLosslessPublisher(t, d, publish.Config{App: "a"}, "s")
		q, err := mql.Parse("select * from s")
		testcluster.Must(t, err)
		ctx, stop := context.WithCancel(testplane.Context(t))
		defer stop()
		var rows bytes.Buffer
		_, err = live.Run(ctx, live.Config{
			Discovery: d, Auth: testplane.Credentials, Query: q, Notice: func(string) {},
			Subscribed: func(bool) { s.Publish([]byte(`{"n":1}`)) },
			Status: func(c api.Completeness) {
				if rows.Len() == 0 {
					return
				}
				stop()
				if c.Delivered != 1 || len(c.Notes) > 0 {
					t.Errorf("beside a row, the status is %+v", c)
				}
			},
		}, jsonl.NewWriter(&rows))
		if err != nil || rows.Len() == 0 {
			t.Errorf("got %q, %v", &rows, err)
		}
	})
}

func TestRun_ExplainsEmptyResult(t *testing.T) {
	d := testplane.NewDirectory()
	d.StartWorker(t, broker.Config{})
	p, requests := startLosslessPublisher(t, d, publish.Config{App: "shop"}, "requests")
	p.Stream("quiet")
	waiters := map[string]func(bool) queryResult{}
	for _, c := range []struct{ query, expected string }{
		{"select * from request", "No publisher on stream `request`; there is `requests`."},
		{"select * from orders", "No publisher on stream `orders`; there are `quiet`, `requests`."},
		{"select * from quiet", "No event has been published on the stream, by its 1 publisher."},
		{
			"select * from requests where staus == 500",
			"1,200 events from 1 publisher, none with a field `staus`; there is `status`.",
		},
		{
			"select * from requests where country == 'SE'",
			"1,200 events from 1 publisher, none with a field `country`; there is `geo.country`.",
		},
		{
			"select * from requests where geo.country >= 500",
			"`geo.country` is a non-numeric string in these events, and the query compares it with a number.",
		},
		{"select * from requests where status >= 600", "1,200 events from 1 publisher, and none met the where clause."},
		{"select status from requests where status != '1'", ""},
		{
			"select * from requests where status-1 > 0",
			"1,200 events from 1 publisher, none with a field `status-1`; to subtract, add spaces: `status - 1`.",
		},
		{
			"select * from requests where geo.country ==~ /S/",
			"1,200 events from 1 publisher, and none met the where clause. `==~` must match the whole text of " +
				"`geo.country`. To search in it, write `regexp_matches(geo.country, \"S\")`.",
		},
		{
			"select * from requests where password == 'x'",
			"`password` is masked in these events, so the query sees only \"***\".",
		},
		{
			"select sum(geo.country) from requests window 1",
			"`geo.country` is a non-numeric string in these events, and the query needs a number.",
		},
		{
			"select count(*) as n from requests window 1 having n < 0",
			"1,200 events came, and the query's having, join or window made no row of them.",
		},
		{
			`select * from requests sample {"strategy":"STICKY","keys":["ge0"],"threshold":10}`,
			"1,200 events from 1 publisher, none with a field `ge0`; there is `geo`.",
		},
	} {
		waiters[c.expected] = startQuery(t, live.Config{Discovery: d}, c.query)
	}
	waiters["No publisher of application `shpo`; there is `shop`."] = startQuery(t, live.Config{Discovery: d, App: "shpo"},
		"select * from requests")
	for range 1200 {
		requests.Publish([]byte(`{"status":"500","password":"x","geo":{"country":"SE"}}`))
	}
	for expected, waitForResult := range waiters {
		if got := strings.Join(waitForResult(true).Completeness.Notes, " "); got != expected {
			t.Errorf("got %q, expected %q", got, expected)
		}
	}
}

type summaryRow struct {
	Service string
	N       int64
	P99     float64
	Window  struct{ Start, End int64 } `json:"@window"`
	Partial bool                       `json:"@partial"`
}

func decodeRows(t *testing.T, lines []string) []summaryRow {
	rows := make([]summaryRow, len(lines))
	for i, line := range lines {
		testcluster.Must(t, json.Unmarshal([]byte(line), &rows[i]))
	}
	return rows
}

// The window is so long that the test lies in one.
const summaryQuery = "select service, count(*) as n, p99(ms) as p99 from s window 8760h group by service"

func TestRun_GoAndJavaPublishersAggregateToSameResult(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		d := testplane.NewDirectory()
		w := d.StartWorker(t, broker.Config{PollInterval: 10 * time.Millisecond})
		d.StartWorker(t, broker.Config{})
		java := w.ServeJava(javapub.DefaultLimits())
		_, a := startLosslessPublisher(t, d, publish.Config{App: "a"}, "s")
		_, b := startLosslessPublisher(t, d, publish.Config{App: "b"}, "s")
		aggregated := startQuery(t, live.Config{Discovery: d}, summaryQuery)
		plain := startQuery(t, live.Config{Discovery: d, EventsOnly: true}, summaryQuery)
		random, values := rand.New(rand.NewPCG(1, 2)), map[string][]float64{}
		event := func() string {
			service, ms := fmt.Sprint("s", random.IntN(5)), math.Exp(random.NormFloat64()+3)
			values[service] = append(values[service], ms)
			return fmt.Sprintf(`{"service":%q,"ms":%v}`, service, ms)
		}
		for range 15_000 {
			a.Publish([]byte(event()))
			b.Publish([]byte(event()))
		}
		var posts []string
		offers := testplane.JavaPoll(t, java)
		for range 1000 {
			posts = append(posts, testplane.JavaEvent(event(), "s", offers[0].ID, offers[len(offers)-1].ID))
		}
		testplane.DialJava(t, java).Post(posts...)

		got, exact := aggregated(true), plain(true)
		for _, o := range []queryResult{got, exact} {
			rows := decodeRows(t, o.rows)
			for _, row := range rows {
				sorted := slices.Sorted(slices.Values(values[row.Service]))
				if expected := sorted[int(math.Ceil(0.99*float64(len(sorted))))-1]; row.N != int64(len(sorted)) ||
					math.Abs(row.P99/expected-1) > 0.01 {
					t.Errorf("got %+v, expected %d and %v", row, len(sorted), expected)
				}
			}
			expectCountsAddUp(t, o.Completeness, 31_000)
			if len(rows) != 5 {
				t.Errorf("got %q", o.rows)
			}
		}
		if c := got.Completeness; c.Aggregated != 30_000 || exact.Completeness.Aggregated != 0 ||
			c.Bytes*100 > exact.Completeness.Bytes {
			t.Errorf("with partial results %+v, and without %+v", c, exact.Completeness)
		}
	})
}

func TestRun_FallsBackToEventsWithTooManyGroups(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		d := testplane.NewDirectory()
		d.StartWorker(t, broker.Config{})
		_, s := startLosslessPublisher(t, d, publish.Config{App: "a"}, "s")
		waitForResult := startQuery(t, live.Config{Discovery: d}, summaryQuery)
		for n := range 30_000 {
			s.Publish(fmt.Appendf(nil, `{"service":"s%d","ms":1}`, n%20_000))
		}
		o, total := waitForResult(true), int64(0)
		for _, row := range decodeRows(t, o.rows) {
			total += row.N
		}
		if c := o.Completeness; total != 30_000 || len(o.rows) != 20_000 || c.Aggregated == 0 || c.Aggregated > 15_000 {
			t.Errorf("%d rows count %d: %+v", len(o.rows), total, c)
		}
	})
}

func TestRun_WindowsFollowWorkerClock(t *testing.T) {
	for _, skew := range []time.Duration{time.Minute, -time.Minute} {
		t.Run(skew.String(), func(t *testing.T) {
			testplane.RunWithFakeClock(t, func(t *testing.T) {
				now := func() time.Time { return time.Now().Add(skew) }
				d := testplane.NewDirectory()
				d.StartWorker(t, broker.Config{Now: now})
				_, s := startLosslessPublisher(t, d, publish.Config{App: "a"}, "s")
				waitForResult := startQuery(t, live.Config{Discovery: d},
					"select count(*) as n from s window 200ms having n > 0 limit 1")
				before := now().UnixMilli()
				s.Publish([]byte(`{}`))
				o := waitForResult(false) // the window must close by itself
				o.rows = slices.DeleteFunc(o.rows, isMarker)
				if rows := decodeRows(t, o.rows); len(rows) != 1 || rows[0].Window.End < before-wire.StallMillis ||
					rows[0].Window.Start > now().UnixMilli() {
					t.Errorf("an event at %d gave %q", before, o.rows)
				}
			})
		})
	}
}

func TestRun_BudgetLimitsOnlyExpensiveQueries(t *testing.T) {
	const events, bytesEach = 20_000, 100_000
	d := testplane.NewDirectory()
	d.StartWorker(t, broker.Config{})
	startTime := time.Now()
	p, s := startLosslessPublisher(t, d, publish.Config{
		App: "a", Budget: publish.Budget{CPUEach: 0.02, BytesPerSecondEach: bytesEach},
	}, "s")
	cheap := startQuery(t, live.Config{Discovery: d}, "select n from s where rare == 1")
	allFields := startQuery(t, live.Config{Discovery: d}, "select * from s")
	pattern := startQuery(t, live.Config{Discovery: d},
		"select count(*) as n from s where text ==~ /.*([a-d]+ ?){12}[xy]{3}.*/ window 8760h")
	for n := range events {
		s.Publish(fmt.Appendf(nil, `{"n":%d,"rare":%d,"text":%q}`, n, n%100, strings.Repeat("abcd ", 100)))
	}
	c, w, r := cheap(true), allFields(true), pattern(true)
	if c.Completeness.Lost() > 0 || len(c.rows) != events/100 {
		t.Errorf("the cheap query gave %d rows: %+v", len(c.rows), c.Completeness)
	}
	if allowed := bytesEach * (time.Since(startTime).Seconds() + 2.5); w.Completeness.Dropped["over_budget"] == 0 ||
		float64(p.Stats().SentBytes) > allowed {
		t.Errorf("select * sent %d bytes of %.0f allowed: %+v", p.Stats().SentBytes, allowed, w.Completeness)
	}
	if r.Completeness.NotEvaluated["query_too_costly"] == 0 {
		t.Errorf("the pattern gave %+v", r.Completeness)
	}
	for _, o := range []queryResult{c, w, r} {
		expectCountsAddUp(t, o.Completeness, events)
	}
}

func TestStatus_CountsDropsForSlowConsumer(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		const events = 6000
		d := testplane.NewDirectory()
		w := d.StartWorker(t, broker.Config{ConsumerBytes: 64 << 10})
		_, s := startLosslessPublisher(t, d, publish.Config{App: "a"}, "s")
		sink := w.Subscribe("select * from s", "status", "true")
		for range events {
			s.Publish(fmt.Appendf(nil, `{"text":%q}`, strings.Repeat("x", 500)))
		}
		testcluster.WaitUntil(t, "a drop", func() error { return testcluster.Expect(w.DroppedEventCount() > 0, "none yet") })
		var c api.Completeness
		for received := int64(0); c.Evaluated < events || c.Pending() > 0 || received < c.Delivered; {
			line, open := sink.Line()
			switch {
			case !open:
				t.Fatalf("the stream ended after %d events and %+v", received, c)
			case line == "event: status":
				line, _ = sink.Line()
				testcluster.Must(t, json.Unmarshal([]byte(strings.TrimPrefix(line, "data: ")), &c))
			case strings.HasPrefix(line, "data: "):
				received++
			}
		}
		expectCountsAddUp(t, c, events)
		if c.Dropped["consumer_slow"] == 0 {
			t.Errorf("got %+v", c)
		}
	})
}

func TestSampleFields_ListsFieldsOfListedStream(t *testing.T) {
	d := testplane.NewDirectory()
	d.StartWorker(t, broker.Config{})
	d.StartWorker(t, broker.Config{})
	_, s := startLosslessPublisher(t, d, publish.Config{App: "shop", Instance: "i1"}, "my orders")
	testcluster.WaitUntil(t, "the publisher to be listed once", func() error {
		list, err := live.ListPublishers(t.Context(), d, testplane.Credentials)
		isListed := len(list) == 1 && list[0].App == "shop" && list[0].Instance == "i1" &&
			slices.Equal(list[0].Streams, []string{"my orders"})
		return testcluster.Expect(isListed, "got %+v, %v", list, err)
	})
	sample, _, err := live.SampleFields(t.Context(),
		live.Config{Discovery: d, Duration: time.Millisecond, Notice: func(string) {}, Subscribed: func(bool) {
			s.Publish([]byte(`{"id":1,"user":{"password":"hunter2"},"calls":[{"ms":1},{"ms":2}]}`))
			s.Publish([]byte(`{"id":"a","x-y":null}`))
		}}, "my orders")
	var got []string
	for _, f := range sample.Fields {
		got = append(got, fmt.Sprint(f.Path, f.Types, f.Events))
		if strings.Contains(f.Example, "hunter2") {
			t.Errorf("%s is not masked", f.Path)
		}
	}
	expected := []string{
		`calls[list] 1`, `e["calls"][*][object] 1`, `e["calls"][*]["ms"][number] 1`, `e["x-y"][null] 1`,
		`id[number string] 2`, `user[object] 1`, `user.password[string] 1`,
	}
	if err != nil || !slices.Equal(got, expected) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestRun_LimitEndsQueryWithExactCounts(t *testing.T) {
	d := testplane.NewDirectory()
	d.StartWorker(t, broker.Config{})
	d.StartWorker(t, broker.Config{})
	_, s := startLosslessPublisher(t, d, publish.Config{App: "a"}, "s")
	waitForResult := startQuery(t, live.Config{Discovery: d}, "select * from s limit 1")
	s.Publish([]byte(`{}`))
	c := waitForResult(false).Completeness
	expectCountsAddUp(t, c, 1)
	if c.Delivered != 1 || c.Gaps != nil || c.Notes != nil {
		t.Errorf("got %+v", c)
	}
}

func TestRun_CountsEventsOfGroupsOverLimit(t *testing.T) {
	d := testplane.NewDirectory()
	d.StartWorker(t, broker.Config{})
	_, s := startLosslessPublisher(t, d, publish.Config{App: "a"}, "s")
	waitForResult := startQuery(t, live.Config{Discovery: d, MaxGroups: 3}, summaryQuery)
	for n := range 4000 {
		s.Publish(fmt.Appendf(nil, `{"service":"s%d"}`, n%4))
	}
	if c := waitForResult(true).Completeness; c.Aggregated != 4000 || c.LeftOut["over_limit"] != 1000 {
		t.Errorf("got %+v", c)
	}
}

func TestRun_WindowsArePartialWhilePublisherIsUnresponsive(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		d := testplane.NewDirectory()
		w := d.StartWorker(t, broker.Config{})
		conn, err := w.Dial(wire.Hello{Publisher: &wire.Publisher{App: "a"}})
		testcluster.Must(t, err)
		testcluster.Must(t, conn.Write(wire.Streams{Names: []string{"s"}}))
		testcluster.Must(t, conn.Write(wire.Applied{Version: 1}))
		waitForResult := startQuery(t, live.Config{Discovery: d, EventsOnly: true},
			"select count(*) as n from s window 100ms limit 10")
		testcluster.Must(t, conn.Write(wire.Heartbeat{}))
		o := waitForResult(false)
		if rows := decodeRows(t, o.rows); len(rows) != 10 ||
			slices.ContainsFunc(rows[3:], func(row summaryRow) bool { return !row.Partial }) {
			t.Errorf("got %q", o.rows)
		}
	})
}
