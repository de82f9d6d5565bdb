package mql

import (
	"time"

	"github.com/mantid-io/mantid/internal/window"
)

// AdvanceWatermark declares that no further event has a time before watermark. It closes the windows that end at or
// before watermark, and emits their rows.
func (ev *Evaluator) AdvanceWatermark(watermark int64) {
	if ev.joiner != nil {
		ev.joiner.AdvanceWatermark(watermark)
	}
	ev.windows.AdvanceWatermark(watermark)
}

// deriveWatermark advances the watermark of an evaluator with a time field, as [Options.Lateness] describes.
func (ev *Evaluator) deriveWatermark(eventTime int64) {
	const maxUnorderedBytes = 32 << 20
	if ev.options.Lateness > 0 {
		ev.AdvanceWatermark(eventTime - ev.options.Lateness.Milliseconds())
	} else if ev.pool.UsedBytes > min(maxUnorderedBytes, ev.pool.MaxBytes/2) {
		ev.AdvanceWatermark(eventTime - time.Minute.Milliseconds())
	}
}

// SetStartTime declares that the input of a live query starts at startTime. Windows that started earlier are partial.
func (ev *Evaluator) SetStartTime(startTime int64) {
	if ev.windows.IsTimed() {
		ev.windows.CoverTime(startTime)
		ev.MarkIncomplete(window.NoTime, startTime-1)
	}
}

// MarkIncomplete declares that input with times from from to to, inclusive, may be missing. The rows of the open
// windows that overlap that interval are flagged as partial.
func (ev *Evaluator) MarkIncomplete(from, to int64) { ev.windows.MarkIncomplete(from, to) }

// MarkClosedCountWindows emits a marker if input from the time from on may be missing from count windows that have
// closed as complete. Call it after [Evaluator.MarkIncomplete], which flags only the others.
func (ev *Evaluator) MarkClosedCountWindows(from int64) { ev.windows.MarkClosedCountWindows(from) }

// EnableEmptyWindows makes this evaluator responsible for all windows from its current watermark on, so that it emits
// rows for those that stay empty.
func (ev *Evaluator) EnableEmptyWindows() { ev.windows.CoverWatermark() }

// SkipWindowsBefore discards the rows of the windows that start before t.
func (ev *Evaluator) SkipWindowsBefore(t int64) { ev.windows.SkipWindowsBefore(t) }
