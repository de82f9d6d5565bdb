package summary

import (
	"bytes"

	"github.com/mantid-io/mantid/mql/internal/aggregate"
	"github.com/mantid-io/mantid/mql/internal/expr"
	"github.com/mantid-io/mantid/mql/internal/mask"
	"github.com/mantid-io/mantid/mql/internal/state"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// Table holds the groups of one window or pane, and their accumulators. Groups are indexed in order of first arrival.
type Table struct {
	// Summarizer may be replaced by another one of the same query.
	*Summarizer
	state.Account
	indexByKey map[string]int32
	keys       []string
	// cells has one accumulator for each column of each group.
	cells       []aggregate.Accumulator
	eventCounts []int64
}

// NewTable returns an empty table that charges pool.
func (s *Summarizer) NewTable(pool *state.Pool) *Table {
	return &Table{Summarizer: s, Pool: pool, indexByKey: map[string]int32{}}
}

// Keys returns the keys of the groups, which the caller must not change.
func (t *Table) Keys() []string { return t.keys }

// Cells returns the accumulators of a group, by column.
func (t *Table) Cells(group int) []aggregate.Accumulator {
	columnCount := len(t.constructors)
	return t.cells[group*columnCount:][:columnCount]
}

// Add adds the current event of env to the group with this key.
func (t *Table) Add(key []byte, env *expr.Env) {
	cells, _ := t.openGroup(key, 1)
	for column, cell := range cells {
		t.inputs[column].addTo(cell, &t.Account, env)
	}
	if env.IsOverLimit {
		t.Refuse()
	}
}

// openGroup counts eventCount events in the group with this key, and returns its cells. It returns false, and counts
// the events as refused, if a new group would exceed a limit.
func (t *Table) openGroup(key []byte, eventCount int64) ([]aggregate.Accumulator, bool) {
	group, found := t.indexByKey[string(key)]
	if !found {
		if len(t.keys) >= t.Pool.MaxGroups || !t.Reserve(t.GroupBytes+len(key)+len(key)/2) {
			t.IsPartial = true
			t.Pool.RefusedCount += eventCount
			return nil, false
		}
		t.checkMaskedKey(key)
		group = t.InsertGroup(string(key))
	}
	t.eventCounts[group] += eventCount
	return t.Cells(int(group)), true
}

// InsertGroup adds an empty group, without charging for it, and returns its index.
func (t *Table) InsertGroup(key string) int32 {
	group := int32(len(t.keys))
	t.indexByKey[key] = group
	t.keys, t.cells, t.eventCounts = append(t.keys, key), t.appendCells(t.cells), append(t.eventCounts, 0)
	return group
}

// maskedKey is the canonical form of a masked value.
var maskedKey = value.Value(mask.MaskedJSON).AppendCanonical(nil, new([]byte))

// checkMaskedKey makes t partial if one of the values in the key of a new group is masked.
func (t *Table) checkMaskedKey(key []byte) {
	if !t.Pool.MayBeMasked || !bytes.Contains(key, maskedKey) {
		return
	}
	for _, e := range t.groupBy {
		if bytes.HasPrefix(key, maskedKey) {
			t.IsPartial = true
			t.Pool.RecordMaskedField(e.Name())
		}
		key = value.SkipCanonical(key)
	}
}
