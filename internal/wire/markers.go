package wire

import "slices"

// MaxMarkers bounds the markers that are queued for one consumer.
const MaxMarkers = 1000

// WindowSet holds the distinct windows for which a consumer must still get a marker. Past [MaxMarkers], the last one
// grows to cover the rest.
type WindowSet []Span

// Add adds a window. It ignores the zero Span.
func (s *WindowSet) Add(window Span) {
	if window != (Span{}) {
		s.AddMarker(window)
	}
}

// AddMarker adds the window of a marker, which is the zero Span if the marker has no time window.
func (s *WindowSet) AddMarker(window Span) {
	windows := *s
	switch last := len(windows) - 1; {
	case last >= 0 && windows[last] == window || slices.Contains(windows, window):
	case window == Span{}: // not last, where a union would replace it
		*s = slices.Insert(windows, 0, window)
	case len(windows) >= MaxMarkers:
		windows[last] = windows[last].Union(window)
	default:
		*s = append(*s, window)
	}
}

// AddAll calls AddMarker for each of windows.
func (s *WindowSet) AddAll(windows []Span) {
	for _, window := range windows {
		s.AddMarker(window)
	}
}
