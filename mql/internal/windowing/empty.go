package windowing

import "github.com/mantid-io/mantid/internal/window"

const (
	// maxEmptyWindows bounds the rows for one gap in the input. A longer gap has one row that spans it.
	maxEmptyWindows = 10_000
	// maxMarkers bounds the markers for one gap in the input. The last one spans the rest.
	maxMarkers = 1000
)

// CoverTime records that the input includes time t, whether or not an event matched then. From then on, empty windows
// are emitted too. It requires time windows.
func (o *Operator) CoverTime(t int64) {
	firstStart := o.set.FirstStart(max(t, o.set.Watermark()))
	if o.nextEmptyStart == window.NoTime {
		o.nextEmptyStart, o.maxSeenTime = firstStart, t
	}
	o.nextEmptyStart, o.maxSeenTime = min(o.nextEmptyStart, firstStart), max(o.maxSeenTime, t)
}

// CoverWatermark is CoverTime for the watermark, unless there is none or the input already covers some time.
func (o *Operator) CoverWatermark() {
	if o.nextEmptyStart == window.NoTime && o.set.Watermark() != window.NoTime {
		o.CoverTime(o.set.Watermark())
	}
}

// emitEmptyWindows handles the windows that start at or before lastStart and have no pane. It emits a row for each if
// the query is a summary with no group by, and otherwise their markers.
func (o *Operator) emitEmptyWindows(lastStart int64) {
	if o.nextEmptyStart == window.NoTime || o.nextEmptyStart > lastStart {
		return
	}
	spec, firstStart := o.set.Spec, o.findFirstEmptyStart()
	switch {
	case !o.Query.IsSummary || len(o.Query.GroupBy) > 0:
		o.emitMarkers(firstStart, lastStart)
	case (lastStart-firstStart)/spec.Slide < maxEmptyWindows:
		for start := firstStart; start <= lastStart; start += spec.Slide {
			o.emitWindow(o.newWindow(start), nil)
		}
	default:
		gap := o.newWindow(firstStart)
		gap.State.End = spec.LastStart(lastStart) + spec.Size
		o.emitWindow(gap, nil)
	}
	o.nextEmptyStart = spec.NextStart(lastStart)
}

// findFirstEmptyStart returns the start of the first window that may still be emitted as an empty one.
func (o *Operator) findFirstEmptyStart() int64 {
	if o.nextEmptyStart < o.skipBefore {
		return o.set.NextStart(o.skipBefore - 1)
	}
	return o.nextEmptyStart
}

// emitMarkers emits a marker for each window that starts from firstStart to lastStart and overlaps a loss. None of them
// has a pane.
func (o *Operator) emitMarkers(firstStart, lastStart int64) {
	if !o.EmitsMarkers {
		return
	}
	spec := o.set.Spec
	for count, start := 1, o.losses.findFirstWindow(spec, firstStart); start <= lastStart; count++ {
		if count == maxMarkers {
			o.Writer.EmitMarker(start, spec.LastStart(lastStart)+spec.Size)
			return
		}
		o.Writer.EmitMarker(start, start+spec.Size)
		start = o.losses.findFirstWindow(spec, start+spec.Slide)
	}
}
