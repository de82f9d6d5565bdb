// Package output turns events and groups into rows, and applies the clauses that follow select: extrapolation,
// anomaly, having, order by and limit.
package output

import (
	"slices"
	"strconv"

	"github.com/mantid-io/mantid/internal/marker"
	"github.com/mantid-io/mantid/mql/internal/expr"
	"github.com/mantid-io/mantid/mql/internal/plan"
	"github.com/mantid-io/mantid/mql/internal/state"
	"github.com/mantid-io/mantid/mql/internal/summary"
	"github.com/mantid-io/mantid/mql/internal/syntax"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// Batch is the state of one window or pane, or of all input if the query has no window.
type Batch struct {
	// IsTimed is set for a time window. Start and End are then those of the last window that the batch belongs to.
	IsTimed    bool
	Start, End int64
	IsPartial  bool
	// Table is nil unless the query is a summary.
	Table *summary.Table
	// PaneBytes is the size of the tables of the panes that a closing window is combined from.
	PaneBytes int
	// Rows holds the rows that wait to be sorted, and RowBytes is what they are charged.
	Rows     []SortedRow
	RowBytes int

	rowsEmitted   int64
	hasPartialRow bool
}

// RowInfo describes an emitted row. mql.RowInfo documents its fields.
type RowInfo struct {
	Timed      bool
	Start, End int64
	Partial    bool
	Marker     bool
	Group      string
	StateBytes int
}

// Writer emits the rows of one evaluator.
type Writer struct {
	query *plan.Query
	pool  *state.Pool
	emit  func(row []byte) error

	anomalies *anomalyDetector // nil without an anomaly clause
	having    expr.Predicate
	sortKeys  []expr.Getter
	formulas  []formula
	// isPerWindow is set if limit applies to each window, and each group has its own anomaly estimate.
	isPerWindow bool
	// emitsCandidates is set to emit input for a final evaluator instead of rows.
	emitsCandidates bool

	// RowInfo describes the current row during a call of emit.
	RowInfo     RowInfo
	rowsEmitted int64
	isDone      bool
	err         error
	// mayExceedLimit is set if rowsEmitted lacks the rows of a writer that has been lost.
	mayExceedLimit bool

	// quotedColumns holds the names of a summary's columns, once a row has needed them.
	quotedColumns []value.Value
	// overflows lists the overflowed columns of the current summary row.
	overflows               []overflowedColumn
	results, row, annotated []byte
}

// NewWriter compiles the clauses of q that follow select, and the formulas of its columns.
func NewWriter(c *expr.Compiler, q *plan.Query, pool *state.Pool, emitsCandidates bool, emit func([]byte) error) *Writer {
	w := &Writer{
		query: q, pool: pool, emit: emit, having: c.CompileCondition(q.Having),
		isPerWindow: q.HasWindow() && len(q.GroupBy) > 0 || emitsCandidates, emitsCandidates: emitsCandidates,
		isDone: q.Limit == 0,
	}
	if q.Anomaly != nil {
		w.anomalies = newAnomalyDetector(c, q.Anomaly, pool, w.isPerWindow)
	}
	for _, key := range q.OrderBy {
		w.sortKeys = append(w.sortKeys, c.CompileValue(key.Expr))
	}
	if q.IsSummary {
		w.formulas = compileFormulas(c, q.Layout)
	}
	return w
}

// Done reports whether the query has reached its limit or has failed.
func (w *Writer) Done() bool { return w.isDone }

// Err returns the first failure, or nil.
func (w *Writer) Err() error { return w.err }

func (w *Writer) fail(err error) {
	if !w.isDone {
		w.isDone, w.err = true, err
	}
}

// WriteRow emits a row of b, or buffers it until b is sorted. group is its group key, and env has its sort keys.
func (w *Writer) WriteRow(b *Batch, group string, row []byte, env *expr.Env) {
	wasPartial := b.IsPartial
	w.recordUncertainAnomaly(b)
	if len(w.sortKeys) > 0 {
		w.bufferRow(b, group, row, env)
		return
	}
	w.EmitRow(b, group, row)
	b.IsPartial = wasPartial // an event's row is independent of the others
}

// recordUncertainAnomaly makes b partial if the anomaly flag of the current row may be wrong.
func (w *Writer) recordUncertainAnomaly(b *Batch) {
	b.IsPartial = b.IsPartial || w.anomalies != nil && w.anomalies.isUncertain
}

// maxMetadataBytes is the most that "@window" and "@partial" add to a row.
const maxMetadataBytes = 96

// EmitRow emits a row of b with its metadata, unless the limit has been reached.
func (w *Writer) EmitRow(b *Batch, group string, row []byte) {
	q := w.query
	if w.isDone || w.isPerWindow && b.rowsEmitted == q.Limit {
		return
	}
	if !q.IsSummary && !w.emitsCandidates && q.IsReserved(syntax.PartialKey) {
		row = renameReservedMembers(row)
	} else if !w.emitsCandidates {
		row = marker.Escape(row)
	}
	isPartial := b.IsPartial || w.mayExceedLimit
	if maxBytes := w.pool.MaxRowBytes - maxMetadataBytes; len(row) > maxBytes && !w.emitsCandidates {
		var omittedCount int64
		row, omittedCount = truncateRow(row, maxBytes)
		w.pool.RefusedCount += omittedCount
		isPartial = isPartial || omittedCount > 0
	}
	w.RowInfo = RowInfo{
		Timed: b.IsTimed, Start: b.Start, End: b.End, Partial: isPartial, Group: group, StateBytes: b.RowBytes,
	}
	if b.Table != nil {
		w.RowInfo.StateBytes += b.Table.Bytes
	}
	if (b.IsTimed || isPartial) && !w.emitsCandidates {
		unclosed := value.AppendUnclosed(slices.Grow(w.annotated[:0], len(row)+maxMetadataBytes), row)
		w.annotated = appendMetadata(unclosed, w.RowInfo)
		row = w.annotated
	}
	b.hasPartialRow = b.hasPartialRow || isPartial
	if err := w.emit(row); err != nil {
		w.fail(err)
	}
	b.rowsEmitted++
	w.rowsEmitted++
	w.isDone = w.isDone || !w.isPerWindow && w.rowsEmitted == q.Limit
}

// NeedsMarker reports whether b is a partial window that has emitted no partial row.
func (b *Batch) NeedsMarker() bool { return b.IsPartial && !b.hasPartialRow }

// EmitMarker emits a row that says only that the time from start to end is partial. It does not count against a limit.
// For a window that is not a time window, start equals end, and the row has no "@window".
func (w *Writer) EmitMarker(start, end int64) {
	if w.isDone {
		return
	}
	w.RowInfo = RowInfo{Timed: start != end, Start: start, End: end, Partial: true, Marker: true}
	w.annotated = appendMetadata(append(w.annotated[:0], '{'), w.RowInfo)
	if err := w.emit(w.annotated); err != nil {
		w.fail(err)
	}
}

// appendMetadata closes the unclosed object in dst, after "@window" and "@partial" if they apply.
func appendMetadata(dst []byte, info RowInfo) []byte {
	if info.Timed {
		dst = append(value.AppendKey(dst, value.Value(`"`+syntax.WindowKey+`"`)), `{"start":`...)
		dst = append(strconv.AppendInt(dst, info.Start, 10), `,"end":`...)
		dst = append(strconv.AppendInt(dst, info.End, 10), '}')
	}
	if info.Partial {
		dst = append(value.AppendKey(dst, value.Value(`"`+syntax.PartialKey+`"`)), value.True...)
	}
	return append(dst, '}')
}

// ReleaseBuffers frees the buffers if large rows have grown them. They are not charged, and many evaluators may share
// one limit.
func (w *Writer) ReleaseBuffers(env *expr.Env) {
	const maxRetainedBytes = 4 << 10
	if cap(w.results)+cap(w.row)+cap(w.annotated) > maxRetainedBytes {
		w.results, w.row, w.annotated, env.Columns = nil, nil, nil, nil
	}
}
