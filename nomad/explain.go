package nomad

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// failureEvents are the task events that say why a process is not running.
var failureEvents = []string{
	nomadapi.TaskArtifactDownloadFailed, nomadapi.TaskDriverFailure, nomadapi.TaskFailedValidation,
	nomadapi.TaskSetupFailure, nomadapi.TaskTerminated, "Task hook failed", "Template",
}

// summarizeGroup counts a group's live allocations. If fewer than count are running, it also describes the latest
// failure among those that should be.
func summarizeGroup(allocs []*nomadapi.AllocationListStub, group string, count int) (placed int, problem string) {
	var running int
	var latest int64
	for _, alloc := range allocs {
		if alloc.TaskGroup != group || alloc.DesiredStatus != nomadapi.AllocDesiredStatusRun {
			continue
		}
		state, task := getAllocationState(alloc), alloc.TaskStates[taskName]
		if state != scheduler.AllocationEnded {
			placed++
		}
		if state == scheduler.AllocationRunning {
			running++
		} else if task != nil {
			for _, event := range task.Events {
				if event.Time > latest && slices.Contains(failureEvents, event.Type) {
					latest = event.Time
					problem = fmt.Sprintf("allocation %.8s is not running (%s: %s); see `mantid job logs`",
						alloc.ID, event.Type, event.DisplayMessage)
				}
			}
		}
	}
	if running >= count {
		problem = ""
	}
	return placed, problem
}

// getIndex reads an allocation's name, which ends in its index, as in job.stage-1[3].
func getIndex(alloc *nomadapi.AllocationListStub) int {
	index, _ := strconv.Atoi(strings.TrimSuffix(alloc.Name[strings.LastIndexByte(alloc.Name, '[')+1:], "]"))
	return index
}

// listCrashes returns the unplanned exits among the few task events that Nomad retains. A failed download does not
// count, since the masters may be at fault.
func listCrashes(alloc *nomadapi.AllocationListStub) (found []scheduler.Crash) {
	var started int64
	for _, event := range cmp.Or(alloc.TaskStates[taskName], &nomadapi.TaskState{}).Events {
		switch event.Type {
		case nomadapi.TaskStarted:
			started = event.Time
		case nomadapi.TaskKilling:
			return found
		case nomadapi.TaskTerminated, nomadapi.TaskDriverFailure:
			if event.Details["exit_code"] != strconv.Itoa(workerapi.ExitRestart) {
				found = append(found, scheduler.Crash{
					AllocID: alloc.ID, Stage: parseStage(alloc.TaskGroup), Index: getIndex(alloc),
					At: time.Unix(0, event.Time), Uptime: time.Duration(event.Time - cmp.Or(started, event.Time)),
					Reason: event.DisplayMessage,
				})
			}
			started = 0
		}
	}
	return found
}

// explainBlockedPlacement returns why Nomad could not place a group, or "" if none of the job's evaluations is blocked.
func explainBlockedPlacement(evals []*nomadapi.Evaluation, group string) string {
	if !slices.ContainsFunc(evals, func(e *nomadapi.Evaluation) bool { return e.Status == nomadapi.EvalStatusBlocked }) {
		return ""
	}
	var latest *nomadapi.Evaluation
	for _, eval := range evals {
		if eval.FailedTGAllocs[group] != nil && (latest == nil || eval.ModifyIndex > latest.ModifyIndex) {
			latest = eval
		}
	}
	if latest == nil {
		return ""
	}
	return explainPlacementFailure(latest.FailedTGAllocs[group])
}

// cachedIneligibility is what Nomad reports in place of a constraint that the same class of nodes failed before.
const cachedIneligibility = "computed class ineligible"

func explainPlacementFailure(metric *nomadapi.AllocationMetric) string {
	var reasons []string
	list := func(format string, nodes map[string]int) {
		for _, cause := range slices.Sorted(maps.Keys(nodes)) {
			reasons = append(reasons, fmt.Sprintf(format, cause, nodes[cause], metric.NodesEvaluated))
		}
	}
	list("%q is exhausted on %d of %d nodes", metric.DimensionExhausted)
	filtered := maps.Clone(metric.ConstraintFiltered)
	delete(filtered, cachedIneligibility)
	list("the constraint %q rules out %d of %d nodes", filtered)
	if count := metric.ConstraintFiltered[cachedIneligibility]; count > 0 {
		const format = "a constraint, such as the driver, platform or Consul datacenter, rules out %d of %d nodes"
		reasons = append(reasons, fmt.Sprintf(format, count, metric.NodesEvaluated))
	}
	for _, quota := range metric.QuotaExhausted {
		reasons = append(reasons, fmt.Sprintf("the quota %q is exhausted", quota))
	}
	if len(reasons) == 0 {
		return "no node is ready and eligible in its pool and datacenters"
	}
	return strings.Join(reasons, ", and ")
}
