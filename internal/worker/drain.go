package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mantid-io/mantid/api"
)

const (
	// drainTimeout outlasts a Java publisher's list of workers, and ends before the scheduler kills the process.
	drainTimeout = 13 * time.Second
	// orphanDrainTimeout applies once the parent process has exited.
	orphanDrainTimeout = 500 * time.Millisecond
	// finalRequestTimeout is how long a worker that must stop tries to send each of its last two requests.
	finalRequestTimeout = 500 * time.Millisecond
)

var errOrphaned = errors.New("the parent process is gone")

// runUntilExit drains the service once stopCtx is canceled, the worker is surplus or its job has ended, and returns
// when the process is to exit. It returns at once if processCtx is canceled.
func (w *worker) runUntilExit(stopCtx, processCtx context.Context) {
	select {
	case <-stopCtx.Done():
	case <-w.surplus:
	case <-w.jobEnded:
	case <-processCtx.Done():
		return
	}
	err := w.drain(stopCtx, processCtx)
	if err != nil {
		w.Log.Info("stopping without a complete state transfer", "error", err)
	}
	w.sendFinalReport(processCtx)
	switch {
	case stopCtx.Err() != nil:
		return
	case isClosed(w.jobEnded):
		select { // an exit would have the scheduler restart the process
		case <-stopCtx.Done():
		case <-processCtx.Done():
		}
		return
	case err != nil:
		w.Abort(err)
		return
	}
	// A surplus worker waits to be stopped, and restarts if its stage grows again first.
	waitCtx, cancel := context.WithCancel(processCtx)
	defer cancel()
	defer context.AfterFunc(stopCtx, cancel)()
	if w.waitUntil(waitCtx, func() bool { return w.assignment.Index < w.assignment.StageWorkers }) == nil {
		w.Abort(fmt.Errorf("this worker has drained, and its index %d is below the desired count again", w.Env.Index))
	}
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

// getService returns nil until the service has started.
func (w *worker) getService() Service {
	if !isClosed(w.started) {
		return nil
	}
	return w.service
}

// drain has a timeout only from when stopCtx is canceled.
func (w *worker) drain(stopCtx, processCtx context.Context) error {
	ctx, cancel := context.WithCancel(processCtx)
	defer cancel()
	defer context.AfterFunc(stopCtx, func() {
		timeout := drainTimeout
		if errors.Is(context.Cause(stopCtx), errOrphaned) {
			timeout = orphanDrainTimeout
		}
		if handler, ok := w.getService().(SignalHandler); ok {
			handler.HandleSignal()
		}
		sleep(ctx, timeout)
		cancel()
	})()
	w.update(func() { w.isDraining = true })
	w.assignMu.Lock()
	service := w.service
	w.assignMu.Unlock()
	if service != nil {
		if err := service.Drain(ctx); err != nil {
			return err
		}
	}
	if stopCtx.Err() != nil {
		defer time.AfterFunc(finalRequestTimeout, cancel).Stop()
	}
	_ = w.AdvancePhase(ctx, api.PhaseDrained) // without it the masters count a failure, which is safe
	return nil
}
