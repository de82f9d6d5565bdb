package builtin

import (
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/window"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

// windowOptions is a [windowOperator]'s position in its plan.
type windowOptions struct {
	route engine.Route
	// takesPartials is set if the input is partial aggregates and not events. emitsCandidates is set if the output is
	// partial aggregates for a later operator to sort and limit, and not rows.
	takesPartials, emitsCandidates bool
}

// windowOperator follows the [readerOperator], and holds windows until they close. Each key group has its own
// evaluator, so that its state can be transferred separately.
type windowOperator struct {
	mqlPlan
	windowOptions
	out engine.Emitter

	groups [engine.KeyGroups]*mql.Evaluator
	// shared accounts for the memory of all groups, and selects the worker's candidates from theirs.
	shared                              *mql.Evaluator
	watermark, lostUntil, emittedBefore int64
	share                               budgetShare
	reportedCounts                      mql.Counts
	maskedReportTime                    int64
	// overLimit spans the times of the records that exceeded a limit since the last Advance, or is zero.
	overLimit wire.Span
	// These are the event count of the open count window, and the time of its first event.
	pendingCount, firstPendingTime int64
	id                             []byte
	metadata                       wire.RowMetadata // of the upstream job's row that is being processed

	// With the Single route, events are buffered until hasState: the previous owner has transferred its history.
	history            historyState
	hasSeenFailure     bool
	hasState, hasInput bool
	buffered           []engine.Record
	bufferedBytes      int
}

func (o *windowOperator) getEvaluator(g int) *mql.Evaluator {
	if o.shared == nil {
		o.shared = o.newEvaluator(nil, true, func(chunk []byte) { o.emitCandidate(o.shared.RowInfo(), chunk) })
	}
	if o.groups[g] == nil {
		var ev *mql.Evaluator
		ev = o.newEvaluator(o.shared, o.emitsCandidates, func(row []byte) { o.emitRow(ev.RowInfo(), row) })
		ev.SkipWindowsBefore(o.emittedBefore)
		if o.lostUntil != engine.NoTime && o.shape.Size > 0 {
			ev.MarkIncomplete(math.MinInt64, o.lostUntil)
		}
		ev.AdvanceWatermark(o.watermark)
		o.groups[g] = ev
	}
	return o.groups[g]
}

// emitCandidate passes a group's state to the operator that sorts. That operator may be in this worker, so state in
// transit is no longer charged here; otherwise a window that fills the limit would leave it no memory.
func (o *windowOperator) emitCandidate(origin mql.RowInfo, chunk []byte) {
	o.share.setUsedBytes(max(o.shared.UsedBytes()-origin.StateBytes, 0))
	o.out.Emit(&engine.Record{Time: origin.End - 1, Data: chunk})
}

func (o *windowOperator) emitRow(origin mql.RowInfo, row []byte) {
	if origin.Marker {
		o.out.MarkWindow(wire.Span{From: origin.Start, To: origin.End})
		return
	}
	if o.emitsCandidates && !o.shape.Limited { // all are needed, and collecting them here would store them twice
		o.emitCandidate(origin, row)
		return
	}
	if o.emitsCandidates {
		_ = o.shared.MergePartial(row) // this process has just encoded it
		return
	}
	r := engine.Record{Time: max(o.watermark, o.firstPendingTime), Metadata: o.metadata, Data: row}
	r.Metadata.Partial = r.Metadata.Partial || origin.Partial
	if origin.Timed {
		r.Time = origin.End - 1
		r.Metadata.Window = wire.Span{From: origin.Start, To: origin.End}
	}
	if origin.Timed && o.shape.Summary {
		o.id = fmt.Appendf(o.id[:0], "%d-%d/%.12x", origin.Start, origin.End, sha256.Sum256([]byte(origin.Group)))
		r.ID, r.Key = o.id, o.id[len(o.id)-24:]
	}
	o.out.Emit(&r)
}

func (o *windowOperator) Process(r *engine.Record) {
	maxBufferedBytes := min(64<<20, o.maxBytes/2)
	if o.route == engine.Single && !o.takesPartials && !o.hasState && o.bufferedBytes < maxBufferedBytes {
		o.buffered = append(o.buffered, engine.Record{
			Time: r.Time, Key: slices.Clone(r.Key), Metadata: r.Metadata, Data: slices.Clone(r.Data),
		})
		o.bufferedBytes += 128 + r.Size()
		return
	}
	var err error
	ev := o.getEvaluator(r.Group)
	o.syncBudget()
	defer o.syncBudget()
	refused := ev.Counts().Refused
	if o.takesPartials {
		err = ev.MergePartial(r.Data)
	} else {
		if o.pendingCount == 0 || o.shape.Count == 0 {
			o.firstPendingTime = r.Time
		}
		o.pendingCount, o.firstPendingTime = (o.pendingCount+1)%max(o.shape.Count, 1), min(o.firstPendingTime, r.Time)
		o.hasInput = true
		if o.route == engine.Single && o.history == historyAbsent { // the event could wait no longer
			ev.MarkHistoryLost()
		}
		if o.route == engine.Spread || o.shape.Size == 0 && o.shape.Count == 0 {
			o.metadata = r.Metadata
		}
		if r.Metadata.Partial {
			err = ev.AddPartial(string(r.Key), r.Data, r.Time)
		} else {
			err = ev.Add(string(r.Key), r.Data, r.Time)
		}
		o.metadata = wire.RowMetadata{}
	}
	if err != nil {
		o.out.RecordLoss(newInvalidEventLoss(err))
	}
	if o.route == engine.ByGroup && ev.Counts().Refused > refused {
		o.overLimit = o.overLimit.Union(wire.Span{From: r.Time, To: r.Time})
	}
}

// syncBudget publishes this operator's state size, and reads that of the worker's other operators.
func (o *windowOperator) syncBudget() {
	if o.shared != nil {
		o.share.setUsedBytes(o.shared.UsedBytes())
		o.shared.SetExternalBytes(o.share.getOthersBytes())
	}
}

func (o *windowOperator) forEachEvaluator(do func(*mql.Evaluator)) {
	for _, ev := range o.groups {
		if ev != nil {
			do(ev)
		}
	}
}

func (o *windowOperator) Advance(t int64) {
	o.watermark = t
	o.forEachEvaluator(func(ev *mql.Evaluator) {
		// A key group that had no memory for any group has no row to flag, so the rows of all key groups are flagged.
		if o.overLimit != (wire.Span{}) {
			ev.MarkIncomplete(o.overLimit.From, o.overLimit.To)
		}
		ev.AdvanceWatermark(t)
		if o.route == engine.Single {
			ev.EnableEmptyWindows()
		}
		o.syncBudget() // the next operator may need the memory that this key group has freed
	})
	o.overLimit = wire.Span{}
	o.flushCandidates()
}

// flushCandidates emits the worker's candidates, and reports the events that its evaluators have dropped.
func (o *windowOperator) flushCandidates() {
	if o.shared == nil {
		return
	}
	o.shared.Flush()
	o.syncBudget()
	o.reportMaskedFields()
	counts := mql.Counts{Refused: o.shared.Counts().Refused} // all evaluators share this count
	o.forEachEvaluator(func(ev *mql.Evaluator) { counts.Late += ev.Counts().Late })
	if late := counts.Late - o.reportedCounts.Late; late > 0 {
		o.out.RecordLoss(wire.Loss{Reason: wire.Late, Count: late})
	}
	if refused := counts.Refused - o.reportedCounts.Refused; refused > 0 {
		o.out.CountLoss(wire.Loss{Reason: wire.OverLimit, Count: refused}) // the evaluators have flagged the windows
	}
	o.reportedCounts = counts
}

// reportMaskedFields reports the masked fields that make rows partial. It repeats that at intervals, for new consumers.
func (o *windowOperator) reportMaskedFields() {
	const intervalMillis = 5000
	if o.maskedReportTime != 0 && o.watermark < o.maskedReportTime+intervalMillis {
		return
	}
	if names := o.shared.TakeMaskedFields(); len(names) > 0 {
		o.out.CountLoss(wire.MaskedFieldLoss(strings.Join(names, ", "), 0)) // the evaluators have flagged the windows
		o.maskedReportTime = max(o.watermark, 1)
	}
}

func (o *windowOperator) IsWindowDue(t int64) bool {
	s := o.shape
	return s.Size > 0 && o.watermark != engine.NoTime && t > o.watermark &&
		o.findFirstStart(t) > o.findFirstStart(o.watermark)
}

func (o *windowOperator) MarkIncomplete(until int64) int64 {
	o.lostUntil = until
	o.forEachEvaluator(func(ev *mql.Evaluator) { ev.MarkIncomplete(math.MinInt64, until) })
	return until
}

func (o *windowOperator) SkipWindowsBefore(before int64) {
	if before != o.emittedBefore {
		o.emittedBefore = before
		o.forEachEvaluator(func(ev *mql.Evaluator) { ev.SkipWindowsBefore(before) })
	}
}

func (o *windowOperator) Acknowledge(t int64) int64 {
	if len(o.buffered) > 0 {
		return engine.NoTime
	}
	if o.pendingCount > 0 {
		return min(t, o.firstPendingTime)
	}
	if o.shape.Size == 0 || !o.shape.Summary && !o.shape.Ordered {
		return t
	}
	return min(t, o.findFirstStart(t))
}

// findFirstStart returns the start of the query's first time window that ends after t.
func (o *windowOperator) findFirstStart(t int64) int64 {
	return window.Spec{Size: o.shape.Size, Slide: o.shape.Slide}.FirstStart(t)
}

// processBuffered processes the buffered events, and stops buffering.
func (o *windowOperator) processBuffered() {
	o.hasState = true
	for i := range o.buffered {
		o.Process(&o.buffered[i])
	}
	o.buffered, o.bufferedBytes = nil, 0
}

func (o *windowOperator) ExtractState(group int, emit func([]byte)) {
	if group == 0 {
		o.processBuffered()
		o.hasState = false
	}
	ev := o.groups[group]
	if ev == nil {
		return
	}
	err := ev.TakePartials(1, func(_ int, _ int64, chunk []byte) { emit(chunk) })
	if err != nil && o.hasInput && (o.shape.Sequential || o.shape.Ordered) {
		// Buffered events cannot be transferred, so both workers' parts of the open windows are partial.
		o.out.RecordLoss(wire.Loss{
			Reason: wire.StageGone, Detail: "the query moved to another worker", To: time.Now().UnixMilli(),
		})
		ev.MarkIncomplete(math.MinInt64, math.MaxInt64)
		_ = ev.Close() // its emit function returns no error
	}
	if o.route == engine.Single {
		o.extractHistory(ev, emit)
	}
	o.groups[group] = nil
	o.reportedCounts.Late -= ev.Counts().Late
	o.pendingCount = 0
	o.hasInput = false
}

func (o *windowOperator) MergeState(group int, chunk []byte) error {
	if len(chunk) > 0 && chunk[0] == historyTag {
		return o.mergeHistory(o.getEvaluator(group), chunk[1:])
	}
	return o.getEvaluator(group).MergePartial(chunk)
}

// SetOwnedGroups creates the evaluator of a Single route at once, since it may have to emit rows for empty windows.
func (o *windowOperator) SetOwnedGroups(owns func(int) bool) {
	if o.route == engine.Single && owns(0) {
		o.getEvaluator(0).EnableEmptyWindows()
		o.startHistory(o.getEvaluator(0))
		o.processBuffered()
	}
}

func (o *windowOperator) KeyCount() (keys int) {
	o.forEachEvaluator(func(ev *mql.Evaluator) { keys += ev.GroupCount() })
	if o.hasInput && o.route == engine.Single {
		return max(keys, 1) // state without groups, such as a join's events, counts as one key
	}
	return keys
}

func (o *windowOperator) Close() {
	o.processBuffered()
	o.forEachEvaluator(func(ev *mql.Evaluator) {
		ev.MarkIncomplete(math.MinInt64, math.MaxInt64)
		_ = ev.Close() // its emit function returns no error
	})
	o.flushCandidates()
}
