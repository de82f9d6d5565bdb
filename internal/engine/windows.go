package engine

import (
	"github.com/mantid-io/mantid/internal/window"
	"github.com/mantid-io/mantid/internal/wire"
)

// Windows describes a job's last time window, in milliseconds. It is zero if the job has none.
type Windows struct{ Size, Slide int64 }

// firstStart returns the start of the earliest window that ends after t.
func (w Windows) firstStart(t int64) int64 { return window.Spec(w).FirstStart(t) }

// list returns the windows that end after from and start by lastStart. Past [wire.MaxMarkers], the last one spans the
// rest.
func (w Windows) list(from, lastStart int64) (windows []wire.Span) {
	for start := w.firstStart(from); start <= lastStart; start += w.Slide {
		if len(windows) == wire.MaxMarkers {
			windows[len(windows)-1].To = start + (lastStart-start)/w.Slide*w.Slide + w.Size
			break
		}
		windows = append(windows, wire.Span{From: start, To: start + w.Size})
	}
	return windows
}

// listUnmarked returns the windows that overlap missing and do not start in markedStarts, and the new markedStarts.
// Past [wire.MaxMarkers], the last window spans the rest.
func (w Windows) listUnmarked(missing, markedStarts wire.Span) (windows []wire.Span, _ wire.Span) {
	if w.Size == 0 || missing == (wire.Span{}) {
		return nil, markedStarts
	}
	firstStart := w.firstStart(missing.From)
	for start := firstStart; start <= missing.To; start += w.Slide {
		if start >= markedStarts.From && start <= markedStarts.To {
			start += (markedStarts.To - start) / w.Slide * w.Slide
			continue
		}
		if len(windows) == wire.MaxMarkers {
			windows[len(windows)-1].To = start + (missing.To-start)/w.Slide*w.Slide + w.Size
			break
		}
		windows = append(windows, wire.Span{From: start, To: start + w.Size})
	}
	if firstStart > markedStarts.To+w.Slide {
		markedStarts = wire.Span{}
	} else if missing.To < markedStarts.From-w.Slide {
		return windows, markedStarts // a union would include the unmarked windows in between
	}
	return windows, markedStarts.Union(wire.Span{From: firstStart, To: missing.To})
}
