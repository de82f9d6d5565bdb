package engine

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mantid-io/mantid/internal/backoff"
	"github.com/mantid-io/mantid/internal/broadcast"
)

// Runtime is the engine's clock, together with its other sources of nondeterminism. A simulation implements it to
// choose the time and the order of every step. So engine code has no go statement and no blocking channel operation,
// and never blocks while it holds a plain [sync.Mutex].
type Runtime interface {
	Now() time.Time
	// Since is [time.Since] on the clock of Now.
	Since(time.Time) time.Duration
	// WithTimeout is [context.WithTimeout] on the clock of Now.
	WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc)
	// Wait blocks until it receives from wake, which may be nil, or else returns the error of ctx.
	Wait(ctx context.Context, wake <-chan struct{}) error
	// Go calls f on a new goroutine.
	Go(f func())
	// NewMutex returns a mutex that may be held during Wait.
	NewMutex() sync.Locker
	// RandomDuration returns a duration in [0, limit).
	RandomDuration(limit time.Duration) time.Duration
}

// systemRuntime is the wall clock and Go's scheduler.
type systemRuntime struct{}

func (systemRuntime) Now() time.Time                                   { return time.Now() }
func (systemRuntime) Since(t time.Time) time.Duration                  { return time.Since(t) }
func (systemRuntime) Go(f func())                                      { go f() }
func (systemRuntime) NewMutex() sync.Locker                            { return new(sync.Mutex) }
func (systemRuntime) RandomDuration(limit time.Duration) time.Duration { return rand.N(limit) }

func (systemRuntime) WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, timeout)
}

func (systemRuntime) Wait(ctx context.Context, wake <-chan struct{}) error {
	select {
	case <-wake:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// sleep returns false if ctx is canceled before a positive duration has passed.
func sleep(ctx context.Context, runtime Runtime, duration time.Duration) bool {
	if duration <= 0 {
		return true
	}
	timer, cancel := runtime.WithTimeout(ctx, duration)
	defer cancel()
	_ = runtime.Wait(timer, nil) // it always returns the timer's error
	return ctx.Err() == nil
}

// waitToRetry is [backoff.Backoff.Wait] on runtime.
func waitToRetry(ctx context.Context, runtime Runtime, retry *backoff.Backoff) bool {
	return sleep(ctx, runtime, retry.NextDelay(runtime.RandomDuration))
}

// waitUntil is [broadcast.Signal.Wait] on runtime.
func waitUntil(ctx context.Context, runtime Runtime, changed *broadcast.Signal, condition func() bool) error {
	for {
		next := changed.Next()
		if condition() {
			return nil
		}
		if err := runtime.Wait(ctx, next); err != nil {
			return err
		}
	}
}

// trigger wakes one [runPeriodically] loop. Notifications coalesce while the loop is busy.
type trigger chan struct{}

func newTrigger() trigger { return make(trigger, 1) }

func (t trigger) notify() {
	select {
	case t <- struct{}{}:
	default:
	}
}

// runPeriodically calls f at each interval and on each notification of wake, until ctx is canceled.
func runPeriodically(ctx context.Context, runtime Runtime, interval time.Duration, wake trigger, f func()) {
	for ctx.Err() == nil {
		period, cancel := runtime.WithTimeout(ctx, interval)
		f()
		for runtime.Wait(period, wake) == nil && period.Err() == nil {
			f()
		}
		cancel()
	}
}

// waitGroup is a [sync.WaitGroup] on a [Runtime].
type waitGroup struct {
	runtime      Runtime
	runningCount atomic.Int32
	changed      broadcast.Signal
}

func (g *waitGroup) Go(f func()) {
	g.runningCount.Add(1)
	g.runtime.Go(func() {
		defer g.changed.Notify()
		defer g.runningCount.Add(-1)
		f()
	})
}

func (g *waitGroup) Wait() {
	_ = waitUntil(context.Background(), g.runtime, &g.changed, func() bool { return g.runningCount.Load() == 0 })
}

// waitForClose blocks until done is closed.
func waitForClose(runtime Runtime, done <-chan struct{}) {
	_ = runtime.Wait(context.Background(), done) // that context is never canceled
}
