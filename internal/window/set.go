package window

import (
	"cmp"
	"slices"
)

// Pane holds the state that is common to a range of windows.
type Pane[S any] struct {
	// Range never changes, so some of its windows may have closed: see [Set.FirstOpenStart].
	Range
	State S
}

// Set holds the open panes of one operator, and its watermark.
//
// To add a value, the caller visits the panes of the windows that contain its time:
//
//	windows := set.Assign(t)
//	for r := set.FirstPane(windows); r.LastStart <= windows.LastStart; r = set.NextPane(r) {
//		pane := set.Find(r) // or Insert, if that is nil
//	}
//
// This is not an iterator, so that the path of each event has no indirect call.
type Set[S any] struct {
	Spec
	sharesPanes bool
	panes       []*Pane[S] // sorted by LastStart, and then by FirstStart
	watermark   int64
	// closedThrough is a time such that every window that starts at or before it has been closed.
	closedThrough int64
}

// CloseFunc receives the start of a window that has closed, and its panes in order of time. A pane whose LastStart
// equals start has left the set. The others belong to later windows too.
type CloseFunc[S any] func(start int64, panes []*Pane[S])

// NewSet returns an empty set. If sharePanes is set and the windows overlap, a value is added to one pane, which all
// its windows share. Otherwise each window has a pane of its own.
func NewSet[S any](spec Spec, sharePanes bool) Set[S] {
	return Set[S]{Spec: spec, sharesPanes: sharePanes && spec.Overlaps(), watermark: NoTime, closedThrough: NoTime}
}

// SharesPanes reports whether a pane may belong to several windows.
func (s *Set[S]) SharesPanes() bool { return s.sharesPanes }

// Watermark returns the time by which every closed window ends, and no open one does.
func (s *Set[S]) Watermark() int64 { return s.watermark }

// Panes returns the open panes in order of time. The slice is valid until the set changes.
func (s *Set[S]) Panes() []*Pane[S] { return s.panes }

// IsClosed reports whether the watermark has reached the end of the window that begins at start.
func (s *Set[S]) IsClosed(start int64) bool { return start+s.Size <= s.watermark }

// IsLate reports whether any of windows has closed.
func (s *Set[S]) IsLate(windows Range) bool {
	return windows.FirstStart <= windows.LastStart && windows.FirstStart+s.Size <= s.watermark
}

// FirstPane returns the range of the first pane that has an open one of windows. If there is no such pane, the result
// starts after windows.LastStart.
func (s *Set[S]) FirstPane(windows Range) Range {
	start := windows.FirstStart
	switch {
	case start > windows.LastStart || windows.LastStart+s.Size <= s.watermark:
		start = windows.LastStart + s.Slide
	case s.sharesPanes:
		return windows
	case start+s.Size <= s.watermark:
		start = s.FirstStart(s.watermark)
	}
	return Range{start, start}
}

// NextPane returns the range of the window that follows pane.
func (s Spec) NextPane(pane Range) Range {
	return Range{pane.LastStart + s.Slide, pane.LastStart + s.Slide}
}

// Find returns the open pane of exactly these windows, or nil.
func (s *Set[S]) Find(windows Range) *Pane[S] {
	if count := len(s.panes); count > 0 && s.panes[count-1].Range == windows {
		return s.panes[count-1]
	}
	if index, found := s.search(windows); found {
		return s.panes[index]
	}
	return nil
}

// Insert opens a pane for windows. [Set.Find] must have returned nil for them.
func (s *Set[S]) Insert(windows Range, state S) *Pane[S] {
	pane := &Pane[S]{windows, state}
	index, _ := s.search(windows)
	s.panes = slices.Insert(s.panes, index, pane)
	return pane
}

func (s *Set[S]) search(windows Range) (index int, found bool) {
	return slices.BinarySearchFunc(s.panes, windows, func(pane *Pane[S], windows Range) int {
		return cmp.Or(cmp.Compare(pane.LastStart, windows.LastStart), cmp.Compare(pane.FirstStart, windows.FirstStart))
	})
}

// TakePanes removes and returns all panes, without closing their windows.
func (s *Set[S]) TakePanes() []*Pane[S] {
	panes := s.panes
	s.panes = nil
	return panes
}

// FirstOpenStart returns the start of the first of pane's windows that has not been closed.
func (s *Set[S]) FirstOpenStart(pane *Pane[S]) int64 {
	if pane.FirstStart <= s.closedThrough {
		return min(s.NextStart(s.closedThrough), pane.LastStart)
	}
	return pane.FirstStart
}
