package broker

import (
	"context"
	"slices"

	"github.com/mantid-io/mantid/internal/wire"
)

// dispatcher groups a batch of events by subscription, and then serves one subscription at a time, so that its memory
// does not grow with the number of consumers. It belongs to one goroutine.
type dispatcher struct {
	ctx      context.Context
	registry *registry
	clock    *monotonicClock
	outboxes *outboxPool
	// backpressure makes dispatching wait, until ctx ends, for a consumer that is briefly behind.
	backpressure bool
	// publisher has matched the events. It is nil if this worker has: for a job's output, and for posted events.
	publisher *publisher

	batches       []subscriptionBatch
	indexByHandle map[wire.Handle]int // into batches
	lastIndex     int                 // of the batch last added to
	encoder       encoder

	rowBuffer, filterBuffer []byte
}

func newDispatcher(ctx context.Context, b *Broker, backpressure bool) dispatcher {
	return dispatcher{
		ctx: ctx, registry: b.registry, clock: b.clock, outboxes: b.outboxes, backpressure: backpressure,
		indexByHandle: map[wire.Handle]int{},
	}
}

// subscriptionBatch is the events of one batch that are for one subscription.
type subscriptionBatch struct {
	handle wire.Handle
	events [][]byte
	// metadata is parallel to events for a job's output, and otherwise empty.
	metadata []wire.RowMetadata
}

func (b *subscriptionBatch) metadataAt(index int) wire.RowMetadata {
	if len(b.metadata) == 0 {
		return wire.RowMetadata{}
	}
	return b.metadata[index]
}

// describe returns the contents of every stride-th event from the index first on.
func (b *subscriptionBatch) describe(first, stride int, now int64) contents {
	described := contents{earliestTime: now}
	for i := first; i < len(b.events); i += stride {
		described.eventCount++
		described.windows.Add(b.metadataAt(i).Window)
	}
	return described
}

// add retains event, without copying it, until the next dispatch.
func (d *dispatcher) add(handle wire.Handle, event []byte) {
	if d.lastIndex >= len(d.batches) || d.batches[d.lastIndex].handle != handle {
		index, exists := d.indexByHandle[handle]
		if !exists {
			index = d.appendBatch(handle)
		}
		d.lastIndex = index
	}
	batch := &d.batches[d.lastIndex]
	batch.events = append(batch.events, event)
}

// appendBatch reuses the slices of an earlier batch, if there was one, and returns the new batch's index.
func (d *dispatcher) appendBatch(handle wire.Handle) int {
	index := len(d.batches)
	d.batches = slices.Grow(d.batches, 1)[:index+1]
	batch := &d.batches[index]
	*batch = subscriptionBatch{handle, batch.events[:0], batch.metadata[:0]}
	d.indexByHandle[handle] = index
	return index
}

// addRow is add for a job's output.
func (d *dispatcher) addRow(handle wire.Handle, row []byte, metadata wire.RowMetadata) {
	d.add(handle, row)
	batch := &d.batches[d.lastIndex]
	batch.metadata = append(batch.metadata, metadata)
}

// dispatchEvents delivers the added events as events of stream.
func (d *dispatcher) dispatchEvents(stream string) {
	d.dispatch(func(*subscription) string { return stream })
}

// dispatchRows delivers the added rows. A job's output has no stream, so each subscription gets them on its first.
func (d *dispatcher) dispatchRows() {
	d.dispatch(func(sub *subscription) string { return sub.streams[0] })
}

func (d *dispatcher) dispatch(getStream func(*subscription) string) {
	for _, batch := range d.batches {
		sub, _ := d.registry.findSubscription(batch.handle)
		if sub == nil || d.publisher != nil && !d.publisher.mayServe(sub) {
			continue
		}
		if d.publisher == nil {
			sub.stats.add(&wire.StatsDelta{Matched: int64(len(batch.events))})
		} else if !d.publisher.HasExpressions {
			batch.events = d.completeMatching(sub, batch.events)
		}
		sub.deliveryMu.RLock()
		if _, consumers := d.registry.findSubscription(batch.handle); consumers != nil {
			d.distribute(sub, selectRecipients(consumers), getStream(sub), batch)
		}
		sub.deliveryMu.RUnlock()
	}
	d.batches = d.batches[:0]
	clear(d.indexByHandle)
}

// dispatchPane delivers a publisher's partial aggregate to the next consumer of its subscription.
func (d *dispatcher) dispatchPane(pane wire.Pane) {
	sub, _ := d.registry.findSubscription(pane.Handle)
	if sub == nil || !sub.Panes || !d.publisher.mayServe(sub) {
		return
	}
	sub.deliveryMu.RLock()
	defer sub.deliveryMu.RUnlock()
	if _, consumers := d.registry.findSubscription(pane.Handle); consumers != nil {
		recipients := selectRecipients(consumers)
		recipient := recipients[sub.advanceRoundRobin(1, len(recipients))]
		recipient.deliverPane(d.ctx, pane, d.backpressure)
	}
}

// distribute delivers the events of batch to recipients, round-robin.
func (d *dispatcher) distribute(sub *subscription, recipients []*consumer, stream string, batch subscriptionBatch) {
	stride := len(recipients)
	firstRecipient := sub.advanceRoundRobin(len(batch.events), stride)
	for first := range min(stride, len(batch.events)) {
		c := recipients[(firstRecipient+first)%stride]
		for next := first; next < len(batch.events); {
			if c.dropsAllEvents(d.backpressure) {
				c.dropForSlowConsumer(batch.describe(next, stride, d.clock.now()))
				break
			}
			d.encoder.reset(c.format, stream)
			next = d.encodeEvents(c, stream, batch, next, stride)
			c.deliver(d.ctx, &d.encoder, d.backpressure)
		}
	}
}

// encodeEvents encodes every stride-th event from the index next on, up to half a chunk. It returns the next index.
func (d *dispatcher) encodeEvents(c *consumer, stream string, batch subscriptionBatch, next, stride int) int {
	maxBytes := d.outboxes.maxChunkBytes() / 2
	var invalidCount int64
	var omitted wire.StatsDelta
	var hasWindowlessMarker bool
	c.sub.mu.Lock()
	for ; next < len(batch.events) && d.encoder.size() < maxBytes; next += stride {
		metadata := batch.metadataAt(next)
		event, isValid := d.project(c.sub, batch.events[next], metadata)
		if event == nil && isValid {
			omitted.Empty++
		} else if c.filter != nil && event != nil && !metadata.Marker {
			event = c.filter.apply(stream, event, metadata, &d.filterBuffer)
			if event == nil {
				omitted.SampledOut++
			}
			if c.filter.needsMarker(metadata, event != nil, hasWindowlessMarker) {
				hasWindowlessMarker = hasWindowlessMarker || metadata.Window == wire.Span{}
				event, metadata = wire.AppendMarker(nil, metadata.Window), wire.MarkerMetadata(metadata.Window)
			}
		}
		if !isValid || !d.encoder.add(event, metadata) {
			invalidCount++
		}
	}
	c.sub.mu.Unlock()
	if omitted.Empty+omitted.SampledOut > 0 {
		c.sub.stats.add(&omitted)
	}
	if invalidCount > 0 {
		c.reportLoss(wire.Loss{Reason: wire.InvalidEvent, Count: invalidCount, Matched: true, From: d.clock.now()})
	}
	return next
}

// project returns the fields of event that the query of sub references, with metadata, or nil if it has none of them.
// The result is valid until the next call. The caller holds sub.mu.
func (d *dispatcher) project(sub *subscription, event []byte, metadata wire.RowMetadata) (_ []byte, isValid bool) {
	if metadata.Marker {
		return event, true
	}
	projected, isValid := sub.project(event)
	if projected == nil || sub.projector == nil || metadata == (wire.RowMetadata{}) {
		return projected, isValid
	}
	if metadata.Partial && len(projected) == len("{}") {
		return event, true // with only its metadata, an SSE client would take the row for a marker
	}
	d.rowBuffer = wire.AppendRow(d.rowBuffer[:0], projected, metadata)
	return d.rowBuffer, true
}

// eventArena holds copies of the events that a dispatcher retains.
type eventArena []byte

// store returns a copy of event, valid until reset. If the arena grows, earlier copies stay in its old array.
func (a *eventArena) store(event []byte) []byte {
	*a = append(*a, event...)
	return (*a)[len(*a)-len(event):]
}

func (a *eventArena) reset() { *a = (*a)[:0] }
