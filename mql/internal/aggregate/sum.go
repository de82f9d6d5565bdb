package aggregate

import (
	"math"
	"math/big"
	"strconv"

	"github.com/mantid-io/mantid/internal/varint"
	"github.com/mantid-io/mantid/mql/internal/state"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// sum adds integers exactly, at any size in the range of a float64. It adds other numbers separately, as floats.
type sum struct {
	small     int64
	large     *big.Int // the part of the integers' sum that small cannot hold
	fractions float64
	// compensation is what rounding has taken from fractions, as in Neumaier's summation.
	compensation float64
	valueCount   int64
	hasFraction  bool // some value was not an integer
}

const maxIntegerDigits = 400

func newSum() Accumulator { return new(sum) }

func (a *sum) Add(account *state.Account, v value.Value) {
	v = toNumber(account, v)
	if v == nil {
		return
	}
	a.valueCount++
	if n, ok := v.SmallInt(); ok && max(a.small, -a.small) < math.MaxInt64/2 {
		a.small += n
	} else if v.IsInteger() && len(v) <= maxIntegerDigits {
		added, _ := new(big.Int).SetString(string(v), 10)
		a.small, a.large = 0, added.Add(added, a.computeIntegerSum())
	} else {
		a.addFraction(v.Float())
	}
}

// addFraction adds f to the inexact part of the sum. If that would overflow, both terms are integers and move to the
// exact part, so that later terms can bring the sum back into range.
func (a *sum) addFraction(f float64) {
	a.hasFraction = true
	total := a.fractions + f
	if value.IsFinite(total) || !value.IsFinite(f) || !value.IsFinite(a.fractions) {
		a.compensate(total, f)
		a.fractions = total
		return
	}
	integers := a.computeIntegerSum()
	for _, term := range []float64{a.fractions, f} {
		integer, _ := big.NewFloat(term).Int(nil)
		integers.Add(integers, integer)
	}
	a.small, a.large, a.fractions = 0, integers, 0
}

// compensate records the rounding error of total, which is a.fractions plus f.
func (a *sum) compensate(total, f float64) {
	switch {
	case !value.IsFinite(total):
	case math.Abs(a.fractions) >= math.Abs(f):
		a.compensation += (a.fractions - total) + f
	default:
		a.compensation += (f - total) + a.fractions
	}
}

func (a *sum) addSum(other *sum) {
	a.valueCount += other.valueCount
	if other.hasFraction {
		a.addFraction(other.fractions)
		a.compensation += other.compensation
	}
	if other.large == nil && max(a.small, -a.small, other.small, -other.small) < math.MaxInt64/2 {
		a.small += other.small
		return
	}
	total := a.computeIntegerSum()
	a.small, a.large = 0, total.Add(total, other.computeIntegerSum())
}

func (a *sum) computeIntegerSum() *big.Int {
	total := big.NewInt(a.small)
	if a.large != nil {
		total.Add(total, a.large)
	}
	return total
}

func (a *sum) appendIntegers(dst []byte) []byte {
	if a.large == nil {
		return strconv.AppendInt(dst, a.small, 10)
	}
	return a.computeIntegerSum().Append(dst, 10)
}

func (a *sum) computeFloatSum() float64 {
	integers := float64(a.small)
	if a.large != nil {
		integers, _ = a.computeIntegerSum().Float64()
	}
	return integers + a.fractions + a.compensation
}

// divide returns the sum divided by divisor, which is positive. It is infinite only if the quotient or a term is out of
// range.
func (a *sum) divide(divisor int64) float64 {
	if !value.IsFinite(a.fractions) {
		return a.fractions
	}
	if total := a.computeFloatSum(); value.IsFinite(total) {
		return total / float64(divisor)
	}
	total := new(big.Float).SetInt(a.computeIntegerSum())
	total.Add(total, big.NewFloat(a.fractions))
	quotient, _ := total.Quo(total, new(big.Float).SetInt64(divisor)).Float64()
	return quotient
}

func (a *sum) AppendResult(dst []byte) ([]byte, bool) {
	if a.hasFraction {
		return value.AppendFloat(dst, a.divide(1)), false
	}
	return a.appendIntegers(dst), false
}

func (a *sum) AppendState(dst []byte) []byte {
	var buf [24]byte
	dst = varint.AppendCount(varint.AppendBytes(dst, a.appendIntegers(buf[:0])), a.valueCount)
	if !a.hasFraction {
		return varint.AppendCount(dst, 0)
	}
	return varint.AppendFloat(varint.AppendCount(dst, 1), a.fractions+a.compensation)
}

func (a *sum) MergeState(account *state.Account, d *varint.Decoder) {
	valueCount := a.valueCount
	addEncoded(a, account, d)
	a.valueCount = valueCount + d.ReadCount()
	if d.ReadCount() != 0 {
		a.addFraction(d.ReadFloat())
	}
}

func (a *sum) CombinePanes(_ *state.Account, cells []PaneCell) {
	for _, cell := range cells {
		a.addSum(cell.Accumulator.(*sum))
	}
}
