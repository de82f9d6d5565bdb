package publish_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/publish"
)

// jobConsumer is one first-stage worker's connection to a Source Job worker.
type jobConsumer struct {
	fencingToken atomic.Uint64
	eventCount   atomic.Int64
}

func startJobConsumer(t *testing.T, w *testplane.Worker, fencingScope uint64) *jobConsumer {
	r := &jobConsumer{}
	conn, err := w.Dial(wire.Hello{
		FencingScope: fencingScope,
		Consumer:     &wire.Subscription{ClientID: "job", Query: "select n"},
	})
	testcluster.Must(t, err)
	out := wire.NewQueue(nil)
	var batches wire.BatchReader
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		_ = conn.Run(t.Context(), wire.Handler{
			Out: out,
			Tick: func() time.Duration {
				out.Put(wire.BatchBytes, wire.Append(nil, wire.Heartbeat{FencingToken: r.fencingToken.Load()}), nil)
				return 10 * time.Millisecond
			},
			Receive: func(f wire.Frame) error {
				if f.Kind != wire.KindBatch {
					return nil
				}
				return batches.Read(f.Payload, func([]wire.Handle, []byte) { r.eventCount.Add(1) })
			},
		})
	})
	return r
}

func TestFencing_ZombieGetsNoEvents(t *testing.T) {
	const eventCount = 20_000 // several batches, which workers take in turn
	d := testplane.NewDirectory()
	shared, isolated := d.StartWorker(t, broker.Config{}), d.StartWorker(t, broker.Config{})
	current, zombie := startJobConsumer(t, shared, 1), startJobConsumer(t, shared, 1)
	isolatedZombie := startJobConsumer(t, isolated, 1)
	// Another job has the same client id and has had no failure.
	otherJob, isolatedOtherJob := startJobConsumer(t, shared, 2), startJobConsumer(t, d.StartWorker(t, broker.Config{}), 2)
	p := startPublisher(t, d, publish.Config{Backpressure: true})
	publishedCount := int64(0)
	// publishRound returns how many of its events went to the zombies.
	publishRound := func() int64 {
		before := zombie.eventCount.Load() + isolatedZombie.eventCount.Load()
		publishAll(p, makeNumberedEvents(0, eventCount))
		publishedCount += eventCount
		testcluster.WaitUntil(t, "every event", func() error {
			received := current.eventCount.Load() + zombie.eventCount.Load() + isolatedZombie.eventCount.Load() +
				otherJob.eventCount.Load() + isolatedOtherJob.eventCount.Load()
			return testcluster.Expect(received == publishedCount, "%d of %d have come", received, publishedCount)
		})
		return zombie.eventCount.Load() + isolatedZombie.eventCount.Load() - before
	}
	publishRound()
	if zombie.eventCount.Load() == 0 || isolatedZombie.eventCount.Load() == 0 {
		t.Fatal("workers with equal tokens do not share the events")
	}
	current.fencingToken.Store(1)
	testcluster.WaitUntil(t, "the zombies to be fenced", func() error {
		share := publishRound()
		return testcluster.Expect(share == 0, "they got %d events", share)
	})
	otherCount, isolatedOtherCount := otherJob.eventCount.Load(), isolatedOtherJob.eventCount.Load()
	late := startJobConsumer(t, shared, 1)
	if share := publishRound(); share > 0 || late.eventCount.Load() > 0 {
		t.Errorf("the zombies got %d more events, and one that reconnected %d", share, late.eventCount.Load())
	}
	if otherJob.eventCount.Load() == otherCount || isolatedOtherJob.eventCount.Load() == isolatedOtherCount {
		t.Error("one job's token has fenced another job's workers")
	}
}
