// Package broadcast wakes all the goroutines that wait for a change.
package broadcast

import (
	"context"
	"sync"
)

// Signal lets goroutines wait for a condition, with a context. The zero value is ready.
type Signal struct {
	mu      sync.Mutex
	changed chan struct{} // nil while nobody waits
}

// Notify has the waiters check again. Call it after changing what they read.
func (s *Signal) Notify() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// Next returns a channel that the next [Signal.Notify] closes. Take it before reading what may change.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

// Wait returns nil once condition is true, or the context's error.
func (s *Signal) Wait(ctx context.Context, condition func() bool) error {
	for {
		changed := s.Next()
		if condition() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
