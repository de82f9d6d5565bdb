// Package state accounts for the memory of an evaluator's state, and for the input that did not fit in it.
package state

import (
	"slices"

	"github.com/mantid-io/mantid/mql/internal/value"
)

// Pool holds the limits and the counters that are common to all state of an evaluator, or of several that share one
// limit. State is charged about 4/3 of its size. The garbage collector lets the heap grow to twice the live size, so
// the process takes about 1.5 times MaxBytes.
type Pool struct {
	UsedBytes, MaxBytes int
	// MaxGroups bounds the groups of one window.
	MaxGroups   int
	MaxRowBytes int
	// ExternalBytes is the part of UsedBytes that is charged for state outside the evaluator.
	ExternalBytes int
	// CachedBytes is the size of the caches of sliding windows. It is not part of UsedBytes.
	CachedBytes int
	// RefusedCount is the number of events and values that were dropped because of a limit.
	RefusedCount int64

	// Sequence orders values across panes when event times are out of order. It increases whenever the input moves to
	// another pane, and stays 0 if events arrive in order of time.
	Sequence int64
	// AlwaysSketch makes percentiles approximate however few their values are.
	AlwaysSketch bool
	// MayBeMasked is set if "***" denotes a masked secret, as it does everywhere but in a file.
	MayBeMasked bool
	// MaskedFields lists the arguments of RecordMaskedField.
	MaskedFields []string
	value.Comparer
}

// Reserve charges byteCount bytes, unless they exceed the limit. A negative count releases bytes, and always succeeds.
func (p *Pool) Reserve(byteCount int) bool {
	if byteCount > 0 && p.UsedBytes+byteCount > p.MaxBytes {
		return false
	}
	p.UsedBytes += byteCount
	return true
}

// RecordMaskedField records that a result is partial because the query had to distinguish the values of a masked field.
// They are all "***", so groups, distinct values, join keys and sticky samples cannot be correct.
func (p *Pool) RecordMaskedField(name string) {
	if !slices.Contains(p.MaskedFields, name) {
		p.MaskedFields = append(p.MaskedFields, name)
	}
}

// Account is the share of a [Pool] that the aggregates of one window or pane hold.
type Account struct {
	Pool  *Pool
	Bytes int
	// IsPartial is set once the aggregates may lack a value.
	IsPartial bool
}

// Reserve is [Pool.Reserve], and adds the bytes to the account.
func (a *Account) Reserve(byteCount int) bool {
	ok := a.Pool.Reserve(byteCount)
	if ok {
		a.Bytes += byteCount
	}
	return ok
}

// ReserveOrRefuse is Reserve for a value that is dropped if it does not fit.
func (a *Account) ReserveOrRefuse(byteCount int) bool {
	ok := a.Reserve(byteCount)
	if !ok {
		a.Refuse()
	}
	return ok
}

// Refuse records that one value was dropped.
func (a *Account) Refuse() {
	a.IsPartial = true
	a.Pool.RefusedCount++
}
