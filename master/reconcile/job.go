package reconcile

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/capability"
	"github.com/mantid-io/mantid/internal/schedule"
	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/raftstore"
)

const (
	// schedulerLag is how long a scheduler may still report an allocation as restarting after its new process has
	// registered.
	schedulerLag = 2 * time.Second
	// drainTimeout is how long workers may take to drain after a scale-in, and how long a worker that is to be replaced
	// waits for a peer to transfer its state to.
	drainTimeout = 60 * time.Second
	// throttleTimeout is how long an ended job's workers may wait for a sink. It outlasts the longest pause that a sink
	// can ask for.
	throttleTimeout = 6 * time.Minute
)

// Job is the whole input of the plan for one job id.
type Job struct {
	ID string
	// Desired is nil if the state lacks the job. RemovedUID is then set if it once had it.
	Desired    *raftstore.Job
	Cluster    *raftstore.Cluster
	RemovedUID string
	// Observed must be more recent than the desired state, so that a worker whose allocation it lacks has ended, and is
	// not merely new.
	Observed scheduler.ObservedJob
	Exists   bool
	// Adopted is set once this leader has launched or adopted the job.
	Adopted bool
	// LaunchAttempted is set if this leader has attempted a launch or an adoption, which may have left the job's
	// credential in the scheduler.
	LaunchAttempted bool
	Health          JobHealth
	// IsSinkThrottled is set if a worker of an ended job has results for a sink that has asked for a pause.
	IsSinkThrottled bool
	// CrashLoop is the job's longest crash loop.
	CrashLoop CrashLoop
}

// Plan returns the next actions, in order. It never touches a job that the state does not know.
func (in Job) Plan(clock *Clock) []Action {
	job, observed := in.Desired, in.Observed
	switch {
	case in.RemovedUID != "" && in.Exists && observed.UID == in.RemovedUID:
		return []Action{Purge{in.ID}, Write{Purged: &in.ID}}
	case in.RemovedUID != "":
		return []Action{Write{Purged: &in.ID}}
	case job == nil:
		return nil
	case !job.State.Live() && in.IsSinkThrottled && !clock.hasElapsed(throttleTimeout, job.EndedAt):
		clock.hasReached(clock.Now.Add(time.Second)) // no event reports the end of the pause
		return nil
	case !job.State.Live() &&
		(in.Exists && observed.UID == job.UID && !observed.Stopped || !in.Exists && in.LaunchAttempted):
		return []Action{Stop{in.ID}}
	case !job.State.Live():
		return nil
	}
	if ending := in.planEnd(clock); ending != nil {
		return []Action{ending}
	}
	actions := in.planRemovals(clock)
	if !in.Exists || observed.Stopped {
		return append(actions, Launch{BuildSpec(job, in.Cluster), observed.Revision})
	}
	if !in.Adopted {
		actions = append(actions, Adopt{job.ID})
	}
	if id := in.findActiveRule(clock); job.State == api.JobLaunched && id != cmp.Or(job.Rule, &api.ScalerRule{}).ID {
		return append(actions, Write{ApplyRule: &raftstore.ApplyRule{JobID: job.ID, RuleID: id}})
	}
	for stage := 1; stage <= len(job.Counts); stage++ {
		actions = append(actions, in.planReplacement(stage, clock)...)
		if scale, ok := in.planScale(stage, clock); ok {
			return append(actions, scale) // one stage a plan, since the write changes the revision
		}
		actions = append(actions, in.planDuplicateReplacement(stage)...)
	}
	return actions
}

// IsAwaitingWorkers reports whether the job waits for workers that the scheduler has capacity for. The job must then be
// polled: a registration is rejected until its allocation has been observed, and the scheduler's events may be lost.
func (in Job) IsAwaitingWorkers() bool {
	if in.Desired == nil || !in.Desired.State.Live() {
		return false
	}
	placed := 0
	for stage := range in.Desired.Counts {
		placed += in.Desired.DesiredCount(stage) - in.Observed.Unplaced[stage]
	}
	return len(in.Desired.Workers) < placed ||
		slices.ContainsFunc(in.Desired.Workers, func(w raftstore.Worker) bool { return !in.isRunning(w) })
}

// planEnd returns the action that ends a live job, or nil if the job may go on.
func (in Job) planEnd(clock *Clock) Action {
	job, seconds := in.Desired, func(n int64) time.Duration { return time.Duration(n) * time.Second }
	sla, timeout := job.Request.SLA, getSubscriptionTimeout(job)
	switch last := in.CrashLoop.Last; {
	case in.Exists && in.Observed.UID != job.UID && !in.Observed.Stopped:
		return newEndJob(job.ID, api.JobFailed,
			"the scheduler already runs a job of this id that these masters did not start; submit again to get a free id")
	case job.JVM:
		return newEndJob(job.ID, api.JobFailed,
			"the artifact is for the JVM, and jobs are Go binaries; write the job with Mantid's package job, or as a query "+
				"with builtin:mql")
	case job.FetchError != "":
		return newEndJob(job.ID, api.JobFailed, job.FetchError)
	case in.CrashLoop.Count >= getCrashLimit(job):
		return Fail{
			job.ID,
			fmt.Sprintf("the worker at index %d of stage %d crashed %d times in a row, the last with: %s",
				last.Index, last.Stage, in.CrashLoop.Count, last.Reason), last,
		}
	case job.State != api.JobLaunched:
	case sla.RuntimeLimitSecs > 0 && clock.hasElapsed(seconds(sla.RuntimeLimitSecs), job.LaunchedAt):
		return newEndJob(job.ID, api.JobCompleted, fmt.Sprintf("it reached its runtime limit of %d s", sla.RuntimeLimitSecs))
	case sla.DurationType == api.Transient && in.Health.UnreadSeconds >= timeout &&
		clock.hasElapsed(seconds(sla.MinRuntimeSecs), job.LaunchedAt):
		return newEndJob(job.ID, api.JobCompleted,
			fmt.Sprintf("it is transient, and nobody has read its output for %d s", timeout))
	}
	return nil
}

// findActiveRule returns the id of the newest scaler rule that applies, or "".
func (in Job) findActiveRule(clock *Clock) string {
	for _, r := range slices.Backward(in.Cluster.Rules) {
		applies, until := schedule.Applies(r.Trigger, time.UnixMilli(r.CreatedAt), clock.Now)
		clock.hasReached(until)
		if applies {
			return r.ID
		}
	}
	return ""
}

func (in Job) isRunning(w raftstore.Worker) bool {
	return in.Observed.Allocations[w.AllocID] == scheduler.AllocationRunning
}

// planReplacement replaces a stage's resubmitted workers one at a time, each once a peer can take over its work.
func (in Job) planReplacement(stage int, clock *Clock) []Action {
	job := in.Desired
	i := slices.IndexFunc(job.Workers, func(w raftstore.Worker) bool { return w.Stage == stage && w.ResubmittedAt != 0 })
	if i < 0 || !in.isRunning(job.Workers[i]) {
		return nil
	}
	old := job.Workers[i]
	isSuccessor := func(w raftstore.Worker) bool {
		// A worker that a scale-in has just told to drain may not have reported its new phase yet.
		return w.Stage == stage && w.Index != old.Index && w.Phase == api.PhaseStarted && in.isRunning(w) &&
			(w.Index < job.Counts[stage] || w.Index < job.DesiredCount(stage) &&
				(w.RegisteredAt >= job.ScaledInAt[stage] || clock.hasElapsed(schedulerLag, job.ScaledInAt[stage])))
	}
	if !slices.ContainsFunc(job.Workers, isSuccessor) && !clock.hasElapsed(drainTimeout, old.ResubmittedAt) {
		return nil
	}
	return []Action{Replace{job.ID, old.AllocID}}
}

// hasDrained reports whether the workers above a stage's desired count can be stopped, because they have drained or
// drainTimeout has elapsed.
func (in Job) hasDrained(stage int, clock *Clock) bool {
	return !slices.ContainsFunc(in.Desired.Workers, func(w raftstore.Worker) bool {
		return w.Stage == stage && w.Index >= in.Desired.DesiredCount(stage) && w.Phase != api.PhaseDrained
	}) || clock.hasElapsed(drainTimeout, in.Desired.ScaledInAt[stage])
}

// planRemovals archives the workers whose processes have exited, and evicts the unresponsive ones. A worker that is
// stopping stays, since it delivers events until it has drained.
func (in Job) planRemovals(clock *Clock) (actions []Action) {
	remove := raftstore.RemoveWorkers{JobID: in.ID}
	for _, w := range in.Desired.Workers {
		switch state, exists := in.Observed.Allocations[w.AllocID]; {
		case !exists || state == scheduler.AllocationEnded ||
			state == scheduler.AllocationRestarting && in.hasExited(w, clock):
			remove.Numbers = append(remove.Numbers, w.Number)
		case slices.Contains(in.Health.Unresponsive, w.Number):
			actions, remove.Unresponsive = append(actions, Replace{in.ID, w.AllocID}), append(remove.Unresponsive, w.Number)
		}
	}
	if len(remove.Numbers)+len(remove.Unresponsive) > 0 {
		actions = append(actions, Write{
			RemoveWorkers: &remove, StoppedAllocIDs: ListStoppedAllocations(in.Desired, in.Observed),
		})
	}
	return actions
}

// hasExited reports whether a worker is the process that its restarting allocation has lost. The scheduler may not yet
// show the successor, for long if the node is out of reach.
func (in Job) hasExited(w raftstore.Worker, clock *Clock) bool {
	var lastCrashTime int64
	for _, crash := range in.Observed.Crashes {
		if crash.AllocID == w.AllocID {
			lastCrashTime = max(lastCrashTime, crash.At.UnixMilli())
		}
	}
	isSuccessor := lastCrashTime != 0 && lastCrashTime < w.RegisteredAt
	return !isSuccessor && clock.hasElapsed(schedulerLag, w.RegisteredAt)
}

// ListStoppedAllocations returns the allocations of job's workers that were stopped deliberately, and did not crash.
func ListStoppedAllocations(job *raftstore.Job, observed scheduler.ObservedJob) (allocIDs []string) {
	for _, w := range job.Workers {
		state, exists := observed.Allocations[w.AllocID]
		if observed.UID == job.UID &&
			(!exists || state == scheduler.AllocationStopping || state == scheduler.AllocationEnded) &&
			!slices.ContainsFunc(observed.Crashes, func(c scheduler.Crash) bool {
				return c.AllocID == w.AllocID && c.At.UnixMilli() >= w.RegisteredAt
			}) {
			allocIDs = append(allocIDs, w.AllocID)
		}
	}
	return allocIDs
}

// BuildSpec returns what a scheduler needs to run a job.
func BuildSpec(job *raftstore.Job, c *raftstore.Cluster) scheduler.JobSpec {
	info := job.Request.SchedulingInfo
	s := scheduler.JobSpec{
		ID: job.ID, Cluster: job.Cluster, UID: job.UID, Artifact: job.ArtifactRef,
		Builtin:  api.IsBuiltin(job.Request.Artifact),
		Stages:   map[int]scheduler.StageSpec{},
		NodePool: info.NodePool, Datacenters: info.Datacenters, Migration: *cmp.Or(c.MigrationConfig, &api.DefaultMigration),
	}
	s.CustomPort = capability.Get(job.Request.Artifact).NeedsCustomPort
	for n, stage := range info.Stages {
		s.Stages[n] = scheduler.StageSpec{
			Count: job.DesiredCount(n), Machine: stage.Machine, Hard: stage.HardConstraints, Soft: stage.SoftConstraints,
			Constraints: stage.Constraints,
		}
	}
	return s
}
