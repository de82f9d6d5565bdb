package aggregate

import (
	"reflect"

	"github.com/mantid-io/mantid/internal/varint"
	"github.com/mantid-io/mantid/mql/internal/state"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// Accumulator is the state of one aggregate for one group. It charges whatever it retains to the account it is passed.
type Accumulator interface {
	// Add adds v, which is not null and is valid only during the call.
	Add(account *state.Account, v value.Value)
	// AppendResult appends the result as JSON, or nothing if it is null.
	AppendResult(dst []byte) (out []byte, isApproximate bool)
	// AppendState appends the state. Other processes decode it, so its format must not change.
	AppendState(dst []byte) []byte
	// MergeState adds what AppendState of the same function wrote. If that is invalid, it makes d fail.
	MergeState(account *state.Account, d *varint.Decoder)
	// CombinePanes makes an empty accumulator the union of a window's cells, which have its type and are in order of
	// time. It may refer to their memory, and may compact them in ways that no later window can observe.
	CombinePanes(account *state.Account, cells []PaneCell)
}

// RankedAccumulator is an [Accumulator] whose values come with a rank. Add is never called on it.
type RankedAccumulator interface {
	// AddRanked adds v. Neither it nor rank is null, and both are valid only during the call.
	AddRanked(account *state.Account, v, rank value.Value)
}

// PaneCell is one pane's accumulator for a group and a column, and the account that is charged for it.
type PaneCell struct {
	Accumulator Accumulator
	Account     *state.Account
}

// EstimateBytes returns the charge for an empty accumulator and its element of a slice.
func EstimateBytes(accumulator Accumulator) int {
	const interfaceBytes = 20 // with the slice's spare capacity
	size := (interfaceBytes + int(reflect.TypeOf(accumulator).Elem().Size())) * 4 / 3
	switch accumulator := accumulator.(type) {
	case *distinct:
		size += EstimateBytes(accumulator.inner)
	case *histogram:
		size += len(accumulator.counts) * 8 * 4 / 3
	}
	return size
}

// maxExactValues is the number of values that a percentile or a distinct count retains for one group and window. With
// more, it switches to a sketch.
const maxExactValues = 10_000

// toNumber is [value.Value.AsNumber]. The result is valid until the next call.
func toNumber(account *state.Account, v value.Value) value.Value {
	return v.AsNumber(&account.Pool.Right)
}

// addEncoded decodes one value, and adds it to accumulator unless it is null.
func addEncoded(accumulator Accumulator, account *state.Account, d *varint.Decoder) {
	if v := value.Decode(d); v != nil {
		accumulator.Add(account, v)
	}
}

// addElements adds the non-null elements of a JSON list to accumulator.
func addElements(accumulator Accumulator, account *state.Account, values value.Value) {
	for c := values.Children(); c.Next(); {
		if c.Value != nil {
			accumulator.Add(account, c.Value)
		}
	}
}
