package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mantid-io/mantid/internal/broadcast"
	"github.com/mantid-io/mantid/internal/humanize"
	"github.com/mantid-io/mantid/internal/wire"
)

const (
	sinkBatchBytes, sinkBatchRows = 512 << 10, 1000
	// sinkQueueBytes bounds the rows that wait for a sink, each of which takes queuedRowOverhead beyond its text.
	sinkQueueBytes, queuedRowOverhead = 16 << 20, 128
	// sinkHighWaterBytes is the size of the queue from which a replayable source stops reading.
	sinkHighWaterBytes = sinkQueueBytes / 2
	// sinkStallTimeout is how long a sink may accept nothing before the job stops waiting for space in its queue.
	sinkStallTimeout = 3 * time.Second
	// markerRetryInterval is the pause between attempts to send markers to a sink that has no rows queued.
	markerRetryInterval = 2 * time.Second
	// sinkAbortDelay is how long a replayable job shows its sink's permanent error before the worker ends.
	sinkAbortDelay = 10 * time.Second
)

// sinkQueue feeds [Pipeline.Sink] from a goroutine of its own, so that a sink that fails delays nothing else. For each
// window of which it drops a row, it sends the sink a marker.
type sinkQueue struct {
	sender  sinkSender
	runtime Runtime
	cluster string
	// abort is set for a replayable job. Only a row that the sink rejects is then dropped: a full queue applies
	// backpressure, and a batch that fails ends the worker.
	abort func(error)

	wake    trigger
	changed broadcast.Signal
	// cancel ends run, which then closes done.
	cancel context.CancelFunc
	done   chan struct{}

	mu sync.Mutex
	// rows includes the batch that is being sent. Rows are numbered from 0, and rows[0] has the number finishedCount.
	rows          []queuedRow
	bytes         int
	finishedCount int64
	// dueCount is the number of the first row that may wait for a full batch.
	dueCount       int64
	watermarks     []queuedWatermark
	ackedWatermark int64
	pendingMarkers wire.WindowSet
	// markersInFlight is set while pending markers are being sent.
	markersInFlight bool
	failure         error // of a replayable job
	drain           sinkDrain
	// isSinkSuspect is set in a replayable job while the sink may be rejecting every row. Nothing is then
	// acknowledged, so that a replay can still deliver those rows.
	isSinkSuspect bool
}

type queuedRow struct {
	Output
	window wire.Span
}

func (r *queuedRow) size() int { return queuedRowOverhead + len(r.JSON) + len(r.ID) + len(r.Key) }

// queuedWatermark is acknowledged once the rows before rowNumber have left.
type queuedWatermark struct{ rowNumber, time int64 }

func newSinkQueue(sink Sink, cluster string, m *meter, abort func(error)) *sinkQueue {
	return &sinkQueue{
		sender:  sinkSender{sink: sink, runtime: m.runtime, meter: m, isReplayable: abort != nil},
		runtime: m.runtime, cluster: cluster, abort: abort,
		wake: newTrigger(), done: make(chan struct{}), ackedWatermark: NoTime,
	}
}

// start runs the queue on a goroutine of wg, until ctx ends or the queue is abandoned.
func (q *sinkQueue) start(ctx context.Context, wg *waitGroup) {
	ctx, q.cancel = context.WithCancel(ctx)
	wg.Go(func() {
		defer close(q.done)
		q.run(ctx)
	})
}

// countDropped counts rows that the sink will never get. The caller holds mu.
func (q *sinkQueue) countDropped(rowCount int, cause error) {
	if q.drain.isStarted {
		q.drain.dropCount += int64(rowCount)
		return
	}
	q.sender.meter.recordLoss(wire.Loss{Reason: wire.SinkFailed, Count: int64(rowCount), Detail: cause.Error()})
}

var errSinkStalled = errors.New("the sink has accepted nothing for too long, and its queue is full")

// enqueue adds a row. If the queue is full, it waits for a sink that is making progress, and otherwise drops the row
// or leaves it to be replayed. The caller must hold no lock.
func (q *sinkQueue) enqueue(ctx context.Context, row queuedRow) {
	timeout := sinkStallTimeout
	if q.abort != nil {
		timeout = sendTimeout
	}
	err := q.waitUntil(ctx, timeout, func() bool { return q.tryEnqueue(row) })
	if err == nil {
		return
	}
	if q.abort != nil {
		q.setFailure(err)
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.countDropped(1, errSinkStalled)
	q.pendingMarkers.Add(row.window)
}

func (q *sinkQueue) tryEnqueue(row queuedRow) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.failure != nil {
		return true // it will be replayed
	}
	if len(q.rows) > 0 && q.bytes+row.size() > sinkQueueBytes {
		q.sender.isQueueFull.Store(true)
		return false
	}
	q.rows = append(q.rows, row)
	q.addBytes(row.size())
	if q.hasFullBatch() {
		q.wake.notify()
	}
	return true
}

// addBytes changes the queue's size, under mu. Time over the high-water mark counts as work, since more workers would
// have more connections to the sink.
func (q *sinkQueue) addBytes(delta int) {
	wasOver := q.isOverHighWater()
	q.bytes += delta
	switch isOver := q.isOverHighWater(); {
	case isOver && !wasOver:
		q.sender.meter.workingTime.start()
	case wasOver && !isOver:
		q.sender.meter.workingTime.stop()
	}
}

func (q *sinkQueue) isOverHighWater() bool { return q.abort != nil && q.bytes >= sinkHighWaterBytes }

// isBackpressured reports whether the job's source, which replays, is to stop reading.
func (q *sinkQueue) isBackpressured() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.isOverHighWater()
}

// setFailure stops the queue of a replayable job: nothing further is sent or acknowledged.
func (q *sinkQueue) setFailure(err error) {
	defer q.changed.Notify()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.failure = cmp.Or(q.failure, err)
}

// startDrain makes every wait, present or future, fail once the sink is stalled.
func (q *sinkQueue) startDrain() {
	defer q.changed.Notify()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.drain.isStarted = true
}

func (q *sinkQueue) canTimeOut() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.abort == nil || q.drain.isStarted
}

func (q *sinkQueue) hasFullBatch() bool {
	return len(q.rows) >= sinkBatchRows || q.bytes >= sinkBatchBytes
}

// waitUntil waits for a condition. It fails once the sink has accepted nothing for timeout, but in a replayable job
// only during a drain.
func (q *sinkQueue) waitUntil(ctx context.Context, timeout time.Duration, condition func() bool) error {
	isMet := false
	err := waitUntil(ctx, q.runtime, &q.changed, func() bool {
		isMet = condition()
		return isMet || q.canTimeOut()
	})
	if err != nil || isMet {
		return err
	}
	for !condition() {
		remaining := timeout - q.sender.stallDuration()
		if remaining <= 0 {
			return errSinkStalled
		}
		timeoutCtx, cancel := q.runtime.WithTimeout(ctx, remaining)
		err := waitUntil(timeoutCtx, q.runtime, &q.changed, condition)
		cancel()
		if err == nil || ctx.Err() != nil {
			return err
		}
	}
	return nil
}

// advance reports that all rows before a watermark are queued, and has them sent. It returns the acknowledged
// watermark: the sink has every earlier row, or a marker for its window.
func (q *sinkQueue) advance(watermark int64) int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.markAllDue()
	if last := len(q.watermarks) - 1; last >= 0 && q.watermarks[last].rowNumber == q.dueCount {
		q.watermarks[last].time = watermark
	} else {
		q.watermarks = append(q.watermarks, queuedWatermark{q.dueCount, watermark})
	}
	q.acknowledge()
	return q.ackedWatermark
}

func (q *sinkQueue) markAllDue() {
	q.dueCount = q.finishedCount + int64(len(q.rows))
	if len(q.rows) > 0 {
		q.wake.notify()
	}
}

// acknowledge advances ackedWatermark over the finished rows. While a marker is pending it only keeps the latest of
// their watermarks, so that the list stays as bounded as the rows.
func (q *sinkQueue) acknowledge() {
	for len(q.watermarks) > 1 && q.watermarks[1].rowNumber <= q.finishedCount {
		q.watermarks = q.watermarks[1:]
	}
	isBlocked := q.hasPendingMarkers() || q.failure != nil || q.isSinkSuspect
	if len(q.watermarks) > 0 && q.watermarks[0].rowNumber <= q.finishedCount && !isBlocked {
		q.ackedWatermark = max(q.ackedWatermark, q.watermarks[0].time)
	}
}

func (q *sinkQueue) hasPendingMarkers() bool { return len(q.pendingMarkers) > 0 || q.markersInFlight }

// flush returns nil once the sink has every queued row, or a marker for its window. It fails once the sink is stalled,
// unless that is a pause which the worker can outwait.
func (q *sinkQueue) flush(ctx context.Context) error {
	q.mu.Lock()
	q.markAllDue()
	target := q.dueCount
	q.mu.Unlock()
	var failure error
	isFinished := func() bool {
		q.mu.Lock()
		defer q.mu.Unlock()
		failure = q.failure
		return failure != nil || q.finishedCount >= target && !q.hasPendingMarkers()
	}
	err := q.waitUntil(ctx, sendTimeout, isFinished)
	for errors.Is(err, errSinkStalled) && q.canOutwaitThrottle() {
		err = waitUntil(ctx, q.runtime, &q.changed, func() bool { return isFinished() || !q.canOutwaitThrottle() })
		if err == nil {
			err = q.waitUntil(ctx, sendTimeout, isFinished)
		}
	}
	err = errors.Join(err, failure)
	if err != nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		return fmt.Errorf("flush the job's sink, which lacks %s: %w", humanize.Count(len(q.rows), "more result"), err)
	}
	return nil
}

// run sends batches and markers until ctx ends.
func (q *sinkQueue) run(ctx context.Context) {
	defer q.discard()
	acceptsRows := false
	runPeriodically(ctx, q.runtime, markerRetryInterval, q.wake, func() {
		for ctx.Err() == nil {
			q.sendMarkers(ctx, acceptsRows)
			batch := q.nextBatch()
			if len(batch) == 0 {
				return
			}
			dropped, err := q.sender.deliverBatch(ctx, batch)
			if err != nil {
				q.abortAfterDelay(ctx, err)
				return
			}
			q.finishBatch(len(batch), dropped)
			acceptsRows = len(dropped) < len(batch)
		}
	})
}

// discard frees the rows that remain when the run has ended, and refuses further ones in a replayable job.
func (q *sinkQueue) discard() {
	if q.abort == nil {
		return
	}
	q.setFailure(context.Canceled)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.addBytes(-q.bytes)
	q.rows = nil
}

// nextBatch returns the first rows, if they are due or fill a batch.
func (q *sinkQueue) nextBatch() (batch []Output) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.failure != nil || q.finishedCount >= q.dueCount && !q.hasFullBatch() {
		return nil
	}
	for byteCount := 0; len(batch) < min(len(q.rows), sinkBatchRows) && byteCount < sinkBatchBytes; {
		row := &q.rows[len(batch)]
		batch = append(batch, row.Output)
		byteCount += len(row.JSON)
	}
	return batch
}

// abortAfterDelay ends the worker of a replayable job. The job's status loses the worker's problem with the worker,
// so an error that has not been shown during retries is shown for a while first.
func (q *sinkQueue) abortAfterDelay(ctx context.Context, cause error) {
	err := fmt.Errorf("the sink failed, so the job will replay from its last commit: %w", cause)
	q.sender.meter.setSinkProblem(err.Error())
	if isFinal(cause) {
		sleep(ctx, q.runtime, sinkAbortDelay)
	}
	q.setFailure(cause)
	q.abort(err)
}

func (q *sinkQueue) finishBatch(rowCount int, dropped []droppedRow) {
	defer q.changed.Notify()
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(dropped) > 0 {
		q.countDropped(len(dropped), dropped[0].cause)
	}
	for _, row := range dropped {
		q.pendingMarkers.Add(q.rows[row.index].window)
	}
	for _, row := range q.rows[:rowCount] {
		q.addBytes(-row.size())
	}
	q.isSinkSuspect = q.abort != nil && q.sender.rejectionStreak > 1 && len(dropped) == rowCount
	clear(q.rows[:rowCount])
	q.rows = q.rows[rowCount:]
	q.sender.isQueueFull.Store(false)
	q.finishedCount += int64(rowCount)
	if len(q.rows) == 0 {
		q.sender.isThrottled.Store(false)
	}
	if len(q.rows) == 0 && !q.hasPendingMarkers() {
		q.sender.stallStartTime.Store(nil)
	}
	q.acknowledge()
}

// sendMarkers makes one attempt to send the pending markers, in a batch of their own. It gives them up only if the sink
// refuses them permanently while it accepts rows.
func (q *sinkQueue) sendMarkers(ctx context.Context, acceptsRows bool) {
	q.mu.Lock()
	windows := q.pendingMarkers
	q.pendingMarkers, q.markersInFlight = nil, len(windows) > 0
	q.mu.Unlock()
	if len(windows) == 0 {
		return
	}
	batch := make([]Output, len(windows))
	for i, window := range windows {
		batch[i] = newOutput(q.cluster, newMarkerRecord(window), wire.AppendMarker(nil, window))
	}
	err := q.sender.send(ctx, batch)
	defer q.changed.Notify()
	q.mu.Lock()
	defer q.mu.Unlock()
	if err != nil && (!isFinal(err) || !acceptsRows) {
		later := q.pendingMarkers
		q.pendingMarkers = slices.Clip(windows)
		q.pendingMarkers.AddAll(later)
	} else if err != nil {
		q.sender.meter.hasLostMarkers.Store(true)
	}
	q.markersInFlight = false
	q.acknowledge()
}
