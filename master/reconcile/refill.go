package reconcile

import (
	"cmp"
	"slices"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/inherit"
	"github.com/mantid-io/mantid/raftstore"
)

const (
	// refillBackoff is the delay before a job that failed is started again. It doubles with each consecutive failure, at
	// most maxBackoffDoublings times.
	refillBackoff       = 5 * time.Second
	maxBackoffDoublings = 6
)

// planRefills returns the submits that bring a cluster up to its SLA's minimum.
func planRefills(s *raftstore.State, c *raftstore.Cluster, clock *Clock) []Action {
	missingCount := c.SLA.Min - s.CountRegularJobs(c)
	if missingCount <= 0 {
		return nil
	}
	failures := listRecentFailures(s, c)
	refill := chooseRefill(s, c, failures)
	if resolved, _, err := c.Resolve(refill.Request); err == nil && includesProgram(failures, resolved) {
		backoff := refillBackoff << min(len(failures)-1, maxBackoffDoublings)
		if !clock.hasElapsed(backoff, failures[0].EndedAt) {
			return nil
		}
	}
	return slices.Repeat([]Action{refill}, missingCount)
}

// chooseRefill repeats the cluster's template. If that or its repeat failed, it tries the latest version and then, if
// that cannot launch either, the last job that did. A minimum that is newer than the template replaces no job, so it
// starts what a cron would.
func chooseRefill(s *raftstore.State, c *raftstore.Cluster, failures []*raftstore.Job) Submit {
	templates := s.ListTemplates(c)
	if len(templates) == 0 {
		return Submit{Request: api.SubmitRequest{Name: c.Name}}
	}
	template := templates[0]
	if template.State != api.JobFailed && !includesProgram(failures, template.Request) {
		if max(template.SubmittedAt, template.EndedAt) < c.SLASince {
			return Submit{Request: s.BuildCronSubmit(c)}
		}
		return newRepeat(template)
	}
	if template.Request.Version != c.LatestVersion {
		origin := c.Versions[inherit.FindOrigin(c.Cluster, template.Request.Version, template.SubmittedAt)]
		if !slices.Equal(origin.Parameters, c.Latest().Parameters) {
			return Submit{Request: c.BuildDefinitionRequest(template)} // the latest parameters may be the fix
		}
		return Submit{Request: s.BuildUpgradeRequest(c, template)}
	}
	if i := slices.IndexFunc(templates, func(j *raftstore.Job) bool { return j.LaunchedAt != 0 }); i > 0 {
		if launched := templates[i]; launched.State != api.JobFailed && launched.Request.Version != c.LatestVersion {
			return newRepeat(launched)
		}
	}
	if template.SHA256 == "" {
		return Submit{Request: s.BuildUpgradeRequest(c, template)} // its artifact may have been fetched since
	}
	return newRepeat(template)
}

func newRepeat(job *raftstore.Job) Submit {
	return Submit{Request: job.Repeat(), ArtifactRef: job.ArtifactRef, TemplateNumber: job.Number}
}

// listRecentFailures returns, newest first, the jobs of c that are newer than its last one that has not failed.
// Transient jobs do not count.
func listRecentFailures(s *raftstore.State, c *raftstore.Cluster) []*raftstore.Job {
	jobs := slices.DeleteFunc(s.ListJobs(c), func(j *raftstore.Job) bool {
		return j.Request.SLA.DurationType == api.Transient
	})
	slices.SortFunc(jobs, func(a, b *raftstore.Job) int { return cmp.Compare(b.Number, a.Number) })
	if i := slices.IndexFunc(jobs, func(j *raftstore.Job) bool { return j.State != api.JobFailed }); i >= 0 {
		return jobs[:i]
	}
	return jobs
}

// includesProgram reports whether any of jobs has the version and parameters of a resolved request.
func includesProgram(jobs []*raftstore.Job, req api.SubmitRequest) bool {
	return slices.ContainsFunc(jobs, func(j *raftstore.Job) bool {
		return j.Request.Version == req.Version && slices.Equal(j.Request.Parameters, req.Parameters)
	})
}
