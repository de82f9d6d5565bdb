package job

import (
	"context"
	"sync"
	"time"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/wire"
)

const (
	// maxPendingAcks bounds the batches that are emitted and not yet acknowledged. Emit blocks at that count.
	maxPendingAcks = 100_000
	// ackDrainTimeout is how long a draining worker waits for the results of its last batches to leave the job.
	ackDrainTimeout = 10 * time.Second
	// ackPollInterval is how often the acknowledged watermark is read. It moves once per heartbeat.
	ackPollInterval = wire.HeartbeatInterval / 4
)

// NewReplayableSource returns a custom source for a system that delivers events again until they are acknowledged, such
// as a message queue. The job's sink then gets each result at least once.
//
// read is called as by [NewSource]. When any worker of the job fails, ctx is canceled, the pending acknowledgements are
// discarded, and the job is declared and read is called again: it must resume at the first unacknowledged event.
//
// The job cannot use [Keyed.Aggregate], since a replayed event gets a new time and would be counted in a second window.
func NewReplayableSource(read func(ctx context.Context, source *ReplayableSourceContext) error) Source {
	run := func(ctx context.Context, runtime *engine.SourceContext) error {
		readCtx, cancelRead := cancelOnDrain(ctx, runtime)
		defer cancelRead()
		source := &ReplayableSourceContext{
			SourceContext: SourceContext{runtime: runtime, workerCtx: ctx}, readCtx: readCtx,
		}
		ackCtx, cancelAcks := context.WithCancel(ctx)
		var wg sync.WaitGroup
		defer wg.Wait()
		defer cancelAcks()
		wg.Go(func() { source.runAcks(ackCtx) })
		err := ignoreCancellation(readCtx, read(readCtx, source))
		if err == nil {
			source.WaitForAcks()
		}
		return err
	}
	open := func(bool) engine.Source { return engine.Source{IsReplayable: true, Run: run} }
	return Source{open: open, forbidsWindows: true}
}

// ReplayableSourceContext is the [SourceContext] of a replayable source.
type ReplayableSourceContext struct {
	SourceContext
	readCtx context.Context

	// emitMu keeps pendingAcks in the order of emission.
	emitMu sync.Mutex
	mu     sync.Mutex
	// pendingAcks is oldest first. An entry is removed after its function has returned.
	pendingAcks []pendingAck
}

type pendingAck struct {
	eventTime int64
	ack       func()
}

// Emit is [SourceContext.Emit], and also blocks while the job's sink is behind.
//
// ack, unless nil, is called once the sink has accepted or rejected all results of these events and of earlier ones.
// Calls are made in the order of emission, from one goroutine, and ack must not call Emit or WaitForAcks.
func (c *ReplayableSourceContext) Emit(ack func(), events ...[]byte) {
	c.emitMu.Lock()
	defer c.emitMu.Unlock()
	// Each wait ends when the worker drains. The events are then emitted all the same, since the source has read them.
	_ = c.runtime.WaitForCapacity(c.readCtx)
	c.waitForPendingCount(c.readCtx, maxPendingAcks-1)
	eventTime := c.emit(events)
	if c.workerCtx.Err() != nil {
		return // the events may not have been processed, so they must not be acknowledged
	}
	if ack == nil {
		ack = func() {}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pendingAcks = append(c.pendingAcks, pendingAck{eventTime, ack})
}

// WaitForAcks returns once the ack function of every Emit has been called. It returns sooner if the job replays, and
// waits at most 10 s after the worker has started to drain. Call it before closing a connection that those functions
// use; it is also called after read has returned nil.
func (c *ReplayableSourceContext) WaitForAcks() {
	c.waitForPendingCount(c.readCtx, 0)
	ctx, cancel := context.WithTimeout(c.workerCtx, ackDrainTimeout)
	defer cancel()
	c.waitForPendingCount(ctx, 0)
}

// waitForPendingCount returns once at most maxCount acknowledgements are pending, or ctx is canceled.
func (c *ReplayableSourceContext) waitForPendingCount(ctx context.Context, maxCount int) {
	for len(c.getPendingAcks()) > maxCount {
		select {
		case <-ctx.Done():
			return
		case <-time.After(ackPollInterval):
		}
	}
}

func (c *ReplayableSourceContext) getPendingAcks() []pendingAck {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pendingAcks
}

// runAcks calls the ack functions that the acknowledged watermark has passed, until ctx is canceled.
func (c *ReplayableSourceContext) runAcks(ctx context.Context) {
	ticker := time.NewTicker(ackPollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		watermark := c.runtime.AckedWatermark()
		for _, pending := range c.getPendingAcks() {
			if pending.eventTime >= watermark || ctx.Err() != nil {
				break
			}
			pending.ack()
			c.mu.Lock()
			c.pendingAcks[0] = pendingAck{}
			c.pendingAcks = c.pendingAcks[1:]
			c.mu.Unlock()
		}
	}
}
