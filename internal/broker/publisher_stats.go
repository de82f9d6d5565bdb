package broker

import (
	"maps"
	"sync"

	"github.com/mantid-io/mantid/internal/watermark"
	"github.com/mantid-io/mantid/internal/wire"
)

// All times are in milliseconds, on the worker's clock.
const (
	// A publisher that disconnected without a Close frame counts as known, and not reached, for the subscriptions that
	// start up to recentDisconnectMillis later.
	recentDisconnectMillis = 60_000
	// reconnectMillis is how long such a publisher may take to reconnect, if its process has not ended.
	reconnectMillis = 2000
	// publisherStatsTTLMillis is how long statistics are cached, since computing them visits every publisher.
	publisherStatsTTLMillis = 20
)

// publisherSelector is the part of a subscription that determines its publishers.
type publisherSelector struct{ app, instance, streams string }

// publisherStats describes the publishers that one selector matches, at the time computedAt.
type publisherStats struct {
	computedAt int64
	// responsiveCount is the part of connectedCount that has not stalled.
	connectedCount, responsiveCount int
	// Of the disconnected publishers, unreachableCount may be alive. exitTimes has the disconnect time of each other.
	unreachableCount int
	exitTimes        []int64
	// eventWatermark combines the times at which the publishers were last seen. paneWatermark also waits for their panes.
	eventWatermark, paneWatermark watermark.Combiner[*publisher]
	// noPublisherReason is set if connectedCount is 0.
	noPublisherReason string
}

// knownCount returns how many publishers a subscription that started at startTime should get events from.
func (s publisherStats) knownCount(startTime int64) int {
	count := s.connectedCount + s.unreachableCount
	for _, exitTime := range s.exitTimes {
		if exitTime >= startTime-recentDisconnectMillis {
			count++
		}
	}
	return count
}

// disconnectedPublisher is a publisher whose connection ended without a Close frame.
type disconnectedPublisher struct {
	identity       wire.Publisher
	streams        []string
	disconnectTime int64
	// isTimeout is set unless the publisher's own machine closed the connection.
	isTimeout bool
}

// mayBeAlive reports whether the process may be publishing events that no worker receives.
func (d disconnectedPublisher) mayBeAlive(now int64) bool {
	return d.isTimeout || now-d.disconnectTime < reconnectMillis
}

// publisherStatsCache computes publisherStats for subscriptions, and remembers the disconnected publishers.
type publisherStatsCache struct {
	registry    *registry
	clock       *monotonicClock
	isJobOutput bool

	mu           sync.Mutex
	bySelector   map[publisherSelector]publisherStats
	clearTime    int64 // of bySelector
	disconnected map[publisherKey]disconnectedPublisher
}

func newPublisherStatsCache(registry *registry, clock *monotonicClock, isJobOutput bool) *publisherStatsCache {
	return &publisherStatsCache{
		registry: registry, clock: clock, isJobOutput: isJobOutput,
		bySelector: map[publisherSelector]publisherStats{}, disconnected: map[publisherKey]disconnectedPublisher{},
	}
}

// recordDisconnect remembers that the connection of p ended without a Close frame.
func (c *publisherStatsCache) recordDisconnect(p *publisher, isTimeout bool) {
	now := c.clock.now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.disconnected) < maxPublishers {
		c.disconnected[p.key()] = disconnectedPublisher{p.Publisher, p.streamNames(), now, isTimeout}
	}
}

// recordConnect forgets the previous connection of p, and the exited processes that p replaces.
func (c *publisherStatsCache) recordConnect(p *publisher) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.disconnected, func(key publisherKey, d disconnectedPublisher) bool {
		return key == p.key() || !d.isTimeout && key.app == p.App && key.instance == p.Instance
	})
}

// get returns the statistics of the publishers of sub.
func (c *publisherStatsCache) get(sub *subscription) publisherStats {
	now := c.clock.now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if now-c.clearTime >= publisherStatsTTLMillis {
		c.clearTime = now
		clear(c.bySelector)
		maps.DeleteFunc(c.disconnected, func(_ publisherKey, d disconnectedPublisher) bool {
			return now-d.disconnectTime > wire.ForgetPublisherMillis
		})
	}
	stats, isCached := c.bySelector[sub.selector]
	if !isCached {
		stats = c.compute(sub, now)
		c.bySelector[sub.selector] = stats
	}
	return stats
}

// compute requires c.mu.
func (c *publisherStatsCache) compute(sub *subscription, now int64) publisherStats {
	stats := publisherStats{computedAt: now}
	publishers := c.registry.listPublishers()
	for _, p := range publishers {
		_, isDisconnected := c.disconnected[p.key()]
		if isDisconnected || !sub.readsFrom(p.Publisher, p.streamNames()) {
			continue
		}
		stats.connectedCount++
		if !p.liveness.isUnresponsive(now) {
			stats.responsiveCount++
		}
		lastSeen := p.liveness.lastSeen(now)
		stats.eventWatermark.Add(p, lastSeen)
		stats.paneWatermark.Add(p, min(lastSeen, p.effectivePaneWatermark(now)))
	}
	for _, d := range c.disconnected {
		switch {
		case !sub.readsFrom(d.identity, d.streams):
		case d.mayBeAlive(now):
			stats.unreachableCount++
		default:
			stats.exitTimes = append(stats.exitTimes, d.disconnectTime)
		}
	}
	if stats.connectedCount == 0 && !c.isJobOutput {
		stats.noPublisherReason = explainNoPublisher(sub, describePublishers(publishers))
	}
	return stats
}
