package engine

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/mantid-io/mantid/internal/wire"
)

// Route says how an operator's input is partitioned among its workers.
type Route uint8

// The routes.
const (
	// Spread sends each record to any worker that has capacity.
	Spread Route = iota
	// ByGroup sends each record to the owner of its key group.
	ByGroup
	// Single sends all records to the worker with the lowest index, which a resize never stops.
	Single
)

// OperatorSpec describes an operator that records reach over the network. Several can share a stage's workers.
type OperatorSpec struct {
	Stage int
	Route Route
	// ClosesWindows is set for the operator that emits the rows of [Pipeline.Windows].
	ClosesWindows bool
	Open          func(Emitter) Operator
}

// Emitter receives an operator's output.
type Emitter interface {
	// Emit sends a record downstream, and blocks under backpressure.
	Emit(*Record)
	// RecordLoss counts a loss and notifies the job's consumers. Except for late events, it also makes the windows
	// partial that start by the loss's To or, if that is 0, by the time of the current record.
	RecordLoss(wire.Loss)
	// CountLoss is RecordLoss for a loss that makes no further window partial.
	CountLoss(wire.Loss)
	// MarkWindow reports that a window of the job's results is partial. The sinks get a marker for it, unless they get
	// a partial row. The engine itself reports the windows that [Operator.MarkIncomplete] affects. The zero Span
	// reports the removal of a partial row that has no time window, for which the sinks always get a marker.
	MarkWindow(wire.Span)
	// MarkOutputIncomplete makes the windows of later operators partial that start by until.
	MarkOutputIncomplete(until int64)
}

// Operator is one worker's instance of an [OperatorSpec]. Its methods are never called concurrently.
type Operator interface {
	// Process handles one record. A panic drops that record.
	Process(*Record)
	// Advance reports that no record before watermark will arrive, and must emit what is buffered for earlier times.
	// It is called regularly, whether or not the watermark has moved.
	Advance(watermark int64)
	// IsWindowDue reports whether advancing to watermark would close a window.
	IsWindowDue(watermark int64) bool
	// MarkIncomplete reports that input up to until may be missing. It returns the time up to which the output may
	// then be wrong.
	MarkIncomplete(until int64) int64
	// SkipWindowsBefore reports that an earlier generation has emitted the windows that start before start. They must
	// not be emitted again from the replayed part of their records.
	SkipWindowsBefore(start int64)
	// Acknowledge reports that all output before ackedWatermark has left the job. It returns the time before which no
	// input is needed any more.
	Acknowledge(ackedWatermark int64) int64

	// ExtractState removes the state of a key group, and passes it to emit in chunks.
	ExtractState(group int, emit func(chunk []byte))
	// MergeState adds a chunk from the group's previous owner to the state that this worker has accumulated.
	MergeState(group int, chunk []byte) error
	// SetOwnedGroups reports which key groups this worker owns, once all their state has arrived.
	SetOwnedGroups(owns func(group int) bool)
	// KeyCount returns the number of keys that have state in this worker.
	KeyCount() int
	// Close emits the remaining state as partial rows. It is called when no other worker can take that state over.
	Close()
}

// FailureObserver is an [Operator] whose state outlasts its windows, so that a loss of it affects later rows too.
type FailureObserver interface {
	// ObserveFailure reports that a worker or a link of the job has failed, perhaps before this worker started. It
	// precedes the [Operator.SetOwnedGroups] for any state that was lost. It must not emit.
	ObserveFailure()
}

// Stateless implements all of [Operator] but Process, for an operator that has no state.
type Stateless struct{}

//revive:disable:exported Each method implements that of Operator.

func (Stateless) Advance(int64)                          {}
func (Stateless) IsWindowDue(int64) bool                 { return false }
func (Stateless) MarkIncomplete(until int64) int64       { return until }
func (Stateless) SkipWindowsBefore(int64)                {}
func (Stateless) Acknowledge(ackedWatermark int64) int64 { return ackedWatermark }
func (Stateless) ExtractState(int, func([]byte))         {}
func (Stateless) MergeState(int, []byte) error           { return nil }
func (Stateless) SetOwnedGroups(func(group int) bool)    {}
func (Stateless) KeyCount() int                          { return 0 }
func (Stateless) Close()                                 {}

//revive:enable:exported

// NewPanicLoss returns the loss of one event to a panic, with the file and line of the panic. Call it from the deferred
// function that recovered.
func NewPanicLoss(recovered any) wire.Loss {
	var callers [16]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers[:])])
	location := ""
	for hasMore := true; hasMore && location == ""; {
		var frame runtime.Frame
		frame, hasMore = frames.Next()
		if !strings.HasPrefix(frame.Function, "runtime.") && !strings.HasPrefix(frame.Function, "internal/") {
			location = fmt.Sprintf("%s:%d", filepath.Base(frame.File), frame.Line)
		}
	}
	return wire.Loss{Reason: wire.Panic, Count: 1, Detail: fmt.Sprintf("%s: %v", location, recovered)}
}
