package engine

import (
	"fmt"
	"sync/atomic"

	"github.com/mantid-io/mantid/internal/wire"
)

// task runs one operator in this worker. A record is processed on the goroutine that read it. The task's own goroutine
// calls [task.tick], which advances the epoch and the watermark.
type task struct {
	run   *pipelineRun
	index int // in [Pipeline.Operators]
	spec  OperatorSpec
	// wake requests a tick.
	wake trigger
	// ackedWatermark is the time before which the results of all input have left the job.
	ackedWatermark atomic.Int64

	// mu guards the fields below it, apart from those of their parts that say otherwise.
	mu       taskMutex
	operator Operator
	topology topology
	// watermark is the time before which no further record will be emitted.
	watermark int64
	// recordTime is the time of the record that is being processed, or the watermark while that is being advanced.
	recordTime int64
	// inputCount is the processed records that the meter has yet to count.
	inputCount int64
	// isDraining is set once the task admits no connection, and isFinished once it has emitted its last record.
	isDraining, isFinished bool

	source   sourceState // of the pipeline's first operator
	inbounds map[inputID]*inbound
	aligner  *barrierAligner
	router   outputRouter
	transfer stateTransfer
	losses   lossTracker
	hotKeys  *hotKeyDetector // nil unless the task is the first of its stage, and keyed
}

func newTask(r *pipelineRun, index int) *task {
	operators := r.pipeline.Operators
	t := &task{
		run: r, index: index, spec: operators[index], wake: newTrigger(),
		mu:        taskMutex{Locker: r.runtime.NewMutex(), runtime: r.runtime},
		watermark: NoTime, recordTime: NoTime,
		source:   sourceState{watermark: NoTime, emittedBefore: NoTime, watermarkLimit: maxTime},
		inbounds: map[inputID]*inbound{},
		aligner:  newBarrierAligner(),
		losses:   newLossTracker(r.pipeline, r.startTime),
	}
	t.ackedWatermark.Store(NoTime)
	if index+1 < len(operators) {
		t.router.downstream = newLinkSet(r, index+1, false)
	}
	if t.isLast() || operators[index+1].Stage != t.spec.Stage {
		t.router.blockedTime = &r.meter.blockedTime
	}
	if t.spec.Route == ByGroup && len(r.tasks) == 0 {
		t.hotKeys = new(hotKeyDetector)
	}
	t.transfer.init(t)
	t.operator = t.spec.Open(t)
	return t
}

// isLast reports whether the task runs the pipeline's last operator, whose records go to [pipelineRun.output].
func (t *task) isLast() bool { return t.router.downstream == nil }

// process runs the operator on one record.
func (t *task) process(record *Record) {
	defer t.recoverPanic()
	t.recordTime = record.Time
	t.transfer.observeRecord(record.Time, t.topology.Epoch)
	if t.watermark == NoTime {
		t.losses.firstInputTime = min(t.losses.firstInputTime, record.Time)
	}
	t.inputCount++
	if t.hotKeys != nil {
		t.hotKeys.add(record)
	}
	if record.Time < t.watermark && t.index > 0 {
		t.losses.recordLateWindows(record.Time, t.watermark, t.aligner.emittedBefore)
	}
	t.operator.Process(record)
}

// yield releases mu between two records of a batch, if a tick, a control message or a state transfer waits for it.
func (t *task) yield() {
	if t.mu.priorityWaiterCount.Load() > 0 {
		t.flushCounts()
		t.mu.Unlock()
		t.mu.lockForOperator()
	}
}

// Emit implements [Emitter].
func (t *task) Emit(record *Record) {
	t.router.emittedCount++
	if t.isLast() {
		t.run.output.write(t, record)
		return
	}
	if size := record.Size(); size > wire.MaxRecordBytes {
		detail := fmt.Sprintf("a record of %d bytes is over the limit of %d", size, wire.MaxRecordBytes)
		t.RecordLoss(wire.Loss{Reason: wire.InvalidEvent, Count: 1, Detail: detail})
		return
	}
	destination := t.router.selectLink(record.Group)
	if destination == nil {
		t.recordLinkFailure("the next stage has no worker", 1)
		return
	}
	destination.batch.Add(record)
	if destination.isBatchFull() {
		t.router.flushLink(destination)
	}
}

// flush sends all emitted records.
func (t *task) flush() {
	t.router.flush()
	if t.isLast() {
		t.run.output.flush()
	}
	t.flushCounts()
}

// flushCounts adds to the meter the records that have entered the stage's first operator, and left its last.
func (t *task) flushCounts() {
	if t.router.blockedTime != nil {
		t.run.meter.eventsOut.Add(t.router.emittedCount)
	}
	if t == t.run.tasks[0] {
		t.run.meter.eventsIn.Add(t.inputCount)
	}
	t.inputCount, t.router.emittedCount = 0, 0
}

// RecordLoss implements [Emitter].
func (t *task) RecordLoss(loss wire.Loss) {
	t.run.meter.recordLoss(loss)
	t.losses.pending.losses.Add(loss)
	if loss.Reason == wire.Late {
		return
	}
	if loss.To == 0 {
		loss.To = t.recordTime
	}
	t.markIncomplete(loss.To)
}

// CountLoss implements [Emitter].
func (t *task) CountLoss(loss wire.Loss) {
	loss.To = NoTime + 1 // on the wire, a loss without windows ends before all of them
	t.RecordLoss(loss)
}

// MarkWindow implements [Emitter].
func (t *task) MarkWindow(window wire.Span) { t.losses.pending.partialWindows.AddMarker(window) }

// MarkOutputIncomplete implements [Emitter].
func (t *task) MarkOutputIncomplete(until int64) {
	t.losses.outputLostUntil = max(t.losses.outputLostUntil, until)
}

// markIncomplete makes the windows that start by until partial.
func (t *task) markIncomplete(until int64) { t.losses.markIncomplete(t.operator, until, t.watermark) }

// recordInputGap records that records between the job's workers may be missing. A replayable job holds its watermark
// until it has replayed. Any other job makes its windows partial up to the returned time.
func (t *task) recordInputGap() (until int64) {
	// The windows that open while the other workers route away from a failed one lack events too.
	const rerouteMillis = 500
	until = max(t.run.nowMillis(), t.recordTime) + rerouteMillis
	t.notifyFailureObserver()
	if t.run.pipeline.Source.IsReplayable {
		t.losses.requireReplay(t.run.runtime.Now())
	} else {
		t.markIncomplete(until)
	}
	return until
}

func (t *task) notifyFailureObserver() {
	if observer, ok := t.operator.(FailureObserver); ok {
		observer.ObserveFailure()
	}
}

// recordLinkFailure is recordInputGap for a failure that is also reported as a loss. recordCount is 0 if it is unknown.
func (t *task) recordLinkFailure(detail string, recordCount int64) {
	until := t.recordInputGap()
	if !t.run.pipeline.Source.IsReplayable {
		t.RecordLoss(wire.Loss{Reason: wire.StageGone, Count: recordCount, Detail: detail, To: until})
		t.markOutputMissing(until)
	}
}

// markOutputMissing records that output between the acknowledged watermark and until may be lost. In the last
// operator, only the worker with the lowest index records it.
func (t *task) markOutputMissing(until int64) {
	if t.run.pipeline.Source.IsReplayable || t.isLast() && !t.topology.hasLowestIndex() {
		return
	}
	from := t.ackedWatermark.Load()
	if from == NoTime {
		from = t.run.startTime
	}
	t.losses.markMissing(wire.Span{From: from, To: until})
}

// callOperator calls f, and records a panic in it as a loss.
func (t *task) callOperator(f func()) {
	defer t.recoverPanic()
	f()
}

func (t *task) recoverPanic() {
	if recovered := recover(); recovered != nil {
		t.RecordLoss(NewPanicLoss(recovered))
	}
}
