package httpapi

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/autoscaler"
	"github.com/mantid-io/mantid/internal/humanize"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/master/internal/views"
	"github.com/mantid-io/mantid/master/leader"
	"github.com/mantid-io/mantid/raftstore"
)

// startupGracePeriod is how long a job's missing workers are not reported, unless the scheduler gives a reason.
const startupGracePeriod = 20 * time.Second

// jobViewBuilder combines a job's record with what the leader has in its caches.
type jobViewBuilder struct {
	store  *raftstore.Store
	caches *leader.Caches
	// binary is the SHA-256 of this master's executable.
	binary           string
	heartbeatTimeout time.Duration
}

func (b *jobViewBuilder) getJob(jobID string) (api.Job, error) {
	return replica.Read(b.store, func(s *raftstore.State) (api.Job, error) {
		job, err := s.Job(jobID)
		if err != nil {
			return api.Job{}, err
		}
		return b.buildJob(job, s.Clusters[job.Cluster]), nil
	})
}

func (b *jobViewBuilder) buildJob(job *raftstore.Job, cluster *raftstore.Cluster) api.Job {
	submit, scalingView := job.Request, b.caches.GetScalingView(job.ID)
	view := api.Job{
		Metadata: api.JobMetadata{
			JobID: job.ID, Cluster: job.Cluster, User: submit.User, TokenName: job.TokenName, State: job.State,
			NumStages: len(job.Counts), SubmittedAt: job.SubmittedAt, StartedAt: cmp.Or(job.LaunchedAt, views.Unset),
			Artifact: submit.Artifact, ArtifactSHA256: job.SHA256, Parameters: submit.Parameters, Labels: submit.Labels,
			SLA: submit.SLA, SubscriptionTimeoutSecs: submit.SubscriptionTimeoutSecs,
			NextWorkerNumber: job.LastWorkerNumber + 1, MigrationConfig: cluster.MigrationConfig,
			WorkerTimeoutSecs: int64(b.heartbeatTimeout.Seconds()), HeartbeatIntervalSecs: 1,
		},
		Workers:       make([]api.Worker, 0, len(job.Workers)),
		Version:       submit.Version,
		TerminatedAt:  cmp.Or(job.EndedAt, views.Unset),
		Messages:      b.listMessages(job, cluster, scalingView.Faults),
		NodePool:      submit.SchedulingInfo.NodePool,
		Datacenters:   submit.SchedulingInfo.Datacenters,
		MastersBinary: b.getBinaryIfDifferent(job),
	}
	for n := 1; n <= len(job.Counts); n++ {
		stage := submit.SchedulingInfo.Stages[n]
		view.Stages = append(view.Stages, api.JobStage{
			JobID: job.ID, Stage: n, NumStages: len(job.Counts), NumWorkers: job.Counts[n], Machine: stage.Machine,
			HardConstraints: stage.HardConstraints, SoftConstraints: stage.SoftConstraints, Constraints: stage.Constraints,
			Scalable: stage.Scalable, ScalingPolicy: stage.ScalingPolicy, Mode: job.Mode(n), SetAt: job.ScalingSetAt[n],
		})
		if n <= len(scalingView.Stages) && scalingView.Stages[n-1].Signals.Reporting > 0 && job.State.Live() {
			view.Stages[n-1].Signals = &scalingView.Stages[n-1].Signals
		}
	}
	for _, w := range job.Workers {
		worker := views.BuildWorker(job, w)
		worker.Report, _ = b.caches.Reports.Get(job.ID, w.Number)
		view.Workers = append(view.Workers, worker)
		if worker.Report == nil || worker.Report.Input == nil {
			continue
		}
		// The workers share their subscriptions' totals, and the oldest worker has seen the most.
		if input := worker.Report.Input; view.Completeness == nil || input.Evaluated > view.Completeness.Evaluated {
			view.Completeness = input
		}
	}
	return view
}

func (b *jobViewBuilder) buildCompactJob(job *raftstore.Job, cluster *raftstore.Cluster) api.CompactJob {
	submit := job.Request
	view := api.CompactJob{
		JobID: job.ID, Artifact: submit.Artifact, User: submit.User, State: job.State, Type: submit.SLA.DurationType,
		SubmittedAt: job.SubmittedAt, TerminatedAt: cmp.Or(job.EndedAt, views.Unset), NumStages: len(job.Counts),
		States: map[api.WorkerState]int{}, Labels: submit.Labels, MastersBinary: b.getBinaryIfDifferent(job),
	}
	var resources api.Machine
	for stage, count := range job.Counts {
		view.NumWorkers += count
		views.AddMachines(&resources, submit.SchedulingInfo.Stages[stage].Machine, count)
	}
	view.CPUCores, view.MemoryMB = resources.CPUCores, resources.MemoryMB
	for _, w := range job.Workers {
		state, _ := views.GetWorkerState(job, w)
		view.States[state]++
		if state == api.WorkerStarted && w.Phase == api.PhaseStarted {
			view.Started++
		}
	}
	scalingFaults := b.caches.GetScalingView(job.ID).Faults
	view.Message = cmp.Or(b.listMessages(job, cluster, scalingFaults)...)
	if missingCount := view.NumWorkers - len(job.Workers); missingCount > 0 && job.State.Live() {
		view.States[api.WorkerAccepted] = missingCount
	}
	return view
}

// getBinaryIfDifferent returns [api.Job.MastersBinary].
func (b *jobViewBuilder) getBinaryIfDifferent(job *raftstore.Job) string {
	if job.State.Live() && api.IsBuiltin(job.Request.Artifact) && job.SHA256 != b.binary {
		return b.binary
	}
	return ""
}

func (b *jobViewBuilder) listMessages(job *raftstore.Job, cluster *raftstore.Cluster, scalingFaults []string) []string {
	sinkMessages := listSinkMessages(job, &b.caches.Reports, time.Now())
	if job.State.Live() {
		return append(listLiveJobMessages(job, cluster, b.caches.Observed.Get(job.ID), scalingFaults), sinkMessages...)
	}
	return append(strings.Split(job.EndReason, "\n"), sinkMessages...)
}

// listLiveJobMessages lists a job's problems, its notes, and its settings that have no effect.
func listLiveJobMessages(
	job *raftstore.Job, cluster *raftstore.Cluster, observed leader.Observation, scalingFaults []string,
) []string {
	messages := []string{}
	addIf := func(condition bool, format string, args ...any) {
		if condition {
			messages = append(messages, fmt.Sprintf(format, args...))
		}
	}
	addIf(observed.ObserveErr != nil, "the scheduler cannot be reached, so changes wait: %v", observed.ObserveErr)
	addIf(observed.ActionErr != nil, "%v", observed.ActionErr)
	messages = append(messages, scalingFaults...)
	for n := 1; n <= len(job.Counts); n++ {
		stage, problem, desiredCount := job.Stage(n), observed.Problems[n], job.DesiredCount(n)
		addIf(problem != "", "stage %d: %s", n, problem)
		addIf(desiredCount > job.Counts[n],
			"stage %d: %d workers run until one of those that stay can take over", n, desiredCount)
		for _, note := range autoscaler.Review(stage, api.Value(job.Request.Parameters, api.MetricParameter)) {
			addIf(true, "stage %d: %s", n, note)
		}
		addIf(len(stage.ContainerAttributes) > 0, "stage %d: containerAttributes have no effect", n)
	}
	messages = append(messages, job.Notes...)
	addIf(job.Limits.Limited(),
		"it may read only %s, as a token with those limits gave its code or its parameters", job.Limits.Scope())
	if job.LastWorkerNumber == 0 && time.Since(time.UnixMilli(job.SubmittedAt)) > startupGracePeriod {
		runningCount := observed.Running()
		addIf(runningCount > 0, "the scheduler runs %s, and none has registered: "+
			"check that the program calls job.Main and can reach the masters; see `mantid job logs`",
			humanize.Count(runningCount, "process"))
	}
	if job.Rule != nil {
		addIf(true, "scaler rule %s applies, in place of the job's own policies", job.Rule.ID)
	}
	for _, rule := range cluster.Rules {
		addIf(rule.Trigger.Type == api.TriggerCustom,
			"scaler rule %s never applies, since a custom trigger is a Java class", rule.ID)
	}
	return messages
}
