package nomad

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/mantid-io/mantid/internal/backoff"
	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// RunTrial runs the mantid binary with the hash sum once on each eligible node. It is configured like a worker, but
// with args, and with host in [workerapi.EnvTrialHost]. It returns each node's failure by node name, or "" where the
// process exited with 0. It purges the job afterwards.
func (in Inspector) RunTrial(ctx context.Context, sum, host string, args ...string) (map[string]string, error) {
	job := in.builder.buildProbeJob(sum, 1, 1)
	group := job.TaskGroups[0]
	job.Type, group.Update, group.ReschedulePolicy = new(nomadapi.JobTypeSysbatch), nil, nil
	group.RestartPolicy = &nomadapi.RestartPolicy{Attempts: new(0), Mode: new("fail")}
	group.Tasks[0].Config["args"], group.Tasks[0].Services = args, nil
	group.Tasks[0].Env[workerapi.EnvTrialHost] = host
	registered, _, err := in.client.Jobs().Register(job, newWriteOptions(ctx))
	if err != nil {
		return nil, in.wrapError(err, "register a trial job")
	}
	// These calls must also be made once ctx has ended.
	runWithCleanupTimeout := func(call func(context.Context)) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		call(ctx)
	}
	defer runWithCleanupTimeout(func(ctx context.Context) {
		// Nomad collects a finished batch job anyway
		_, _, _ = in.client.Jobs().Deregister(*job.ID, true, newWriteOptions(ctx))
	})
	allocs, err := in.waitForTrial(ctx, *job.ID, registered.EvalID)
	if len(allocs) == 0 {
		return nil, in.wrapError(err, "follow the trial job")
	}
	outcomes := map[string]string{}
	for _, alloc := range allocs {
		runWithCleanupTimeout(func(ctx context.Context) { outcomes[alloc.NodeName] = in.explainTrialFailure(ctx, alloc) })
	}
	return outcomes, nil
}

// waitForTrial returns the allocations once all have ended, or as last seen.
func (in Inspector) waitForTrial(
	ctx context.Context, jobID, evalID string,
) (allocs []*nomadapi.AllocationListStub, err error) {
	for retry := (backoff.Backoff{}); retry.Wait(ctx); {
		eval, _, err := in.client.Evaluations().Info(evalID, newQueryOptions(ctx))
		if err != nil {
			return allocs, err
		}
		latest, _, err := in.client.Jobs().Allocations(jobID, false, newQueryOptions(ctx))
		if err != nil {
			return allocs, err
		}
		allocs = latest
		if eval.Status != nomadapi.EvalStatusPending &&
			!slices.ContainsFunc(allocs, func(a *nomadapi.AllocationListStub) bool {
				return getAllocationState(a) != scheduler.AllocationEnded
			}) {
			return allocs, nil
		}
	}
	return allocs, ctx.Err()
}

// explainTrialFailure returns the process's standard error, or else Nomad's last failure event, or "" on success.
func (in Inspector) explainTrialFailure(ctx context.Context, alloc *nomadapi.AllocationListStub) string {
	if alloc.ClientStatus == nomadapi.AllocClientStatusComplete {
		return ""
	}
	failure := "the allocation is still " + alloc.ClientStatus
	if task := alloc.TaskStates[taskName]; task != nil {
		for _, event := range task.Events {
			if slices.Contains(failureEvents, event.Type) {
				failure = fmt.Sprintf("%s: %s", event.Type, event.DisplayMessage)
			}
		}
	}
	// Through the server, since the node's own port may be out of reach. The masters' token has read-logs, not read-fs.
	query := newQueryOptions(ctx)
	query.Params = map[string]string{"task": taskName, "type": "stderr", "plain": "true"}
	if log, err := in.client.Raw().Response("/v1/client/fs/logs/"+alloc.ID, query); err == nil {
		defer log.Close()
		text, _ := io.ReadAll(io.LimitReader(log, 1000)) // any part of it helps
		failure = cmp.Or(strings.TrimSpace(string(text)), failure)
	}
	return failure
}
