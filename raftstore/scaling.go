package raftstore

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/mantid-io/mantid/api"
)

// A job keeps this many of its latest changes while it is live, and fewer once it has ended.
const maxChangesOfLiveJob, maxChangesOfEndedJob = 100, 10

// Scaling is the state of a stage's latest resize.
type Scaling struct {
	// Pinned suspends the stage's policy.
	Pinned bool `json:"pinned,omitempty"`
	// Changing is set from a change of the count until exactly the desired workers have started. Since is when it was
	// last set or cleared, so a cooldown runs from completion.
	Changing bool  `json:"changing,omitempty"`
	Since    int64 `json:"since"`
	// IsScaleOut is set if that change added workers.
	IsScaleOut bool `json:"grew,omitempty"`
	// StartupMillis estimates how long a new worker takes to start.
	StartupMillis int64 `json:"startupMillis"`
}

// Rescale makes the autoscaler's changes, all or none.
type Rescale struct {
	JobID   string                `json:"jobId"`
	Changes []api.ScalingDecision `json:"changes"`
}

// SetPolicy replaces a stage's policy. Nil removes it.
type SetPolicy struct {
	JobID  string             `json:"jobId"`
	Stage  int                `json:"stage"`
	Policy *api.ScalingPolicy `json:"policy"`
}

// Unpin returns control of a stage's count to its policy.
type Unpin struct {
	JobID string `json:"jobId"`
	Stage int    `json:"stage"`
}

// Mode says who sets a stage's count.
func (j *Job) Mode(stage int) api.ScalingMode {
	switch s := j.Stage(stage); {
	case !s.Scalable:
		return api.ModeFixed
	case j.Scaling[stage].Pinned:
		return api.ModePinned
	case s.ActivePolicy() == nil:
		return api.ModeManual
	case s.ScalingPolicy.RecommendOnly:
		return api.ModeRecommending
	}
	return api.ModeAutoscaled
}

// LastChange returns the latest change of a stage, if the job still has it.
func (j *Job) LastChange(stage int) api.ScalingDecision {
	for _, change := range slices.Backward(j.Changes) {
		if change.Stage == stage {
			return change
		}
	}
	return api.ScalingDecision{}
}

// changeStage is changeJob for a stage that must be scalable.
func (s *State) changeStage(jobID string, stage int, now int64, change func(*Job, api.Stage) error) error {
	return s.changeJob(jobID, now, func(j *Job) error {
		spec, ok := j.Request.SchedulingInfo.Stages[stage]
		if !ok {
			return rejectf(ErrInvalid, "StageNumber: job %s has no stage %d; its stages are 1 to %d", j.ID, stage, len(j.Counts))
		} else if !spec.Scalable {
			return rejectf(ErrInvalid, `StageNumber: stage %d of job %s is not scalable; submit the job with "scalable": true`,
				stage, j.ID)
		}
		return change(j, spec)
	})
}

func (s *State) scale(req api.ScaleRequest, recordSetAt bool, now int64) error {
	return s.changeStage(req.JobID, req.Stage, now, func(j *Job, _ api.Stage) error {
		if req.Pin {
			j.setPinned(req.Stage, true)
		}
		if j.State == api.JobAccepted && req.Workers > j.Counts[req.Stage] {
			// Scaling down is allowed, since it is the remedy for a job that does not fit.
			return rejectf(ErrConflict, "job %s cannot grow until its workers have started; see `mantid job status`", j.ID)
		}
		if recordSetAt {
			j.recordSetAt(req.Stage, api.ScalingTimes{Count: now})
		}
		verb := "Set"
		if req.Pin {
			verb = "Pinned"
		}
		j.resize(api.ScalingDecision{
			Stage: req.Stage, Outcome: api.OutcomeScaled, From: j.Counts[req.Stage], To: req.Workers,
			Reason: fmt.Sprintf("%s by %.100s: %.500s",
				verb, cmp.Or(req.User, "request"), cmp.Or(req.Reason, "no reason given.")),
		}, now)
		return nil
	})
}

func (s *State) rescale(cmd Rescale, now int64) error {
	return s.changeJob(cmd.JobID, now, func(j *Job) error {
		for _, change := range cmd.Changes {
			p := j.Stage(change.Stage).ScalingPolicy
			if j.Mode(change.Stage) != api.ModeAutoscaled || j.Counts[change.Stage] != change.From || change.To < p.Min ||
				change.To > p.Max {
				return rejectf(ErrConflict, "stage %d of job %s has changed since the decision", change.Stage, j.ID)
			}
			j.resize(change, now)
		}
		return nil
	})
}

func (s *State) setPolicy(cmd SetPolicy, recordSetAt bool, now int64) error {
	return s.changeStage(cmd.JobID, cmd.Stage, now, func(j *Job, spec api.Stage) error {
		info := *j.Request.SchedulingInfo
		info.Stages, spec.ScalingPolicy = maps.Clone(info.Stages), cmd.Policy.Normalized(cmd.Stage)
		info.Stages[cmd.Stage], j.Request.SchedulingInfo = spec, &info
		if recordSetAt {
			j.recordSetAt(cmd.Stage, api.ScalingTimes{Policy: now})
		}
		j.clampCount(cmd.Stage, j.Counts[cmd.Stage], "The new policy does not allow the count.", now)
		return nil
	})
}

func (s *State) unpin(cmd Unpin, now int64) error {
	return s.changeStage(cmd.JobID, cmd.Stage, now, func(j *Job, _ api.Stage) error {
		j.setPinned(cmd.Stage, false)
		j.clampCount(cmd.Stage, j.Counts[cmd.Stage], "The policy does not allow the count that was pinned.", now)
		return nil
	})
}

// recordSetAt stores the non-zero fields of times.
func (j *Job) recordSetAt(stage int, times api.ScalingTimes) {
	old := j.ScalingSetAt[stage]
	times.Count, times.Policy = cmp.Or(times.Count, old.Count), cmp.Or(times.Policy, old.Policy)
	j.ScalingSetAt = maps.Clone(j.ScalingSetAt)
	setStageEntry(&j.ScalingSetAt, stage, times)
}

func (j *Job) setPinned(stage int, pinned bool) {
	s := j.Scaling[stage]
	s.Pinned = pinned
	setStageEntry(&j.Scaling, stage, s)
}

func (j *Job) resize(change api.ScalingDecision, now int64) {
	stage, before := change.Stage, j.DesiredCount(change.Stage)
	change.Time = now
	j.Changes = append(cloneLast(j.Changes, maxChangesOfLiveJob-1), change)
	if change.To == change.From {
		return
	}
	s := j.Scaling[stage]
	s.Changing, s.Since, s.IsScaleOut = true, now, change.To > change.From
	setStageEntry(&j.Scaling, stage, s)
	j.Counts[stage] = change.To
	if change.To >= before {
		return
	}
	if j.State == api.JobLaunched && !j.hasSuccessorWorker(stage) &&
		slices.ContainsFunc(j.Workers, func(w Worker) bool { return w.Stage == stage && w.Phase.Working() }) {
		setStageEntry(&j.SurgeCounts, stage, before)
	} else {
		setStageEntry(&j.ScaledInAt, stage, now)
	}
}

// cloneLast returns a copy of the last n elements of all.
func cloneLast[T any](all []T, n int) []T { return slices.Clone(all[max(len(all)-n, 0):]) }

// completeChanges starts the cooldown of each stage that has reached its count.
func (j *Job) completeChanges(now int64) {
	for stage, s := range j.Scaling {
		if !s.Changing || !j.hasReachedCount(stage) {
			continue
		}
		// Bound the estimate's growth, so that one long wait for capacity does not lengthen every later forecast.
		if s.IsScaleOut {
			s.StartupMillis = min(now-s.Since, 2*max(s.StartupMillis, 1000))
		}
		s.Changing, s.Since = false, now
		j.Scaling[stage] = s
	}
}

func (j *Job) hasReachedCount(stage int) bool {
	started := 0
	for _, w := range j.Workers {
		switch {
		case w.Stage != stage || w.Phase == api.PhaseDrained:
		case w.Index >= j.Counts[stage]:
			return false
		case w.Phase == api.PhaseStarted:
			started++
		}
	}
	return started == j.Counts[stage]
}

// launch marks the job as launched, which counts as the first change of every stage.
func (j *Job) launch(now int64) {
	const maxStartupMillis = 60_000
	j.State, j.LaunchedAt = api.JobLaunched, now
	for stage := range j.Counts {
		setStageEntry(&j.Scaling, stage, Scaling{
			Pinned: j.Scaling[stage].Pinned, Since: now, StartupMillis: min(now-j.SubmittedAt, maxStartupMillis),
		})
	}
}
