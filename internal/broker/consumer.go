package broker

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/mantid-io/mantid/internal/wire"
)

// consumer is one connection that receives a subscription's events.
type consumer struct {
	broker *Broker
	sub    *subscription
	outbox *outbox
	format format
	slot   slot
	filter *connectionFilter // nil unless the connection asked for one

	// liveness stays suspended over SSE, where the client sends nothing. isUnresponsive is its state at the last tick.
	liveness       liveness
	isUnresponsive atomic.Bool
	fencingToken   atomic.Uint64
	fencingScope   uint64
	// waitedNanos is the part of backpressureTimeout that is used up. It decreases as the consumer takes bytes.
	waitedNanos atomic.Int64

	// Guarded by the outbox's lock: the watermark and the publisher counts of the last queued heartbeat.
	watermark       int64
	publisherCounts wire.PublisherCounts
}

// newConsumer returns a consumer whose outbox the caller must discard. disconnect must make a blocked write fail.
func newConsumer(b *Broker, f format, filter *connectionFilter, disconnect func()) *consumer {
	c := &consumer{broker: b, format: f, filter: filter}
	c.outbox = b.outboxes.newOutbox(c.countEviction, disconnect)
	return c
}

// reportLoss counts a loss that ends now, and queues it for the consumer.
func (c *consumer) reportLoss(loss wire.Loss) { c.reportOngoingLoss(loss, 0) }

// reportOngoingLoss is reportLoss for a loss that will continue for the duration remaining.
func (c *consumer) reportOngoingLoss(loss wire.Loss, remaining time.Duration) {
	c.sub.stats.recordLoss(loss)
	c.queueLoss(loss, remaining)
}

// queueLoss is reportOngoingLoss for a loss that the subscription's statistics already include.
func (c *consumer) queueLoss(loss wire.Loss, remaining time.Duration) {
	c.broker.metrics.recordLoss(loss)
	c.outbox.update(func(m *controlMessages) {
		loss.To = c.broker.clock.now() + remaining.Milliseconds()
		m.losses.Add(loss)
	})
}

// computeWatermark returns the time up to which every publisher has sent its events for the consumer. It passes a
// stalled publisher only after reporting the loss, so no window closes as complete before a stall in it is detected.
func (c *consumer) computeWatermark() int64 {
	if c.broker.cfg.Output {
		return math.MaxInt64
	}
	stats := c.broker.publisherStats.get(c.sub)
	publishers := stats.eventWatermark
	if c.sub.Panes {
		publishers = stats.paneWatermark
	}
	watermark, isStalled := publishers.MinWithin(stats.computedAt, wire.StallMillis)
	if isStalled {
		c.reportLoss(wire.Loss{Reason: wire.PublisherSlow, Detail: publishers.Slowest().name(), From: publishers.Min()})
	}
	return watermark
}

// tick flushes the pending losses and, on the wire protocol, a heartbeat. It returns the delay until the next tick.
func (c *consumer) tick() time.Duration {
	c.checkResponsiveness()
	delay := min(wire.HeartbeatInterval, c.flushSample(false))
	watermark := c.computeWatermark()
	if c.format.isSSE {
		c.outbox.flush(func(*controlMessages) {})
	} else {
		c.sendHeartbeat(watermark)
	}
	return delay
}

func (c *consumer) sendHeartbeat(watermark int64) {
	b := c.broker
	stats := b.publisherStats.get(c.sub)
	heartbeat := wire.Heartbeat{
		StaleRouteMillis: b.polling.staleRouteDuration().Milliseconds(),
		HasPublishers:    stats.connectedCount > 0,
		AllPublishersDisconnected: stats.connectedCount == 0 && stats.knownCount(c.sub.startTime) > 0 &&
			b.polling.countPublishers(c.sub.Subscription) == 0,
	}
	isDraining := b.registry.isDraining()
	c.outbox.flush(func(m *controlMessages) {
		if !isDraining { // the publishers that a drain disconnects are still expected at other workers
			c.publisherCounts = wire.PublisherCounts{Connected: stats.connectedCount, Unreachable: stats.unreachableCount}
		}
		heartbeat.Time = b.clock.now()
		heartbeat.WatermarkLag = max(heartbeat.Time-watermark, 0)
		heartbeat.Publishers = c.publisherCounts
		c.watermark = max(c.watermark, heartbeat.Time-heartbeat.WatermarkLag)
		m.setHeartbeat(heartbeat)
	})
}

// finish lets the connection end once its outbox has been written.
func (c *consumer) finish() {
	c.flushSample(true)
	c.tick()
	c.outbox.close()
}

// waitForPublishers waits for publishers to apply a change of the subscription, and reports whether all did in time.
// If one did not, it reports a loss.
func (c *consumer) waitForPublishers(ctx context.Context, change pendingChange) (isApplied bool) {
	startTime := c.broker.clock.now()
	late := change.wait(ctx)
	if late != nil && ctx.Err() == nil {
		c.reportLoss(wire.Loss{Reason: wire.PublisherSlow, Detail: late.name(), From: startTime})
	}
	return late == nil
}
