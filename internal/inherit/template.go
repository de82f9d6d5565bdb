// Package inherit holds the rules for what a new job takes from the earlier jobs of its cluster. The masters and the
// commands share it, so that they agree. It does no I/O.
package inherit

import (
	"cmp"
	"math"
	"slices"

	"github.com/mantid-io/mantid/api"
)

// JobHistory is what [SelectTemplates] reads of a job. Times are Unix milliseconds.
type JobHistory struct {
	Number      int
	SLA         api.JobSLA
	State       api.JobState
	HasLaunched bool
	SubmittedAt int64
	// EndedAt is ignored while the job is live.
	EndedAt int64
}

// SelectTemplates returns, newest first, those of a cluster's jobs whose settings a new job may copy. maxJobs is the
// maximum of the cluster's SLA. It leaves out:
//
//   - a transient job;
//   - a job that ended before its launch, if an older job went on serving;
//   - any other ad hoc job that ran beside a regular job, and did not replace it.
func SelectTemplates[J any](jobs []J, maxJobs int, getHistory func(J) JobHistory) (templates []J) {
	jobs = slices.SortedFunc(slices.Values(jobs), func(a, b J) int {
		return cmp.Compare(getHistory(a).Number, getHistory(b).Number)
	})
	// These are the latest end times among the older templates that launched: of all, and of the regular ones.
	servedUntil, regularUntil := int64(math.MinInt64), int64(math.MinInt64)
	for _, job := range jobs {
		history := getHistory(job)
		endTime := history.EndedAt
		if history.State.Live() {
			endTime = math.MaxInt64
		}
		switch sla := history.SLA; {
		case sla.DurationType == api.Transient,
			!history.HasLaunched && !history.State.Live() && servedUntil >= endTime,
			sla.IsAdHoc() && regularUntil >= endTime,
			sla.RuntimeLimitSecs > 0 && regularUntil > history.SubmittedAt && maxJobs != 1:
			continue
		}
		templates = append(templates, job)
		if history.HasLaunched {
			servedUntil = max(servedUntil, endTime)
		}
		if history.HasLaunched && !history.SLA.IsAdHoc() {
			regularUntil = max(regularUntil, endTime)
		}
	}
	slices.Reverse(templates)
	return templates
}
