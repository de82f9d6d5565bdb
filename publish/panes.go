package publish

import (
	"context"
	"math"
	"time"

	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

const (
	// A pane of fewer than minSignificantEvents is cheap either way, and does not show whether aggregation saves bytes.
	minSignificantEvents = 100
	// fallbackMillis is how long events are sent unaggregated after a pane saved too little.
	fallbackMillis = 30_000
	// MaxMemory is divided by these to limit one subscription's open pane, and all open panes.
	paneMemoryDivisor, totalPaneMemoryDivisor = 16, 8
	// noPaneEnd is the nextPaneEnd while no subscription has a pane.
	noPaneEnd = math.MaxInt64
)

// openPane is a subscription's partial aggregate of the current pane. Its times are on the workers' clock.
type openPane struct {
	aggregate mql.Pane
	endTime   int64
	// Until fallbackEndTime, matches are sent as events.
	fallbackEndTime int64
}

// paneAggregator adds matches to panes, and sends the panes as they end. It belongs to the drainer.
type paneAggregator struct {
	p          *Publisher
	costs      *costMeter
	dispatcher *dispatcher

	// workerTime follows the worker whose clock is furthest ahead, so that none waits for a pane. It decreases only in
	// rewindClock.
	workerTime  int64
	nextPaneEnd int64
	// heldBytes is the memory of all open panes.
	heldBytes int
}

// accepts reports whether the matches of sub are to be aggregated, and not sent as events.
func (a *paneAggregator) accepts(sub *subscriptionState) bool {
	return sub.pane != nil && a.workerTime >= sub.pane.fallbackEndTime
}

// add adds the current event of plan.matcher to a query's pane, and sends that early if it has grown too large.
// subscriptionCount is that of the routing table.
func (a *paneAggregator) add(ctx context.Context, plan *streamPlan, queryIndex int32, subscriptionCount int) {
	sub := plan.subscriptions[queryIndex]
	aggregate := &sub.pane.aggregate
	previousBytes := aggregate.Bytes()
	if isComplete := plan.matcher.Aggregate(queryIndex, aggregate); !isComplete {
		sub.stats.Matched-- // the throttle has counted the event as not evaluated
	}
	paneBytes := aggregate.Bytes()
	a.addHeldBytes(paneBytes - previousBytes)
	a.costs.chargeCPU(sub, aggregateWeight)
	maxMemory := a.p.cfg.MaxMemory
	if paneBytes > maxMemory/paneMemoryDivisor ||
		a.heldBytes > maxMemory/totalPaneMemoryDivisor && paneBytes >= a.heldBytes/max(subscriptionCount, 1) {
		a.sendPane(ctx, plan, int(queryIndex))
	}
}

// addHeldBytes records a change in the memory of open panes, which is part of the memory for sending.
func (a *paneAggregator) addHeldBytes(delta int) {
	if delta != 0 {
		a.heldBytes += delta
		a.p.sendingBytes.Add(int64(delta))
	}
}

// sendPane sends and empties a query's pane. If that saved too little over sending its events, a fallback starts.
func (a *paneAggregator) sendPane(ctx context.Context, plan *streamPlan, queryIndex int) {
	sub := plan.subscriptions[queryIndex]
	route := a.dispatcher.selectRouteFor(plan, queryIndex)
	eventCount, sentBytes := sub.pane.aggregate.EventCount(), 0
	a.addHeldBytes(-sub.pane.aggregate.Bytes())
	message := wire.Pane{Time: sub.pane.endTime - 1, Events: eventCount}
	groupCount := sub.pane.aggregate.Take(func(chunk []byte) {
		if route == nil {
			a.p.counters.workerSlow.Add(message.Events)
		} else {
			message.Handle, message.Chunk = route.handles[queryIndex], chunk
			sentBytes += route.session.sendPane(ctx, message, a.dispatcher.sessionLimit)
		}
		message.Events = 0
	})
	sub.chargeBytes(float64(sentBytes))
	a.costs.pools.bytes.balance -= float64(sentBytes)
	hasTooManyGroups := eventCount >= minSignificantEvents && 2*int64(groupCount) > eventCount
	isLargerThanEvents := float64(sentBytes) > float64(max(eventCount, minSignificantEvents))*sub.averageEventBytes
	if hasTooManyGroups || isLargerThanEvents {
		sub.pane.fallbackEndTime = a.workerTime + fallbackMillis
	}
}

// sendEndedPanes sends the panes that have ended by workerTime, and sets every session's pending watermark.
func (a *paneAggregator) sendEndedPanes(ctx context.Context, table *routingTable) {
	a.nextPaneEnd = noPaneEnd
	for _, plan := range table.streams {
		for queryIndex, sub := range plan.subscriptions {
			if sub.pane == nil {
				continue
			}
			if sub.pane.endTime <= a.workerTime {
				a.sendPane(ctx, plan, queryIndex)
				sub.pane.endTime = plan.queries[queryIndex].PaneEnd(a.workerTime)
			}
			a.nextPaneEnd = min(a.nextPaneEnd, sub.pane.endTime)
		}
	}
	for _, s := range table.sessions {
		s.session.pending.watermark = a.nextPaneEnd - 1
	}
}

// advanceClock updates workerTime, and returns the milliseconds until the next pane ends.
func (a *paneAggregator) advanceClock(table *routingTable, now time.Time) (remainingMillis int64) {
	a.workerTime = max(a.workerTime, a.readFastestClock(table, now))
	return a.nextPaneEnd - a.workerTime
}

// rewindClock steps back from the time of a worker that has disconnected and whose clock was ahead. Open panes would
// otherwise stay open until the other workers reached that time.
func (a *paneAggregator) rewindClock(table *routingTable, now time.Time) {
	workerTime := a.readFastestClock(table, now)
	if len(table.sessions) == 0 || a.workerTime-workerTime <= wire.StallMillis {
		return
	}
	a.workerTime = workerTime
	for _, plan := range table.streams {
		for queryIndex, sub := range plan.subscriptions {
			if sub.pane != nil {
				sub.pane.endTime = plan.queries[queryIndex].PaneEnd(workerTime)
			}
		}
	}
}

func (a *paneAggregator) readFastestClock(table *routingTable, now time.Time) int64 {
	uptime := a.p.clock.at(now)
	fastest := uptime
	for _, s := range table.sessions {
		fastest = max(fastest, s.session.workerClock.toWorkerTime(uptime))
	}
	return fastest
}
