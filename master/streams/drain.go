package streams

import (
	"context"
	"fmt"
	"time"

	"github.com/mantid-io/mantid/internal/wire"
)

const (
	// drainTimeout outlasts the time that a scheduler gives a stopping worker.
	drainTimeout = 20 * time.Second
	// retirementTimeout is how soon after its successor's launch a job must end for its last rows to be passed on.
	// Its output is not read meanwhile, so this is less than [wire.WriteTimeout].
	retirementTimeout = 10 * time.Second
)

// drainJob waits until the workers of a job that has ended have sent their last rows, or reports a loss.
func (rl *relay) drainJob(ctx context.Context, jobID string) {
	draining, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	if rl.connections.waitUntilClosed(draining, jobID) != nil && ctx.Err() == nil {
		detail := fmt.Sprintf("not drained %v after job %s ended", drainTimeout, jobID)
		rl.reportLoss(wire.Loss{Reason: wire.WorkerGone, Detail: detail})
	}
}

// finishReplacedJob passes on the rest of a job's output if the job ends with its replacement. One that runs on
// beside its successor would repeat that one's rows, so its output is discarded.
func (rl *relay) finishReplacedJob(ctx context.Context, job *replacedJob) {
	defer rl.selector.removeReplaced(job)
	select {
	case <-rl.started:
	case <-ctx.Done():
		return
	}
	retiring, cancel := context.WithTimeout(ctx, retirementTimeout)
	defer cancel()
	_ = rl.job.WaitForEnd(retiring, job.id) // the stream outlives a job that fails
	if retiring.Err() == nil {
		rl.selector.markEnded(job)
		rl.drainJob(ctx, job.id)
	} else if ctx.Err() == nil && rl.selector.removeReplaced(job) {
		rl.write(wire.AppendComment(nil, gapPrefix+"job "+job.id+" still runs, and is no longer read"))
	}
}
