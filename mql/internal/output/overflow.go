package output

import (
	"github.com/mantid-io/mantid/mql/internal/expr"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// A result beyond the range of a float64 is written as a string, because JSON has no infinity. Anomaly, having and
// order by see one of these numbers instead, which are out of range too and so compare beyond every other.
var positiveInfinity, negativeInfinity = value.Value("1e999"), value.Value("-1e999")

// overflowedColumn is such a result in the current row. text is what [value.AppendFloat] wrote.
type overflowedColumn struct {
	index int
	text  string
}

const negativeInfinityText, notANumberText = `"-Inf"`, `"NaN"`

// replaceOverflow returns the value that the later clauses see for the numeric result of the column at index.
func (w *Writer) replaceOverflow(index int, result value.Value) value.Value {
	if result.Kind() != value.String {
		return result
	}
	w.overflows = append(w.overflows, overflowedColumn{index, string(result)})
	if string(result) == negativeInfinityText {
		return negativeInfinity
	}
	return positiveInfinity
}

// getColumnJSON returns the JSON of a column of the current row.
func (w *Writer) getColumnJSON(index int, env *expr.Env) value.Value {
	for _, overflow := range w.overflows {
		if overflow.index == index {
			return value.Value(overflow.text)
		}
	}
	return env.Columns[index]
}

// meetsHaving evaluates the having clause. "NaN", the sum of two opposite infinities, may be of either sign, so its row
// is kept if either meets the clause.
func (w *Writer) meetsHaving(env *expr.Env) bool {
	if w.having(env) {
		return true
	}
	hasNaN := false
	for _, overflow := range w.overflows {
		if overflow.text == notANumberText {
			env.Columns[overflow.index], hasNaN = negativeInfinity, true
		}
	}
	return hasNaN && w.having(env)
}
