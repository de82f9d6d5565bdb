package streams

import (
	"bytes"
	"hash/maphash"
	"maps"
	"time"
)

const (
	// maxHistoryRows bounds a rowHistory at 256 KiB.
	maxHistoryRows = 1 << 14
	// maxSuccessorLag is how long after a job's row its successor's equal row can be the same one.
	maxSuccessorLag = 2 * time.Second
)

// rowHistory is a ring buffer of a job's latest rows. The zero value is ready.
type rowHistory struct {
	rows []sentRow
	// oldestIndex is the row to overwrite once rows is full.
	oldestIndex int
}

type sentRow struct {
	hash   uint64
	sentMs int64
}

func (h *rowHistory) addMessages(messages []byte, now time.Time) {
	for message := range bytes.SplitAfterSeq(messages, messageEnd) {
		if !isRow(message) {
			continue
		}
		row := sentRow{maphash.Bytes(rowSeed, message), now.UnixMilli()}
		if len(h.rows) < maxHistoryRows {
			h.rows = append(h.rows, row)
		} else {
			h.rows[h.oldestIndex] = row
			h.oldestIndex = (h.oldestIndex + 1) % maxHistoryRows
		}
	}
}

// lagFilter removes the rows that a successor emits after the replaced job has sent them, at the two moments that a
// [deduplicator] does not cover: just before the switch, and just before the replaced job's output ends.
//
// Rows have no ids, so an equal row may be a new one, whose removal would be a loss. The filter therefore never removes
// a row that the job has repeated. If the job repeats any, it also ends at the successor's first unknown row.
type lagFilter struct {
	// sentMs has the time of each row that may be removed, by hash.
	sentMs     map[uint64]int64
	isRepeated map[uint64]bool
	// lastSentMs is no earlier than any of sentMs.
	lastSentMs int64
}

func newLagFilter(history *rowHistory) lagFilter {
	f := lagFilter{sentMs: map[uint64]int64{}, isRepeated: map[uint64]bool{}}
	for _, row := range history.rows {
		if _, isKnown := f.sentMs[row.hash]; isKnown {
			f.isRepeated[row.hash] = true
		}
		f.sentMs[row.hash] = row.sentMs
		f.lastSentMs = max(f.lastSentMs, row.sentMs)
	}
	f.retainRows(func(hash uint64) bool { return !f.isRepeated[hash] })
	return f
}

func (f *lagFilter) retainRows(shouldRetain func(hash uint64) bool) {
	maps.DeleteFunc(f.sentMs, func(hash uint64, _ int64) bool { return !shouldRetain(hash) })
}

// filterMessages takes a successor's messages. It frees the filter's memory once no row can match.
func (f *lagFilter) filterMessages(messages []byte, now time.Time) []byte {
	minSentMs := now.Add(-maxSuccessorLag).UnixMilli()
	if len(f.sentMs) == 0 || f.lastSentMs < minSentMs {
		*f = lagFilter{}
		return messages
	}
	return removeRows(messages, func(hash uint64) bool {
		if sentMs, isKnown := f.sentMs[hash]; isKnown && sentMs >= minSentMs {
			delete(f.sentMs, hash)
			return true
		}
		if len(f.isRepeated) > 0 && !f.isRepeated[hash] {
			*f = lagFilter{}
		}
		return false
	})
}
