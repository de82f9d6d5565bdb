// Package backoff spaces out retries.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Backoff spaces out retries: about 25 ms at first, doubling to a second, with
// jitter so that a fleet does not retry in step. The zero value is ready.
type Backoff struct{ ceiling time.Duration }

// NextDelay returns the pause before the next try. random returns a duration in [0, limit).
func (b *Backoff) NextDelay(random func(limit time.Duration) time.Duration) time.Duration {
	b.ceiling = min(max(2*b.ceiling, 25*time.Millisecond), time.Second)
	return b.ceiling/2 + random(b.ceiling/2)
}

// Wait pauses before the next try. It returns false if ctx ended first.
func (b *Backoff) Wait(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(b.NextDelay(rand.N)):
		return true
	}
}
