package leader

import (
	"context"
	"errors"

	"github.com/mantid-io/mantid/master/internal/loop"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/raftstore"
)

// renewAdoptions adopts every live job again whenever [Config.GetLaunchVersion] changes, so that new allocations start
// with a current credential and list of masters. It runs until ctx ends, and acts only while this master leads.
func (l *Leader) renewAdoptions(ctx context.Context) {
	adoptedVersion := l.cfg.GetLaunchVersion()
	for ctx.Err() == nil {
		version := l.cfg.GetLaunchVersion()
		var err error
		// A follower only tracks the version, since a new leader's reconciler adopts every job.
		if version != adoptedVersion && l.cfg.Store.IsLeader() {
			err = l.adoptLiveJobs(ctx)
		}
		if err == nil {
			adoptedVersion = version
		} else if ctx.Err() == nil {
			l.cfg.Loops.CountFailure("renew credentials")
			l.cfg.Log.Warn("cannot renew jobs' credentials and lists of masters; will try again", "error", err)
			loop.Sleep(ctx, loop.RepairInterval, nil)
		}
		loop.Sleep(ctx, loop.RetryInterval, nil)
	}
}

// adoptLiveJobs returns the first failure. It continues with the other jobs, unless they would fail in the same way.
func (l *Leader) adoptLiveJobs(ctx context.Context) (firstErr error) {
	for _, job := range appendLiveJobs(nil, l.cfg.Store) {
		err := l.adoptJob(ctx, job.ID)
		if errors.Is(err, raftstore.ErrNotLeader) || errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		if firstErr == nil && !replica.IsRejection(err) { // a rejection means that the job has ended meanwhile
			firstErr = err
		}
	}
	return firstErr
}

func (l *Leader) adoptJob(ctx context.Context, jobID string) error {
	ctx, cancel := context.WithTimeout(ctx, loop.CallTimeout)
	defer cancel()
	if err := l.cfg.Store.Confirm(ctx); err != nil {
		return err
	}
	return l.cfg.Scheduler.Adopt(ctx, jobID)
}
