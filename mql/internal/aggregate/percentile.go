package aggregate

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/mantid-io/mantid/internal/varint"
	"github.com/mantid-io/mantid/mql/internal/state"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// percentile finds the value at the nearest rank. It is exact up to maxExactValues values.
type percentile struct {
	// quantile is in units of 1/quantileScale.
	quantile   int64
	valueCount int64
	// values holds the numbers whose magnitude is below [value.MaxExactFloat].
	values []float64
	// wide holds the others, which a float64 may round, such as nanosecond times.
	wide   []wideNumber
	sketch sketch
	// exactBytes is what values and wide are charged.
	exactBytes int
}

type wideNumber struct {
	text   value.Value
	parsed float64
}

// The memory charged for one value. It allows for spare capacity and garbage.
const percentileValueBytes, wideNumberBytes = 16, 80

const quantileScale = 1_000_000_000

// percentileAt returns the constructor of the percentile at quantile, which is from 0 to 1.
func percentileAt(quantile float64) func() Accumulator {
	scaled := int64(math.Round(quantile * quantileScale))
	return func() Accumulator { return &percentile{quantile: scaled} }
}

func newPercentileRow(name string, quantile float64) *Function {
	return &Function{Name: name, Usage: strings.ToLower(name) + "(x)", New: percentileAt(quantile), IsNumeric: true}
}

func bindPercentile(constants []value.Value) (func() Accumulator, error) {
	quantile := constants[0].Float()
	if quantile < 0 || quantile > 1 {
		return nil, fmt.Errorf("expected a fraction from 0 to 1, such as 0.99, found %.40s", constants[0])
	}
	return percentileAt(quantile), nil
}

func (a *percentile) Add(account *state.Account, v value.Value) {
	v = toNumber(account, v)
	if v == nil {
		return
	}
	f := v.Float()
	if math.Abs(f) < value.MaxExactFloat {
		a.addFloat(account, f)
	} else {
		a.addWide(account, wideNumber{slices.Clone(v), f})
	}
}

func (a *percentile) addWide(account *state.Account, number wideNumber) {
	if a.reserveExact(account, wideNumberBytes+2*len(number.text)) {
		a.wide, a.valueCount = append(a.wide, number), a.valueCount+1
	} else {
		a.addBin(account, findBin(number.parsed), 1)
	}
}

func (a *percentile) addFloat(account *state.Account, f float64) {
	if a.reserveExact(account, percentileValueBytes) {
		a.values, a.valueCount = append(a.values, f), a.valueCount+1
	} else {
		a.addBin(account, findBin(f), 1)
	}
}

// reserveExact charges size bytes for one more exact value, or reports that the value belongs in the sketch.
func (a *percentile) reserveExact(account *state.Account, size int) bool {
	if a.sketch != nil || account.Pool.AlwaysSketch || a.valueCount >= maxExactValues || !account.Reserve(size) {
		return false
	}
	a.exactBytes += size
	return true
}

func (a *percentile) addBin(account *state.Account, bin int32, valueCount int64) {
	a.useSketch(account)
	if a.sketch.add(account, bin, valueCount) {
		a.valueCount += valueCount
	}
}

// useSketch moves the exact values, if any, to a sketch.
func (a *percentile) useSketch(account *state.Account) {
	if a.sketch != nil {
		return
	}
	exact := *a
	account.Reserve(-a.exactBytes)
	*a = percentile{quantile: a.quantile, sketch: sketch{}}
	for _, f := range exact.values {
		a.addBin(account, findBin(f), 1)
	}
	for _, number := range exact.wide {
		a.addBin(account, findBin(number.parsed), 1)
	}
}

// computeRank returns the nearest rank, from 0: ceil(n*q) - 1, with an exact product that cannot overflow.
func (a *percentile) computeRank() int64 {
	whole, remainder := a.valueCount/quantileScale, a.valueCount%quantileScale
	return max(whole*a.quantile+(remainder*a.quantile+quantileScale-1)/quantileScale-1, 0)
}

func (a *percentile) AppendResult(dst []byte) ([]byte, bool) {
	if a.valueCount <= 0 {
		return dst, false
	}
	rank := a.computeRank()
	if a.sketch != nil {
		estimate := a.sketch.estimateRank(rank)
		rounded, err := strconv.ParseFloat(strconv.FormatFloat(estimate, 'e', 3, 64), 64)
		if err != nil {
			rounded = estimate // rounding overflowed
		}
		return value.AppendFloat(dst, rounded), true
	}
	// In order, the negative wide numbers come first, then values, then the positive wide numbers.
	slices.SortFunc(a.wide, func(x, y wideNumber) int { return value.CompareParsed(x.text, x.parsed, y.text, y.parsed) })
	negativeCount := 0
	for negativeCount < len(a.wide) && a.wide[negativeCount].parsed < 0 {
		negativeCount++
	}
	index := int(rank)
	switch {
	case index < negativeCount:
		return append(dst, a.wide[index].text...), false
	case index >= negativeCount+len(a.values):
		return append(dst, a.wide[index-len(a.values)].text...), false
	}
	slices.Sort(a.values)
	return value.AppendFloat(dst, a.values[index-negativeCount]), false
}

func (a *percentile) AppendState(dst []byte) []byte {
	dst = varint.AppendCount(dst, len(a.values))
	for _, f := range a.values {
		dst = varint.AppendFloat(dst, f)
	}
	dst = varint.AppendCount(dst, len(a.wide))
	for _, number := range a.wide {
		dst = varint.AppendBytes(dst, number.text)
	}
	return a.sketch.appendState(dst)
}

func (a *percentile) MergeState(account *state.Account, d *varint.Decoder) {
	for range d.ReadLength() {
		if f := d.ReadFloat(); math.IsNaN(f) {
			d.Fail()
		} else {
			a.addFloat(account, f)
		}
	}
	for range d.ReadLength() {
		addEncoded(a, account, d)
	}
	decodeSketch(d, func(bin int32, valueCount int64) { a.addBin(account, bin, valueCount) })
}

// CombinePanes reads the latest pane first. Every window still to read a pane has the later ones too, so
// once those need a sketch, the pane can become one.
func (a *percentile) CombinePanes(account *state.Account, cells []PaneCell) {
	const minSketchValues = 1000 // fewer take less memory than their bins
	for _, cell := range slices.Backward(cells) {
		source := cell.Accumulator.(*percentile)
		if a.sketch != nil && source.valueCount >= minSketchValues {
			source.useSketch(cell.Account)
		}
		for _, f := range source.values {
			a.addFloat(account, f)
		}
		for _, number := range source.wide {
			a.addWide(account, number)
		}
		for bin, valueCount := range source.sketch {
			a.addBin(account, bin, valueCount)
		}
	}
}
