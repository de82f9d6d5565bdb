package publish

import (
	"context"
	"slices"

	"github.com/mantid-io/mantid/internal/wire"
)

const maxSpareBatches = 4

// dispatcher selects a worker for each match, and batches the events for each worker. It belongs to the drainer.
type dispatcher struct {
	counters *counters
	costs    *costMeter
	// sessionLimit is each session's share of the memory for sending.
	sessionLimit int

	pendingRoutes []*streamRoute // that may hold a batch
	spareBatches  []*wire.BatchWriter
	// covered and remaining split an event's query indexes by whether the selected worker advertises them. handles is
	// parallel to covered.
	covered, remaining []int32
	handles            []wire.Handle
}

// dispatch sends the current event of plan.matcher so that each of queries gets it through exactly one worker, using
// as few workers as possible.
func (d *dispatcher) dispatch(ctx context.Context, plan *streamPlan, queries []int32) {
	for len(queries) > 0 {
		route := d.selectRoute(plan, queries)
		if route == nil {
			d.counters.workerSlow.Add(1)
			return
		}
		d.covered, d.handles, d.remaining = d.covered[:0], d.handles[:0], d.remaining[:0]
		for _, queryIndex := range queries { // queries may be d.remaining, which is filtered in place
			if handle := route.handles[queryIndex]; handle != noHandle {
				d.covered = append(d.covered, queryIndex)
				d.handles = append(d.handles, handle)
			} else {
				d.remaining = append(d.remaining, queryIndex)
			}
		}
		event := plan.matcher.Project(d.covered)
		for _, queryIndex := range d.covered {
			sub, byteCount := plan.subscriptions[queryIndex], float64(len(event))
			if event == nil {
				sub.stats.Empty++
			} else if len(d.covered) > 1 && !plan.queries[queryIndex].NeedsWholeEvent() {
				byteCount = min(byteCount, sub.averageEventBytes)
			}
			sub.chargeBytes(byteCount)
			d.costs.chargeCPU(sub, matchWeight+sendWeightPerByte*byteCount)
		}
		if event != nil {
			d.costs.pools.bytes.balance -= float64(len(event))
			if route.batch == nil {
				d.startBatch(route)
			}
			route.batch.Add(d.handles, event)
			if route.batch.Len() >= wire.BatchBytes {
				d.flushRoute(ctx, route)
			}
		}
		queries = d.remaining
	}
}

// selectRoute returns the route that covers the most of queries, round-robin among equals. It returns a slow worker's
// only if no other covers any, and nil if all their sessions have ended.
func (d *dispatcher) selectRoute(plan *streamPlan, queries []int32) (best *streamRoute) {
	bestScore := 0
	for offset := range plan.routes {
		i := plan.nextRoute + offset
		if i >= len(plan.routes) {
			i -= len(plan.routes)
		}
		route, score := plan.routes[i], 0
		for _, queryIndex := range queries {
			if route.handles[queryIndex] != noHandle {
				score++
			}
		}
		s := route.session
		if score == 0 || s.hasEnded.Load() {
			continue
		}
		if len(plan.routes) == 1 || s.sendQueue.HeldBytes() <= d.sessionLimit/2 && !s.isUnresponsive.Load() {
			score += len(queries)
		}
		if score == 2*len(queries) {
			return route
		}
		if score > bestScore {
			best, bestScore = route, score
		}
	}
	return best
}

// selectRouteFor is selectRoute for one query.
func (d *dispatcher) selectRouteFor(plan *streamPlan, queryIndex int) *streamRoute {
	return d.selectRoute(plan, []int32{int32(queryIndex)})
}

func (d *dispatcher) startBatch(route *streamRoute) {
	if last := len(d.spareBatches) - 1; last >= 0 {
		route.batch = d.spareBatches[last]
		d.spareBatches = d.spareBatches[:last]
	} else {
		route.batch = &wire.BatchWriter{}
	}
	route.batch.Reset(route.plan.name)
	if !slices.Contains(d.pendingRoutes, route) {
		d.pendingRoutes = append(d.pendingRoutes, route)
	}
}

// flushRoute sends the batch of route, if it has one, and advances the round-robin index past route.
func (d *dispatcher) flushRoute(ctx context.Context, route *streamRoute) {
	if route.batch == nil {
		return
	}
	route.session.sendBatch(ctx, route.batch, d.sessionLimit)
	if len(d.spareBatches) < maxSpareBatches {
		d.spareBatches = append(d.spareBatches, route.batch)
	}
	route.batch = nil
	plan := route.plan
	plan.nextRoute = (slices.Index(plan.routes, route) + 1) % len(plan.routes)
}

// flush sends every incomplete batch.
func (d *dispatcher) flush(ctx context.Context) {
	for _, route := range d.pendingRoutes {
		d.flushRoute(ctx, route)
	}
	clear(d.pendingRoutes)
	d.pendingRoutes = d.pendingRoutes[:0]
}
