package deploy

import (
	"fmt"
	"slices"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/humanize"
)

// planJobs adds the steps that start, change and stop jobs. It returns the steps that must come after the SLA is set:
// waiting for launches, and retiring old jobs.
func (p *Plan) planJobs() (later []Step) {
	var own, kept, stale []api.Job
	for _, job := range p.current.live {
		if isAdHoc(job, *p.current.cluster) && !p.isRollbackTarget(job) {
			p.addNote("%s was submitted with settings of its own, so only the SLA can retire it", job.Metadata.JobID)
			if job.MastersBinary != "" {
				p.addNote("%s runs another binary than the masters; submit it again to change that", job.Metadata.JobID)
			}
			continue
		}
		own = append(own, job)
		// Until it has launched, a job cannot grow.
		if len(p.diffImmutable(job)) == 0 && (isLaunched(job) || len(p.planCountChanges(job)) == 0) {
			kept = append(kept, job)
		} else {
			stale = append(stale, job)
		}
	}
	for _, job := range kept {
		p.Steps = slices.Concat(p.Steps, p.planPolicyChanges(job), p.planCountChanges(job))
		p.listOverriddenScaling(job)
		if id := job.Metadata.JobID; !isLaunched(job) {
			later = append(later, Step{Action: actionAwait, Job: id}.withText("wait for %s to launch", id))
		}
	}
	starts := max(max(p.desired.SLA.Min, 1)-len(kept), 0)
	if p.desired.SLA.CronSpec != nil && len(own) == 0 {
		starts = 0
		if len(p.Steps) > 0 {
			p.addNote("no job runs until the cron fires; `mantid cluster submit` starts one now")
		}
	}
	predecessor := findServingJob(own)
	if last := p.current.last; last != nil && last.Metadata.State == api.JobFailed && !last.Metadata.SLA.IsAdHoc() {
		predecessor = last
	}
	if maxJobs := p.desired.SLA.Max; predecessor == nil && maxJobs > 0 && len(p.current.live)+starts > maxJobs {
		predecessor = findServingJob(p.current.liveTemplates) // it has parameters of its own, and the SLA will retire it
	}
	for range starts {
		p.planStart(predecessor)
	}
	if starts > 0 {
		if predecessor != nil && len(kept) == 0 {
			p.listOverriddenScaling(*predecessor)
		}
		later = append(later, Step{Action: actionAwait}.withText("wait for what was started to launch"))
	}
	for _, job := range stale {
		if change, outdated := p.diffBinary(job); outdated {
			change.Field = fmt.Sprintf("jobs.%s.%s", job.Metadata.JobID, change.Field)
			p.Changes = append(p.Changes, change)
		}
		if id := job.Metadata.JobID; isLaunched(job) {
			later = append(later,
				Step{Action: actionRetire, Job: id}.withText("retire %s, which differs in %s",
					id, formatFields(p.diffImmutable(job))))
		} else {
			p.addStep(Step{Action: actionStop, Job: id}, "stop %s, which has not launched and differs from the file", id)
		}
	}
	over := len(p.current.live) - len(stale) + starts - p.desired.SLA.Max
	for _, job := range p.current.live {
		if starts == 0 && job.Metadata.SLA.DurationType == api.Transient {
			over-- // it retires no other job, and only a newer one retires it
		}
	}
	if p.desired.SLA.Max > 0 && over > 0 && len(p.Steps) > 0 {
		p.addNote("the SLA allows %s, so it will also retire the oldest %d", humanize.Count(p.desired.SLA.Max, "job"), over)
	}
	return later
}

// isRollbackTarget reports whether the plan is a rollback to the version that a regular job has kept serving. That job
// is what the rollback returns to, with any parameters of its own.
func (p *Plan) isRollbackTarget(job api.Job) bool {
	d := p.definition.JobDefinition
	return d.Rollback && job.Version == d.Version && isLaunched(job) && !job.Metadata.SLA.IsAdHoc()
}

// diffImmutable returns the differences between job and the file that require a new job.
func (p *Plan) diffImmutable(job api.Job) []Change {
	desired, latest := p.desired.Job, p.current.cluster.Latest()
	// A URL stands for what was fetched from it, until the file names a new version.
	if desired.Artifact == latest.Artifact && (p.desired.Version == "" || isRevision(latest.Version, p.desired.Version)) {
		desired.Artifact = getContentLocation(latest)
	}
	if p.isRollbackTarget(job) {
		desired.Parameters = job.Metadata.Parameters
	}
	changes := diff(getJobSettings(job).getImmutable(), desired.getImmutable())
	if change, outdated := p.diffBinary(job); outdated {
		changes = append(changes, change)
	}
	return changes
}

// diffBinary reports a built-in job that runs another binary than the masters. To a rollback that is no difference, or
// it would restart a job that it has no reason to touch.
func (p *Plan) diffBinary(job api.Job) (_ Change, outdated bool) {
	change := Change{"binary", fmt.Sprintf("%.12q", job.Metadata.ArtifactSHA256), fmt.Sprintf("%.12q", job.MastersBinary)}
	return change, job.MastersBinary != "" && api.IsBuiltin(p.desired.Job.Artifact) && p.baseline == nil
}

// isCronOutdated reports whether the cron would repeat an ended job that does not match the file.
func (p *Plan) isCronOutdated() bool {
	last := p.current.last
	return p.desired.SLA.CronSpec != nil && last != nil &&
		last.Metadata.SubmittedAt > p.current.cluster.Latest().UploadedAt &&
		len(p.diffImmutable(*last))+len(p.planPolicyChanges(*last))+len(p.planCountChanges(*last)) > 0
}
