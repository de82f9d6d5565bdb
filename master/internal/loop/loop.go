// Package loop runs a master's background loops.
package loop

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/mantid-io/mantid/raftstore"
)

const (
	// CallTimeout bounds a loop's call to the scheduler, the registry or the Raft log.
	CallTimeout = 10 * time.Second
	// RepairInterval is how often a loop runs when nothing wakes it.
	RepairInterval = 5 * time.Second
	// RetryInterval is how soon a loop runs again after a failure.
	RetryInterval = time.Second
	// debounceInterval lets a burst of changes share one step.
	debounceInterval = 20 * time.Millisecond
)

// Spec describes a loop.
type Spec struct {
	// Name is a verb phrase. It is the label "loop" of the failure counter, and appears in the log.
	Name string
	// Watch returns a channel that is closed at the next change of the step's input.
	Watch func() <-chan struct{}
	// Wake, unless nil, also triggers a step.
	Wake <-chan struct{}
	Step func(context.Context) error
}

// Runner runs loops, and logs and counts their failures.
type Runner struct {
	log      *slog.Logger
	failures *prometheus.CounterVec
}

// NewRunner registers the failure counter with metrics.
func NewRunner(log *slog.Logger, metrics prometheus.Registerer) *Runner {
	failures := promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "mantid_master_loop_failures_total", Help: "Steps of a background loop that failed and will be repeated.",
	}, []string{"loop"})
	return &Runner{log: log, failures: failures}
}

// CountFailure counts a failure of background work that does not use [Runner.Run].
func (r *Runner) CountFailure(name string) { r.failures.WithLabelValues(name).Inc() }

// Run calls spec.Step at once, after each change or wake-up, and on a timer, until ctx ends. An error is logged
// unless the previous step had the same one. The loss of leadership is not a failure.
func (r *Runner) Run(ctx context.Context, spec Spec) {
	var lastFailure string
	failures := r.failures.WithLabelValues(spec.Name)
	for ctx.Err() == nil {
		changed := spec.Watch()
		interval, failure := RepairInterval, ""
		err := spec.Step(ctx)
		if err != nil && ctx.Err() == nil && !errors.Is(err, raftstore.ErrNotLeader) {
			interval, failure = RetryInterval, err.Error()
			failures.Inc()
			if failure != lastFailure {
				r.log.Warn("cannot "+spec.Name+"; will try again", "error", err)
			}
		}
		lastFailure = failure
		Sleep(ctx, debounceInterval, nil)
		select {
		case <-ctx.Done():
		case <-changed:
		case <-spec.Wake:
		case <-time.After(interval):
		}
	}
}

// Sleep returns after duration, when ctx ends, or when interrupt is closed. interrupt may be nil.
func Sleep(ctx context.Context, duration time.Duration, interrupt <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-interrupt:
	case <-time.After(duration):
	}
}

// WithCancelOn returns a child of ctx that is also canceled when done is closed.
func WithCancelOn(ctx context.Context, done <-chan struct{}) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		select {
		case <-done:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}
