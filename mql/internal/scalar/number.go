package scalar

import (
	"math"
	"math/big"

	"github.com/mantid-io/mantid/mql/internal/value"
)

// Number is a parsed, finite number. The zero value is null.
type Number struct {
	// Float is the nearest float64, whatever the kind.
	Float   float64
	integer int64
	wide    *big.Int
	kind    numberKind
}

type numberKind uint8

const (
	nullKind numberKind = iota
	floatKind
	integerKind
	wideKind // an integer that may not fit in an int64
)

// ParseNumber parses a JSON number. It returns null for one beyond the range of a float64.
func ParseNumber(v value.Value) Number {
	if n, ok := v.SmallInt(); ok {
		return NewInteger(n)
	}
	n := newFloat(v.Float())
	if n.IsNull() || !v.IsInteger() {
		return n
	}
	wide, _ := new(big.Int).SetString(string(v), 10) // v is valid
	return newWide(wide)
}

// NewInteger returns n as a Number.
func NewInteger(n int64) Number { return Number{Float: float64(n), integer: n, kind: integerKind} }

func newFloat(f float64) Number {
	switch {
	case !value.IsFinite(f):
		return Number{}
	case f == 0:
		f = 0 // and not -0
	}
	return Number{Float: f, kind: floatKind}
}

func newWide(n *big.Int) Number {
	if n.IsInt64() {
		return NewInteger(n.Int64())
	}
	f, _ := n.Float64()
	if !value.IsFinite(f) {
		return Number{}
	}
	return Number{Float: f, wide: n, kind: wideKind}
}

// IsNull reports whether n is no number.
func (n Number) IsNull() bool { return n.kind == nullKind }

// AsInteger returns n if it is whole, limited to the range of an int32, which covers every index into an event.
func (n Number) AsInteger() (int64, bool) {
	isWhole := !n.IsNull() && n.Float == math.Trunc(n.Float)
	return int64(min(max(n.Float, math.MinInt32), math.MaxInt32)), isWhole
}

func (n Number) isInteger() bool { return n.kind >= integerKind }

// toWide returns the integer n. The caller must not change the result.
func (n Number) toWide() *big.Int {
	if n.kind == wideKind {
		return n.wide
	}
	return big.NewInt(n.integer)
}

// isExactResult reports whether a and b are int64 values, and estimate shows that their result is one too.
func isExactResult(a, b Number, estimate float64) bool {
	return a.kind == integerKind && b.kind == integerKind && math.Abs(estimate) < 1<<62
}

// computeInexact returns estimate if a or b is a fraction, and otherwise the exact result of operation.
func computeInexact(a, b Number, estimate float64, operation func(z, x, y *big.Int) *big.Int) Number {
	if !a.isInteger() || !b.isInteger() {
		return newFloat(estimate)
	}
	return newWide(operation(new(big.Int), a.toWide(), b.toWide()))
}

func add(a, b Number) Number {
	estimate := a.Float + b.Float
	if isExactResult(a, b, estimate) {
		return NewInteger(a.integer + b.integer)
	}
	return computeInexact(a, b, estimate, (*big.Int).Add)
}

func subtract(a, b Number) Number {
	estimate := a.Float - b.Float
	if isExactResult(a, b, estimate) {
		return NewInteger(a.integer - b.integer)
	}
	return computeInexact(a, b, estimate, (*big.Int).Sub)
}

func multiply(a, b Number) Number {
	estimate := a.Float * b.Float
	if isExactResult(a, b, estimate) {
		return NewInteger(a.integer * b.integer)
	}
	return computeInexact(a, b, estimate, (*big.Int).Mul)
}

func divide(a, b Number) Number { return newFloat(a.Float / b.Float) }

// computeRemainder returns a result with the sign of a.
func computeRemainder(a, b Number) Number {
	switch {
	case b.Float == 0:
		return Number{}
	case a.kind == integerKind && b.kind == integerKind:
		return NewInteger(a.integer % b.integer)
	}
	return computeInexact(a, b, math.Mod(a.Float, b.Float), (*big.Int).Rem)
}

func negate(a, _ Number) Number { return subtract(NewInteger(0), a) }
