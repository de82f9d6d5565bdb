package streams

import (
	"bytes"
	"hash/maphash"
	"time"
)

// repeatHorizon is how long after a replaced job's last row an equal row of its successor is reported. It is the
// longest overlap of the two.
const repeatHorizon = retirementTimeout + drainTimeout

// repeatDetector finds out whether the filters have passed on a row that a replaced job has also sent. It reports that
// at most once. The zero value reports nothing.
type repeatDetector struct {
	replacedID string
	// hashes has the replaced job's latest rows, of which the last was sent at lastSentMs.
	hashes     map[uint64]bool
	lastSentMs int64
	// hasOverflowed is set if rows were forgotten that a filter should have known, so that any row may be a repeat.
	hasOverflowed bool
}

func newRepeatDetector(replaced *replacedJob) repeatDetector {
	d := repeatDetector{replacedID: replaced.id, hashes: map[uint64]bool{}}
	history := &replaced.history
	for _, row := range history.rows {
		d.hashes[row.hash], d.lastSentMs = true, max(d.lastSentMs, row.sentMs)
	}
	d.hasOverflowed = len(history.rows) == maxHistoryRows &&
		d.lastSentMs-history.rows[history.oldestIndex].sentMs < maxSuccessorLag.Milliseconds()
	return d
}

// observe takes the messages of a job that are passed on, and returns true if they may hold the first repeat.
func (d *repeatDetector) observe(jobID string, messages []byte, now time.Time) (mayRepeat bool) {
	if d.hashes == nil {
		return false
	}
	isReplaced := jobID == d.replacedID
	if !isReplaced && d.lastSentMs != 0 && now.Sub(time.UnixMilli(d.lastSentMs)) > repeatHorizon {
		d.hashes, d.lastSentMs, d.hasOverflowed = map[uint64]bool{}, 0, false
	}
	if !isReplaced && len(d.hashes) == 0 && !d.hasOverflowed {
		return false
	}
	for message := range bytes.SplitAfterSeq(messages, messageEnd) {
		if !isRow(message) {
			continue
		}
		switch hash := maphash.Bytes(rowSeed, message); {
		case !isReplaced && (d.hasOverflowed || d.hashes[hash]):
			*d = repeatDetector{}
			return true
		case isReplaced && len(d.hashes) < maxUnpairedRows:
			d.hashes[hash], d.lastSentMs = true, now.UnixMilli()
		case isReplaced:
			d.hasOverflowed, d.lastSentMs = true, now.UnixMilli()
		}
	}
	return false
}
