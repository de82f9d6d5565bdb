package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/humanize"
	"github.com/mantid-io/mantid/internal/wire"
)

// A sink that fails while a worker drains is no failure of that worker: its state has been transferred, and its SSE
// readers have every row. It drops the rows that the sink has not accepted, and a peer takes over their count and the
// pending markers.

// sinkDrain is the state of a [sinkQueue] whose worker is stopping.
type sinkDrain struct {
	// isStarted makes even a replayable job give up on a stalled sink.
	isStarted bool
	// hasDeadline is set once the worker has been signalled, and so cannot outwait a sink's pause.
	hasDeadline bool
	// dropCount is the rows dropped during the drain. This worker's meter ends, so a peer's counts them.
	dropCount int64
}

// setDeadline records that the worker has been signalled.
func (q *sinkQueue) setDeadline() {
	defer q.changed.Notify()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.drain.hasDeadline = true
}

// countThrottledRows returns [api.Report.ThrottledRows].
func (q *sinkQueue) countThrottledRows() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.abort != nil || !q.sender.isThrottled.Load() {
		return 0
	}
	return len(q.rows)
}

// canOutwaitThrottle reports whether a flush should wait for the end of the sink's pause. The masters bound that wait,
// by having the worker signalled.
func (q *sinkQueue) canOutwaitThrottle() bool {
	hasThrottledRows := q.countThrottledRows() > 0
	q.mu.Lock()
	defer q.mu.Unlock()
	return hasThrottledRows && !q.drain.hasDeadline
}

// closeSink flushes the sink of a draining worker, if it has one. If canTransfer is set, it transfers what is lost to
// a peer. It returns nil if the sink has, or will get, each row or a marker for its window.
func (r *pipelineRun) closeSink(ctx context.Context, canTransfer bool) error {
	flushErr := r.output.flushSink(ctx)
	if !r.output.hasSink() || r.pipeline.Source.IsReplayable {
		return flushErr
	}
	loss := r.output.sink.abandon()
	loss.EarlierRowCount = r.service.readTotals().Dropped[string(wire.SinkFailed)]
	loss.EarlierRowCount += r.service.inheritedSinkDrops.Load()
	if flushErr == nil && loss.RowCount+loss.EarlierRowCount == 0 {
		return nil
	}
	if canTransfer {
		transferErr := r.transferSinkLoss(ctx, loss)
		if transferErr == nil {
			return nil
		}
		flushErr = errors.Join(flushErr, transferErr) // the masters take a drained worker's counts as transferred
	}
	r.output.sink.countLoss(loss)
	if len(loss.Windows) > 0 {
		r.meter.hasLostMarkers.Store(true)
	}
	return flushErr
}

// transferSinkLoss returns nil once a peer has accepted loss.
func (r *pipelineRun) transferSinkLoss(ctx context.Context, loss wire.SinkLoss) error {
	err := errors.New("the stage has no other worker")
	for _, peer := range r.topology().listPeers(api.Phase.Working) {
		var conn Conn
		conn, err = r.dial(ctx, peer, wire.Sender{SinkLoss: &loss})
		if err == nil {
			conn.Close()
			return nil
		}
	}
	return fmt.Errorf("transfer the markers of %s: %w", humanize.Count(len(loss.Windows), "window"), err)
}

// acceptSinkLoss is the receiving end of [pipelineRun.transferSinkLoss].
func (r *pipelineRun) acceptSinkLoss(loss wire.SinkLoss) *wire.Refusal {
	if !r.output.hasSink() || !r.output.sink.adoptLoss(loss) {
		return &wire.Refusal{Status: http.StatusServiceUnavailable, Reason: "this worker is stopping, or has no sink"}
	}
	r.service.inheritedSinkDrops.Add(loss.EarlierRowCount)
	return nil
}

// abandon stops the queue, and returns its pending markers and the rows that it has dropped since
// [sinkQueue.startDrain], which include those that still wait. The meter has counted none of them.
func (q *sinkQueue) abandon() wire.SinkLoss {
	q.cancel()
	waitForClose(q.runtime, q.done)
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, row := range q.rows {
		q.pendingMarkers.Add(row.window)
	}
	loss := wire.SinkLoss{RowCount: q.drain.dropCount + int64(len(q.rows)), Windows: q.pendingMarkers}
	q.rows = nil
	return loss
}

// adoptLoss takes over what a peer's queue has abandoned. It returns false if this one is draining too.
func (q *sinkQueue) adoptLoss(loss wire.SinkLoss) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.drain.isStarted {
		return false
	}
	q.pendingMarkers.AddAll(loss.Windows)
	q.countLoss(loss)
	q.wake.notify()
	return true
}

func (q *sinkQueue) countLoss(loss wire.SinkLoss) {
	if loss.RowCount > 0 {
		const detail = "the worker stopped before the sink accepted them"
		q.sender.meter.recordLoss(wire.Loss{Reason: wire.SinkFailed, Count: loss.RowCount, Detail: detail})
	}
}
