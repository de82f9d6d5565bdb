package aggregate

import (
	"github.com/mantid-io/mantid/internal/varint"
	"github.com/mantid-io/mantid/mql/internal/state"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// extreme is the minimum if sign is -1, and the maximum if it is +1.
type extreme struct {
	first
	parsed float64
	sign   int
}

func newMin() Accumulator { return &extreme{sign: -1} }

func newMax() Accumulator { return &extreme{sign: +1} }

func (a *extreme) Add(account *state.Account, v value.Value) {
	v = toNumber(account, v)
	if v == nil {
		return
	}
	parsed := v.Float()
	if a.retained != nil && value.CompareParsed(v, parsed, a.retained, a.parsed) != a.sign {
		return
	}
	const unchargedBytes = 32
	if len(v) <= max(cap(a.retained), unchargedBytes) || account.ReserveOrRefuse(len(v)) {
		a.retained, a.parsed = append(a.retained[:0], v...), parsed
	}
}

func (a *extreme) MergeState(account *state.Account, d *varint.Decoder) { addEncoded(a, account, d) }

func (a *extreme) CombinePanes(_ *state.Account, cells []PaneCell) {
	for _, cell := range cells {
		source := cell.Accumulator.(*extreme)
		if source.retained != nil &&
			(a.retained == nil || value.CompareParsed(source.retained, source.parsed, a.retained, a.parsed) == a.sign) {
			*a = *source
		}
	}
}
