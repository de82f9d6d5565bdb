package publish_test

import (
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/publish"
)

func TestPublisher_SkipsUnresponsiveWorkerBeforeTimeout(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		const query, consecutiveCount = "select n", 10
		d := testplane.NewDirectory()
		responsive := d.StartWorker(t, broker.Config{})
		conn, err := responsive.Dial(wire.Hello{
			Consumer: &wire.Subscription{Query: query}})
		testcluster.Must(t, err)
		defer conn.Close()
		startScriptedWorker(t, d, query, nil) // it offers the same subscription, and sends nothing more
		p := startPublisher(t, d, publish.Config{})
		// Each event is a batch of its own, and responsive workers take those in turn.
		for run, sent := 0, int64(1); run < consecutiveCount; sent++ {
			before := responsive.Metric("events_received_total")
			p.Publish([]byte(`{"n":1}`))
			testcluster.WaitUntil(t, "the event to be sent", func() error {
				return testcluster.Expect(p.Stats().Sent == sent, "it is not")
			})
			<-time.After(wire.HeartbeatInterval / 4) // one that is late only counts for the next
			run++
			if responsive.Metric("events_received_total") == before {
				run = 0
			}
			if p.Stats().Workers != 2 {
				t.Fatal("the unresponsive worker got events until its connection timed out")
			}
		}
	})
}
