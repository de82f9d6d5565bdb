package aggregate

import (
	"github.com/mantid-io/mantid/mql/internal/state"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// average is the arithmetic mean.
type average struct{ sum }

func newAverage() Accumulator { return new(average) }

func (a *average) AppendResult(dst []byte) ([]byte, bool) {
	if a.valueCount == 0 {
		return dst, false
	}
	return value.AppendFloat(dst, a.divide(a.valueCount)), false
}

func (a *average) CombinePanes(_ *state.Account, cells []PaneCell) {
	for _, cell := range cells {
		a.addSum(&cell.Accumulator.(*average).sum)
	}
}
