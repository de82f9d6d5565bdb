package reconcile

import (
	"fmt"
	"slices"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/schedule"
	"github.com/mantid-io/mantid/raftstore"
)

const (
	// maxExtraAcceptedJobs is how many jobs may wait to launch beyond an SLA's maximum.
	maxExtraAcceptedJobs = 3
	// cronGracePeriod is how late a cron may still fire, as after an election.
	cronGracePeriod = 30 * time.Second
	// maxEndedJobs bounds a cluster's ended jobs, whatever the retention.
	maxEndedJobs = 1000
)

// PlanCluster returns the actions that a cluster's SLA, cron and retention require.
func PlanCluster(s *raftstore.State, c *raftstore.Cluster, retention time.Duration, clock *Clock) (actions []Action) {
	for _, id := range listJobsToRetire(s, c) {
		actions = append(actions,
			newEndJob(id, api.JobCompleted, fmt.Sprintf("retired by newer jobs, since the SLA allows %d", c.SLA.Max)))
	}
	if !c.Disabled {
		actions = slices.Concat(actions, planRefills(s, c, clock), planCronFiring(s, c, clock))
	}
	expired := max(len(c.EndedJobs)-maxEndedJobs, 0)
	for expired < len(c.EndedJobs) && clock.hasElapsed(retention, s.Jobs[c.EndedJobs[expired]].EndedAt) {
		expired++
	}
	if expired > 0 {
		actions = append(actions, Write{RemoveJobs: &raftstore.RemoveJobs{Cluster: c.Name, JobIDs: c.EndedJobs[:expired]}})
	}
	return actions
}

// listJobsToRetire returns the jobs that exceed the SLA's maximum, oldest first. Only launched jobs displace a launched
// job, so that an upgrade leaves no gap. A transient job displaces only transient jobs, since nothing would restart
// the others once it has ended.
func listJobsToRetire(s *raftstore.State, c *raftstore.Cluster) (ids []string) {
	if c.SLA.Max == 0 {
		return nil
	}
	var launched, launchedTransient int
	var accepted []string // newest first
	for _, id := range slices.Backward(c.LiveJobs) {
		job := s.Jobs[id]
		isTransient := job.Request.SLA.DurationType == api.Transient
		switch {
		case launched == c.SLA.Max, isTransient && launched+launchedTransient >= c.SLA.Max:
			ids = append(ids, id)
		case job.State == api.JobLaunched && isTransient:
			launchedTransient++
		case job.State == api.JobLaunched:
			launched++
		default:
			accepted = append(accepted, id)
		}
	}
	ids = append(ids, accepted[min(len(accepted), c.SLA.Max-launched+maxExtraAcceptedJobs):]...)
	slices.SortFunc(ids, func(a, b string) int { return s.Jobs[a].Number - s.Jobs[b].Number })
	return ids
}

func planCronFiring(s *raftstore.State, c *raftstore.Cluster, clock *Clock) []Action {
	if !c.CronActive {
		return nil
	}
	since := max(c.CronSince, clock.Now.Add(-cronGracePeriod).UnixMilli())
	due := schedule.Next(*c.SLA.CronSpec, time.UnixMilli(since).In(clock.Now.Location()))
	if due.IsZero() || !clock.hasReached(due) {
		return nil
	}
	return []Action{Submit{Request: s.BuildCronSubmit(c), FiredAt: due.UnixMilli()}}
}
