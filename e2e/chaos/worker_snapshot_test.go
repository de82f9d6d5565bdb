//go:build integration

package chaos

import (
	"slices"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// workerSnapshot is the workers at a calm moment.
type workerSnapshot struct {
	processes []testcluster.WorkerProcess
	jobs      map[*runningJob]api.Job
	// nomadIndex is the one at which Nomad last made an allocation.
	nomadIndex uint64
}

func (r *fixture) snapshotWorkers() workerSnapshot {
	c := workerSnapshot{processes: r.Workers(), jobs: map[*runningJob]api.Job{}}
	for _, j := range r.jobs() {
		c.jobs[j] = r.getJob(j)
	}
	allocs, _, err := r.Nomad.API.Allocations().List(nil)
	r.must(err)
	for _, a := range allocs {
		c.nomadIndex = max(c.nomadIndex, a.CreateIndex)
	}
	return c
}

// expectSameWorkers checks that since a census no worker has been restarted or
// doubled, however briefly: each start takes a worker number. Those that were
// killed have one successor each, and resizes have added and removed only what they had to.
func (r *fixture) expectSameWorkers(before workerSnapshot) {
	r.t.Helper()
	now, newAllocs := r.Workers(), 0
	for j, old := range before.jobs {
		job, starts := r.getJob(j), r.allowed.passing[j]
		newAllocs += starts
		for i, count := range j.counts {
			starts += max(count-old.Stages[i].NumWorkers, 0)
		}
		for _, w := range old.Workers {
			process := before.processes[slices.IndexFunc(before.processes, func(p testcluster.WorkerProcess) bool { return p.AllocID == w.AllocID })]
			if slices.Contains(r.allowed.killed, process) {
				starts++
			} else if w.Index < j.counts[w.Stage-1] && !slices.Contains(now, process) {
				r.t.Fatalf("worker %s of %s was restarted; it now has %s", describeWorkers([]api.Worker{w}), j.id,
					describeWorkers(job.Workers))
			}
		}
		if got := job.Metadata.NextWorkerNumber - old.Metadata.NextWorkerNumber; got != starts {
			r.t.Fatalf("%s has had %d new workers, expected %d: from %s to %s", j.id, got, starts,
				describeWorkers(old.Workers), describeWorkers(job.Workers))
		}
		for _, w := range job.Workers {
			if !slices.ContainsFunc(old.Workers, func(o api.Worker) bool { return o.AllocID == w.AllocID }) {
				newAllocs++
			}
		}
	}
	allocs, _, err := r.Nomad.API.Allocations().List(nil)
	r.must(err)
	for _, a := range allocs {
		if a.CreateIndex > before.nomadIndex {
			newAllocs--
		}
	}
	if newAllocs != 0 {
		r.t.Fatalf("Nomad has made %d allocations that no worker needed", -newAllocs)
	}
}

// expectNoFailure checks that every worker that has ended since a census did so by plan, and handed over.
func (r *fixture) expectNoFailure(before workerSnapshot) {
	r.t.Helper()
	for j, old := range before.jobs {
		archived, err := r.client.ArchivedWorkers(r.ctx(), j.id)
		r.must(err)
		for _, w := range archived {
			recent := w.Number >= old.Metadata.NextWorkerNumber ||
				slices.ContainsFunc(old.Workers, func(o api.Worker) bool { return o.Number == w.Number })
			// The only worker of a stage has nobody to hand over to.
			isTransferred := w.Phase == api.PhaseDrained || j.counts[w.Stage-1] == 1
			if recent && (!isTransferred || w.Reason != api.EndNormal && w.Reason != api.EndRelaunched) {
				r.t.Fatalf("%s counts a failure: %s", j.id, describeWorkers([]api.Worker{w}))
			}
		}
	}
}
