package engine

import (
	"context"
	"errors"
	"time"

	"github.com/mantid-io/mantid/api"
)

// upstreamDrainTimeout is how long a worker without a successor waits for the previous stage to finish first, as that
// does when the entire job stops.
const upstreamDrainTimeout = 2 * time.Second

var errNoSuccessor = errors.New("no other worker could take over, so open windows were emitted as partial")

// drain finishes the source, each task, the SSE output and the sink, in that order. It returns nil only if other
// workers have taken over all of their work.
func (r *pipelineRun) drain(ctx context.Context) (err error) {
	// A task that is blocked on a link holds its mutex until the run is canceled.
	done := make(chan struct{})
	defer close(done)
	r.runtime.Go(func() {
		if r.runtime.Wait(ctx, done) != nil {
			r.cancel()
		}
	})
	close(r.draining)
	if r.output.hasSink() {
		r.output.sink.startDrain()
	}
	err = r.drainTasks(ctx)
	canTransfer := err == nil
	if !canTransfer && !errors.Is(err, errNoSuccessor) && !r.pipeline.Source.IsReplayable {
		r.meter.hasLostMarkers.Store(true) // of the windows that are still open
	}
	// The SSE readers have every row, and must not wait for the sink.
	return errors.Join(err, r.service.broker.Drain(ctx), r.closeSink(ctx, canTransfer))
}

// drainTasks waits for the source to end, and then drains each task.
func (r *pipelineRun) drainTasks(ctx context.Context) (err error) {
	if err := r.runtime.Wait(ctx, r.sourceDone); err != nil {
		return err
	}
	for _, t := range r.tasks {
		isTransferred, taskErr := t.drain(ctx)
		if taskErr != nil {
			return taskErr
		}
		if !isTransferred {
			err = errNoSuccessor
		}
	}
	return err
}

// drain waits for the transfer of the task's state, and then closes its inputs and outputs. If there is no successor,
// it emits the state as partial rows.
func (t *task) drain(ctx context.Context) (isTransferred bool, err error) {
	r := t.run
	err = r.waitUntil(ctx, t.mu.wrapCondition(func() bool {
		hasSentState := t.index == 0 || t.transfer.transferredEpoch == t.topology.Epoch
		isTransferred = !r.isAlone() && t.topology.phase() == api.PhaseLeaving && hasSentState
		return isTransferred || r.isAlone()
	}))
	if err != nil {
		return false, err
	}
	if err := t.closeInputs(ctx, !isTransferred); err != nil {
		return false, err
	}
	t.mu.withOperator(func() {
		t.tick()
		if !isTransferred && !r.pipeline.Source.IsReplayable {
			t.markIncomplete(max(r.nowMillis(), t.recordTime))
			t.markLostWindows(r.nowMillis())
			t.callOperator(t.operator.Close)
			t.flush()
			t.sendControlMessages()
		}
		t.isFinished = true
		isTransferred = isTransferred && !t.losses.isReplayRequired()
	})
	for _, links := range []*linkSet{t.router.downstream, t.transfer.peers} {
		if err := links.close(ctx); err != nil {
			return false, err
		}
	}
	return isTransferred, nil
}

// closeInputs asks every sender to close its link, and waits until they have. If waitsForUpstream is set, it first
// gives the upstream workers upstreamDrainTimeout to do so unasked.
func (t *task) closeInputs(ctx context.Context, waitsForUpstream bool) error {
	r := t.run
	if waitsForUpstream {
		timeoutCtx, cancel := r.runtime.WithTimeout(ctx, upstreamDrainTimeout)
		_ = r.waitUntil(timeoutCtx, t.mu.wrapCondition(func() bool { // after a timeout, they are asked
			for id := range t.inbounds {
				if !id.isPeer {
					return false
				}
			}
			return true
		}))
		cancel()
	}
	t.mu.withLock(func() {
		t.isDraining = true
		for _, in := range t.inbounds {
			in.acks.Close()
		}
	})
	return r.waitUntil(ctx, t.mu.wrapCondition(func() bool { return len(t.inbounds) == 0 }))
}
