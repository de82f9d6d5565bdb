package broker

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

// outcome is the result of processing a posted event.
type outcome int

const (
	outcomeMatched        outcome = iota
	outcomeUnmatched              // the publisher's query was wider than the consumer's
	outcomeNoSubscription         // this worker has none of the event's subscriptions
	outcomeInvalid
	outcomeCount
)

var outcomeLabels = [outcomeCount]string{"matched", "unmatched", "no_subscription", "invalid"}

// PostReceiver masks the events that polling publishers post, finishes matching them, and delivers them. It belongs to
// one goroutine at a time. The calls for one post go between [PostReceiver.Begin] and [PostReceiver.End].
type PostReceiver struct {
	broker          *Broker
	dispatcher      dispatcher
	outcomeCounters [outcomeCount]prometheus.Counter

	catalog *catalog
	matcher *mql.Matcher
	now     int64

	// The counts are those of the current post. unattributedCount is the invalid events with unknown subscriptions.
	outcomeCounts     [outcomeCount]int64
	unattributedCount int64
	evaluatedCounts   map[int32]int64 // by index in catalog.subs

	entries []*catalogEntry // of the current event
	// events are those that the dispatcher retains, all of one stream.
	events eventArena
	stream string
}

// NewPostReceiver returns a receiver with its own buffers.
func (b *Broker) NewPostReceiver() *PostReceiver {
	r := &PostReceiver{broker: b, dispatcher: newDispatcher(b.ctx, b, false), evaluatedCounts: map[int32]int64{}}
	for i, label := range outcomeLabels {
		r.outcomeCounters[i] = b.metrics.posted.WithLabelValues(label)
	}
	return r
}

// Begin starts a post, with the current subscriptions.
func (r *PostReceiver) Begin() {
	polling := r.broker.polling
	r.now = r.broker.clock.now()
	polling.lastSeen.Store(r.now)
	if current := polling.getCatalog(); current != r.catalog {
		r.catalog = current
		r.matcher = current.residualIndex().NewMatcher(polling.mask, r.matcher)
	}
}

// Write adds an event, without its [mql.MantisKeys]. ids are those of each [PolledQuery] that it matched.
func (r *PostReceiver) Write(ids [][]byte, event []byte) {
	r.entries = r.entries[:0]
	for _, id := range ids {
		if entry := r.catalog.entries[string(id)]; entry != nil && !slices.Contains(r.entries, entry) {
			r.entries = append(r.entries, entry)
		}
	}
	if len(r.entries) == 0 {
		r.outcomeCounts[outcomeNoSubscription]++
		return
	}
	if stream := r.entries[0].stream; stream != r.stream || len(r.events) >= wire.BatchBytes {
		r.flush()
		r.stream = stream
	}
	matches, err := r.matcher.Match(event, r.now)
	if err != nil {
		r.reportInvalidEvent()
		return
	}
	result := outcomeUnmatched
	var masked []byte
	for _, entry := range r.entries {
		for _, i := range entry.subIndexes {
			sub := r.catalog.subs[i]
			_, isMatch := slices.BinarySearch(matches, i)
			r.evaluatedCounts[i]++
			if !isMatch || entry.stream != r.stream {
				continue
			}
			if masked == nil {
				result, masked = outcomeMatched, r.events.store(r.matcher.Event())
			}
			r.dispatcher.add(sub.handle, masked)
		}
	}
	r.outcomeCounts[result]++
}

// reportInvalidEvent reports the current event to each of its subscriptions.
func (r *PostReceiver) reportInvalidEvent() {
	r.outcomeCounts[outcomeInvalid]++
	for _, entry := range r.entries {
		for _, i := range entry.subIndexes {
			r.broker.registry.reportLoss(r.catalog.subs[i].handle, wire.Loss{Reason: wire.InvalidEvent, Count: 1, From: r.now})
		}
	}
}

// CountUnreadable counts an event whose subscription ids could not be read.
func (r *PostReceiver) CountUnreadable() {
	r.outcomeCounts[outcomeInvalid]++
	r.unattributedCount++
}

func (r *PostReceiver) flush() {
	r.dispatcher.dispatchEvents(r.stream)
	r.events.reset()
}

// End delivers the post's events, and records its counts.
func (r *PostReceiver) End() {
	if r.unattributedCount > 0 {
		r.broker.polling.ReportLoss(wire.Loss{Reason: wire.InvalidEvent, Count: r.unattributedCount})
	}
	for i, count := range r.evaluatedCounts {
		r.catalog.subs[i].stats.addWithFieldTypes(wire.StatsDelta{Evaluated: count}, r.matcher, int(i))
	}
	clear(r.evaluatedCounts)
	reportSkipped(r.broker.registry, r.matcher, r.catalog.subs, r.now)
	r.matcher.ResetStats()
	r.flush()
	for i, count := range r.outcomeCounts {
		r.outcomeCounters[i].Add(float64(count))
		r.broker.metrics.receivedCount.Add(count)
	}
	r.outcomeCounts = [outcomeCount]int64{}
	r.unattributedCount = 0
}
