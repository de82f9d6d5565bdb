package broker

import (
	"context"
	"fmt"
	"time"

	"github.com/mantid-io/mantid/internal/wire"
)

// This file queues events for one consumer. A slow consumer's outbox fills up, and its further events are dropped and
// reported with the reason [wire.ConsumerSlow]. See outbox_pool.go for the eviction of events that are already queued.

// backpressureTimeout is the total time for which a sender with backpressure waits for a consumer to take one outbox's
// worth of bytes. For a slower consumer, events are dropped instead.
const backpressureTimeout = 2 * time.Second

// deliver queues the events of e, or drops them if the outbox is full.
func (c *consumer) deliver(ctx context.Context, e *encoder, backpressure bool) {
	if e.eventCount == 0 {
		return
	}
	batch := contents{eventCount: int64(e.eventCount), windows: e.windows}
	isQueued := c.enqueue(ctx, len(e.encode(0)), backpressure, func() ([]byte, contents) {
		batch.earliestTime = c.broker.clock.now()
		return e.encode(batch.earliestTime), batch
	})
	if !isQueued {
		batch.earliestTime = c.broker.clock.now()
		c.dropForSlowConsumer(batch)
		return
	}
	c.broker.metrics.deliveredCount.Add(batch.eventCount)
	c.sub.stats.recordDelivery(batch.eventCount, 0)
}

// deliverPane is deliver for a chunk of a partial aggregate. Windows do not wait for a publisher with backpressure, so
// a pane that the backpressure has delayed counts at its arrival time, as its events would.
func (c *consumer) deliverPane(ctx context.Context, pane wire.Pane, backpressure bool) {
	c.checkClockSkew(pane)
	describe := func() contents {
		return contents{eventCount: pane.Events, aggregatedCount: pane.Events, earliestTime: pane.Time}
	}
	isQueued := c.enqueue(ctx, pane.MaxFrameBytes(), backpressure, func() ([]byte, contents) {
		if backpressure {
			pane.Time = max(pane.Time, c.watermark)
		}
		return pane.EncodeFrame(), describe()
	})
	if !isQueued {
		c.dropForSlowConsumer(describe())
		return
	}
	c.broker.metrics.aggregatedCount.Add(pane.Events)
	c.sub.stats.recordDelivery(pane.Events, pane.Events)
}

// checkClockSkew flags the current windows as partial if pane is in the future, and so missing from them. A publisher
// follows the fastest of its workers' clocks, which may be another worker's.
func (c *consumer) checkClockSkew(pane wire.Pane) {
	now, query := c.broker.clock.now(), c.sub.query
	if pane.Time < query.PaneEnd(now+wire.StallMillis) {
		return
	}
	paneMillis := query.PaneEnd(0)
	detail := fmt.Sprint("by about ", pane.Time-now, " ms")
	loss := wire.Loss{Reason: wire.ClockSkew, Detail: detail, From: now - paneMillis - wire.StallMillis}
	c.reportOngoingLoss(loss, time.Duration(paneMillis)*time.Millisecond)
}

// enqueue calls [outbox.put]. With backpressure it waits for a consumer that is briefly behind.
func (c *consumer) enqueue(ctx context.Context, size int, backpressure bool, encode func() ([]byte, contents)) bool {
	isQueued := c.outbox.put(size, encode)
	if !backpressure {
		return isQueued
	}
	if timeout := c.remainingWait(); !isQueued && timeout > 0 {
		startTime := time.Now()
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		_ = c.outbox.freed.Wait(ctx, func() bool { // a timeout leaves isQueued false
			isQueued = c.outbox.put(size, encode)
			return isQueued || c.outbox.isClosed()
		})
		c.waitedNanos.Add(int64(time.Since(startTime)))
	}
	if isQueued {
		creditNanos := int64(backpressureTimeout) * int64(size) / int64(c.broker.cfg.ConsumerBytes)
		c.waitedNanos.Add(-min(creditNanos, max(c.waitedNanos.Load(), 0)))
	}
	return isQueued
}

// remainingWait returns the unused part of backpressureTimeout. A blocked write counts as waiting too, so consumers
// that stall together cost a sender only one timeout.
func (c *consumer) remainingWait() time.Duration {
	return backpressureTimeout - max(time.Duration(c.waitedNanos.Load()), c.outbox.writeDuration())
}

// dropsAllEvents reports that events need not be encoded, since the consumer is stalled and its outbox is full.
func (c *consumer) dropsAllEvents(backpressure bool) bool {
	return c.filter == nil && c.outbox.isFull() && (!backpressure || c.remainingWait() <= 0)
}

// dropForSlowConsumer counts events that did not fit in the outbox, and queues the report of their loss.
func (c *consumer) dropForSlowConsumer(dropped contents) {
	c.countDrop(dropped)
	c.outbox.update(func(m *controlMessages) { m.addDrop(dropped, c.broker.clock.now()) })
}

// countEviction moves events that the outbox pool has evicted from the delivered count to the dropped count.
func (c *consumer) countEviction(evicted contents) {
	c.sub.stats.recordDelivery(-evicted.eventCount, -evicted.aggregatedCount)
	c.countDrop(evicted)
}

func (c *consumer) countDrop(dropped contents) {
	loss := newSlowConsumerLoss(dropped, 0)
	c.broker.metrics.slowConsumerDropCount.Add(dropped.eventCount)
	c.broker.metrics.recordLoss(loss)
	c.sub.stats.recordLoss(loss)
}
