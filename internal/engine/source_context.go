package engine

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// sourceState is what the source has told the first task about time.
type sourceState struct {
	watermark int64
	// watermarkLimit bounds the task's watermark.
	watermarkLimit int64
	// These are the arguments of [SourceContext.SetPartitions].
	partitions     []wire.Partition
	partitionCount int
	emittedBefore  int64
}

// observeClock advances the watermark to now, if timing is [ByClock].
func (s *sourceState) observeClock(timing Timing, now int64) {
	if timing == ByClock {
		s.watermark = max(s.watermark, now)
	}
}

// SourceContext connects a [Source] to its worker. It is safe for concurrent use.
type SourceContext struct {
	// Job is the assignment when the source started.
	Job workerapi.Assignment
	// Generation counts the replays of a replayable job.
	Generation uint64
	// Joining is set if other workers were already reading the source.
	Joining   bool
	Discovery api.Discovery
	Auth      auth.Config
	Log       *slog.Logger
	// Draining is closed when the source is to transfer its share to the other workers, and return.
	Draining <-chan struct{}

	task *task
	// batchMu keeps batches from interleaving when the task yields.
	batchMu sync.Locker
}

// MarkStarted reports that the source is reading. The job is launched once the sources of all its workers are.
func (c *SourceContext) MarkStarted() {
	c.task.run.isSourceStarted.Store(true)
	c.task.run.changed.Notify()
}

// EmitBatch calls read, which passes records to emit. emit blocks under backpressure, and under [ByClock] sets the
// record's time.
func (c *SourceContext) EmitBatch(read func(emit func(*Record))) {
	t := c.task
	c.batchMu.Lock()
	defer c.batchMu.Unlock()
	t.mu.lockForOperator()
	defer t.mu.Unlock()
	meter, timing := t.run.meter, t.run.pipeline.Source.Timing
	defer meter.workingTime.start().stop()
	t.source.observeClock(timing, t.run.nowMillis())
	firstTime, lastTime := int64(NoTime), int64(NoTime)
	read(func(record *Record) {
		if timing == ByClock {
			record.Time = t.source.watermark
		}
		if lastTime == NoTime {
			firstTime = record.Time
		}
		lastTime = record.Time
		t.process(record)
		record.Time = lastTime // the operator may have changed it
		t.yield()
	})
	if lastTime != NoTime {
		t.run.intake.add(wire.Span{From: min(firstTime, lastTime), To: max(firstTime, lastTime)})
	}
	if timing == ByWatermark && lastTime != NoTime {
		meter.demand.observeBatch(lastTime, t.run.nowMillis(), meter.eventsIn.Load()+t.inputCount)
	}
	t.flush()
}

// AdvanceWatermark reports that the source will emit no record before watermark.
func (c *SourceContext) AdvanceWatermark(watermark int64) {
	c.task.mu.Lock()
	defer c.task.mu.Unlock()
	c.task.source.watermark = max(c.task.source.watermark, watermark)
}

// LimitWatermark keeps the windows that end after limit open, until it is called with a later time.
func (c *SourceContext) LimitWatermark(limit int64) {
	c.task.mu.withLock(func() { c.task.source.watermarkLimit = limit })
}

// SetPartitions reports the watermarks of the partitions that this worker reads, of partitionCount in all. An earlier
// generation has emitted the windows that start before emittedBefore.
func (c *SourceContext) SetPartitions(partitions []wire.Partition, partitionCount int, emittedBefore int64) {
	c.task.mu.withLock(func() {
		source := &c.task.source
		source.partitions, source.partitionCount = partitions, partitionCount
		source.emittedBefore = max(source.emittedBefore, emittedBefore)
	})
}

// RecordLoss is [Emitter.RecordLoss] for a loss that ends at loss.To or, if that is 0, now.
func (c *SourceContext) RecordLoss(loss wire.Loss) {
	if loss.To == 0 {
		loss.To = c.task.run.nowMillis()
	}
	c.task.mu.withLock(func() {
		c.task.RecordLoss(loss)
		if loss.Reason == wire.PublisherAway { // its windows may have been emitted as complete
			c.task.losses.markMissing(wire.Span{From: loss.From, To: loss.To})
		}
	})
}

// CountLoss is [Emitter.CountLoss].
func (c *SourceContext) CountLoss(loss wire.Loss) {
	c.task.mu.withLock(func() { c.task.CountLoss(loss) })
}

// MarkIncomplete makes the windows that start by until partial, without reporting a loss.
func (c *SourceContext) MarkIncomplete(until int64) {
	c.task.mu.withLock(func() { c.task.markIncomplete(until) })
}

// MarkOutage requests a marker for each unacknowledged window that starts by until. Such a window may have no record,
// and so no row to flag as partial.
func (c *SourceContext) MarkOutage(until int64) {
	c.task.mu.withLock(func() { c.task.markOutputMissing(until) })
}

// MarkWindows requests a marker for each window that overlaps span. It is for records that a replay cannot read either.
func (c *SourceContext) MarkWindows(span wire.Span) {
	c.task.mu.withLock(func() { c.task.losses.markMissing(span) })
}

// ForwardMarker passes on an upstream job's marker for window.
func (c *SourceContext) ForwardMarker(window wire.Span) {
	c.task.mu.withLock(func() {
		if pending := &c.task.losses.pending; len(pending.upstreamMarkers) < wire.MaxMarkers {
			pending.upstreamMarkers = append(pending.upstreamMarkers, window)
		}
	})
}

// SetProblem shows err in the job's status, until it is called with nil.
func (c *SourceContext) SetProblem(err error) { c.task.run.meter.setSourceProblem(err) }

// SetMetricsFunc has read called once a second until the source returns, with the time since its last call. read must
// not block on the job. Without it, a source's arrivals are the events that it emits or loses to overload.
func (c *SourceContext) SetMetricsFunc(read func(elapsed time.Duration) SourceMetrics) {
	c.task.run.meter.demand.setMetricsFunc(read)
}

// SetCompletenessFunc has read called for each of the worker's reports. read must not block on the job.
func (c *SourceContext) SetCompletenessFunc(read func() api.Completeness) {
	c.task.run.meter.readCompleteness.Store(&read)
}

// SetPartCount reports how many parts of the input, such as servers, the stage can divide among its workers.
func (c *SourceContext) SetPartCount(partCount int) { c.task.run.meter.demand.setPartCount(partCount) }

// AckedWatermark returns the time before which every record's results have left the job.
func (c *SourceContext) AckedWatermark() int64 { return c.task.ackedWatermark.Load() }

// Sync returns once the next operator has processed every record emitted so far, so that another worker can resume
// the source from here.
func (c *SourceContext) Sync(ctx context.Context) (err error) {
	t := c.task
	var links []*link
	t.mu.withOperator(func() {
		t.tick()
		links = t.router.links
	})
	for _, l := range links {
		err = errors.Join(err, l.waitForDelivery(ctx))
	}
	if t.isLast() {
		err = errors.Join(err, t.run.output.flushSink(ctx))
	}
	t.mu.withLock(func() {
		if t.losses.isReplayRequired() {
			err = errLinkDown
		}
	})
	return errors.Join(err, t.run.ctx.Err())
}

// FailureCount returns how many of the job's workers the masters have evicted, by this worker's latest assignment.
func (c *SourceContext) FailureCount() uint64 { return c.task.run.topology().Failures }

// IsAlone reports whether no other worker will take over this one's share.
func (c *SourceContext) IsAlone() bool { return c.task.run.isAlone() }

// Share returns this worker's current part of the source.
func (c *SourceContext) Share() Share {
	latest := c.task.run.topology()
	return Share{latest.Epoch, latest.Number, latest.listMembers(1, api.Phase.Working)}
}

// Share is one worker's part of the source at one epoch.
type Share struct {
	Epoch        uint64
	workerNumber int
	working      []workerapi.Member
}

// WorkerCount returns the number of workers that read the source.
func (s Share) WorkerCount() int { return len(s.working) }

// Owns reports whether this worker is to read the part of the input with name, such as a server's address.
func (s Share) Owns(name string) bool {
	return findOwner(xxhash.Sum64String(name), s.working) == s.workerNumber
}
