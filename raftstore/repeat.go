package raftstore

import (
	"cmp"
	"slices"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/clusterdef"
	"github.com/mantid-io/mantid/internal/humanize"
)

// Repeat returns the request for another job like j, with its current policies, pins and counts.
func (j *Job) Repeat() api.SubmitRequest {
	req := j.Request
	req.SchedulingInfo = new(clusterdef.NormalizeStages(*req.SchedulingInfo))
	req.SLA.UserProvidedType = "" // or a live job would answer the submit
	for n := 1; n <= len(j.Counts); n++ {
		stage := req.SchedulingInfo.Stages[n]
		stage.NumberOfInstances = j.Counts[n]
		req.SchedulingInfo.Stages[n] = stage
		if j.Scaling[n].Pinned {
			req.PinnedStages = append(req.PinnedStages, n)
		}
	}
	return req
}

// findJobToRepeat returns the newest live template, or else the newest ended one. A cluster that has had only
// transient jobs has neither, and gives its last job. The result is nil if there is no job at all.
func (s *State) findJobToRepeat(c *Cluster) *Job {
	templates := s.ListTemplates(c)
	if len(templates) == 0 {
		return s.LastJob(c)
	}
	return cmp.Or(findFirst(templates, func(j *Job) bool { return j.State.Live() }), templates[0])
}

// BuildQuickSubmit returns the request that runs artifact, or with "" the latest version, with the settings and current
// counts of a cluster's template, preferring a live one. If no job ever ran, it has the cluster's settings.
func (s *State) BuildQuickSubmit(name, artifact string) (api.SubmitRequest, error) {
	c, err := s.Cluster(name)
	if err != nil {
		return api.SubmitRequest{}, err
	}
	return s.newQuickRequest(c, s.findJobToRepeat(c), artifact)
}

// newQuickRequest is [State.BuildQuickSubmit] for a given template, which may be nil.
func (s *State) newQuickRequest(c *Cluster, template *Job, artifact string) (api.SubmitRequest, error) {
	defined := c.Latest().SchedulingInfo
	if template == nil {
		return api.SubmitRequest{Name: c.Name, Artifact: artifact, SchedulingInfo: &defined}, nil
	}
	if len(template.Counts) != len(defined.Stages) {
		return api.SubmitRequest{}, rejectf(ErrInvalid,
			"job %s has %s and the cluster's latest version %d, so its settings do not carry over; "+
				"use `mantid job submit`", template.ID, humanize.Count(len(template.Counts), "stage"), len(defined.Stages))
	}
	req := template.Repeat()
	req.Artifact, req.Version = artifact, ""
	if template.State == api.JobAccepted {
		serving := findFirst(s.ListTemplates(c), func(j *Job) bool { return j.State == api.JobLaunched })
		if serving != nil {
			applyLaterScaling(&req, template, serving)
		}
	}
	return req, nil
}

// applyLaterScaling updates req, which repeats a job that has not launched, with what has been set on the serving job
// since. An operator whose upgrade is stuck scales the job that serves, and then tries again.
func applyLaterScaling(req *api.SubmitRequest, pending, serving *Job) {
	for n := 1; n <= min(len(pending.Counts), len(serving.Counts)); n++ {
		stage, current, own := req.SchedulingInfo.Stages[n], serving.getScaling(n), pending.ScalingSetAt[n]
		if !stage.Scalable {
			continue
		}
		if current.SetAt.Policy > max(pending.SubmittedAt, own.Policy) {
			stage.ScalingPolicy = current.Policy
		}
		pinned := slices.Contains(req.PinnedStages, n)
		if current.SetAt.Count > max(pending.SubmittedAt, own.Count) || stage.IsAutoscaled() && !pinned {
			stage.NumberOfInstances = current.Count
			if current.Pinned && !pinned {
				req.PinnedStages = append(req.PinnedStages, n)
			}
		}
		req.SchedulingInfo.Stages[n] = stage
	}
}

// BuildCronSubmit returns the request for a job that a cron starts: [State.BuildUpgradeRequest] for the job that a
// quick submit would repeat.
func (s *State) BuildCronSubmit(c *Cluster) api.SubmitRequest {
	return s.BuildUpgradeRequest(c, s.findJobToRepeat(c))
}

// BuildUpgradeRequest returns the request for a job of the latest version that succeeds template, which may be nil. It
// is a quick submit, unless the definition is newer than template. Then it is [Cluster.BuildDefinitionRequest].
func (s *State) BuildUpgradeRequest(c *Cluster, template *Job) api.SubmitRequest {
	quick, err := s.newQuickRequest(c, template, "")
	if err == nil && (template == nil || template.Number > c.Outdated) {
		return quick
	}
	return c.BuildDefinitionRequest(template)
}

// BuildDefinitionRequest returns the request for a job of the latest definition. template gives only its runtime limit,
// and the policies, pins and counts that the definition has not changed. After a rollback to its own version, it also
// gives its parameters.
func (c *Cluster) BuildDefinitionRequest(template *Job) api.SubmitRequest {
	req := api.SubmitRequest{Name: c.Name, Version: c.LatestVersion}
	req.SLA.RuntimeLimitSecs = template.Request.SLA.RuntimeLimitSecs
	isRollback := len(c.Versions) > 1 && c.Versions[len(c.Versions)-2].RolledBack
	if isRollback && template.Request.Version == c.LatestVersion {
		req.Parameters = template.Request.Parameters
	}
	req, _ = c.inheritFrom(template, req)
	return req
}
