package console

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/capability"
	"github.com/mantid-io/mantid/internal/discovery"
)

// maxWorkers bounds the workers that a page lists. Those with a problem come first.
const maxWorkers = 200

type jobPage struct {
	api.Job
	Listed     []workerRow
	Ended      []api.Worker
	ServiceURL string
}

type workerRow struct {
	api.Worker
	AllocationURL string
}

// Source reports whether the job has no output but what a query asks for.
func (p jobPage) Source() bool {
	return capability.Get(p.Metadata.Artifact).IsSourceJob
}

// Suspect returns the stage and index of the worker that failed last, if the job has failed.
func (p jobPage) Suspect() string {
	all := slices.Concat(p.Workers, p.Ended)
	if i := slices.IndexFunc(all, func(w api.Worker) bool { return w.State == api.WorkerFailed }); i >= 0 &&
		p.Metadata.State == api.JobFailed {
		return fmt.Sprintf("%d/%d", all[i].Stage, all[i].Index)
	}
	return ""
}

// MQL returns the job's query, if it is one.
func (p jobPage) MQL() string {
	if p.Metadata.Artifact != api.MQLArtifact {
		return ""
	}
	return api.Value(p.Metadata.Parameters, "query")
}

func (c console) showJob(v request) (string, any, error) {
	p, err := c.loadJob(v)
	return v.pathVar("id"), p, err
}

func (c console) loadJob(v request) (p jobPage, err error) {
	if p.Job, err = v.api.Job(v.Context(), v.pathVar("id")); err != nil {
		return p, err
	}
	workers := slices.Clone(p.Workers)
	if len(workers) > maxWorkers {
		getHealthRank := func(w api.Worker) int {
			if w.State == api.WorkerStarted && w.Report != nil && w.Report.Problem == "" {
				return 1
			}
			return 0
		}
		slices.SortStableFunc(workers, func(a, b api.Worker) int { return getHealthRank(a) - getHealthRank(b) })
	}
	for _, w := range workers[:min(len(workers), maxWorkers)] {
		row := workerRow{Worker: w}
		if c.links.Allocation != nil {
			row.AllocationURL = c.links.Allocation(w.AllocID)
		}
		p.Listed = append(p.Listed, row)
	}
	if c.links.Service != nil && p.Metadata.State.Live() {
		p.ServiceURL = c.links.Service(v.Context(), discovery.ServiceName(p.Metadata.Cluster))
	}
	p.Ended, err = v.api.ArchivedWorkers(v.Context(), p.Metadata.JobID)
	p.Ended = p.Ended[:min(len(p.Ended), 20)]
	return p, err
}

func stopJob(v request, f *form) (actionResult, error) {
	return actionResult{NextPage: reload, Message: "Stopping " + v.pathVar("id") + "."},
		v.api.Kill(v.Context(), v.pathVar("id"), v.user(), cmp.Or(f.getText("reason"), "stopped in the console"))
}

func restartWorker(v request, f *form) (actionResult, error) {
	req := api.ResubmitRequest{JobID: v.pathVar("id"), Number: f.getInt("number"), User: v.user(),
		Reason: "restarted in the console"}
	if f.err != nil {
		return actionResult{}, f.err
	}
	return actionResult{Message: fmt.Sprintf("Worker %d is handing over.", req.Number)},
		v.api.ResubmitWorker(v.Context(), req)
}
