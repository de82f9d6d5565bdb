package engine

import (
	"context"
	"slices"
)

// A slow sink applies backpressure in two ways, and neither holds the last task's mutex.
//
// Once the sink's queue is half full, a replayable source stops reading. Acknowledgements carry that signal upstream.
// The links stay free, so barriers and state transfers still pass.
//
// If the queue fills nonetheless, as the rows of one large window can make it, the operator is suspended inside Emit.

// isBackpressured reports whether the queue of a sink that this task feeds, in any worker, is over its high-water mark.
// It does not take mu.
func (t *task) isBackpressured() bool {
	if !t.isLast() {
		return slices.ContainsFunc(t.router.downstream.list(), (*link).isBackpressured)
	}
	return t.run.output.hasSink() && t.run.output.sink.isBackpressured()
}

// WaitForCapacity returns nil once the job's sinks can take more rows, or else the error of ctx. A replayable source
// calls it before each read, with a short timeout, so that it can still commit and drain while a sink hangs.
func (c *SourceContext) WaitForCapacity(ctx context.Context) error {
	t := c.task
	if !t.isBackpressured() {
		return nil
	}
	if t.run.output == nil { // in the last stage, the sink's queue counts this time as work
		defer t.run.meter.workingTime.start().stop()
		defer t.run.meter.blockedTime.start().stop()
	}
	return t.run.waitUntil(ctx, func() bool { return !t.isBackpressured() })
}
