package aggregate

import (
	"math"

	"github.com/mantid-io/mantid/internal/varint"
	"github.com/mantid-io/mantid/mql/internal/state"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// variance is that of a sample, or its square root. It uses Welford's method, since a sum of squares would cancel for
// values such as timestamps.
type variance struct {
	valueCount int64
	mean       float64
	// squaredDeviations is their sum, from the mean.
	squaredDeviations float64
	takesRoot         bool
}

func newVariance() Accumulator { return new(variance) }

func newStandardDeviation() Accumulator { return &variance{takesRoot: true} }

func (a *variance) Add(account *state.Account, v value.Value) {
	if number := toNumber(account, v); number != nil {
		a.merge(variance{valueCount: 1, mean: number.Float()})
	}
}

func (a *variance) merge(other variance) {
	if other.valueCount == 0 {
		return
	}
	share := float64(other.valueCount) / float64(a.valueCount+other.valueCount)
	difference := other.mean - a.mean
	a.squaredDeviations += other.squaredDeviations + float64(a.valueCount)*share*difference*difference
	a.mean += difference * share
	a.valueCount += other.valueCount
}

func (a *variance) AppendResult(dst []byte) ([]byte, bool) {
	result := a.squaredDeviations / float64(a.valueCount-1)
	if a.takesRoot {
		result = math.Sqrt(result)
	}
	if a.valueCount < 2 || !value.IsFinite(result) {
		return dst, false
	}
	return value.AppendFloat(dst, result), false
}

func (a *variance) AppendState(dst []byte) []byte {
	dst = varint.AppendCount(dst, a.valueCount)
	return varint.AppendFloat(varint.AppendFloat(dst, a.mean), a.squaredDeviations)
}

func (a *variance) MergeState(_ *state.Account, d *varint.Decoder) {
	a.merge(variance{valueCount: d.ReadCount(), mean: d.ReadFloat(), squaredDeviations: d.ReadFloat()})
}

func (a *variance) CombinePanes(_ *state.Account, cells []PaneCell) {
	for _, cell := range cells {
		a.merge(*cell.Accumulator.(*variance))
	}
}
