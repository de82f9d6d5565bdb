package aggregate

import (
	"strconv"

	"github.com/mantid-io/mantid/internal/varint"
	"github.com/mantid-io/mantid/mql/internal/state"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// count counts values.
type count struct{ total int64 }

func newCount() Accumulator { return new(count) }

func (a *count) Add(*state.Account, value.Value) { a.total++ }

func (a *count) AppendResult(dst []byte) ([]byte, bool) {
	return strconv.AppendInt(dst, a.total, 10), false
}

func (a *count) AppendState(dst []byte) []byte { return varint.AppendCount(dst, a.total) }

func (a *count) MergeState(_ *state.Account, d *varint.Decoder) { a.total += d.ReadCount() }

func (a *count) CombinePanes(_ *state.Account, cells []PaneCell) {
	for _, cell := range cells {
		a.total += cell.Accumulator.(*count).total
	}
}
