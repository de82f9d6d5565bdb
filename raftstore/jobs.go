package raftstore

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/clusterdef"
)

func (s *State) submit(cmd Submit, now int64) (string, error) {
	old, err := s.Cluster(cmd.Request.Name)
	if err != nil {
		return "", err
	}
	if cmd.Refill && s.CountRegularJobs(old) >= old.SLA.Min ||
		cmd.FiredAt != 0 && (!old.CronActive || cmd.FiredAt <= old.CronSince) {
		return "", nil
	}
	if err := old.CheckEnabled(); err != nil {
		return "", err
	}
	c := *old
	if cmd.FiredAt != 0 {
		c.CronSince = max(now, cmd.FiredAt)
		existingCount := s.CountRegularJobs(old)
		if cmd.Request.SLA.DurationType == api.Transient {
			existingCount = len(c.LiveJobs)
		}
		if existingCount > 0 && *c.SLA.CronPolicy == api.KeepExisting {
			s.putCluster(&c)
			return "", nil
		}
	}
	req, _, err := old.Resolve(cmd.Request)
	if err != nil {
		return "", err
	}
	if kind := req.SLA.UserProvidedType; kind != "" {
		i := slices.IndexFunc(c.LiveJobs, func(id string) bool { return s.Jobs[id].Request.SLA.UserProvidedType == kind })
		if i >= 0 {
			return c.LiveJobs[i], nil
		}
	}
	if cmd.Refill {
		req.Labels = clusterdef.MergePairs(req.Labels, []api.Pair{{Name: "_mantis.isResubmit", Value: "true"}})
	}
	if s.Format() < 2 {
		c.RetainedJob = nil // from format 2 on, it stays until a regular job has launched
	}
	c.LastJobCount = max(c.LastJobCount, cmd.After) + 1
	// A cluster of the same name, since deleted, may have had the next number.
	for s.Removed[api.JobID(c.Name, c.LastJobCount)] != "" {
		c.LastJobCount++
	}
	if cmd.TemplateNumber != 0 && cmd.TemplateNumber <= c.Outdated {
		c.Outdated = c.LastJobCount
	}
	j := &Job{
		ID: api.JobID(c.Name, c.LastJobCount), UID: cmd.UID, Cluster: c.Name, Number: c.LastJobCount,
		State: api.JobAccepted, Request: req, ArtifactRef: cmd.ArtifactRef, FetchError: cmd.FetchError, Notes: cmd.Notes,
		Counts: map[int]int{}, Epoch: s.Index, SubmittedAt: now,
		TokenName: cmd.TokenName,
	}
	if repeated := s.Jobs[api.JobID(c.Name, cmd.TemplateNumber)]; repeated != nil {
		j.ScalingSetAt = repeated.ScalingSetAt
	}
	for _, n := range req.PinnedStages {
		j.setPinned(n, true)
	}
	j.Request.PinnedStages = nil // Scaling has the current pins
	for _, n := range slices.Sorted(maps.Keys(req.SchedulingInfo.Stages)) {
		stage := req.SchedulingInfo.Stages[n]
		j.Counts[n] = stage.NumberOfInstances
		if len(c.LiveJobs) > 0 && req.DeploymentStrategy != nil && req.DeploymentStrategy.Stages[n].InheritInstanceCount {
			j.Counts[n] = cmp.Or(s.Jobs[c.LiveJobs[len(c.LiveJobs)-1]].Counts[n], j.Counts[n])
		}
		if j.Mode(n) == api.ModePinned {
			j.resize(api.ScalingDecision{
				Stage: n, Outcome: api.OutcomeScaled, From: j.Counts[n], To: j.Counts[n],
				Reason: "Pinned by the submit, or in the job that this one replaces.",
			}, now)
		}
		if j.Mode(n) == api.ModeAutoscaled {
			if maxCount := stage.ScalingPolicy.Max; j.Counts[n] > maxCount {
				j.Notes = append(slices.Clip(j.Notes),
					fmt.Sprintf("stage %d: its first count is %d and not %d, since that is its policy's max",
						n, maxCount, j.Counts[n]))
			}
			j.Counts[n] = min(max(j.Counts[n], stage.ScalingPolicy.Min), stage.ScalingPolicy.Max)
		}
	}
	c.LiveJobs = append(slices.Clone(c.LiveJobs), j.ID)
	s.putCluster(&c)
	s.putJob(j)
	s.markChanged(ArtifactsSubject, "")
	return j.ID, nil
}

// CountRegularJobs returns how many live jobs of c count towards its SLA's minimum. A transient job does not, since it
// serves one reader, and ends with it.
func (s *State) CountRegularJobs(c *Cluster) (count int) {
	if s.Format() < 2 {
		return len(c.LiveJobs) // as masters of format 1 count
	}
	for _, id := range c.LiveJobs {
		if s.Jobs[id].Request.SLA.DurationType != api.Transient {
			count++
		}
	}
	return count
}

// changeJob applies change to a copy of a live job. Unless change fails, it stores the copy and updates the state that
// derives from it.
func (s *State) changeJob(id string, now int64, change func(*Job) error) error {
	old, err := s.LiveJob(id)
	if err != nil {
		return err
	}
	j := *old
	j.Counts, j.ScaledInAt, j.Workers = maps.Clone(j.Counts), maps.Clone(j.ScaledInAt), slices.Clone(j.Workers)
	j.SurgeCounts, j.Scaling = maps.Clone(j.SurgeCounts), maps.Clone(j.Scaling)
	if err := change(&j); err != nil {
		return err
	}
	j.endSurge(now)
	j.completeChanges(now)
	if j.hasAllWorkersStarted() {
		j.LostSince = 0
		if j.State == api.JobAccepted {
			j.launch(now)
		}
	}
	j.Epoch = s.Index
	c := *s.Clusters[j.Cluster]
	if !j.State.Live() {
		c.EndedJobs = append(slices.Clip(c.EndedJobs), id)
		j.Changes = cloneLast(j.Changes, maxChangesOfEndedJob)
		c.LiveJobs = slices.DeleteFunc(slices.Clone(c.LiveJobs), func(live string) bool { return live == id })
		s.withdrawVersion(&c, &j)
	}
	if !slices.Equal(old.listEndpoints(), j.listEndpoints()) {
		c.EndpointsIndex = s.Index
	}
	if last := s.Jobs[c.LastLaunched]; j.State == api.JobLaunched && (last == nil || last.Number < j.Number) {
		c.LastLaunched = id
	}
	if s.Format() >= 2 && c.RetainedJob != nil && c.RetainedJob.Number < j.Number && j.LaunchedAt != 0 &&
		!j.Request.SLA.IsAdHoc() {
		c.RetainedJob = nil
	}
	s.putCluster(&c)
	s.putJob(&j)
	return nil
}

func (s *State) endJob(cmd EndJob, now int64) error {
	return s.changeJob(cmd.JobID, now, func(j *Job) error {
		j.State, j.EndedAt, j.EndReason = cmd.State, now, cmd.Reason
		return nil
	})
}

// setStageEntry sets a stage's entry in a map that may be nil.
func setStageEntry[V any](m *map[int]V, stage int, value V) {
	if *m == nil {
		*m = map[int]V{}
	}
	(*m)[stage] = value
}
