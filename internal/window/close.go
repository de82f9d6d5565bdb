package window

import "math"

// AdvanceWatermark raises the watermark, and closes the windows that end at or before it, in order. It calls onClose
// for each of them that has a pane. It does nothing unless watermark exceeds the current one.
func (s *Set[S]) AdvanceWatermark(watermark int64, onClose CloseFunc[S]) {
	if watermark <= s.watermark {
		return
	}
	s.watermark = watermark
	s.CloseThrough(max(watermark, NoTime+s.Size)-s.Size, onClose)
}

// IsDue reports whether advancing to watermark would close a window that has a pane.
func (s *Set[S]) IsDue(watermark int64) bool {
	return len(s.panes) > 0 && s.findNextWindow()+s.Size <= watermark
}

// CloseThrough closes the windows that start at or before lastStart, in order, whatever the watermark.
func (s *Set[S]) CloseThrough(lastStart int64, onClose CloseFunc[S]) {
	for len(s.panes) > 0 {
		start := s.findNextWindow()
		if start > lastStart {
			break
		}
		onClose(start, s.closeWindow(start))
	}
	s.closedThrough = max(s.closedThrough, lastStart)
}

// Flush calls onClose for every window that has a pane, and empties the set. Later values may open those windows again.
func (s *Set[S]) Flush(onClose CloseFunc[S]) {
	closedThrough := s.closedThrough
	s.CloseThrough(math.MaxInt64, onClose)
	s.closedThrough = closedThrough
}

// findNextWindow returns the start of the first open window that has a pane. The set must not be empty.
func (s *Set[S]) findNextWindow() int64 {
	start := s.FirstOpenStart(s.panes[0])
	// A later pane can have an earlier window only if the first came by state transfer, without its closed windows.
	for _, pane := range s.panes[1:] {
		if pane.LastStart >= start+s.Size || start <= s.closedThrough+s.Slide {
			break
		}
		start = min(start, s.FirstOpenStart(pane))
	}
	return start
}

// closeWindow closes the window that findNextWindow returned, and returns its panes. It removes those that belong to no
// later window.
func (s *Set[S]) closeWindow(start int64) (panes []*Pane[S]) {
	for _, pane := range s.panes {
		if pane.LastStart >= start+s.Size && len(panes) > 0 {
			break
		}
		if pane.FirstStart <= start {
			panes = append(panes, pane)
		}
	}
	for len(s.panes) > 0 && s.panes[0].LastStart <= start {
		s.panes[0], s.panes = nil, s.panes[1:]
	}
	s.closedThrough = start
	return panes
}
