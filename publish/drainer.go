package publish

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

const (
	// lingerDuration is the pause after a small drain. Without it every event would wake the drainer, which costs the
	// caller more than the rest of publishing.
	lingerDuration = 2 * time.Millisecond
	// maxPaneTimerMillis bounds a wait for the end of a pane, since the workers' clock may jump.
	maxPaneTimerMillis = 1000
	// maxSampleEventBytes bounds the event that is retained for the names of its fields.
	maxSampleEventBytes = 16 << 10
)

// drainer is the one goroutine that masks, matches, projects and batches events.
type drainer struct {
	p          *Publisher
	mask       *mql.Mask
	costs      costMeter
	dispatcher dispatcher
	panes      paneAggregator
	reporter   reporter

	table *routingTable
	// streams and plans are indexed by stream id. A plan is nil for a stream that no query reads.
	streams []*Stream
	plans   []*streamPlan

	chunks        []*wire.Chunk
	queriesToSend []int32 // reused by admitMatches
	// hasDrained is set once the startup buffer has been released. Until then no subscription has missed an event.
	hasDrained bool
}

func newDrainer(p *Publisher, mask *mql.Mask) *drainer {
	d := &drainer{p: p, mask: mask, table: &routingTable{}}
	d.costs = costMeter{
		pools: newBudgetPools(p.cfg.Budget.withDefaults(p.cfg.Backpressure), time.Now()), nanosPerWeight: 1,
	}
	d.dispatcher = dispatcher{counters: &p.counters, costs: &d.costs}
	d.panes = paneAggregator{p: p, costs: &d.costs, dispatcher: &d.dispatcher, nextPaneEnd: noPaneEnd}
	d.reporter = reporter{counters: &p.counters, dispatcher: &d.dispatcher}
	return d
}

// run returns once the queue has closed and is empty.
func (d *drainer) run(ctx context.Context) {
	defer d.releaseMemory()
	reportTicker := time.NewTicker(time.Hour)
	defer reportTicker.Stop()
	paneTimer := time.NewTimer(time.Hour)
	defer paneTimer.Stop()
	applyTable := func(next *routingTable) {
		if next.isIdle() {
			reportTicker.Stop()
		} else if d.table.isIdle() {
			reportTicker.Reset(wire.HeartbeatInterval)
		}
		d.swapTable(ctx, next)
	}
	var startup startupBuffer
	var startupExpired <-chan time.Time
	bufferingEnded := d.p.registry.bufferingEnded
	for {
		var next *routingTable
		if d.panes.nextPaneEnd != noPaneEnd {
			remainingMillis := d.panes.advanceClock(d.table, time.Now())
			paneTimer.Reset(time.Duration(min(remainingMillis, maxPaneTimerMillis)) * time.Millisecond)
		}
		select {
		case <-d.p.queue.Readable():
		case next = <-d.p.compiledTables:
		case <-bufferingEnded:
			bufferingEnded, startupExpired = nil, nil
		case <-startupExpired:
			d.p.registry.endBuffering()
		case <-reportTicker.C:
			d.report(false)
			continue
		case <-paneTimer.C:
			d.closeEndedPanes(ctx, time.Now())
			continue
		}
		if d.p.registry.isBuffering.Load() {
			if next != nil {
				applyTable(next)
			}
			deadline, ok := startup.observe(time.Now(), d.p.queue.HeldBytes() > 0, len(d.table.sessions) > 0)
			if ok {
				startupExpired = time.After(time.Until(deadline))
			}
			continue
		}
		// The drain comes before the swap, so that an event is routed by the table that it was published under.
		drainedBytes, isLast := d.drain(ctx)
		switch {
		case isLast:
			d.finish(ctx)
			return
		case next != nil:
			applyTable(next)
		case drainedBytes < d.p.cfg.MaxMemory/128:
			time.Sleep(lingerDuration)
		}
	}
}

// releaseMemory returns the part of MaxMemory that a drainer still holds after a panic.
func (d *drainer) releaseMemory() {
	d.panes.addHeldBytes(-d.panes.heldBytes)
	for _, chunk := range d.chunks {
		if chunk != nil {
			d.p.queue.Release(chunk)
		}
	}
}

// resolveStreams extends streams and plans to every stream that exists.
func (d *drainer) resolveStreams() {
	d.streams = d.p.registry.listStreams()
	for _, stream := range d.streams[len(d.plans):] {
		d.plans = append(d.plans, d.table.streams[stream.name])
	}
}

// drain processes all the queued events. It returns their size, and whether the queue has closed.
func (d *drainer) drain(ctx context.Context) (drainedBytes int, isLast bool) {
	p := d.p
	d.chunks, isLast = p.queue.Take(d.chunks)
	d.hasDrained = true
	for i, chunk := range d.chunks {
		now, backlog := time.Now(), float64(p.sendingBytes.Load())/float64(p.sendLimit())
		if p.cfg.Backpressure {
			backlog = 0 // sending waits for memory, so nothing need be throttled
		}
		d.costs.pools.refill(now, backlog)
		cpuTime := measureCPUTime(func() {
			d.closeEndedPanes(ctx, now)
			for records := chunk.Bytes; len(records) > 0; {
				records = d.processRecords(ctx, records)
			}
		})
		d.costs.finishChunk(cpuTime)
		p.counters.cpuNanos.Add(int64(cpuTime))
		drainedBytes += len(chunk.Bytes)
		d.chunks[i] = nil
		p.queue.Release(chunk)
	}
	d.dispatcher.flush(ctx)
	return drainedBytes, isLast
}

// processRecords matches and sends queued events. A panic in matching must not crash the application, so it costs
// one event, and the remaining records are returned.
func (d *drainer) processRecords(ctx context.Context, records []byte) (remaining []byte) {
	counters := &d.p.counters
	var streamID int
	var evaluatedCount, matchedCount int64
	defer func() {
		counters.evaluated.Add(evaluatedCount)
		counters.matched.Add(matchedCount)
		if panicValue := recover(); panicValue != nil {
			d.plans[streamID].matcher = nil
			d.streams[streamID].countInvalid(fmt.Errorf("matching panicked, which is a bug in Mantid: %v", panicValue))
		}
	}()
	isCanceled, isOverBudget := ctx.Err() != nil, d.costs.pools.cpuNanos.balance <= 0
	for remaining = records; len(remaining) > 0; {
		streamID = int(binary.LittleEndian.Uint16(remaining))
		end := recordHeaderBytes + int(binary.LittleEndian.Uint32(remaining[2:]))
		event := remaining[recordHeaderBytes:end]
		remaining = remaining[end:]
		if streamID >= len(d.plans) {
			d.resolveStreams()
		}
		plan := d.plans[streamID]
		isInOutage := d.table.outageStreams[d.streams[streamID].name]
		switch {
		case plan == nil && isInOutage:
			counters.disconnected.Add(1)
			continue
		case plan == nil:
			counters.unread.Add(1)
			continue
		case isCanceled:
			counters.queueFull.Add(1)
			continue
		case isOverBudget:
			plan.overBudgetCount++
			counters.shed.Add(1)
			continue
		case plan.matcher == nil:
			plan.matcher = plan.index.NewMatcher(d.mask, nil)
		}
		plan.matcher.Throttle = &plan.throttle
		d.costs.chargeScan(plan, len(event))
		matches, err := plan.matcher.Match(event, d.panes.workerTime)
		if err != nil {
			d.streams[streamID].countInvalid(err)
			continue
		}
		if isInOutage {
			counters.disconnected.Add(1)
		}
		evaluatedCount++
		plan.evaluatedCount++
		if plan.evaluatedCount == 1 && len(event) <= maxSampleEventBytes {
			plan.sampleEvent = append(plan.sampleEvent[:0], plan.matcher.Event()...)
		}
		if len(matches) > 0 {
			matchedCount++
			d.dispatcher.dispatch(ctx, plan, d.admitMatches(ctx, plan, matches))
		}
	}
	return nil
}

// admitMatches counts the current event's matches, drops those that are over budget and aggregates those that it can.
// It returns the indexes of the queries that the event must be sent for.
func (d *drainer) admitMatches(ctx context.Context, plan *streamPlan, matches []int32) []int32 {
	const sizeSampleInterval, maxSizeSamples, recordOverheadBytes = 64, 8, 3
	d.queriesToSend = d.queriesToSend[:0]
	for i, queryIndex := range matches {
		sub := plan.subscriptions[queryIndex]
		sub.stats.Matched++
		if sub.matchCount%sizeSampleInterval == 0 {
			eventBytes := float64(len(plan.matcher.Project(matches[i:i+1])) + recordOverheadBytes)
			sampleCount := min(sub.matchCount/sizeSampleInterval+1, maxSizeSamples)
			sub.averageEventBytes += (eventBytes - sub.averageEventBytes) / float64(sampleCount)
		}
		sub.matchCount++
		d.costs.grantTokens(sub)
		switch {
		case sub.tokens.cpuNanos <= 0 || sub.tokens.bytes <= 0 && !d.costs.pools.isCongested:
			sub.overBudgetCount++
		case d.panes.accepts(sub):
			d.panes.add(ctx, plan, queryIndex, d.table.subscriptionCount)
		case sub.tokens.bytes <= 0:
			sub.congestedCount++
		default:
			d.queriesToSend = append(d.queriesToSend, queryIndex)
		}
	}
	return d.queriesToSend
}

// closeEndedPanes sends the panes that have ended by now, if there are any, and then the new watermark.
func (d *drainer) closeEndedPanes(ctx context.Context, now time.Time) {
	if remainingMillis := d.panes.advanceClock(d.table, now); remainingMillis <= 0 {
		d.panes.sendEndedPanes(ctx, d.table)
		d.report(false)
	}
}

// report sends each subscription its losses, through one worker, and its statistics if they are due or forceStats is
// set.
func (d *drainer) report(forceStats bool) {
	d.resolveStreams()
	includeStats := d.reporter.startReport(time.Now(), forceStats)
	if d.hasDrained {
		for id, stream := range d.streams {
			d.reporter.collectStream(stream, d.plans[id], includeStats)
		}
	}
	for _, r := range d.table.refusals {
		r.session.pending.addLoss(wire.Loss{Handle: r.handle, Reason: wire.QueryRefused, Detail: truncateDetail(r.detail)})
	}
	for _, s := range d.table.sessions {
		s.session.flushReports()
	}
}
