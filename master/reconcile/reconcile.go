// Package reconcile decides what the leader must do to make the observed state match the desired state, one cluster or
// job at a time. It does no I/O and reads no clock.
//
// Every action is idempotent, so a new leader simply plans again.
package reconcile

import (
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/raftstore"
)

// Clock supplies the current time to a plan, and records the earliest deadline that the plan waits for.
type Clock struct {
	// Now is in the time zone in which crons are evaluated.
	Now time.Time
	// Next is when to plan again even if nothing else changes, or zero.
	Next time.Time
}

// hasReached reports whether Now is at or after t. If not, it records t as a deadline.
func (c *Clock) hasReached(t time.Time) bool {
	if t.After(c.Now) && (c.Next.IsZero() || t.Before(c.Next)) {
		c.Next = t
	}
	return !t.After(c.Now)
}

// hasElapsed reports whether period has elapsed since sinceMillis, a time in Unix milliseconds.
func (c *Clock) hasElapsed(period time.Duration, sinceMillis int64) bool {
	return c.hasReached(time.UnixMilli(sinceMillis).Add(period))
}

// Action is one of the types below.
type Action interface{ action() }

type (
	// Launch starts a job that the scheduler lacks, or that was stopped directly in the scheduler.
	Launch struct {
		Spec     scheduler.JobSpec
		Revision uint64
	}
	// Adopt takes over a job that an earlier leader launched.
	Adopt struct{ JobID string }
	// Scale sets a stage's count in the scheduler.
	Scale scheduler.Resize
	// Replace stops a worker gracefully, so that the scheduler starts another.
	Replace struct{ JobID, AllocID string }
	// Stop stops the workers of a job that the log has ended.
	Stop struct{ JobID string }
	// Purge removes from the scheduler a job that the log has removed.
	Purge struct{ JobID string }
	// Write proposes a command.
	Write raftstore.Command
	// Fail ends a job because of a crash loop. The end of the worker's log is appended to Reason.
	Fail struct {
		JobID, Reason string
		Last          scheduler.Crash
	}
	// Submit starts a job for a cluster's SLA or, if FiredAt is set, its cron.
	Submit struct {
		Request        api.SubmitRequest
		ArtifactRef    api.ArtifactRef // of the request's artifact, if it has one
		TemplateNumber int             // the number of the job that the request is from, if any
		FiredAt        int64
	}
)

func (Launch) action()  {}
func (Adopt) action()   {}
func (Scale) action()   {}
func (Replace) action() {}
func (Stop) action()    {}
func (Purge) action()   {}
func (Write) action()   {}
func (Fail) action()    {}
func (Submit) action()  {}

func newEndJob(jobID string, state api.JobState, reason string) Action {
	return Write{EndJob: &raftstore.EndJob{JobID: jobID, State: state, Reason: reason}}
}
