package nomad

import "context"

// A Nomad agent accepts 100 connections from one address by default, and refuses the rest, whatever
// they are for. The requests that API clients can cause in parallel are therefore bounded. All others
// come from the leader's loops or are serialized, and need at most about 6 connections.
const (
	// maxFollowedLogs exceeds the 32 that one `mantid job logs -f` follows.
	maxFollowedLogs = 40
	maxLogReads     = 6
	maxPlans        = 4
)

// semaphore holds one element for each request in progress.
type semaphore chan struct{}

func (s semaphore) acquire(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s semaphore) tryAcquire() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s semaphore) release() { <-s }
