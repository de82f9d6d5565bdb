package windowing

import (
	"github.com/mantid-io/mantid/internal/window"
	"github.com/mantid-io/mantid/mql/internal/expr"
	"github.com/mantid-io/mantid/mql/internal/output"
	"github.com/mantid-io/mantid/mql/internal/summary"
)

// AdvanceWatermark closes the time windows that end at or before watermark, and emits their rows.
func (o *Operator) AdvanceWatermark(watermark int64) {
	if !o.isTimed || watermark <= o.set.Watermark() {
		return
	}
	o.set.AdvanceWatermark(watermark, o.emitInOrder)
	lastClosedStart := watermark - o.set.Size
	o.emitEmptyWindows(lastClosedStart)
	o.losses.deleteBefore(lastClosedStart)
}

// CloseAll closes every window, because the input has ended.
func (o *Operator) CloseAll() {
	if !o.isTimed {
		if p := o.openPane(window.Range{}); p.State.eventCount > 0 || o.Query.Window.Count == 0 {
			o.set.TakePanes()
			o.emitWindow(p, nil)
		}
		return
	}
	if panes := o.set.Panes(); len(panes) > 0 {
		lastStart := panes[len(panes)-1].LastStart
		o.set.CloseThrough(lastStart, o.emitInOrder)
		o.emitEmptyWindows(lastStart)
	}
	o.emitEmptyWindows(o.maxSeenTime)
	if o.nextEmptyStart != window.NoTime { // the input ends inside these windows
		o.emitMarkers(o.findFirstEmptyStart(), o.set.Watermark())
	}
}

// Flush emits what the open windows hold, and lets later input open them again.
func (o *Operator) Flush() {
	if o.isTimed {
		o.set.Flush(o.emitClosedWindow)
		return
	}
	for _, p := range o.set.TakePanes() {
		o.emitWindow(p, nil)
	}
}

// SkipWindowsBefore discards the rows of the windows that start before t.
func (o *Operator) SkipWindowsBefore(t int64) { o.skipBefore = t }

// emitInOrder emits the empty windows that precede a closed window, and then that window.
func (o *Operator) emitInOrder(start int64, panes []*pane) {
	o.emitEmptyWindows(start - 1)
	o.emitClosedWindow(start, panes)
	o.nextEmptyStart = max(o.nextEmptyStart, start+o.set.Slide)
}

// emitClosedWindow emits the window that begins at start, and releases the panes that have no later window.
func (o *Operator) emitClosedWindow(start int64, panes []*pane) {
	if len(panes) == 1 && panes[0].FirstStart == panes[0].LastStart {
		o.emitWindow(panes[0], nil)
		return
	}
	o.emitWindow(o.newWindow(start), panes)
	for _, p := range panes {
		if p.LastStart == start {
			o.releasePane(p)
		}
	}
}

// newWindow returns an empty pane for the one window that begins at start. It is not in the set.
func (o *Operator) newWindow(start int64) *pane {
	return &pane{FirstStart: start, LastStart: start, State: o.newPaneState(start)}
}

// emitWindow emits the rows of the window w, and releases it. If there are sharedPanes, w is new and they hold its
// state.
func (o *Operator) emitWindow(w *pane, sharedPanes []*pane) {
	defer o.releasePane(w)
	batch := &w.State.Batch
	if batch.IsTimed && batch.Start < o.skipBefore {
		return
	}
	batch.IsPartial = o.findPartialThrough(w) >= batch.Start
	var tables []summary.PaneTable
	for _, p := range sharedPanes {
		batch.IsPartial = batch.IsPartial || p.State.IsPartial || p.State.partialThrough >= batch.Start
		batch.Rows = append(batch.Rows, p.State.Rows...)
		if table := p.State.Table; table != nil {
			batch.IsPartial = batch.IsPartial || table.IsPartial
			batch.PaneBytes += table.Bytes
			tables = append(tables, summary.PaneTable{Table: table, IsExpiring: p.LastStart <= batch.Start})
		}
	}
	if tables != nil {
		o.combiner.Combine(tables, windowSink{o.Writer, batch, o.Env})
	}
	if batch.Table != nil && (tables == nil || o.combiner.LastGroupCount == 0) {
		o.Writer.WriteGroups(batch, o.Env)
	}
	o.Writer.EmitSorted(batch)
	switch {
	case !o.EmitsMarkers || !batch.NeedsMarker():
	case batch.IsTimed:
		o.Writer.EmitMarker(batch.Start, batch.End)
	default:
		o.Writer.EmitMarker(0, 0)
	}
	o.Writer.ReleaseBuffers(o.Env)
}

// windowSink is the [summary.GroupSink] that writes combined groups as the rows of batch.
type windowSink struct {
	writer *output.Writer
	batch  *output.Batch
	env    *expr.Env
}

func (s windowSink) Done() bool { return s.writer.Done() }

func (s windowSink) WriteGroup(table *summary.Table, isPartial bool) {
	s.batch.IsPartial = s.batch.IsPartial || isPartial
	s.writer.WriteGroup(s.batch, table, 0, s.env)
}
