package output

import (
	"github.com/mantid-io/mantid/mql/internal/aggregate"
	"github.com/mantid-io/mantid/mql/internal/expr"
	"github.com/mantid-io/mantid/mql/internal/plan"
	"github.com/mantid-io/mantid/mql/internal/summary"
	"github.com/mantid-io/mantid/mql/internal/syntax"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// WriteGroups writes a row for each group of b's own table, and frees the accumulators. A summary with no group by
// has a row even if it has no event.
func (w *Writer) WriteGroups(b *Batch, env *expr.Env) {
	table := b.Table
	if len(table.Keys()) == 0 && len(w.query.GroupBy) == 0 {
		table.InsertGroup("")
	}
	for group := 0; group < len(table.Keys()) && !w.isDone; group++ {
		w.WriteGroup(b, table, group, env)
		clear(table.Cells(group)) // the rows that wait to be sorted use their memory
	}
}

// WriteGroup writes one group of table as a row of the window b, if it meets the having clause.
func (w *Writer) WriteGroup(b *Batch, table *summary.Table, group int, env *expr.Env) {
	key := table.Keys()[group]
	isApproximate := w.computeColumns(table.Cells(group), env)
	if w.anomalies != nil {
		env.Columns = append(env.Columns, w.anomalies.detect(key, env, b.IsPartial))
		w.recordUncertainAnomaly(b) // also if having removes the row
	}
	meetsHaving := w.meetsHaving(env)
	w.recordOversizeResult(b, env)
	if !meetsHaving {
		return
	}
	if w.emitsCandidates {
		w.row = table.AppendGroup(table.AppendHeader(w.row[:0], summary.NewWindowHeader(b.Start, b.IsPartial)), group)
	} else {
		w.row = w.appendSummaryRow(w.row[:0], env, isApproximate)
	}
	w.WriteRow(b, key, w.row, env)
}

// recordOversizeResult makes b partial if an expression was null only because its result was too large.
func (w *Writer) recordOversizeResult(b *Batch, env *expr.Env) {
	if env.IsOverLimit {
		b.IsPartial, env.IsOverLimit = true, false
		w.pool.RefusedCount++
	}
}

// formula computes the column at an index from the others.
type formula struct {
	column int
	get    expr.Getter
}

func compileFormulas(c *expr.Compiler, layout *plan.Layout) (formulas []formula) {
	for i, column := range layout.Columns {
		if column.Formula != nil {
			formulas = append(formulas, formula{i, c.CompileValue(column.Formula)})
		}
	}
	return formulas
}

// computeColumns stores the results of one group in env.Columns.
func (w *Writer) computeColumns(cells []aggregate.Accumulator, env *expr.Env) (isApproximate bool) {
	env.ReleaseResults()
	env.Columns, w.results, w.overflows = env.Columns[:0], w.results[:0], w.overflows[:0]
	for i := range w.query.Layout.Columns {
		var v value.Value
		if w.query.Layout.Columns[i].HasAccumulator() {
			var isSketch bool
			v, isSketch = w.computeResult(i, cells[0])
			cells, isApproximate = cells[1:], isApproximate || isSketch
		}
		env.Columns = append(env.Columns, v)
	}
	for _, f := range w.formulas {
		env.Columns[f.column] = f.get(env)
	}
	return isApproximate
}

// computeResult returns the extrapolated result of cell, which is the accumulator of the column at index.
func (w *Writer) computeResult(index int, cell aggregate.Accumulator) (v value.Value, isApproximate bool) {
	column, start := &w.query.Layout.Columns[index], len(w.results)
	w.results, isApproximate = cell.AppendResult(w.results)
	v = w.results[start:]
	call := column.Aggregate
	switch {
	case column.IsConstant() || len(v) == 0:
		return column.Literal, false
	case call == nil:
		return v, false
	case call.IsRate:
		v = w.scaleResult(v, w.query.Sample.Scale(), float64(w.query.Window.Size)/1000)
	case call.IsAdditive && w.query.Sample.Scale() != 1:
		v = w.scaleResult(v, w.query.Sample.Scale(), 1)
	}
	if call.IsNumeric {
		v = w.replaceOverflow(index, v)
	}
	return v, isApproximate
}

// scaleResult multiplies the number v, or each member of the object v, by factor/divisor.
func (w *Writer) scaleResult(v value.Value, factor, divisor float64) value.Value {
	start := len(w.results)
	switch v.Kind() {
	case value.Number:
		w.results = value.AppendFloat(w.results, v.Float()*factor/divisor)
	case value.Object:
		w.results = append(w.results, '{')
		for members := v.Children(); members.Next(); {
			w.results = value.AppendFloat(value.AppendKey(w.results, members.Key), members.Value.Float()*factor/divisor)
		}
		w.results = append(w.results, '}')
	default:
		return v
	}
	return w.results[start:]
}

// appendSummaryRow appends the row in env.Columns as JSON.
func (w *Writer) appendSummaryRow(dst []byte, env *expr.Env, isApproximate bool) []byte {
	columns := w.query.Layout.Columns
	for _, column := range columns[len(w.quotedColumns):] {
		w.quotedColumns = append(w.quotedColumns, value.Quote(column.Key))
	}
	dst = append(dst, '{')
	for i := range columns {
		if !columns[i].IsHidden {
			dst = w.getColumnJSON(i, env).AppendJSON(value.AppendKey(dst, w.quotedColumns[i]))
		}
	}
	if w.anomalies != nil {
		dst = appendAnomalyFlag(dst, env.Columns[len(columns)])
	}
	if isApproximate {
		dst = append(value.AppendKey(dst, value.Value(`"`+syntax.ApproximateKey+`"`)), value.True...)
	}
	return append(dst, '}')
}
