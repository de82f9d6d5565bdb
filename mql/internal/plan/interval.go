package plan

import (
	"math"

	"github.com/mantid-io/mantid/mql/internal/scalar"
	"github.com/mantid-io/mantid/mql/internal/syntax"
)

// Interval includes both bounds, so that rounding to float64 never excludes a number.
type Interval struct{ Low, High float64 }

// findOperand returns the first argument of e, if e is arithmetic that increases with it alone, and otherwise nil. The
// result of invert contains every operand for which the value of e is in the given interval.
func findOperand(e *syntax.Expr) (operand *syntax.Expr, invert func(Interval) Interval) {
	if e.Op != syntax.OpCall {
		return nil, nil
	}
	if e.Function.Name == "floor" {
		return e.Args[0], func(r Interval) Interval { return Interval{r.Low, r.High + 1} }
	}
	if e.Function != scalar.Division && e.Function != scalar.Multiplication || !e.Args[1].IsNumericLiteral() {
		return nil, nil
	}
	factor := e.Args[1].Literal.Float()
	if e.Function == scalar.Multiplication {
		factor = 1 / factor
	}
	if factor < 1e-18 || factor > 1e18 {
		return nil, nil
	}
	return e.Args[0], func(r Interval) Interval {
		return Interval{r.Low*factor - computeSlack(r.Low, factor), r.High*factor + computeSlack(r.High, factor)}
	}
}

// computeSlack returns more than the rounding errors of a product with factor and of its inverse. It is finite.
func computeSlack(bound, factor float64) float64 {
	return min(math.Abs(bound*factor), math.MaxFloat64)*1e-12 + 1e-280
}

// invertArithmetic returns the innermost operand of e that [findOperand] leads to. It replaces each of ranges, which
// are of the value of e, by one of that operand.
func invertArithmetic(e *syntax.Expr, ranges []Interval) *syntax.Expr {
	for {
		operand, invert := findOperand(e)
		if operand == nil {
			return e
		}
		for i, r := range ranges {
			ranges[i] = invert(r)
		}
		e = operand
	}
}
