package job

import (
	"slices"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/wire"
)

// maxBufferedBytes bounds the records that wait for the state transfer of their key group.
const maxBufferedBytes = 64 << 20

// countWindows is the operator of a keyed stage with count windows. It holds the open window of each key.
type countWindows[T, A any] struct {
	windowOperator[T, A]
	size     int64
	groups   [engine.KeyGroups]map[string]*countWindow[A]
	keyCount int
	// isOwned marks the key groups whose state is all here. The records of any other are buffered, because two counts
	// that are merged could exceed size.
	isOwned       [engine.KeyGroups]bool
	buffered      [engine.KeyGroups][]engine.Record
	bufferedBytes int
	watermark     int64
	// oldestTime is no later than the time of any value in an open window or in buffered.
	oldestTime int64
	// callsSinceScan counts the calls of Acknowledge since oldestTime was computed.
	callsSinceScan int64
}

type countWindow[A any] struct {
	count, firstTime int64
	accumulator      A
}

func (w *countWindows[T, A]) add(value T) {
	r := &w.stage.current
	w.oldestTime = min(w.oldestTime, r.Time)
	if r.Metadata.Partial { // the loss that made it partial may be reported only after its window here has closed
		w.lostUntil = max(w.lostUntil, r.Time)
	}
	if !w.isOwned[r.Group] && w.bufferedBytes < maxBufferedBytes {
		clone := engine.Record{Time: r.Time, Group: r.Group, Key: slices.Clone(r.Key), Data: slices.Clone(r.Data)}
		w.buffered[r.Group] = append(w.buffered[r.Group], clone)
		w.bufferedBytes += estimateBufferedBytes(&clone)
		return
	}
	open := w.groups[r.Group][string(r.Key)]
	switch {
	case open != nil:
		open.count, open.accumulator = open.count+1, w.Add(open.accumulator, value)
	case w.keyCount >= maxKeys:
		w.stage.out.RecordLoss(wire.Loss{Reason: wire.OverLimit, Count: 1})
		return
	default:
		var zero A
		open = &countWindow[A]{1, r.Time, w.Add(zero, value)}
		w.insertWindow(r.Group, string(r.Key), open)
	}
	if open.count >= w.size {
		w.closeWindow(r.Group, string(r.Key), open, r.Time)
	}
}

func estimateBufferedBytes(r *engine.Record) int { return 128 + r.Size() }

func (w *countWindows[T, A]) insertWindow(group int, key string, open *countWindow[A]) {
	if w.groups[group] == nil {
		w.groups[group] = map[string]*countWindow[A]{}
	}
	w.groups[group][key] = open
	w.keyCount++
}

// closeWindow removes the open window of key, and emits its row with a time of at least closeTime.
func (w *countWindows[T, A]) closeWindow(group int, key string, open *countWindow[A], closeTime int64) {
	delete(w.groups[group], key)
	w.keyCount--
	row := Row[A]{Key: key, Value: open.accumulator, Partial: open.count != w.size || open.firstTime <= w.lostUntil}
	w.stage.current = engine.Record{Time: max(closeTime, w.watermark), Group: group, Key: []byte(key)}
	w.stage.current.Metadata.Partial = row.Partial
	w.stage.isResult = w.stage.followsWindows
	if row.Partial { // its time can be long after the loss
		w.stage.out.MarkOutputIncomplete(w.stage.current.Time)
	}
	w.stage.callWithRecover(w.rows.push, row)
}

// drainBuffer marks a key group as owned, and processes its buffered records.
func (w *countWindows[T, A]) drainBuffer(group int) {
	records := w.buffered[group]
	w.buffered[group], w.isOwned[group] = nil, true
	for i := range records {
		w.bufferedBytes -= estimateBufferedBytes(&records[i])
		w.stage.callWithRecover(w.stage.Process, &records[i])
	}
}

func (w *countWindows[T, A]) SetOwnedGroups(owns func(int) bool) {
	for group := range w.isOwned {
		if owns(group) {
			w.drainBuffer(group)
		}
	}
}

func (w *countWindows[T, A]) ExtractState(group int, emit func([]byte)) {
	w.drainBuffer(group)
	var chunk []byte
	for key, open := range w.groups[group] {
		chunk = w.appendEntry(chunk, stateEntry[A]{[2]int64{open.count, open.firstTime}, key, open.accumulator}, emit)
	}
	if len(chunk) > 0 {
		emit(chunk)
	}
	w.keyCount -= len(w.groups[group])
	w.groups[group], w.isOwned[group] = nil, false
}

func (w *countWindows[T, A]) MergeState(group int, chunk []byte) error {
	return w.decodeEntries(chunk, func(entry stateEntry[A]) {
		count, firstTime := entry.header[0], entry.header[1]
		w.oldestTime = min(w.oldestTime, firstTime)
		open := w.groups[group][entry.key]
		if open == nil {
			w.insertWindow(group, entry.key, &countWindow[A]{count, firstTime, entry.accumulator})
			return
		}
		open.accumulator = w.Merge(entry.accumulator, open.accumulator)
		open.count, open.firstTime = open.count+count, min(open.firstTime, firstTime)
		if open.count >= w.size {
			w.closeWindow(group, entry.key, open, w.watermark)
		}
	})
}

func (w *countWindows[T, A]) Close() {
	for group := range w.groups {
		w.drainBuffer(group)
		for key, open := range w.groups[group] {
			w.closeWindow(group, key, open, w.watermark)
		}
	}
}

func (w *countWindows[T, A]) Advance(watermark int64) { w.watermark = watermark }

func (w *countWindows[T, A]) KeyCount() int { return w.keyCount }

func (w *countWindows[T, A]) MarkIncomplete(until int64) int64 {
	w.lostUntil = max(w.lostUntil, until)
	return until
}

func (w *countWindows[T, A]) Acknowledge(acked int64) int64 {
	// The scan visits every key, so it runs less often the more keys there are.
	w.callsSinceScan++
	if w.callsSinceScan > int64(w.keyCount/10_000) && w.bufferedBytes == 0 {
		w.callsSinceScan, w.oldestTime = 0, acked
		for _, windows := range w.groups {
			for _, open := range windows {
				w.oldestTime = min(w.oldestTime, open.firstTime)
			}
		}
	}
	return min(acked, w.oldestTime)
}
