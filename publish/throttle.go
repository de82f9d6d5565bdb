package publish

import (
	"time"

	"github.com/mantid-io/mantid/mql"
)

const (
	// patternTimeout is the most CPU time that one query may take on one event.
	patternTimeout = 100 * time.Millisecond
	// maxCooldown is the accumulated cooldown at which a pattern is skipped.
	maxCooldown = 10 * patternTimeout
)

// patternThrottle is the [mql.Throttle] of one stream. It times the conditions that may be expensive, so that no
// pattern can delay the other queries or take a core from the application.
type patternThrottle struct {
	costs        *costMeter
	plan         *streamPlan
	backpressure bool

	current    *subscriptionState
	hasExpired bool
}

var _ mql.Throttle = (*patternThrottle)(nil)

func (t *patternThrottle) Begin(queryIndex int) bool {
	sub := t.plan.subscriptions[queryIndex]
	t.current, t.hasExpired = sub, false
	t.costs.grantTokens(sub)
	if sub.tokens.cpuNanos > 0 && sub.cooldownNanos < float64(maxCooldown) {
		t.costs.stopwatch.start()
		return true
	}
	sub.throttledCount++
	return false
}

func (t *patternThrottle) Expired() bool {
	t.hasExpired = t.hasExpired || t.costs.stopwatch.read() > patternTimeout
	return t.hasExpired
}

func (t *patternThrottle) End() bool {
	// Under backpressure there is no CPU cap, and a pattern slows the input. One that is far slower than normal, and
	// delays other queries, is limited to a tenth of the time.
	const normalDuration, cooldownFactor = 50 * time.Microsecond, 10
	sub, duration := t.current, t.costs.stopwatch.read()
	t.costs.patternTime += duration
	sub.chargeCPUNanos(float64(duration))
	if t.backpressure && duration > normalDuration && len(t.plan.queries) > 1 {
		sub.cooldownNanos += float64(cooldownFactor * (duration - normalDuration))
	}
	if t.hasExpired {
		sub.throttledCount++
	}
	return !t.hasExpired
}

// stopwatch measures the CPU time of short tasks on a locked thread. That clock takes a system call, so it is read once
// in each checkpointInterval and for a task that took longer. A shorter task is charged its elapsed time.
type stopwatch struct {
	startTime time.Time
	// checkpointCPU was the thread's CPU time at checkpointTime. A zero checkpointTime forces a new reading.
	checkpointTime time.Time
	checkpointCPU  time.Duration
}

const checkpointInterval = time.Millisecond

func (w *stopwatch) start() {
	w.startTime = time.Now()
	if w.startTime.Sub(w.checkpointTime) > checkpointInterval {
		w.checkpointTime, w.checkpointCPU = w.startTime, readThreadCPUTime()
	}
}

// read returns the time since start, without that for which a busy machine has descheduled the thread.
func (w *stopwatch) read() time.Duration {
	elapsed := time.Since(w.startTime)
	if elapsed <= checkpointInterval {
		return elapsed
	}
	return min(elapsed, readThreadCPUTime()-w.checkpointCPU)
}
