package aggregate

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/mantid-io/mantid/internal/varint"
	"github.com/mantid-io/mantid/mql/internal/state"
	"github.com/mantid-io/mantid/mql/internal/value"
)

const maxHistogramBounds = 100

// histogram counts the values at or below each bound.
type histogram struct {
	// bounds is shared by the accumulators of all groups.
	bounds *[]float64
	// counts is not cumulative. Its last element counts the values above every bound.
	counts []int64
}

func bindHistogram(constants []value.Value) (func() Accumulator, error) {
	bounds := make([]float64, len(constants))
	for i, constant := range constants {
		bounds[i] = constant.Float()
		if i > 0 && bounds[i] <= bounds[i-1] {
			return nil, fmt.Errorf("the bounds must ascend, and %.40s follows %.40s", constant, constants[i-1])
		}
	}
	return func() Accumulator { return &histogram{&bounds, make([]int64, len(bounds)+1)} }, nil
}

func (a *histogram) Add(account *state.Account, v value.Value) {
	if number := toNumber(account, v); number != nil {
		bucket, _ := slices.BinarySearch(*a.bounds, number.Float())
		a.counts[bucket]++
	}
}

func (a *histogram) AppendResult(dst []byte) ([]byte, bool) {
	dst = append(dst, '{')
	total := int64(0)
	for i, bound := range *a.bounds {
		total += a.counts[i]
		dst = append(value.AppendFloat(append(dst, '"'), bound), `":`...)
		dst = append(strconv.AppendInt(dst, total, 10), ',')
	}
	total += a.counts[len(*a.bounds)]
	return append(strconv.AppendInt(append(dst, `"+Inf":`...), total, 10), '}'), false
}

func (a *histogram) AppendState(dst []byte) []byte {
	for _, valueCount := range a.counts {
		dst = varint.AppendCount(dst, valueCount)
	}
	return dst
}

func (a *histogram) MergeState(_ *state.Account, d *varint.Decoder) {
	for i := range a.counts {
		a.counts[i] += d.ReadCount()
	}
}

func (a *histogram) CombinePanes(_ *state.Account, cells []PaneCell) {
	for _, cell := range cells {
		for i, valueCount := range cell.Accumulator.(*histogram).counts {
			a.counts[i] += valueCount
		}
	}
}
