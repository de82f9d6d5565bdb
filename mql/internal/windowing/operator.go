// Package windowing routes the input of a query to its windows, and emits each window's rows when it closes.
//
// Package window decides when a time window closes. This package adds what is particular to MQL: count windows, rows
// for empty windows, the flagging of windows that a loss overlaps, and partial results.
package windowing

import (
	"github.com/mantid-io/mantid/internal/window"
	"github.com/mantid-io/mantid/mql/internal/expr"
	"github.com/mantid-io/mantid/mql/internal/output"
	"github.com/mantid-io/mantid/mql/internal/plan"
	"github.com/mantid-io/mantid/mql/internal/state"
	"github.com/mantid-io/mantid/mql/internal/summary"
)

// paneBytes is charged for an empty pane.
const paneBytes = 512

// pane is the state of one window, of the sliding windows that share it, or of all input.
type pane = window.Pane[paneState]

type paneState struct {
	output.Batch
	// eventCount is maintained only without time windows.
	eventCount int64
	// partialThrough marks the pane's windows that start at or before it as partial.
	partialThrough int64
}

// Config is what an [Operator] is made of.
type Config struct {
	Query *plan.Query
	Pool  *state.Pool
	Env   *expr.Env
	// Summarizer is nil unless the query is a summary.
	Summarizer *summary.Summarizer
	Writer     *output.Writer
	// HasEventTime is set if events have times. Otherwise all input is in one time window.
	HasEventTime bool
	// IsInTimeOrder is set if events arrive in order of time.
	IsInTimeOrder bool
	// EmitsCandidates and EmitsMarkers are as mql.Options documents them.
	EmitsCandidates, EmitsMarkers bool
}

// Operator holds the open windows of one evaluator.
type Operator struct {
	Config
	// isTimed is set if there are time windows. Otherwise set has at most one pane, whose range is zero.
	isTimed bool
	set     window.Set[paneState]
	// current is the last pane that took input, or nil.
	current  *pane
	combiner summary.Combiner
	losses   lossList
	// Windows that start from nextEmptyStart to maxSeenTime have a row or a marker even if they are empty.
	// nextEmptyStart is NoTime until the input covers some time.
	nextEmptyStart, maxSeenTime int64
	// skipBefore is the time before which the windows that start emit nothing.
	skipBefore int64
	lateCount  int64
	counted    countWindowLosses
}

// NewOperator returns an operator with no open window. It adds the memory that closing a window needs to what the
// summarizer charges for a group, so that a window that has reached the limit can still emit its rows.
func NewOperator(config Config) *Operator {
	q := config.Query
	o := &Operator{Config: config, nextEmptyStart: window.NoTime, skipBefore: window.NoTime}
	o.counted = countWindowLosses{lostUntil: window.NoTime, unmarkedUntil: window.NoTime}
	o.isTimed = q.Window.Size > 0 && config.HasEventTime
	hasState := q.IsSummary || len(q.OrderBy) > 0 && !config.EmitsCandidates
	o.set = window.NewSet[paneState](q.Window.Spec, o.isTimed && hasState)
	if q.IsSummary {
		o.Summarizer.GroupBytes += output.EstimateSortBytes(q)
		if o.set.SharesPanes() {
			o.Summarizer.GroupBytes += summary.CombineBytes
		}
	}
	return o
}

// IsTimed reports whether the input is divided into time windows.
func (o *Operator) IsTimed() bool { return o.isTimed }

// LateCount returns the number of events that arrived after one of their windows had closed.
func (o *Operator) LateCount() int64 { return o.lateCount }

// Input is the current event of the environment, prepared for its windows.
type Input struct {
	Time int64
	// GroupKey is set for a summary, and Row for any other query.
	GroupKey, Row []byte
	// IsPartial is set if the event is a partial row of another query.
	IsPartial bool
}

// Add adds input to each of its open windows.
func (o *Operator) Add(input *Input) {
	if !o.isTimed {
		p := o.openPane(window.Range{})
		o.addToPane(p, input)
		p.State.eventCount++
		p.State.IsPartial = p.State.IsPartial || input.Time < o.counted.lostUntil
		if p.State.eventCount == o.Query.Window.Count {
			o.counted.recordClose(input.Time, p.State.IsPartial)
			o.set.TakePanes()
			o.emitWindow(p, nil)
		}
		return
	}
	windows := o.set.Assign(input.Time)
	if o.set.IsLate(windows) {
		o.lateCount++
	}
	for r := o.set.FirstPane(windows); r.LastStart <= windows.LastStart; r = o.set.NextPane(r) {
		if p := o.openPane(r); p != nil {
			o.addToPane(p, input)
		} else {
			o.Pool.RefusedCount++
		}
	}
}

func (o *Operator) addToPane(p *pane, input *Input) {
	batch := &p.State.Batch
	batch.IsPartial = batch.IsPartial || input.IsPartial
	if batch.Table != nil {
		batch.Table.Add(input.GroupKey, o.Env)
	} else {
		o.Writer.WriteRow(batch, "", input.Row, o.Env)
	}
}

// EmitUnchanged emits row, for a query that has no window and no order.
func (o *Operator) EmitUnchanged(row []byte) {
	o.Writer.EmitRow(&o.openPane(window.Range{}).State.Batch, "", row)
}

// openPane returns the pane of windows, and opens it if necessary. It returns nil if that would exceed the memory
// limit.
func (o *Operator) openPane(windows window.Range) *pane {
	if o.current != nil && o.current.Range == windows {
		return o.current
	}
	p := o.set.Find(windows)
	if p == nil {
		if o.isTimed && o.Pool.UsedBytes > o.Pool.MaxBytes+window.MaxOverlap*paneBytes {
			o.MarkIncomplete(windows.LastStart, windows.LastStart)
			return nil
		}
		p = o.set.Insert(windows, o.newPaneState(windows.LastStart))
	}
	if o.set.SharesPanes() && !o.IsInTimeOrder {
		o.Pool.Sequence++
	}
	o.current = p
	return p
}

// newPaneState returns the state of a pane whose last window begins at start, and charges for it.
func (o *Operator) newPaneState(start int64) paneState {
	s := paneState{IsTimed: o.isTimed, Start: start, End: start + o.set.Size, partialThrough: window.NoTime}
	o.Pool.UsedBytes += paneBytes
	if o.Summarizer != nil {
		s.Table = o.Summarizer.NewTable(o.Pool)
	}
	return s
}

// releasePane releases the memory of a pane that is not in the set.
func (o *Operator) releasePane(p *pane) {
	o.Pool.UsedBytes -= paneBytes + p.State.RowBytes
	if p.State.Table != nil {
		o.Pool.UsedBytes -= p.State.Table.Bytes
	}
	if o.current == p {
		o.current = nil
	}
}

// GroupCount returns the greatest number of groups in an open window. For sliding windows it is an estimate.
func (o *Operator) GroupCount() (maxCount int) {
	for _, p := range o.set.Panes() {
		if table := p.State.Table; table != nil {
			maxCount = max(maxCount, len(table.Keys()), o.combiner.LastGroupCount)
		}
	}
	return maxCount
}
