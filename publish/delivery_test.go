package publish_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/publish"
)

func makeNumberedEvents(from, to int) (events []string) {
	for i := from; i < to; i++ {
		events = append(events, fmt.Sprintf(`{"n":%d}`, i))
	}
	return events
}

func publishAll(p *publish.Publisher, events []string) {
	for _, e := range events {
		p.Publish([]byte(e))
	}
}

// collectPayloads reads streams to their ends, and returns a function that waits for all their payloads, sorted.
func collectPayloads(streams ...*testplane.Stream) func() []string {
	var wg sync.WaitGroup
	got := make([][]string, len(streams))
	for i, s := range streams {
		wg.Go(func() { got[i] = s.Rest() })
	}
	return func() []string {
		wg.Wait()
		return slices.Sorted(slices.Values(slices.Concat(got...)))
	}
}

func expectExactlyOnce(t *testing.T, who string, got, expected []string) {
	t.Helper()
	if !slices.Equal(got, slices.Sorted(slices.Values(expected))) {
		t.Errorf("%s got %d events, %d of them different; expected each of %d once",
			who, len(got), len(slices.Compact(slices.Clone(got))), len(expected))
	}
}

func drainWorkers(t *testing.T, workers ...*testplane.Worker) {
	t.Helper()
	for _, w := range workers {
		if err := w.Drain(testplane.Context(t)); err != nil {
			t.Error(err)
		}
	}
}

func TestPublisher_BroadcastsAcrossClientsAndBalancesWithinOne(t *testing.T) {
	w, p := startWorkerAndPublisher(t, publish.Config{})
	shared := []string{"clientId", "c", "subscriptionId", "s"}
	left, right := collectPayloads(w.Subscribe("select n", shared...)), collectPayloads(w.Subscribe("select n", shared...))
	sameClient := collectPayloads(w.Subscribe("select n", "clientId", "c", "subscriptionId", "s2"))
	other := collectPayloads(w.Subscribe("select n", "clientId", "d", "subscriptionId", "s"))
	anonymous := collectPayloads(w.Subscribe("select n"))
	another := collectPayloads(w.Subscribe("select n"))
	events := makeNumberedEvents(0, 1000)
	publishAll(p, events)
	closePublisher(t, p)
	drainWorkers(t, w)
	if len(left()) != 500 {
		t.Errorf("one of two members got %d of 1000", len(left()))
	}
	expectExactlyOnce(t, "the group", slices.Sorted(slices.Values(append(left(), right()...))), events)
	for i, got := range []func() []string{sameClient, other, anonymous, another} {
		expectExactlyOnce(t, fmt.Sprint("subscriber ", i), got(), events)
	}
}

func TestPublisher_SendsEachMatchToExactlyOneWorker(t *testing.T) {
	d := testplane.NewDirectory()
	a, b, c := d.StartWorker(t, broker.Config{}), d.StartWorker(t, broker.Config{}), d.StartWorker(t, broker.Config{})
	everywhere := collectPayloads(a.Subscribe("select n", "clientId", "all"), b.Subscribe("select n", "clientId", "all"),
		c.Subscribe("select n", "clientId", "all"))
	onA := collectPayloads(a.Subscribe("select n where n < 200"))
	onB := collectPayloads(b.Subscribe("select n where n between 100 and 299"))
	p := startPublisher(t, d, publish.Config{})
	events := makeNumberedEvents(0, 50_000)
	publishAll(p, events)
	// Only the 100 events that both single subscribers match need two workers.
	if s := closePublisher(t, p); s.Sent != 50_100 || s.Delivered != s.Sent {
		t.Errorf("stats are %+v", s)
	}
	drainWorkers(t, a, b, c)
	expectExactlyOnce(t, "the client on all workers", everywhere(), events)
	expectExactlyOnce(t, "a's client", onA(), makeNumberedEvents(0, 200))
	expectExactlyOnce(t, "b's client", onB(), makeNumberedEvents(100, 300))
	if n := c.Metric("events_received_total"); n < 5000 {
		t.Errorf("the third worker took only %d events", n)
	}
}

func TestPublisher_LosesNothingWhenWorkerDrainsUnderLoad(t *testing.T) {
	d := testplane.NewDirectory()
	a, b := d.StartWorker(t, broker.Config{}), d.StartWorker(t, broker.Config{})
	got := collectPayloads(a.Subscribe("select *", "clientId", "c"), b.Subscribe("select *", "clientId", "c"))
	p := startPublisher(t, d, publish.Config{Backpressure: true})
	drained := make(chan struct{})
	n := 0
	for after := 0; after < 10; n += 1000 {
		publishAll(p, makeNumberedEvents(n, n+1000))
		if n == 20_000 {
			go func() {
				defer close(drained)
				drainWorkers(t, a)
			}()
		}
		select {
		case <-drained:
			after++
		default:
		}
	}
	if s := closePublisher(t, p); s.Lost() > 0 || s.Delivered != int64(n) {
		t.Errorf("stats are %+v after %d events", s, n)
	}
	drainWorkers(t, b)
	expectExactlyOnce(t, "the client", got(), makeNumberedEvents(0, n))
}

func makePaddedEvents(n int) (events []string) {
	for i := range n {
		events = append(events, fmt.Sprintf(`{"n":%d,"pad":"%04000d"}`, i, 0))
	}
	return events
}

func TestBroker_DropsForSlowConsumerOnly(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		d := testplane.NewDirectory()
		w := d.StartWorker(t, broker.Config{ConsumerBytes: 1 << 20})
		stalled, steady := w.Subscribe("select *", "enableMetaMessages", "true"), collectPayloads(w.Subscribe("select n"))
		p := startPublisher(t, d, publish.Config{Backpressure: true})
		const n = 2000
		publishAll(p, makePaddedEvents(n))
		closePublisher(t, p)
		if queued := w.Metric("queued_bytes"); queued > 2<<20 {
			t.Errorf("the worker holds %d bytes", queued)
		}
		rest := collectPayloads(stalled)
		drainWorkers(t, w)
		expectExactlyOnce(t, "the steady consumer", steady(), makeNumberedEvents(0, n))
		received, dropped := 0, 0
		for _, message := range rest() {
			var count, at int
			_, err := fmt.Sscanf(message, `{"mantis.meta":"droppedMessageCount","value":"%d","time":%d}`, &count, &at)
			if err != nil {
				received++
			}
			dropped += count
		}
		if dropped == 0 || received+dropped != n || !strings.Contains(stalled.Comments[0], "reads too slowly") {
			t.Errorf("%d received and %d reported dropped, of %d", received, dropped, n)
		}
	})
}

// startScriptedWorker offers one query, and reads nothing until resume is closed.
// It then sends on the result what it was sent, by loss reason, after the Close frame.
func startScriptedWorker(
	t *testing.T, d *testplane.Directory, query string, resume <-chan struct{},
) <-chan map[wire.Reason]int64 {
	result := make(chan map[wire.Reason]int64, 1)
	d.List(api.Endpoint{Cluster: api.DefaultSourceCluster, JobID: "J-1",
		Addr: testplane.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			conn, hello, err := wire.Accept(w, r)
			if err != nil {
				return
			}
			for _, m := range []wire.Message{
				wire.HelloResponse{Cluster: hello.Cluster, JobID: hello.JobID}, wire.Subscribe{Handle: 1, Query: query},
				wire.Sync{Version: 1},
			} {
				_ = conn.Write(m)
			}
			select {
			case <-resume:
			case <-t.Context().Done():
			}
			out, counts := wire.NewQueue(nil), map[wire.Reason]int64{}
			var batches wire.BatchReader
			_ = conn.Run(t.Context(), wire.Handler{Out: out, Tick: func() time.Duration { return time.Hour },
				Receive: func(f wire.Frame) error {
					switch f.Kind {
					case wire.KindBatch:
						return batches.Read(f.Payload, func([]wire.Handle, []byte) { counts["received"]++ })
					case wire.KindLoss:
						return f.Decode(func(l wire.Loss) { counts[l.Reason] += max(l.Count, 1) })
					case wire.KindClose:
						out.Close()
						result <- counts
					}
					return nil
				}})
		}))})
	return result
}

func TestPublisher_DropsAndReportsForStalledWorker(t *testing.T) {
	d, resume := testplane.NewDirectory(), make(chan struct{})
	result := startScriptedWorker(t, d, "select *", resume)
	p := startPublisher(t, d, publish.Config{MaxMemory: 1 << 20})
	event, published := []byte(makePaddedEvents(1)[0]), int64(0)
	for s := p.Stats(); s.WorkerSlow == 0 || s.QueueFull == 0; s = p.Stats() {
		for range 1000 {
			p.Publish(event)
		}
		published += 1000
	}
	close(resume)
	s := closePublisher(t, p)
	reported := <-result
	if s.Delivered+s.Lost() != published || reported["received"] != s.Delivered ||
		reported[wire.QueueFull] != s.QueueFull || reported[wire.WorkerSlow] != s.WorkerSlow {
		t.Errorf("published %d; stats are %+v, and the worker got %v", published, s, reported)
	}
}

func TestPublisher_CloseTimesOutOnStalledWorker(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		d := testplane.NewDirectory()
		startScriptedWorker(t, d, "select *", nil)
		p := startPublisher(t, d, publish.Config{})
		publishAll(p, makeNumberedEvents(0, 10))
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		if err, s := p.Close(ctx), p.Stats(); err == nil || s.Lost() != 10 {
			t.Errorf("Close gave %v, and stats are %+v", err, s)
		}
	})
}

func TestPublisher_ReportsRefusedQuery(t *testing.T) {
	d, resume := testplane.NewDirectory(), make(chan struct{})
	close(resume)
	result := startScriptedWorker(t, d, "select from the future", resume)
	closePublisher(t, startPublisher(t, d, publish.Config{}))
	if reported := <-result; reported[wire.QueryRefused] == 0 {
		t.Errorf("the worker got %v", reported)
	}
}

func TestPublisher_LosesNothingWhileSubscriptionsChange(t *testing.T) {
	w, p := startWorkerAndPublisher(t, publish.Config{Backpressure: true})
	got := collectPayloads(w.Subscribe("select n"))
	var wg sync.WaitGroup
	for g := range 8 {
		wg.Go(func() { publishAll(p, makeNumberedEvents(g*5000, (g+1)*5000)) })
	}
	for i := range 30 {
		w.Subscribe("select n where n == " + strconv.Itoa(i)).Close()
	}
	wg.Wait()
	testcluster.WaitUntil(t, "the others to end", func() error {
		return testcluster.Expect(p.Stats().Subscriptions == 1, "%+v", p.Stats())
	})
	closePublisher(t, p)
	drainWorkers(t, w)
	expectExactlyOnce(t, "the lasting subscriber", got(), makeNumberedEvents(0, 40_000))
}

func TestPublisher_ThrottlesExpensivePatternOnly(t *testing.T) {
	w, p := startWorkerAndPublisher(t, publish.Config{})
	expensive := w.Subscribe(`select n where pad ==~ /(.*0){900}(.*0){900}(.*0){900}c?/`)
	cheap := collectPayloads(w.Subscribe("select n"))
	const n = 50 // which would take minutes to match
	for i := range n {
		p.Publish(fmt.Appendf(nil, `{"n":%d,"pad":"%060000d"}`, i, 0))
	}
	if s := closePublisher(t, p); s.Shed != n || s.Delivered != n {
		t.Errorf("stats are %+v", s)
	}
	drainWorkers(t, w)
	expectExactlyOnce(t, "the cheap query", cheap(), makeNumberedEvents(0, n))
	if rows := expensive.Rest(); len(rows) > 0 ||
		!strings.Contains(strings.Join(expensive.Comments, ""), "took too much") {
		t.Errorf("the expensive query got %d rows, and %q", len(rows), expensive.Comments)
	}
}

func TestHandler_RequiresTokenAndNewestEpoch(t *testing.T) {
	p := startPublisher(t, nil, publish.Config{NoDiscovery: true})
	for _, c := range [][2]string{{"", ""}, {" ", " "}, {"right", ""}, {"right", "wrong"}} {
		req, reply := httptest.NewRequest(http.MethodGet, "http://localhost"+publish.HandlerPath, nil), httptest.NewRecorder()
		req.RemoteAddr = "127.0.0.1:1"
		req.Header.Set("Authorization", "Bearer "+c[1])
		p.Handler(c[0]).ServeHTTP(reply, req)
		if reply.Code != http.StatusForbidden && reply.Code != http.StatusUnauthorized {
			t.Errorf("a handler with the token %q, shown %q, gave %d", c[0], c[1], reply.Code)
		}
	}
	addr := testplane.Serve(t, p.Handler("right"))
	dial := func(epoch uint64) (*wire.Conn, error) {
		conn, _, err := wire.Dial(t.Context(), auth.ForApplication("right", nil), addr, wire.Hello{
			Collector: &wire.Collector{UID: "job", Epoch: epoch},
		})
		if err == nil {
			t.Cleanup(conn.Close)
		}
		return conn, err
	}
	if _, err := dial(5); err != nil {
		t.Fatal(err)
	}
	if _, err := dial(4); err == nil || !strings.Contains(err.Error(), "has taken over") {
		t.Errorf("an older worker got %v", err)
	}
}
