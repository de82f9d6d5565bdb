//go:build integration

package chaos

import (
	"slices"
	"syscall"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

func (r *fixture) setNodesEligible(eligible bool) {
	for _, n := range r.Nodes {
		_, err := r.Nomad.API.Nodes().ToggleEligibility(n.ID, eligible, nil)
		r.must(err)
	}
}

// scaleInWithIndexGap scales a stage from 3 to 2 while index 0 or 1 cannot be placed. Nomad then has
// 2 allocations, and keeps the one at index 2.
func scaleInWithIndexGap(r *fixture) {
	r.allowed.moves = true
	j := pick(r, r.source, r.pairs)
	stage := 1 + r.random.IntN(len(j.counts))
	r.scale(r.client, j, stage, 3)
	r.waitForConvergence()

	r.setNodesEligible(false)
	stopped := testcluster.StageWorkers(r.getJob(j), stage)[pick(r, 0, 1)]
	r.t.Logf("  at index %d of stage %d of %s", stopped.Index, stage, j.id)
	_, err := r.Nomad.API.Allocations().Stop(&nomadapi.Allocation{ID: stopped.AllocID}, nil)
	r.must(err)
	r.waitUntil("the stopped allocation to exit", func() error {
		isStopped := func(w testcluster.WorkerProcess) bool { return w.AllocID == stopped.AllocID }
		return testcluster.Expect(!slices.ContainsFunc(r.Workers(), isStopped), "its process runs")
	})
	r.scale(r.client, j, stage, 2)
	r.waitUntil("the leader to lower Nomad's count", func() error {
		job, _, err := r.Nomad.API.Jobs().Info(j.nomadID(), nil)
		if err != nil {
			return err
		}
		count := *job.TaskGroups[stage-1].Count
		return testcluster.Expect(count < 3, "it is %d", count)
	})
	r.setNodesEligible(true)
}

// killWorkerAfterClientRestart kills a worker whose Nomad client has restarted, and so no longer
// has the values of the task's secret block. The worker must restart in the same allocation.
func killWorkerAfterClientRestart(r *fixture) {
	killed := r.pickWorker()
	// A restarted client takes about as long to report the death as a replayable job waits before it restarts its other
	// workers.
	r.allowed.moves = killed.JobID == r.replays.id
	getWorkerNumber := func() int {
		job, err := r.client.Job(r.ctx(), killed.JobID)
		r.must(err)
		for _, w := range job.Workers {
			if w.AllocID == killed.AllocID {
				return w.Number
			}
		}
		return 0
	}
	oldNumber := getWorkerNumber()
	killed.Node.Kill()
	killed.Node.Restart()
	r.waitForHeartbeats()
	r.must(syscall.Kill(killed.PID, syscall.SIGKILL))
	r.waitUntil("a new worker to register from the same allocation", func() error {
		return testcluster.Expect(getWorkerNumber() > oldNumber, "allocation %.8s has none", killed.AllocID)
	})
}
