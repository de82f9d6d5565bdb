package windowing

import (
	"math"
	"slices"

	"github.com/mantid-io/mantid/internal/window"
)

// MarkIncomplete records that input with times from from to to, inclusive, may be missing. The open windows that
// overlap that interval become partial.
func (o *Operator) MarkIncomplete(from, to int64) {
	if !o.isTimed {
		// A row that represents one event is complete, and so is a count window that has no event yet.
		q, p := o.Query, o.openPane(window.Range{})
		if (q.IsSummary || len(q.OrderBy) > 0) && (p.State.eventCount > 0 || q.Window.Count == 0) {
			p.State.IsPartial = true
		}
		if o.IsInTimeOrder && o.hasCountWindowState() {
			o.counted.lostUntil = max(o.counted.lostUntil, to)
		}
		return
	}
	// Widening to the start of a tumbling window lets consecutive losses merge into one interval.
	if from > math.MinInt64/2 && o.set.Size == o.set.Slide {
		from = o.set.LastStart(from)
	}
	o.losses.add(from, to)
}

// countWindowLosses relates losses to count windows, which have no time of their own.
type countWindowLosses struct {
	// lostUntil makes a window partial if one of its events has an earlier time.
	lostUntil int64
	// unmarkedUntil is the latest time at which a window has closed as complete since the last marker, or NoTime.
	unmarkedUntil int64
}

func (l *countWindowLosses) recordClose(closeTime int64, isPartial bool) {
	if !isPartial {
		l.unmarkedUntil = max(l.unmarkedUntil, closeTime)
	}
}

// hasCountWindowState reports whether the query has count windows whose rows depend on several events.
func (o *Operator) hasCountWindowState() bool {
	return o.Query.Window.Count > 0 && (o.Query.IsSummary || len(o.Query.OrderBy) > 0)
}

// MarkClosedCountWindows emits a marker if a loss that began at from is flagged in no row: a count window has closed
// as complete since then, or the last one did and no other is open.
func (o *Operator) MarkClosedCountWindows(from int64) {
	if !o.hasCountWindowState() || o.counted.unmarkedUntil == window.NoTime {
		return
	}
	if from <= o.counted.unmarkedUntil || o.openPane(window.Range{}).State.eventCount == 0 {
		o.counted.unmarkedUntil = window.NoTime
		o.Writer.EmitMarker(0, 0)
	}
}

// findPartialThrough returns a time such that the windows of p that start at or before it are partial, or NoTime.
func (o *Operator) findPartialThrough(p *pane) int64 {
	s := &p.State
	if s.IsPartial || s.Table != nil && s.Table.IsPartial {
		return p.LastStart
	}
	through := s.partialThrough
	for _, loss := range o.losses {
		if loss.from < s.End && loss.to >= p.FirstStart {
			through = max(through, min(loss.to, p.LastStart))
		}
	}
	return through
}

// lossList holds the intervals in which input may be missing. Each includes both ends.
type lossList []lossInterval

type lossInterval struct{ from, to int64 }

// add appends an interval, or merges it with the last one if they overlap.
func (l *lossList) add(from, to int64) {
	if count := len(*l); count > 0 {
		if last := &(*l)[count-1]; from <= last.to && to >= last.from {
			*last = lossInterval{min(from, last.from), max(to, last.to)}
			return
		}
	}
	*l = append(*l, lossInterval{from, to})
}

// deleteBefore deletes the intervals that end before t.
func (l *lossList) deleteBefore(t int64) {
	*l = slices.DeleteFunc(*l, func(loss lossInterval) bool { return loss.to < t })
}

// findFirstWindow returns the start of the first window from firstStart on that overlaps a loss, or math.MaxInt64.
func (l *lossList) findFirstWindow(spec window.Spec, firstStart int64) int64 {
	found := int64(math.MaxInt64)
	for _, loss := range *l {
		if start := max(spec.FirstStart(max(loss.from, firstStart)), firstStart); start <= loss.to {
			found = min(found, start)
		}
	}
	return found
}
