package streams

import (
	"bytes"
	"hash/maphash"
)

// maxUnpairedRows bounds a deduplicator's memory. Further rows are passed on without being remembered.
const maxUnpairedRows = 1 << 16

var (
	rowSeed    = maphash.MakeSeed()
	messageEnd = []byte("\n\n")
)

func isRow(message []byte) bool { return bytes.HasPrefix(message, []byte("data: ")) }

// removeRows returns messages without the rows for whose hash isDuplicate returns true.
func removeRows(messages []byte, isDuplicate func(hash uint64) bool) (kept []byte) {
	for message := range bytes.SplitAfterSeq(messages, messageEnd) {
		if !isRow(message) || !isDuplicate(maphash.Bytes(rowSeed, message)) {
			kept = append(kept, message...)
		}
	}
	return kept
}

// deduplicator removes the second copy of a row that both a replaced job and its successor emit while they overlap.
// Each row cancels one copy, so a row that one job emits twice is passed on twice. The zero value is ready.
type deduplicator struct {
	// balances has, by a row's hash, the successor's copies less the replaced job's. None is 0.
	balances map[uint64]int
	// hasOverflowed is set once a row has not been remembered.
	hasOverflowed bool
}

// filterMessages returns messages without the rows that the other job has already sent.
func (d *deduplicator) filterMessages(messages []byte, isSuccessor bool) []byte {
	sign := -1
	if isSuccessor {
		sign = 1
	}
	return removeRows(messages, func(hash uint64) bool { return d.addRow(hash, sign) })
}

func (d *deduplicator) addRow(hash uint64, sign int) (isDuplicate bool) {
	if d.balances == nil {
		d.balances = map[uint64]int{}
	}
	balance := d.balances[hash]
	switch {
	case balance == -sign:
		delete(d.balances, hash)
	case balance != 0 || len(d.balances) < maxUnpairedRows:
		d.balances[hash] = balance + sign
	default:
		d.hasOverflowed = true
	}
	return balance*sign < 0
}
