package output

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mantid-io/mantid/mql/internal/expr"
	"github.com/mantid-io/mantid/mql/internal/plan"
	"github.com/mantid-io/mantid/mql/internal/syntax"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// SortedRow is a row that waits for its window to close, because the query has an order by clause.
type SortedRow struct {
	group string
	data  []byte
	keys  []value.Value
	// sequence is the [state.Pool.Sequence] at which the row arrived.
	sequence int64
}

func (r SortedRow) estimateBytes() int {
	size := 112 + len(r.data)
	for _, key := range r.keys {
		size += 32 + len(key)
	}
	return size + size/4
}

// EstimateSortBytes returns the memory that each group of the summary q needs while its window is sorted.
func EstimateSortBytes(q *plan.Query) int {
	if len(q.OrderBy) == 0 || q.Limit != syntax.NoLimit {
		return 0
	}
	size := SortedRow{keys: make([]value.Value, len(q.OrderBy))}.estimateBytes()
	for _, column := range q.Layout.Columns {
		size += len(column.Key) + len(`"":12345678,`)
	}
	return size
}

// bufferRow copies row to b.Rows. With a limit, it periodically discards the rows that can no longer be within it.
func (w *Writer) bufferRow(b *Batch, group string, row []byte, env *expr.Env) {
	pool := w.pool
	buffered := SortedRow{group, slices.Clone(row), make([]value.Value, len(w.sortKeys)), pool.Sequence}
	for i, get := range w.sortKeys {
		buffered.keys[i] = slices.Clone(get(env))
	}
	w.recordOversizeResult(b, env)
	// The groups of a summary were charged for their rows. If that is too little, the rows may use as much again.
	maxBytes := pool.MaxBytes
	if b.Table != nil {
		maxBytes += b.Table.Bytes + b.PaneBytes + 1<<16
	}
	if pool.UsedBytes+buffered.estimateBytes() > maxBytes {
		if !b.IsTimed && w.query.Window.Count == 0 {
			w.fail(fmt.Errorf("sorting needs over %d MiB, the limit: add a limit to the query, or select less",
				pool.MaxBytes>>20))
		}
		b.IsPartial = true
		pool.RefusedCount++
		return
	}
	b.Rows = append(b.Rows, buffered)
	w.chargeRows(b, buffered.estimateBytes())
	if limit := w.query.Limit; limit != syntax.NoLimit && int64(len(b.Rows)) > 2*limit+16 {
		w.sortRows(b.Rows)
		for _, discarded := range b.Rows[limit:] {
			w.chargeRows(b, -discarded.estimateBytes())
		}
		b.Rows = slices.Delete(b.Rows, int(limit), len(b.Rows))
	}
}

func (w *Writer) chargeRows(b *Batch, byteCount int) {
	b.RowBytes += byteCount
	w.pool.UsedBytes += byteCount
}

func (w *Writer) sortRows(rows []SortedRow) {
	slices.SortStableFunc(rows, func(x, y SortedRow) int {
		for i := range w.query.OrderBy {
			if order := w.pool.Compare(x.keys[i], y.keys[i]); order != 0 && w.query.OrderBy[i].IsDescending {
				return -order
			} else if order != 0 {
				return order
			}
		}
		return cmp.Compare(x.sequence, y.sequence)
	})
}

// EmitSorted sorts and emits the buffered rows of b.
func (w *Writer) EmitSorted(b *Batch) {
	w.sortRows(b.Rows)
	for _, row := range b.Rows {
		w.EmitRow(b, row.group, row.data)
	}
}
