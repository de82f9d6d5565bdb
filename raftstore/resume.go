package raftstore

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/humanize"
	"github.com/mantid-io/mantid/internal/scheduler"
)

// Resume updates a snapshot's state to match what the scheduler runs now, so that restoring it neither stops a worker
// nor restarts a stopped job. It returns the outcome for each job. s must not be shared yet.
func (s *State) Resume(observed map[string]scheduler.ObservedJob, relaunch bool, now int64) ([]api.RestoredJob, error) {
	report := []api.RestoredJob{}
	for _, id := range slices.Sorted(maps.Keys(s.Jobs)) {
		if !s.Jobs[id].State.Live() {
			continue
		}
		outcome, detail, err := s.resumeJob(s.Jobs[id], observed, relaunch, now)
		if err != nil {
			return nil, err
		}
		report = append(report, api.RestoredJob{JobID: id, Outcome: outcome, Detail: detail})
	}
	for i, job := range report {
		c := s.Clusters[s.Jobs[job.JobID].Cluster]
		if job.Outcome == api.RestoreEnded && s.CountRegularJobs(c) < c.SLA.Min {
			report[i].Detail += "; its cluster's SLA starts another"
		}
	}
	for _, job := range s.ListUnknownJobs(observed) {
		report = append(report, api.RestoredJob{
			JobID: job.JobID, Outcome: api.RestoreUnknown,
			Detail: "not in the snapshot, and left running; see `mantid operator unknown`",
		})
	}
	for id := range observed {
		if name, n, _ := api.SplitJobID(id); s.Clusters[name] != nil {
			s.skipJobNumbers(s.Clusters[name], n)
		}
	}
	for _, c := range s.Clusters {
		if c.CronActive {
			c.CronSince = now // the firings since the snapshot have had their jobs
		}
	}
	return report, nil
}

// skipJobNumbers makes the number of the next job of c exceed n. c must not be shared yet.
func (s *State) skipJobNumbers(c *Cluster, n int) {
	if n <= c.LastJobCount {
		return
	}
	if s.Format() < 2 { // masters of format 1 find the last job only by its number, or in RetainedJob
		c.RetainedJob = cmp.Or(c.RetainedJob, s.Jobs[api.JobID(c.Name, c.LastJobCount)])
	}
	c.LastJobCount = n
}

func (s *State) resumeJob(
	job *Job, observed map[string]scheduler.ObservedJob, relaunch bool, now int64,
) (outcome api.RestoreOutcome, detail string, err error) {
	observedJob, exists := observed[job.ID]
	switch {
	case !exists && relaunch:
		return api.RestoreRelaunched, "the scheduler had no record of it", s.changeJob(job.ID, now, func(j *Job) error {
			j.archiveWorkers(Command{At: now}, api.EndLost, func(Worker) bool { return true })
			return nil
		})
	case !exists:
		detail = "the scheduler had no record of it (--relaunch starts such jobs)"
	case observedJob.UID != job.UID:
		detail = "the scheduler had another job of this id"
	case observedJob.Stopped:
		detail = "it was stopped after the snapshot was saved"
	default:
		err = s.changeJob(job.ID, now, func(j *Job) error {
			detail = j.adoptCounts(observedJob.Counts, now)
			j.startReregistration(observedJob.Allocations, now)
			return nil
		})
		return api.RestoreResumed, detail, err
	}
	return api.RestoreEnded, detail, s.endJob(
		EndJob{JobID: job.ID, State: api.JobCompleted, Reason: "ended by a restore: " + detail}, now)
}

// adoptCounts replaces the job's counts with the scheduler's, which are more recent, and describes the difference.
func (j *Job) adoptCounts(counts map[int]int, now int64) string {
	var changes []string
	for _, stage := range slices.Sorted(maps.Keys(j.Counts)) {
		if from, to := j.Counts[stage], counts[stage]; to > 0 && to != from {
			j.resize(
				api.ScalingDecision{
					Stage: stage, Outcome: api.OutcomeScaled, From: from, To: to, Reason: "A restore found this many running.",
				}, now)
			changes = append(changes, fmt.Sprintf("stage %d keeps its %s, where the snapshot has %d",
				stage, humanize.Count(to, "worker"), from))
		}
	}
	j.SurgeCounts = nil
	return strings.Join(changes, "; ")
}

// ListUnknownJobs returns the scheduler's running jobs that the state has no record of, sorted by id. observed must
// predate the state, or a newly submitted job may be in the result.
func (s *State) ListUnknownJobs(observed map[string]scheduler.ObservedJob) []api.UnknownJob {
	unknown := []api.UnknownJob{}
	for id, observedJob := range observed {
		if j := s.Jobs[id]; observedJob.Stopped || j != nil && j.UID == observedJob.UID || s.Removed[id] == observedJob.UID {
			continue
		}
		unknown = append(unknown, api.UnknownJob{JobID: id, Running: observedJob.Running()})
	}
	slices.SortFunc(unknown, func(a, b api.UnknownJob) int { return strings.Compare(a.JobID, b.JobID) })
	return unknown
}
