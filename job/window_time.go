package job

import (
	"fmt"
	"reflect"
	"time"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/window"
	"github.com/mantid-io/mantid/internal/wire"
)

// timeWindows is the operator of a keyed stage with time windows. Package window decides when they close.
//
// Overlapping windows share panes if A is a value type: a value is then added
// once, and a window merges copies of its panes' accumulators when it closes. The
// job's Merge may change or retain what its arguments refer to, and there is no
// safe way to copy that, so with any other A each window has a pane of its own.
type timeWindows[T, A any] struct {
	windowOperator[T, A]
	set window.Set[keyedState[A]]
	// skipBefore is the start of the first window that an earlier run has not emitted.
	skipBefore int64
	// cellCount is the number of accumulators in all panes, plus emptyPaneCells for each pane.
	cellCount int
	// lastKeyCount is the number of keys in the last window that closed.
	lastKeyCount int
	rowID        []byte
}

// emptyPaneCells is the memory of an empty pane, in accumulators.
const emptyPaneCells = 100

// keyedState is the accumulators of a pane. They are stored by key group, so that one group can be transferred without
// visiting the others.
type keyedState[A any] struct {
	keyCount int
	groups   map[int]map[string]*A
}

func (s *keyedState[A]) insert(group int, key string, accumulator A) {
	if s.groups == nil {
		s.groups = map[int]map[string]*A{}
	}
	if s.groups[group] == nil {
		s.groups[group] = map[string]*A{}
	}
	s.groups[group][key] = &accumulator
	s.keyCount++
}

func newTimeWindows[T, A any](base windowOperator[T, A], spec Window) *timeWindows[T, A] {
	sharePanes := isValueType(reflect.TypeFor[A]())
	set := window.NewSet[keyedState[A]](window.Spec{Size: spec.size, Slide: spec.slide}, sharePanes)
	return &timeWindows[T, A]{windowOperator: base, set: set, skipBefore: window.NoTime}
}

// isValueType reports whether assigning a t shares no mutable memory.
func isValueType(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return isValueType(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if !isValueType(field.Type) {
				return t == reflect.TypeFor[time.Time]() // its location is immutable
			}
		}
	case reflect.Pointer, reflect.UnsafePointer, reflect.Slice, reflect.Map, reflect.Interface, reflect.Chan,
		reflect.Func:
		return false
	}
	return true
}

func (w *timeWindows[T, A]) add(value T) {
	record := &w.stage.current
	windows := w.set.Assign(record.Time)
	if windows.FirstStart < w.skipBefore {
		windows.FirstStart = w.set.NextStart(w.skipBefore - 1)
	}
	var lossReason wire.Reason
	if w.set.IsLate(windows) {
		lossReason = wire.Late
	}
	for pane := w.set.FirstPane(windows); pane.LastStart <= windows.LastStart; pane = w.set.NextPane(pane) {
		if !w.addToPane(pane, record, value) {
			lossReason = wire.OverLimit
		}
	}
	if lossReason != "" {
		w.stage.out.RecordLoss(wire.Loss{Reason: lossReason, Count: 1})
	}
}

// addToPane adds value to the pane of windows. It returns false if the record's key would exceed maxKeys or maxCells.
func (w *timeWindows[T, A]) addToPane(windows window.Range, record *engine.Record, value T) bool {
	isFull := w.cellCount >= maxCells
	pane := w.set.Find(windows)
	if pane == nil {
		if isFull {
			return false
		}
		pane = w.openPane(windows)
	}
	if accumulator := pane.State.groups[record.Group][string(record.Key)]; accumulator != nil {
		*accumulator = w.Add(*accumulator, value)
		return true
	}
	if isFull || pane.State.keyCount >= maxKeys {
		return false
	}
	var zero A
	pane.State.insert(record.Group, string(record.Key), w.Add(zero, value))
	w.cellCount++
	return true
}

func (w *timeWindows[T, A]) openPane(windows window.Range) *window.Pane[keyedState[A]] {
	w.cellCount += emptyPaneCells
	return w.set.Insert(windows, keyedState[A]{})
}

func (w *timeWindows[T, A]) Advance(watermark int64) {
	w.set.AdvanceWatermark(watermark, func(start int64, panes []*window.Pane[keyedState[A]]) {
		w.emitWindow(start, panes, false)
	})
}

func (w *timeWindows[T, A]) IsWindowDue(watermark int64) bool { return w.set.IsDue(watermark) }

func (w *timeWindows[T, A]) Close() {
	w.set.Flush(func(start int64, panes []*window.Pane[keyedState[A]]) { w.emitWindow(start, panes, true) })
}

// emitWindow emits the rows of a closed window. isEarly is set if the watermark has not reached its end.
func (w *timeWindows[T, A]) emitWindow(start int64, panes []*window.Pane[keyedState[A]], isEarly bool) {
	for _, pane := range panes {
		if pane.LastStart <= start {
			w.cellCount -= pane.State.keyCount + emptyPaneCells
		}
	}
	if start < w.skipBefore {
		return
	}
	results := w.mergePanes(start, panes)
	w.lastKeyCount = results.keyCount
	end := start + w.set.Size
	row := Row[A]{Window: Span{start, end}, Partial: isEarly || start <= w.lostUntil}
	metadata := wire.RowMetadata{Window: wire.Span{From: start, To: end}, Partial: row.Partial}
	w.rowID = fmt.Appendf(w.rowID[:0], "%d-%d/", start, end)
	prefixLength := len(w.rowID)
	w.stage.isResult = w.stage.closesWindows
	for group, accumulators := range results.groups {
		for key, accumulator := range accumulators {
			row.Key, row.Value = key, *accumulator
			w.rowID = append(w.rowID[:prefixLength], key...)
			w.stage.current = engine.Record{
				Time: end - 1, Group: group, Key: w.rowID[prefixLength:], Metadata: metadata, ID: w.rowID,
			}
			w.stage.callWithRecover(w.rows.push, row)
		}
	}
}

// mergePanes returns the results of the window that begins at start, and leaves its panes unchanged.
func (w *timeWindows[T, A]) mergePanes(start int64, panes []*window.Pane[keyedState[A]]) keyedState[A] {
	if len(panes) == 1 {
		return panes[0].State
	}
	var merged keyedState[A]
	for _, pane := range panes {
		for group, accumulators := range pane.State.groups {
			totals := merged.groups[group]
			for key, accumulator := range accumulators {
				if total := totals[key]; total != nil {
					w.mergeInto(total, *accumulator, start)
				} else {
					merged.insert(group, key, *accumulator)
				}
			}
		}
	}
	return merged
}

// mergeInto merges accumulator into total. A panic in the job's Merge makes the window that begins at start partial.
func (w *timeWindows[T, A]) mergeInto(total *A, accumulator A, start int64) {
	defer func() {
		if failure := recover(); failure != nil {
			loss := engine.NewPanicLoss(failure)
			loss.To, w.lostUntil = start, max(w.lostUntil, start)
			w.stage.out.RecordLoss(loss)
		}
	}()
	*total = w.Merge(*total, accumulator)
}

func (w *timeWindows[T, A]) MarkIncomplete(until int64) int64 {
	w.lostUntil = max(w.lostUntil, until)
	return until + w.set.Size
}

func (w *timeWindows[T, A]) SkipWindowsBefore(before int64) { w.skipBefore = before }

func (w *timeWindows[T, A]) Acknowledge(acked int64) int64 {
	return min(acked, w.set.FirstStart(acked))
}

func (w *timeWindows[T, A]) KeyCount() (maxKeyCount int) {
	for _, pane := range w.set.Panes() {
		maxKeyCount = max(maxKeyCount, pane.State.keyCount)
	}
	if w.set.SharesPanes() && maxKeyCount > 0 {
		return max(maxKeyCount, w.lastKeyCount)
	}
	return maxKeyCount
}

func (w *timeWindows[T, A]) ExtractState(group int, emit func([]byte)) {
	var chunk []byte
	for _, pane := range w.set.Panes() {
		accumulators := pane.State.groups[group]
		delete(pane.State.groups, group)
		pane.State.keyCount -= len(accumulators)
		w.cellCount -= len(accumulators)
		firstStart := w.set.FirstOpenStart(pane)
		header := [2]int64{firstStart, pane.LastStart - firstStart}
		for key, accumulator := range accumulators {
			chunk = w.appendEntry(chunk, stateEntry[A]{header, key, *accumulator}, emit)
		}
	}
	if len(chunk) > 0 {
		emit(chunk)
	}
}

func (w *timeWindows[T, A]) MergeState(group int, chunk []byte) error {
	return w.decodeEntries(chunk, func(entry stateEntry[A]) {
		windows := window.Range{FirstStart: entry.header[0], LastStart: entry.header[0] + entry.header[1]}
		if w.set.IsClosed(windows.FirstStart) {
			w.stage.out.RecordLoss(wire.Loss{Reason: wire.Late, Count: 1})
		}
		if windows.FirstStart > windows.LastStart || w.set.IsClosed(windows.LastStart) {
			return
		}
		pane := w.set.Find(windows)
		if pane == nil {
			pane = w.openPane(windows)
		}
		if accumulator := pane.State.groups[group][entry.key]; accumulator != nil {
			*accumulator = w.Merge(entry.accumulator, *accumulator)
			return
		}
		pane.State.insert(group, entry.key, entry.accumulator)
		w.cellCount++
	})
}
