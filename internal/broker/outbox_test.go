package broker

import (
	"math/rand/v2"
	"testing"
	"time"
)

// simulatedConsumer is the writing end of an outbox, and counts what becomes of its events.
type simulatedConsumer struct {
	out                                *outbox
	isReading, isDisconnected          bool
	writing                            *segment
	offered, written, refused, evicted int64
	reportedLost                       int64
}

func (r *simulatedConsumer) put(data []byte) {
	r.offered++
	if !r.out.put(len(data), func() ([]byte, contents) { return data, contents{eventCount: 1} }) {
		r.refused++
		r.out.update(func(m *controlMessages) { m.addDrop(contents{eventCount: 1}, 0) })
	}
}

// write finishes the segments that are queued, or with isReading unset blocks in the first.
func (r *simulatedConsumer) write() {
	for {
		if r.writing != nil && !r.isReading {
			return
		}
		if r.writing != nil {
			r.written += r.writing.contents.eventCount
			for _, loss := range r.writing.control.losses {
				r.reportedLost += loss.Count
			}
			r.out.release(*r.writing)
			r.writing = nil
		}
		s, _, ok, err := r.out.tryTake()
		if !ok || err != nil {
			return
		}
		r.writing = &s
	}
}

// On a busy host, a writer may be descheduled in a write that has succeeded.
func TestOutboxPool_DropsNothingDuringOneSlowWrite(t *testing.T) {
	now := time.Unix(1, 0)
	pool := &outboxPool{
		consumerLimit: 4 << 20, totalLimit: 4 << 20, outboxes: map[*outbox]struct{}{},
		now: func() time.Time { return now }, workerTime: func() int64 { return 0 },
	}
	healthy := &simulatedConsumer{out: pool.newOutbox(func(contents) { t.Error("an event was evicted") }, func() {})}
	stalled := &simulatedConsumer{out: pool.newOutbox(func(contents) {}, func() {})}
	for stalled.refused == 0 {
		stalled.put(make([]byte, 1000))
	}
	healthy.put([]byte("first"))
	healthy.write()
	now = now.Add(2 * stallThreshold)
	healthy.put([]byte("second"))
	stalled.put(make([]byte, 1000))
	if healthy.refused > 0 {
		t.Error("the second event was refused")
	}
}

// However consumers stall and however large events are, the pool keeps its limit, a consumer that keeps up with small
// events loses none, and every other event is either written or reported.
func TestOutboxPool_KeepsLimitAndAccountsForEveryEvent(t *testing.T) {
	const totalLimit = 4 << 20
	payload := make([]byte, 1<<20)
	for seed := range uint64(10) {
		random, now := rand.New(rand.NewPCG(seed, 0)), time.Unix(1, 0)
		pool := &outboxPool{
			consumerLimit: totalLimit / 4, totalLimit: totalLimit, outboxes: map[*outbox]struct{}{},
			now: func() time.Time { return now }, workerTime: func() int64 { return 0 },
		}
		addConsumer := func() *simulatedConsumer {
			r := &simulatedConsumer{}
			r.out = pool.newOutbox(func(c contents) { r.evicted += c.eventCount }, func() { r.isDisconnected = true })
			return r
		}
		healthy := addConsumer()
		healthy.isReading = true
		var others []*simulatedConsumer
		maxEventBytes := 1 << (10 + seed%10)
		maxStepMillis := []int{200, 2, 1}[seed%3] // in a burst, no consumer counts as stalled yet
		for range 200 {
			now = now.Add(time.Duration(random.IntN(maxStepMillis)) * time.Millisecond)
			if random.IntN(2) == 0 {
				others = append(others, addConsumer())
			}
			for _, r := range others {
				r.isReading = random.IntN(50) == 0
				r.put(payload[:1+random.IntN(maxEventBytes)])
				r.out.flush(func(*controlMessages) {})
				r.write()
			}
			healthy.put(payload[:1+random.IntN(1000)])
			healthy.write()
			if used := pool.usedBytes.Load(); used > totalLimit {
				t.Fatalf("seed %d: the pool holds %d bytes", seed, used)
			}
		}
		if healthy.written != healthy.offered {
			t.Errorf("seed %d: the healthy consumer got %d of %d events", seed, healthy.written, healthy.offered)
		}
		for _, r := range append(others, healthy) {
			r.isReading = true
			r.out.flush(func(*controlMessages) {})
			r.write()
			lost := r.refused + r.evicted
			if r.written+lost != r.offered || !r.isDisconnected && r.reportedLost != lost {
				t.Errorf("seed %d: a consumer's counts are %+v", seed, *r)
			}
			r.out.discard()
		}
		if used := pool.usedBytes.Load(); used != 0 {
			t.Errorf("seed %d: %d bytes are left", seed, used)
		}
	}
}
