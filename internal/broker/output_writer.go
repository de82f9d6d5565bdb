package broker

import (
	"context"

	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

// OutputWriter matches a job's output against the subscriptions, as a publisher does with its events, and delivers the
// matches. It belongs to one goroutine.
type OutputWriter struct {
	registry   *registry
	clock      *monotonicClock
	dispatcher dispatcher
	mask       *mql.Mask

	// subs are the queries of matcher, as of the registry's version. isRefreshed is set if that version and now have
	// been read since the last Flush.
	subs        []*subscription
	matcher     *mql.Matcher
	version     uint64
	now         int64
	isRefreshed bool

	evaluatedCount int64 // since the last Flush
	rows           eventArena
	// isFlagged says, by index in subs, whether a subscription has a partial row or a marker of partialWindow.
	partialWindow wire.Span
	isFlagged     []bool
	// lacksPartialRow says, by index in subs, whether a query has removed a partial row with no time window since the
	// last Flush.
	lacksPartialRow []bool
}

// NewOutputWriter returns a writer that applies mask to rows. With backpressure, a consumer that is briefly behind
// slows the writer down, until ctx ends, and loses no rows.
func (b *Broker) NewOutputWriter(ctx context.Context, mask *mql.Mask, backpressure bool) *OutputWriter {
	return &OutputWriter{registry: b.registry, clock: b.clock, dispatcher: newDispatcher(ctx, b, backpressure), mask: mask}
}

func (w *OutputWriter) refresh() {
	w.isRefreshed = true
	w.now = w.clock.now()
	subs, version, hasChanged := w.registry.listIfChanged(w.version)
	if !hasChanged {
		return
	}
	w.version, w.subs = version, subs
	w.partialWindow, w.isFlagged = wire.Span{}, nil
	w.lacksPartialRow = make([]bool, len(subs))
	queries := make([]*mql.Query, len(subs))
	for i, sub := range subs {
		queries[i] = sub.query
	}
	w.matcher = mql.NewIndex(queries).NewMatcher(w.mask, w.matcher)
}

// Write adds one row, which the next Flush delivers. The row must be what [wire.AppendRow] returned for metadata.
// Write fails if it is not a JSON object. No query removes a marker or a row's metadata.
func (w *OutputWriter) Write(row []byte, metadata wire.RowMetadata) error {
	if !w.isRefreshed {
		w.refresh()
	}
	if len(w.subs) == 0 {
		return nil
	}
	if metadata.Marker {
		w.evaluatedCount++
		row = w.rows.store(row)
		for _, sub := range w.subs {
			w.dispatcher.addRow(sub.handle, row, metadata)
		}
		return nil
	}
	matches, err := w.matcher.Match(row, w.now)
	if err == nil {
		w.evaluatedCount++
	}
	if metadata.Window != (wire.Span{}) && (metadata.Partial || err != nil) {
		w.trackPartialWindow(metadata.Window, matches)
	} else if metadata.Partial {
		w.trackPartialRow(matches)
	}
	if len(matches) == 0 {
		return err
	}
	if projected := w.matcher.Project(matches); projected == nil {
		for _, i := range matches {
			w.subs[i].stats.add(&wire.StatsDelta{Matched: 1, Empty: 1})
		}
	} else {
		if metadata.Partial {
			projected = w.matcher.Event() // see [dispatcher.project]
		}
		projected = w.rows.store(projected)
		for _, i := range matches {
			w.dispatcher.addRow(w.subs[i].handle, projected, metadata)
		}
	}
	if len(w.rows) >= wire.BatchBytes {
		w.Flush()
	}
	return nil
}

// trackPartialWindow records which subscriptions get a partial row of window. The complete row might have matched
// the other queries, so those need a marker.
func (w *OutputWriter) trackPartialWindow(window wire.Span, matches []int32) {
	if window != w.partialWindow {
		w.addMissingMarkers()
		w.partialWindow = window
		w.isFlagged = make([]bool, len(w.subs))
	}
	for i, query := range matches {
		w.isFlagged[query] = w.isFlagged[query] || w.matcher.Project(matches[i:i+1]) != nil
	}
}

// trackPartialRow records which subscriptions do not get the current partial row, which has no time window.
func (w *OutputWriter) trackPartialRow(matches []int32) {
	isSent := make([]bool, len(w.subs))
	for i, query := range matches {
		isSent[query] = w.matcher.Project(matches[i:i+1]) != nil
	}
	for i := range isSent {
		w.lacksPartialRow[i] = w.lacksPartialRow[i] || !isSent[i]
	}
}

func (w *OutputWriter) addMarker(sub *subscription, window wire.Span) {
	w.dispatcher.addRow(sub.handle, w.rows.store(wire.AppendMarker(nil, window)), wire.MarkerMetadata(window))
}

func (w *OutputWriter) addMissingMarkers() {
	for i, isFlagged := range w.isFlagged {
		if !isFlagged {
			w.isFlagged[i] = true
			w.addMarker(w.subs[i], w.partialWindow)
		}
	}
}

// Flush delivers the rows that have been written.
func (w *OutputWriter) Flush() {
	if w.evaluatedCount > 0 {
		for i, sub := range w.subs {
			sampledOutCount := w.matcher.SampledOut(i)
			delta := wire.StatsDelta{Evaluated: w.evaluatedCount, Matched: sampledOutCount, SampledOut: sampledOutCount}
			sub.stats.addWithFieldTypes(delta, w.matcher, i)
		}
		w.evaluatedCount = 0
		reportSkipped(w.registry, w.matcher, w.subs, w.now)
		w.matcher.ResetStats()
	}
	w.addMissingMarkers()
	for i, lacksRow := range w.lacksPartialRow {
		if lacksRow {
			w.addMarker(w.subs[i], wire.Span{})
		}
	}
	clear(w.lacksPartialRow)
	w.dispatcher.dispatchRows()
	w.rows.reset()
	w.isRefreshed = false
}

// ReportLoss reports a loss in the job to every subscription.
func (w *OutputWriter) ReportLoss(loss wire.Loss) {
	w.Flush()
	w.refresh()
	loss.From = w.now
	for _, sub := range w.subs {
		w.registry.reportLoss(sub.handle, loss)
	}
	w.isRefreshed = false
}
