package aggregate

import (
	"slices"
	"strconv"

	"github.com/axiomhq/hyperloglog"

	"github.com/mantid-io/mantid/internal/varint"
	"github.com/mantid-io/mantid/mql/internal/mask"
	"github.com/mantid-io/mantid/mql/internal/state"
	"github.com/mantid-io/mantid/mql/internal/value"
)

const (
	// hllBytes is charged for a sketch. At precision 16, whose standard error is 0.4%, its registers take 64 KiB.
	hllBytes = 88 << 10
	// setBytes is charged for a set with one entry, and setEntryBytes for each entry besides its key.
	setBytes, setEntryBytes = 320, 56
)

// distinct passes each distinct value to inner once. Only a count can continue without the values themselves, so only a
// count switches to a sketch.
type distinct struct {
	inner Accumulator
	// argumentName is shared by the accumulators of all groups.
	argumentName *string
	// seen indexes values by canonical form. A pane drops it once a window has read the pane.
	seen   map[string]struct{}
	values list
	sketch *hyperloglog.Sketch
	// The memory charged for seen and for values.
	seenBytes, valueBytes int
	// isDisjoint is set in a pane's count while no later pane that is also disjoint shares a value with it.
	isDisjoint bool
}

// WithDistinct returns a replacement for newInner whose accumulators ignore repeated values. argumentName is reported
// if a value is masked.
func WithDistinct(newInner func() Accumulator, argumentName string) func() Accumulator {
	return func() Accumulator { return &distinct{inner: newInner(), argumentName: &argumentName} }
}

func (a *distinct) isCount() bool {
	_, ok := a.inner.(*count)
	return ok
}

// canonicalize returns v's key in a set or sketch, valid until the next call.
func canonicalize(account *state.Account, v value.Value) []byte {
	c := &account.Pool.Comparer
	c.Left = v.AppendCanonical(c.Left[:0], &c.Key)
	return c.Left
}

func (a *distinct) Add(account *state.Account, v value.Value) { a.insert(account, v) }

// insert adds v, and reports whether it is known to be a repeated value.
func (a *distinct) insert(account *state.Account, v value.Value) (isRepeated bool) {
	if a.seen == nil && a.values.count > 0 && !a.restoreSet(account) {
		account.Refuse()
		return false
	}
	if account.Pool.MayBeMasked && mask.HasMaskedPart(v) {
		account.IsPartial = true
		account.Pool.RecordMaskedField(*a.argumentName)
	}
	key := canonicalize(account, v)
	if a.sketch != nil {
		a.sketch.Insert(key)
		return false
	}
	if _, isRepeated := a.seen[string(key)]; isRepeated {
		return true
	}
	if inner, isList := a.inner.(*list); isList && inner.isFull(account, v) {
		account.Refuse()
		return false
	}
	a.isDisjoint = false
	seenBytes, valueBytes := setEntryBytes+len(key), a.values.computeCharge(account, v)
	if a.seen == nil {
		seenBytes += setBytes
	}
	switch {
	case (!a.isCount() || a.values.count < maxExactValues) && account.Reserve(seenBytes+valueBytes):
		if a.seen == nil {
			a.seen = map[string]struct{}{}
		}
		a.seen[string(key)] = struct{}{}
		a.seenBytes, a.valueBytes = a.seenBytes+seenBytes, a.valueBytes+valueBytes
		a.values.push(account, v)
		a.inner.Add(account, v)
	case a.isCount() && a.useSketch(account):
		a.sketch.Insert(canonicalize(account, v))
	default:
		account.Refuse()
	}
	return false
}

// restoreSet rebuilds seen for a value that reaches a pane late, and reports whether the memory was available.
func (a *distinct) restoreSet(account *state.Account) bool {
	size := setBytes + setEntryBytes*int(a.values.count) + len(a.values.text)
	if !account.Reserve(size) {
		return false
	}
	a.seen, a.seenBytes = make(map[string]struct{}, a.values.count), size
	for v := range iterateValues(a.values.text) {
		a.seen[string(canonicalize(account, v))] = struct{}{}
	}
	return true
}

func (a *distinct) dropSet(account *state.Account) {
	if a.seen != nil {
		account.Reserve(-a.seenBytes)
		a.seen, a.seenBytes = nil, 0
	}
}

// useSketch moves the values to a sketch, and reports whether the memory for one was available.
func (a *distinct) useSketch(account *state.Account) bool {
	if a.sketch == nil && account.Reserve(hllBytes-a.seenBytes-a.valueBytes) {
		sketch := hyperloglog.New16NoSparse()
		for v := range iterateValues(a.values.text) {
			sketch.Insert(canonicalize(account, v))
		}
		*a = distinct{inner: a.inner, argumentName: a.argumentName, sketch: sketch}
	}
	return a.sketch != nil
}

func (a *distinct) AppendResult(dst []byte) ([]byte, bool) {
	if a.sketch != nil {
		return strconv.AppendUint(dst, a.sketch.Estimate(), 10), true
	}
	return a.inner.AppendResult(dst)
}

func (a *distinct) AppendState(dst []byte) []byte {
	var encodedSketch []byte
	if a.sketch != nil {
		encodedSketch, _ = a.sketch.MarshalBinary() // fails only for the zero Sketch
	}
	return varint.AppendBytes(a.values.AppendState(dst), encodedSketch)
}

func (a *distinct) MergeState(account *state.Account, d *varint.Decoder) {
	addElements(a, account, value.Decode(d))
	encodedSketch := d.ReadBytes()
	if len(encodedSketch) == 0 {
		return
	}
	var other hyperloglog.Sketch
	switch {
	case !a.isCount() || other.UnmarshalBinary(encodedSketch) != nil:
		d.Fail()
	case !a.useSketch(account):
		account.Refuse()
	case a.sketch.Merge(&other) != nil:
		d.Fail()
	}
}

func (a *distinct) CombinePanes(account *state.Account, cells []PaneCell) {
	defer a.dropSet(account)
	// The oldest disjointCount cells have been compared with each other for an earlier window.
	valueCount, disjointCount, hasSketch := int64(0), 0, false
	for i, cell := range cells {
		source := cell.Accumulator.(*distinct)
		source.dropSet(cell.Account)
		valueCount, hasSketch = valueCount+source.values.count, hasSketch || source.sketch != nil
		if source.isDisjoint && disjointCount == i {
			disjointCount++
		}
	}
	if a.isCount() {
		for i, cell := range slices.Backward(cells) {
			source := cell.Accumulator.(*distinct)
			needsSet := i >= disjointCount || hasSketch || valueCount > maxExactValues
			if needsSet || !a.appendDisjoint(account, source, cell.Account) {
				a.combineCount(account, source, cell.Account)
			}
		}
		return
	}
	for _, chunk := range collectChunks(cells, func(cell Accumulator) *list { return &cell.(*distinct).values }) {
		for v := range iterateValues(chunk.text) {
			a.insert(account, v)
		}
	}
}

// combineCount adds a pane's values to those of the window's later panes. Every window still to read
// source has those panes too. So source can delete the values that they repeat, and can become a
// sketch if they need one.
func (a *distinct) combineCount(account *state.Account, source *distinct, sourceAccount *state.Account) {
	const minSketchValues = 2000 // inserting fewer is faster than merging a sketch
	if a.sketch != nil && source.values.count >= minSketchValues {
		source.useSketch(sourceAccount)
	}
	if source.sketch != nil {
		if !a.useSketch(account) || a.sketch.Merge(source.sketch) != nil {
			account.Refuse()
		}
		return
	}
	source.deleteValues(sourceAccount, func(v value.Value) bool { return a.insert(account, v) })
	source.isDisjoint = a.sketch == nil && !account.IsPartial
}

// appendDisjoint is combineCount for a source that shares no value with the panes before it, so
// its values need not enter the set. It reports whether the memory was available.
func (a *distinct) appendDisjoint(account *state.Account, source *distinct, sourceAccount *state.Account) bool {
	if len(a.seen) > 0 {
		source.deleteValues(sourceAccount, func(v value.Value) bool {
			_, isRepeated := a.seen[string(canonicalize(account, v))]
			return isRepeated
		})
	}
	size := 2 * len(source.values.text)
	if a.sketch != nil || !account.Reserve(size) {
		return false
	}
	a.valueBytes += size
	a.values.text = append(a.values.text, source.values.text...)
	a.values.count += source.values.count
	a.inner.(*count).total += source.values.count
	return true
}

// deleteValues removes the values of a pane's count for which isRepeated is true.
func (a *distinct) deleteValues(account *state.Account, isRepeated func(value.Value) bool) {
	remaining := list{text: a.values.text[:0]}
	for v := range iterateValues(a.values.text) {
		if !isRepeated(v) {
			remaining.text = append(append(remaining.text, ','), v...) // the write offset never passes the read offset
			remaining.count++
		}
	}
	if len(remaining.text) < cap(remaining.text)/4 {
		remaining.text = append([]byte(nil), remaining.text...)
		account.Reserve(2*len(remaining.text) - a.valueBytes)
		a.valueBytes = 2 * len(remaining.text)
	}
	a.values = remaining
}
