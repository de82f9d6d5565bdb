// Package window is the time-window engine of MQL queries and of jobs. It assigns times to tumbling and sliding
// windows, keeps the open panes in order, and closes each window when the watermark reaches its end: see
// [Set.AdvanceWatermark]. What a pane holds, and which rows a closed window emits, is up to the caller.
//
// All times are Unix milliseconds. The package reads no clock.
package window

import "math"

// NoTime is earlier than every time. It is the watermark of a new [Set].
const NoTime = math.MinInt64

// MaxOverlap bounds the number of sliding windows that contain one time.
const MaxOverlap = 600

// Spec describes windows that last Size and start at each multiple of Slide since 1970, so that all processes agree on
// them. A window includes its start and excludes its end. If Slide exceeds Size, there are gaps between windows.
type Spec struct{ Size, Slide int64 }

// Range is the windows that start from FirstStart to LastStart, inclusive. It is empty if FirstStart is the greater.
type Range struct{ FirstStart, LastStart int64 }

// FirstStart returns the start of the first window that ends after t.
func (s Spec) FirstStart(t int64) int64 { return s.LastStart(t-s.Size) + s.Slide }

// LastStart returns the start of the last window that starts at or before t.
func (s Spec) LastStart(t int64) int64 {
	remainder := t % s.Slide
	if remainder < 0 {
		remainder += s.Slide
	}
	return t - remainder
}

// NextStart returns the start of the first window that starts after t.
func (s Spec) NextStart(t int64) int64 { return s.LastStart(t) + s.Slide }

// Assign returns the windows that contain t.
func (s Spec) Assign(t int64) Range { return Range{s.FirstStart(t), s.LastStart(t)} }

// Overlaps reports whether a time can be in more than one window.
func (s Spec) Overlaps() bool { return s.Size > s.Slide }

// PaneSize returns the length of the longest equal intervals inside which no window starts or ends.
func (s Spec) PaneSize() int64 {
	size, remainder := s.Size, s.Slide
	for remainder != 0 {
		size, remainder = remainder, size%remainder
	}
	return size
}

// PaneEnd returns the first multiple of PaneSize that is after t.
func (s Spec) PaneEnd(t int64) int64 {
	size := s.PaneSize()
	return Spec{size, size}.NextStart(t)
}
