package engine

import (
	"maps"
	"slices"

	"github.com/mantid-io/mantid/internal/wire"
)

// outageMarkerMillis is the interval between the markers of a job with only count windows, while its output is missing.
const outageMarkerMillis = 5000

// markerSelector decides which windows get a marker: a row that says only that its window is partial. There are three
// cases in which no result can carry that flag.
//
//   - A worker has failed, and its rows are lost. Its peers may have emitted theirs for the window already.
//   - A record has arrived after its window closed.
//   - A filter has removed a partial window's rows, or all its events were lost. This marker is written when the window
//     closes, so that a downstream job gets it when it would have got the rows.
type markerSelector struct {
	windows         Windows
	hasCountWindows bool
	// Count windows get their next marker for missing output at nextOutageMarkerTime, if hasUnmarkedOutage is set.
	nextOutageMarkerTime int64
	hasUnmarkedOutage    bool
	// markedStarts spans the starts of the windows that were last marked for missing output.
	markedStarts wire.Span
	// markedLate holds the windows that were last marked for a late record.
	markedLate []wire.Span
	// flaggedWindows holds the open windows of which a partial row has been written.
	flaggedWindows map[wire.Span]bool
}

func newMarkerSelector(pipeline *Pipeline) markerSelector {
	return markerSelector{
		windows: pipeline.Windows, hasCountWindows: pipeline.HasCountWindows, flaggedWindows: map[wire.Span]bool{},
	}
}

// recordRow records that a row has been written. A partial row with no time window replaces no marker, since each key
// has its own count windows.
func (s *markerSelector) recordRow(metadata wire.RowMetadata) {
	if metadata.Partial && !metadata.Marker && metadata.Window != (wire.Span{}) {
		s.flaggedWindows[metadata.Window] = true
	}
}

// takeDueWindows returns the windows that need a marker at watermark, and removes them from report. A job without
// windows forwards the markers of the jobs that it reads.
func (s *markerSelector) takeDueWindows(report *lossReport, watermark int64, isDraining bool) []wire.Span {
	due := report.upstreamMarkers
	if s.windows.Size != 0 {
		due, s.markedStarts = s.windows.listUnmarked(report.missing, s.markedStarts)
		due = append(due, s.deduplicateLate(report.lateWindows)...)
	} else if s.hasCountWindows {
		s.hasUnmarkedOutage = s.hasUnmarkedOutage || report.missing != wire.Span{}
		now := max(report.missing.To, watermark)
		if s.hasUnmarkedOutage && (now >= s.nextOutageMarkerTime || isDraining) {
			s.hasUnmarkedOutage, s.nextOutageMarkerTime = false, now+outageMarkerMillis
			report.partialWindows.AddMarker(wire.Span{})
		}
	}
	report.missing, report.upstreamMarkers, report.lateWindows = wire.Span{}, nil, nil

	isClosed := func(window wire.Span) bool { return window.To <= watermark || isDraining || s.windows.Size == 0 }
	var open wire.WindowSet
	for _, window := range report.partialWindows {
		if !isClosed(window) {
			open = append(open, window)
		} else if !s.flaggedWindows[window] && !slices.Contains(due, window) {
			due = append(due, window)
		}
	}
	report.partialWindows = open
	if !isDraining { // a draining task may report a window again
		maps.DeleteFunc(s.flaggedWindows, func(window wire.Span, _ bool) bool { return isClosed(window) })
	}
	return due
}

// deduplicateLate returns those of late that have not been marked recently.
func (s *markerSelector) deduplicateLate(late []wire.Span) (windows []wire.Span) {
	for _, window := range late {
		if !slices.Contains(s.markedLate, window) {
			windows = append(windows, window)
		}
	}
	s.markedLate = append(s.markedLate, windows...)
	s.markedLate = slices.Delete(s.markedLate, 0, max(len(s.markedLate)-wire.MaxMarkers, 0))
	return windows
}
