//go:build integration

package chaos

import (
	"slices"
	"syscall"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// pickWorker picks by job, stage and index, so that a seed means the same whatever the process ids.
func (r *fixture) pickWorker() testcluster.WorkerProcess {
	w := pick(r, r.getJob(pick(r, r.jobs()...)).Workers...)
	r.t.Logf("  with the death of worker %d of stage %d of %s", w.Index, w.Stage, w.JobID)
	processes := r.Workers()
	p := processes[slices.IndexFunc(processes, func(p testcluster.WorkerProcess) bool { return p.AllocID == w.AllocID })]
	r.allowed.killed = append(r.allowed.killed, p)
	for _, j := range []*runningJob{r.pairs, r.singles} {
		r.allowed.loss[j] = p.JobID == j.id || p.JobID == r.source.id
	}
	return p
}

// exerciseDuringFault is what happens while an agent is away: writes and events go on and, two times in three, a worker dies.
func (r *fixture) exerciseDuringFault() {
	r.calls.waitForWrites()
	r.events.waitForEvents()
	if pick(r, true, true, false) {
		w := r.pickWorker()
		r.must(syscall.Kill(w.PID, syscall.SIGKILL))
		r.waitForExit(w)
	}
}

func (r *fixture) waitForExit(w testcluster.WorkerProcess) {
	r.waitUntil("the worker to die",
		func() error { return testcluster.Expect(!slices.Contains(r.Workers(), w), "it runs") })
}

// waitForReplacements waits until the masters know that the killed workers have gone, since until then all looks calm.
func (r *fixture) waitForReplacements(before workerSnapshot) {
	for j, old := range before.jobs {
		if slices.ContainsFunc(r.allowed.killed, func(w testcluster.WorkerProcess) bool { return w.JobID == j.id }) {
			r.waitUntil("a successor", func() error {
				return testcluster.Expect(r.getJob(j).Metadata.NextWorkerNumber > old.Metadata.NextWorkerNumber, "%s has none",
					j.id)
			})
		}
	}
}

func restartNomad(r *fixture) {
	r.Nomad.Kill()
	r.exerciseDuringFault()
	r.Nomad.Restart()
	r.waitForHeartbeats()
}

// waitForHeartbeats waits until the nodes have found a restarted server, which gives them minutes for that.
func (r *fixture) waitForHeartbeats() {
	for _, n := range r.Nodes {
		r.waitUntil(n.Name+" to find Nomad", func() error {
			_, err := r.Nomad.API.Nodes().Stats(n.ID, nil) // the server passes it on over the node's own connection
			return err
		})
	}
}

// restartClient is kill -9 of a node's Nomad agent, which is back before the node counts as lost.
func restartClient(r *fixture) {
	n := pick(r, r.Nodes...)
	n.Kill()
	n.Restart()
	r.waitForHeartbeats()
}

func restartConsul(r *fixture) {
	agent := pick(r, r.Consul, r.Consul, r.Nodes[0].Consul, r.Nodes[1].Consul)
	agent.Kill()
	r.exerciseDuringFault()
	agent.Restart()
}

// cutOffServers leaves Nomad and Consul running, and silently out of the masters' reach.
func cutOffServers(r *fixture) {
	var cuts []testcluster.Cut
	for _, m := range r.masters {
		cuts = append(cuts, testcluster.Cut{m.host, r.Servers})
	}
	r.network.Cut(cuts...)
	r.exerciseDuringFault()
	r.network.Restore()
}

// loseEvents ends an allocation while the masters' event streams stay open and deliver nothing. They never get those
// events.
func loseEvents(r *fixture) {
	for _, m := range r.masters {
		m.relay.dropsEvents.Store(true)
		defer m.relay.dropsEvents.Store(false)
	}
	droppedByteCount := func() (bytes int64) {
		for _, m := range r.masters {
			bytes += m.relay.droppedByteCount.Load()
		}
		return bytes
	}
	before, w := droppedByteCount(), r.pickWorker()
	// It is frozen first, so that it neither hands over nor is restarted in place.
	r.must(syscall.Kill(w.PID, syscall.SIGSTOP))
	_, err := r.Nomad.API.Allocations().Stop(&nomadapi.Allocation{ID: w.AllocID}, nil)
	r.must(err)
	r.waitUntil("Nomad to signal the worker", func() error {
		alloc, _, err := r.Nomad.API.Allocations().Info(w.AllocID, nil)
		if err != nil {
			return err
		}
		return testcluster.Expect(slices.ContainsFunc(alloc.TaskStates["worker"].Events, func(e *nomadapi.TaskEvent) bool {
			return e.Type == nomadapi.TaskKilling
		}), "it has not")
	})
	r.must(syscall.Kill(w.PID, syscall.SIGKILL))
	r.waitForExit(w)
	r.waitForWorkers(r.client)
	if droppedByteCount() == before {
		r.t.Fatal("the leader's event stream lost nothing, so this fault tests nothing")
	}
}

// hideSource replaces the Source Job's workers while Consul is away, so that one publisher has none while the other
// goes on.
func hideSource(r *fixture) {
	r.allowed.moves, r.allowed.loss[r.pairs], r.allowed.loss[r.singles] = true, true, true
	r.Consul.Kill()
	for _, w := range r.getJob(r.source).Workers {
		r.must(r.client.ResubmitWorker(r.ctx(), api.ResubmitRequest{JobID: r.source.id, Number: w.Number, User: "chaos"}))
		r.waitUntil("the worker to move", func() error {
			return testcluster.Expect(
				!slices.ContainsFunc(r.Workers(), func(p testcluster.WorkerProcess) bool { return p.AllocID == w.AllocID }),
				"it still runs")
		})
	}
	r.waitUntilUnread()
	r.Consul.Restart()
}
