package live

import (
	"cmp"
	"slices"

	"github.com/mantid-io/mantid/internal/window"
	"github.com/mantid-io/mantid/internal/wire"
)

// maxFlaggedRanges bounds [closedWindows.flagged]. A window whose range has been evicted can get a second marker.
const maxFlaggedRanges = 1024

// closedWindows selects the time windows that need a marker because a loss was reported after they had closed.
type closedWindows struct {
	spec window.Spec
	// The query's closed windows are those that end after startTime, and at or before watermark.
	startTime, watermark int64
	// flagged holds the windows that have a partial row or a marker, as sorted ranges that are not adjacent.
	flagged []window.Range
}

func newClosedWindows(spec window.Spec) *closedWindows {
	return &closedWindows{spec: spec, startTime: window.NoTime, watermark: window.NoTime}
}

// recordPartial records that a partial row or a marker has been written for span, which is one or more windows.
func (c *closedWindows) recordPartial(span wire.Span) {
	added := window.Range{FirstStart: span.From, LastStart: span.To - c.spec.Size}
	first := c.searchFlagged(added.FirstStart - c.spec.Slide)
	end := first
	for ; end < len(c.flagged) && c.flagged[end].FirstStart <= added.LastStart+c.spec.Slide; end++ {
		added.FirstStart = min(added.FirstStart, c.flagged[end].FirstStart)
		added.LastStart = max(added.LastStart, c.flagged[end].LastStart)
	}
	c.flagged = slices.Replace(c.flagged, first, end, added)
	c.flagged = c.flagged[max(len(c.flagged)-maxFlaggedRanges, 0):]
}

// searchFlagged returns the index of the first flagged range whose LastStart is at least start.
func (c *closedWindows) searchFlagged(start int64) int {
	index, _ := slices.BinarySearchFunc(c.flagged, start, func(r window.Range, start int64) int {
		return cmp.Compare(r.LastStart, start)
	})
	return index
}

// takeUnflagged returns the closed windows that overlap the times from from to to, inclusive, and are not flagged. It
// records them as flagged. Past [wire.MaxMarkers], the last one spans the rest.
func (c *closedWindows) takeUnflagged(from, to int64) (windows []wire.Span) {
	if c.startTime == window.NoTime || c.watermark == window.NoTime {
		return nil
	}
	lastStart := min(to, c.watermark-c.spec.Size)
	for start := c.spec.FirstStart(max(from, c.startTime)); start <= lastStart; start += c.spec.Slide {
		if index := c.searchFlagged(start); index < len(c.flagged) && c.flagged[index].FirstStart <= start {
			start = c.flagged[index].LastStart
			continue
		}
		if len(windows) == wire.MaxMarkers {
			windows[len(windows)-1].To = c.spec.LastStart(lastStart) + c.spec.Size
			break
		}
		windows = append(windows, wire.Span{From: start, To: start + c.spec.Size})
	}
	for _, span := range windows {
		c.recordPartial(span)
	}
	return windows
}
