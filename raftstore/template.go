package raftstore

import (
	"cmp"
	"slices"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/inherit"
)

// A cluster's template is the job whose settings a quick submit, a cron or an SLA copies: the first of
// [State.ListTemplates].

// ListTemplates returns the jobs of c whose settings a new job may copy, newest first; see [inherit.SelectTemplates].
func (s *State) ListTemplates(c *Cluster) []*Job {
	return inherit.SelectTemplates(s.ListJobs(c), c.SLA.Max, func(j *Job) inherit.JobHistory {
		return inherit.JobHistory{
			Number: j.Number, SLA: j.Request.SLA, State: j.State,
			HasLaunched: j.LaunchedAt != 0, SubmittedAt: j.SubmittedAt, EndedAt: j.EndedAt,
		}
	})
}

// findTemplate returns the template of c, or nil.
func (s *State) findTemplate(c *Cluster) *Job {
	last := s.Jobs[api.JobID(c.Name, c.LastJobCount)]
	if last != nil && last.LaunchedAt != 0 && !last.Request.SLA.IsAdHoc() {
		return last // the usual case, which needs no sort
	}
	return findFirst(s.ListTemplates(c), func(*Job) bool { return true })
}

// ListJobs returns a new slice with the jobs of c that a new job can derive from, in no particular order.
func (s *State) ListJobs(c *Cluster) []*Job {
	endedJobs := c.EndedJobs
	if s.Format() < 2 {
		// Masters of format 1 apply the token limits of only this many to a new job.
		const maxEndedJobs = 100
		endedJobs = endedJobs[max(len(endedJobs)-maxEndedJobs, 0):]
	}
	var jobs []*Job
	if c.RetainedJob != nil {
		// a restore can set RetainedJob to a job that is not removed
		jobs = append(jobs, cmp.Or(s.Jobs[c.RetainedJob.ID], c.RetainedJob))
	}
	for _, id := range slices.Concat(c.LiveJobs, endedJobs) {
		if j := s.Jobs[id]; j != nil {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

// LastJob returns the newest job of c that is still known, even if it has been removed, or nil.
func (s *State) LastJob(c *Cluster) *Job {
	if last := s.Jobs[api.JobID(c.Name, c.LastJobCount)]; last != nil {
		return last
	}
	jobs := s.ListJobs(c)
	if len(jobs) == 0 {
		return nil
	}
	return slices.MaxFunc(jobs, func(a, b *Job) int { return cmp.Compare(a.Number, b.Number) })
}

// findJobToRetain returns the id of the job that [Cluster.RetainedJob] keeps once it is removed.
func (s *State) findJobToRetain(c *Cluster) string {
	if s.Format() >= 2 {
		if j := cmp.Or(s.findTemplate(c), s.LastJob(c)); j != nil {
			return j.ID
		}
	}
	return api.JobID(c.Name, c.LastJobCount)
}

// findFirst returns the first job that matches, or nil.
func findFirst(jobs []*Job, matches func(*Job) bool) *Job {
	if i := slices.IndexFunc(jobs, matches); i >= 0 {
		return jobs[i]
	}
	return nil
}
