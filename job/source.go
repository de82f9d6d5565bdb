package job

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/wire"
)

// Source is the input of a job, for [Job.From]. [Query], [Targets], [Servers] and package kafka return the built-in
// sources, and [NewSource] and [NewReplayableSource] make custom ones.
type Source struct {
	open func(hasTimeWindows bool) engine.Source
	// openWithColumns, if set, replaces open for [Job.From].
	openWithColumns func(hasTimeWindows bool) engine.Source
	// forbidsWindows is set if a replay could count an event twice in windows that are not flagged as partial.
	forbidsWindows bool
}

// NewSource returns a custom source that delivers each event at most once. Events get the time at which they are
// emitted.
//
// Every worker of the first stage calls read once. read emits events until ctx is canceled, which happens when the
// worker starts to drain; events that it emits before it returns are still processed. It may return nil earlier, at the
// end of its input. Any error but that of ctx restarts the worker.
func NewSource(read func(ctx context.Context, source *SourceContext) error) Source {
	run := func(ctx context.Context, runtime *engine.SourceContext) error {
		readCtx, cancel := cancelOnDrain(ctx, runtime)
		defer cancel()
		return ignoreCancellation(readCtx, read(readCtx, &SourceContext{runtime: runtime, workerCtx: ctx}))
	}
	return Source{open: func(bool) engine.Source { return engine.Source{Run: run} }}
}

// cancelOnDrain returns a context that is also canceled when the worker starts to drain.
func cancelOnDrain(ctx context.Context, runtime *engine.SourceContext) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		select {
		case <-ctx.Done():
		case <-runtime.Draining:
		}
	}()
	return ctx, cancel
}

// ignoreCancellation returns nil if err only reports that ctx was canceled, and otherwise err.
func ignoreCancellation(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// SourceContext connects a custom source to its worker. It is safe for concurrent use, and valid until the source's
// read function returns.
type SourceContext struct {
	runtime *engine.SourceContext
	// workerCtx is canceled when the worker discards its state, and not while it drains.
	workerCtx context.Context
	startOnce sync.Once
}

// Logger returns the worker's log.
func (c *SourceContext) Logger() *slog.Logger { return c.runtime.Log }

// MarkStarted reports that the source is reading, as the first Emit also does. A job is launched once all its sources
// have started, or after 5 s. Unless other workers were already reading, the windows that have begun are partial.
func (c *SourceContext) MarkStarted() {
	c.startOnce.Do(func() {
		if !c.runtime.Joining {
			c.runtime.MarkIncomplete(time.Now().UnixMilli())
		}
		c.runtime.MarkStarted()
	})
}

// Emit passes events to the job, and blocks while the job is busy. It keeps no reference to them. One call with many
// events is much cheaper than a call for each.
func (c *SourceContext) Emit(events ...[]byte) { c.emit(events) }

// emit returns the time that the worker gave the events, or [engine.NoTime] if it processed none.
func (c *SourceContext) emit(events [][]byte) (eventTime int64) {
	c.MarkStarted()
	record := engine.Record{Time: engine.NoTime}
	if c.workerCtx.Err() != nil {
		return record.Time
	}
	c.runtime.EmitBatch(func(emit func(*engine.Record)) {
		for _, event := range events {
			record = engine.Record{Data: event}
			emit(&record)
		}
	})
	return record.Time
}

// Owns reports whether this worker is to read a part of the input, such as a file or a shard. Each name has one owner
// among the first-stage workers, by rendezvous hashing. The result changes when the stage is resized, and the workers
// do not see that at the same instant: call ReportLoss if events can be missed or repeated in between.
func (c *SourceContext) Owns(name string) bool { return c.runtime.Share().Owns(name) }

// SetProblem shows err in the job's status, until it is called with nil.
func (c *SourceContext) SetProblem(err error) { c.runtime.SetProblem(err) }

// LossReason says why a source lost events. The job's status and metrics count losses by reason.
type LossReason string

// The reasons that a source can report.
const (
	// LossInputGap is for input that the source could not read.
	LossInputGap LossReason = "input_gap"
	// LossInvalidEvent is for events that were malformed or past a limit.
	LossInvalidEvent LossReason = "invalid_event"
	// LossJobSlow is for events that were dropped because the job did not keep up. The autoscaler counts them as load.
	LossJobSlow LossReason = "job_slow"
)

// Loss describes events that a source did not emit.
type Loss struct {
	// Reason is one of the LossReason constants. Any other value is counted as [LossInputGap].
	Reason LossReason
	// Count is the number of events, or 0 if that is unknown.
	Count int64
	// Detail is shown in the job's status and sent to its consumers, so it must hold no secret.
	Detail string
}

// ReportLoss counts a loss, notifies the job's consumers, and flags the open windows as partial.
func (c *SourceContext) ReportLoss(loss Loss) {
	knownReasons := map[LossReason]wire.Reason{LossInvalidEvent: wire.InvalidEvent, LossJobSlow: wire.JobSlow}
	reason := cmp.Or(knownReasons[loss.Reason], wire.InputGap)
	c.runtime.RecordLoss(wire.Loss{Reason: reason, Count: max(loss.Count, 0), Detail: loss.Detail})
}
