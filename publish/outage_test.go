package publish_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/publish"
)

func TestPublisher_ReportsOutageToAffectedSubscribers(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		d := testplane.NewDirectory()
		known, unlisted := d.StartWorker(t, broker.Config{}), testplane.NewDirectory().StartWorker(t, broker.Config{})
		subscribe := func(w *testplane.Worker, id string) *testplane.Stream {
			return w.Subscribe("select n", "clientId", id, "subscriptionId", id)
		}
		subscribe(known, "old")
		old := subscribe(unlisted, "old")
		p := startPublisher(t, d, publish.Config{})
		p.Stream(publish.DefaultStream) // an application without the stream owes its queries nothing
		waitForSubscriptions := func(n int) {
			testcluster.WaitUntil(t, "subscriptions", func() error {
				return testcluster.Expect(p.Stats().Subscriptions == n, "%+v", p.Stats())
			})
		}
		waitForSubscriptions(1)
		testcluster.Must(t, known.Drain(t.Context()))
		waitForSubscriptions(0)
		later := subscribe(unlisted, "later")

		d.List(unlisted.Endpoint)
		waitForSubscriptions(2)
		p.Publish([]byte(`{"n":1}`))
		testcluster.Must(t, p.Close(t.Context()))
		testcluster.Must(t, unlisted.Drain(t.Context()))
		// The later query began during the outage, so it missed only the part since then.
		for stream, expectedDetail := range map[*testplane.Stream]string{old: ": for ", later: "after the query began"} {
			rows := stream.Rest()
			if len(rows) != 1 || len(stream.Comments) != 1 || !strings.Contains(stream.Comments[0], "had no worker") ||
				!strings.Contains(stream.Comments[0], expectedDetail) {
				t.Errorf("got %q and %q, expected a report with %q", rows, stream.Comments, expectedDetail)
			}
		}
	})
}

func TestPublisher_CountsEventsAsLostDuringOutage(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		d := testplane.NewDirectory()
		killed, surviving := d.StartWorker(t, broker.Config{}), d.StartWorker(t, broker.Config{})
		killed.Subscribe("select n from a, b")
		surviving.Subscribe("select n from b")
		p := startPublisher(t, d, publish.Config{})
		a, b, unread := p.Stream("a"), p.Stream("b"), p.Stream("unread")
		killed.Kill()
		time.Sleep(time.Second)
		event := map[string]int{"n": 1}
		results := []publish.Result{
			a.Publish([]byte(`{"n":1}`)), a.PublishValue(event), b.PublishValue(event), unread.PublishValue(event),
		}
		time.Sleep(time.Minute) // the query has not come back, so it has ended
		results = append(results, a.PublishValue(event), b.PublishValue(event))
		expected := []publish.Result{
			publish.Dropped, publish.Dropped, publish.Queued, publish.Skipped, publish.Skipped, publish.Queued,
		}
		if s := closePublisher(t, p); !slices.Equal(results, expected) || s.Disconnected != 3 || s.Lost() != 3 {
			t.Errorf("got %v and %+v; expected %v and 3 lost events", results, s, expected)
		}
	})
}
