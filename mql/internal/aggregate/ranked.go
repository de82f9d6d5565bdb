package aggregate

import (
	"github.com/mantid-io/mantid/internal/varint"
	"github.com/mantid-io/mantid/mql/internal/state"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// ranked retains the value whose rank is least, if sign is -1, or greatest. Ranks are in the order of "order by", but a
// numeric string is a number.
type ranked struct {
	// retained holds the rank, and from rankLength on the value.
	retained   []byte
	rankLength int32
	sign       int8
	// prefersLater decides between equal ranks.
	prefersLater bool
}

func newArgMin() Accumulator { return &ranked{sign: -1} }

func newArgMax() Accumulator { return &ranked{sign: +1} }

func newLast() Accumulator { return &ranked{sign: +1, prefersLater: true} }

func (*ranked) Add(*state.Account, value.Value) { panic("mql: a ranked aggregate needs a rank") }

func (a *ranked) getRank() value.Value { return a.retained[:a.rankLength] }

func (a *ranked) getValue() value.Value { return a.retained[a.rankLength:] }

func (a *ranked) isOutranked(account *state.Account, rank value.Value) bool {
	if a.retained == nil {
		return true
	}
	order := account.Pool.Compare(rank, a.getRank()) * int(a.sign)
	return order > 0 || order == 0 && a.prefersLater
}

func (a *ranked) AddRanked(account *state.Account, v, rank value.Value) {
	if number := toNumber(account, rank); number != nil {
		rank = number
	}
	if !a.isOutranked(account, rank) {
		return
	}
	if size := len(rank) + len(v); size > cap(a.retained) {
		capacity := size + size/4
		if !account.ReserveOrRefuse((capacity - cap(a.retained)) * 3 / 2) {
			return
		}
		a.retained = make([]byte, 0, capacity)
	}
	a.retained, a.rankLength = append(append(a.retained[:0], rank...), v...), int32(len(rank))
}

func (a *ranked) AppendResult(dst []byte) ([]byte, bool) { return append(dst, a.getValue()...), false }

func (a *ranked) AppendState(dst []byte) []byte {
	return varint.AppendBytes(varint.AppendBytes(dst, a.getValue()), a.getRank())
}

func (a *ranked) MergeState(account *state.Account, d *varint.Decoder) {
	if v, rank := value.Decode(d), value.Decode(d); v != nil && rank != nil {
		a.AddRanked(account, v, rank)
	}
}

func (a *ranked) CombinePanes(account *state.Account, cells []PaneCell) {
	for _, cell := range cells {
		if source := cell.Accumulator.(*ranked); source.retained != nil && a.isOutranked(account, source.getRank()) {
			*a = *source
		}
	}
}
