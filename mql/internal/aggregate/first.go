package aggregate

import (
	"slices"

	"github.com/mantid-io/mantid/internal/varint"
	"github.com/mantid-io/mantid/mql/internal/state"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// first retains the first value.
type first struct {
	retained value.Value
	sequence int64
}

// NewFirst returns the accumulator of a selected column that is not an aggregate. Its result is the first value.
func NewFirst() Accumulator { return new(first) }

// HasFirstValue reports whether accumulator is from [NewFirst], and would ignore a further value.
func HasFirstValue(accumulator Accumulator) bool {
	a, ok := accumulator.(*first)
	return ok && a.retained != nil
}

func (a *first) Add(account *state.Account, v value.Value) {
	if a.retained == nil && account.ReserveOrRefuse(len(v)+len(v)/2) {
		a.retained, a.sequence = slices.Clone(v), account.Pool.Sequence
	}
}

func (a *first) AppendResult(dst []byte) ([]byte, bool) { return append(dst, a.retained...), false }

func (a *first) AppendState(dst []byte) []byte { return varint.AppendBytes(dst, a.retained) }

func (a *first) MergeState(account *state.Account, d *varint.Decoder) { addEncoded(a, account, d) }

func (a *first) CombinePanes(_ *state.Account, cells []PaneCell) {
	for _, cell := range cells {
		source := cell.Accumulator.(*first)
		if source.retained != nil && (a.retained == nil || source.sequence < a.sequence) {
			*a = *source
		}
	}
}
