package publish_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/publish"
)

// newUnconnected returns a publisher without waiting for its workers.
func newUnconnected(t *testing.T, d *testplane.Directory, maxMemory int) *publish.Publisher {
	p, err := publish.New(publish.Config{
		App: "shop", Discovery: d, MaxMemory: maxMemory, Log: slog.New(slog.DiscardHandler),
	})
	testcluster.Must(t, err)
	t.Cleanup(func() { _ = p.Close(t.Context()) })
	return p
}

func TestStartupBuffer_DeliversEarlyEventsToRunningQuery(t *testing.T) {
	d := testplane.NewDirectory()
	w := d.StartWorker(t, broker.Config{})
	sink := w.Subscribe("select n")
	p := newUnconnected(t, d, 0)
	events := makeNumberedEvents(0, 1000)
	publishAll(p, events)
	p.Stream("unread").Publish([]byte(`{}`))
	if s := closePublisher(t, p); s.Delivered != 1000 || s.Lost() > 0 {
		t.Errorf("stats are %+v", s)
	}
	drainWorkers(t, w)
	expectExactlyOnce(t, "the query", collectPayloads(sink)(), events)
	if len(sink.Comments) > 0 {
		t.Errorf("the query got %q", sink.Comments)
	}
}

func TestStartupBuffer_ReportsOverflowOnlyToAffectedQueries(t *testing.T) {
	const eventCount = 1000
	w, d := testplane.NewDirectory().StartWorker(t, broker.Config{}), testplane.NewDirectory()
	sink := w.Subscribe("select n")
	p := newUnconnected(t, d, 1<<20)
	for _, event := range makePaddedEvents(eventCount) {
		p.Publish([]byte(event))
		p.Stream("unread").Publish([]byte(event))
	}
	d.List(w.Endpoint)
	testcluster.Must(t, p.Stream(publish.DefaultStream).WaitActive(testplane.Context(t)))
	s := closePublisher(t, p)
	drainWorkers(t, w)
	received, reported := int64(len(sink.Rest())), int64(w.Metric("events_dropped_total"))
	if received == 0 || reported == 0 || received+reported != eventCount || s.QueueFull != reported ||
		s.Unread != eventCount {
		t.Errorf("%d events were received and %d reported, and stats are %+v", received, reported, s)
	}
}

func TestStartupBuffer_ReportsLateConnectionAfterExpiry(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		w, d := testplane.NewDirectory().StartWorker(t, broker.Config{}), testplane.NewDirectory()
		sink, unrelated := w.Subscribe("select n"), w.Subscribe("select n from other")
		p := newUnconnected(t, d, 0)
		p.Publish([]byte(`{"n":1}`))
		testcluster.WaitUntil(t, "the buffer to expire", func() error {
			return testcluster.Expect(p.Stats().Unread == 1, "stats are %+v", p.Stats())
		})
		if result := p.Publish([]byte(`{"n":2}`)); result != publish.Skipped {
			t.Errorf("Publish then gave %v", result)
		}
		d.List(w.Endpoint)
		readUntilComment(t, sink, "connected after the query began")
		closePublisher(t, p)
		drainWorkers(t, w)
		unrelated.Rest()
		if len(unrelated.Comments) > 0 {
			t.Errorf("a query on another stream got %q", unrelated.Comments)
		}
	})
}

func TestStream_ReportsRejectsAndGapsToSubscribers(t *testing.T) {
	w, p := startWorkerAndPublisher(t, publish.Config{})
	stream := p.Stream(publish.DefaultStream)
	stream.Reject(errors.New("no query reads this one"))
	sink := w.Subscribe("select *")
	stream.Reject(errors.New("line 7 is not JSON"))
	stream.ReportGap("app.log was truncated")
	if s := closePublisher(t, p); s.Invalid != 1 {
		t.Errorf("stats are %+v", s)
	}
	drainWorkers(t, w)
	sink.Rest()
	comments := strings.Join(sink.Comments, "\n")
	if !strings.Contains(comments, "1 event: not evaluated") || !strings.Contains(comments, "app.log was truncated") {
		t.Errorf("the subscriber got %q", comments)
	}
}
