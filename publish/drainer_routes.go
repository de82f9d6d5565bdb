package publish

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/mantid-io/mantid/mql"
)

// swapTable activates a routing table between two events, and acknowledges its versions to the workers.
func (d *drainer) swapTable(ctx context.Context, next *routingTable) {
	d.transferState(ctx, next)
	d.report(true)
	d.transferMatchers(next)
	d.table = next
	d.plans = d.plans[:0]
	d.dispatcher.sessionLimit = d.p.sendLimit() / max(1, len(next.sessions))
	d.p.registry.setTable(next)
	for _, o := range next.endedOutages {
		if d.hasDrained || !o.isLateConnection {
			o.session.pending.addLoss(o.toLoss(d.p.clock.now()))
		}
		if d.hasDrained && o.isLateConnection {
			d.p.counters.lateConnections.Add(1)
		}
	}
	now := time.Now()
	d.panes.rewindClock(next, now)
	d.panes.advanceClock(next, now)
	d.panes.sendEndedPanes(ctx, next)
	d.report(false)
	for _, s := range next.sessions {
		s.session.sendApplied(s.version)
		if s.isDraining {
			s.session.sendQueue.Close()
		}
	}
	d.p.registry.changed.Notify()
}

// transferState moves the state of the continuing subscriptions to next. It first sends each pane that could not be
// sent to the same workers later.
func (d *drainer) transferState(ctx context.Context, next *routingTable) {
	type stateKey struct {
		stream string
		query  *mql.Query
	}
	states := map[stateKey]*subscriptionState{}
	for name, plan := range d.table.streams {
		nextPlan := cmp.Or(next.streams[name], &streamPlan{})
		nextIndexes := make(map[*mql.Query]int, len(nextPlan.queries))
		for queryIndex, query := range nextPlan.queries {
			nextIndexes[query] = queryIndex
		}
		for queryIndex, query := range plan.queries {
			sub := plan.subscriptions[queryIndex]
			states[stateKey{name, query}] = sub
			nextIndex, continues := nextIndexes[query]
			if sub.pane != nil && (!continues || losesRoute(plan, queryIndex, nextPlan, nextIndex)) {
				d.panes.sendPane(ctx, plan, queryIndex)
			}
		}
	}
	for name, plan := range next.streams {
		plan.throttle = patternThrottle{costs: &d.costs, plan: plan, backpressure: d.p.cfg.Backpressure}
		for queryIndex, query := range plan.queries {
			sub := states[stateKey{name, query}]
			if sub == nil {
				sub = &subscriptionState{grantSeconds: d.costs.pools.elapsedSeconds - burstSeconds} // a full bucket
				if plan.acceptsPanes[queryIndex] {
					sub.pane = new(openPane)
				}
			}
			plan.subscriptions = append(plan.subscriptions, sub)
		}
	}
}

// losesRoute reports whether a worker that advertises a query in plan does not do so, with the same handle, in
// nextPlan.
func losesRoute(plan *streamPlan, queryIndex int, nextPlan *streamPlan, nextIndex int) bool {
	return slices.ContainsFunc(plan.routes, func(route *streamRoute) bool {
		handle := route.handles[queryIndex]
		return handle != noHandle && !slices.ContainsFunc(nextPlan.routes, func(nextRoute *streamRoute) bool {
			return nextRoute.session == route.session && nextRoute.handles[nextIndex] == handle
		})
	})
}

// transferMatchers moves each stream's matcher, with its sampling state, and its round-robin index to next.
func (d *drainer) transferMatchers(next *routingTable) {
	for name, plan := range next.streams {
		previous := d.table.streams[name]
		if previous == nil || previous.matcher == nil {
			continue
		}
		plan.nextRoute = previous.nextRoute % len(plan.routes)
		plan.matcher = previous.matcher
		if plan.index != previous.index {
			plan.matcher = plan.index.NewMatcher(d.mask, previous.matcher)
		}
	}
}

// finish sends the open panes and the last reports, and closes every session.
func (d *drainer) finish(ctx context.Context) {
	d.transferState(ctx, &routingTable{})
	d.report(true)
	d.p.registry.closeSendQueues()
}
