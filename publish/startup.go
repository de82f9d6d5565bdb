package publish

import (
	"context"
	"time"
)

// A new publisher does not know the subscriptions yet. Until it does, every stream is active and events wait in the
// queue, so that a running query also gets what the application publishes first.
const (
	// startupTimeout is how long the first event waits for any worker's subscriptions.
	startupTimeout = 3 * time.Second
	// startupGracePeriod is how long it waits for the other workers once one has answered.
	startupGracePeriod = 250 * time.Millisecond
)

// startupBuffer decides when buffering ends if discovery does not sync. A zero time means "not yet".
type startupBuffer struct {
	firstEventTime time.Time
	firstSyncTime  time.Time
}

// observe records whether an event is queued and a worker has answered. It returns the time at which buffering must
// end, or false while there is no event to wait for.
func (b *startupBuffer) observe(now time.Time, hasEvent, hasWorker bool) (deadline time.Time, ok bool) {
	if !hasEvent {
		return time.Time{}, false
	}
	if b.firstEventTime.IsZero() {
		b.firstEventTime = now
	}
	if hasWorker && b.firstSyncTime.IsZero() {
		b.firstSyncTime = now
	}
	deadline = b.firstEventTime.Add(startupTimeout)
	if graceEnd := b.firstSyncTime.Add(startupGracePeriod); hasWorker && graceEnd.Before(deadline) {
		return graceEnd, true
	}
	return deadline, true
}

// flushStartupBuffer lets buffered events wait for their subscriptions, unless discovery is failing or ctx ends.
func (p *Publisher) flushStartupBuffer(ctx context.Context) {
	r := p.registry
	_ = r.waitUntil(ctx, func() bool { // Close returns the context's error
		return !r.isBuffering.Load() || p.queue.HeldBytes() == 0 || r.view.Err != nil
	})
	r.endBuffering()
}
