package testcluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// RunJob runs `mantid job run` with args, and returns the job that it launched.
func (in *Installation) RunJob(args ...string) api.Job {
	in.t.Helper()
	result := in.Run("", append([]string{"job", "run"}, args...)...)
	if result.Code != 0 {
		in.t.Fatalf("mantid job run %v exited with %d: %s", args, result.Code, result.Stderr)
	}
	job, err := in.Client.Job(context.Background(), strings.TrimSpace(result.Stdout))
	Must(in.t, err)
	return job
}

// Scale is [Installation.ScaleStage] for stage 1.
func (in *Installation) Scale(job api.Job, workers int) api.Job {
	in.t.Helper()
	return in.ScaleStage(job, 1, workers)
}

// ScaleStage sets a stage's count, and then does [Installation.WaitStage].
func (in *Installation) ScaleStage(job api.Job, stage, workers int) api.Job {
	in.t.Helper()
	Must(in.t,
		in.Client.Scale(context.Background(), api.ScaleRequest{JobID: job.Metadata.JobID, Stage: stage, Workers: workers}))
	return in.WaitStage(job, stage, workers)
}

// WaitStage returns a job once a stage has exactly n workers, all in
// [api.PhaseStarted], each with a process, and the stage has no other process.
func (in *Installation) WaitStage(job api.Job, stage, n int) api.Job {
	in.t.Helper()
	id := job.Metadata.JobID
	WaitUntil(in.t, fmt.Sprintf("stage %d of %s to have %d workers", stage, id, n), func() (err error) {
		if job, err = in.Client.Job(context.Background(), id); err != nil {
			return err
		}
		var registered, running []string
		for _, w := range StageWorkers(job, stage) {
			registered = append(registered, w.AllocID)
		}
		if len(registered) != n || job.Started(stage) != n {
			return fmt.Errorf("it is %+v", job)
		}
		for _, env := range listSchedulerProcesses(registered) {
			if env[workerapi.EnvJobID] == id && env[workerapi.EnvStage] == strconv.Itoa(stage) {
				running = append(running, env[workerapi.EnvAllocID])
			}
		}
		slices.Sort(registered)
		slices.Sort(running)
		return Expect(slices.Equal(running, registered), "the allocations %v are registered, and %v have processes",
			registered, running)
	})
	return job
}

// listSchedulerProcesses returns the environments of the processes that the same scheduler
// started as one of the allocations. Other tests have jobs of the same ids.
func listSchedulerProcesses(allocIDs []string) []map[string]string {
	var envs []map[string]string
	for _, pid := range PIDsWithEnv(workerapi.EnvAllocID + "=" + cmp.Or(allocIDs...)) {
		for _, sibling := range PIDsWithEnv(ownerVariable + "=" + envOf(pid)[ownerVariable]) {
			envs = append(envs, envOf(sibling))
		}
	}
	return envs
}

// StageWorkers returns a stage's workers, by index.
func StageWorkers(job api.Job, stage int) []api.Worker {
	return slices.DeleteFunc(slices.Clone(job.Workers), func(w api.Worker) bool { return w.Stage != stage })
}

// WaitWorkers waits until a cluster's one live job has exactly n workers, all started.
func (in *Installation) WaitWorkers(cluster string, n int) api.Job {
	in.t.Helper()
	return in.WaitJob(cluster, fmt.Sprintf("%d workers", n), func(job api.Job) bool {
		return len(job.Workers) == n &&
			!slices.ContainsFunc(job.Workers, func(w api.Worker) bool { return w.Phase != api.PhaseStarted })
	})
}

// WaitJob waits until a cluster has one live job, and ok accepts it.
func (in *Installation) WaitJob(cluster, what string, ok func(api.Job) bool) api.Job {
	in.t.Helper()
	var jobs []api.Job
	WaitUntil(in.t, cluster+" to have "+what, func() (err error) {
		jobs, err = in.Client.Jobs(context.Background(), api.JobFilter{Cluster: cluster})
		return cmp.Or(err, Expect(len(jobs) == 1 && ok(jobs[0]), "its jobs are %+v", jobs))
	})
	return jobs[0]
}

// WorkerPID returns the id of a worker's process.
func (in *Installation) WorkerPID(w api.Worker) int {
	in.t.Helper()
	pids := PIDsWithEnv(workerapi.EnvAllocID + "=" + w.AllocID)
	if len(pids) != 1 {
		in.t.Fatalf("allocation %s has the processes %v, expected one", w.AllocID, pids)
	}
	return pids[0]
}

// WorkerEnv returns the environment of a worker's process, as NAME=VALUE entries.
func (in *Installation) WorkerEnv(w api.Worker) []string {
	in.t.Helper()
	return environOf(in.WorkerPID(w))
}
