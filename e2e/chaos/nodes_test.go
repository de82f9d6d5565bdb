//go:build integration

package chaos

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"syscall"
	"time"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

func (r *fixture) listWorkersOn(n *testcluster.Node) []testcluster.WorkerProcess {
	return slices.DeleteFunc(r.Workers(), func(w testcluster.WorkerProcess) bool { return w.Node != n })
}

// drain empties every node in turn. Only the job whose stages have one worker may lose events.
func drain(r *fixture) {
	r.allowed.moves, r.allowed.loss[r.singles] = true, true
	for _, i := range r.random.Perm(nodeCount) {
		n := r.Nodes[i]
		_, err := r.Nomad.API.Nodes().UpdateDrain(n.ID, &nomadapi.DrainSpec{Deadline: time.Hour}, false, nil)
		r.must(err)
		// A stage's workers move one at a time, so the timeout is for each step.
		for remainingCount := math.MaxInt; remainingCount > 0; {
			r.waitUntil("the drain of "+n.Name+" to progress", func() error {
				allocs, _, err := r.Nomad.API.Nodes().Allocations(n.ID, nil)
				count := len(slices.DeleteFunc(allocs, (*nomadapi.Allocation).ClientTerminalStatus)) + len(r.listWorkersOn(n))
				if err != nil || count >= remainingCount {
					return cmp.Or(err, fmt.Errorf("it has %d allocations and workers", count))
				}
				remainingCount = count
				return nil
			})
		}
		// Nomad may not end a drain that had nothing to move, and the next begins at once.
		_, err = r.Nomad.API.Nodes().UpdateDrain(n.ID, nil, true, nil)
		r.must(err)
	}
}

// spreadWorkers moves one worker of each stage that has several on one node, and none on the other.
func (r *fixture) spreadWorkers() {
	nodeOf := map[string]*testcluster.Node{}
	for _, w := range r.Workers() {
		nodeOf[w.AllocID] = w.Node
	}
	var moved []string
	for _, j := range r.jobs() {
		job := r.getJob(j)
		for i := range j.counts {
			workers := testcluster.StageWorkers(job, i+1)
			apart := slices.ContainsFunc(workers,
				func(w api.Worker) bool { return nodeOf[w.AllocID] != nodeOf[workers[0].AllocID] })
			if w := pick(r, workers...); len(workers) > 1 && !apart {
				r.must(r.client.ResubmitWorker(r.ctx(), api.ResubmitRequest{JobID: j.id, Number: w.Number, User: "chaos"}))
				moved = append(moved, w.AllocID)
			}
		}
	}
	r.waitUntil("workers to move", func() error {
		return testcluster.Expect(
			!slices.ContainsFunc(r.Workers(),
				func(w testcluster.WorkerProcess) bool { return slices.Contains(moved, w.AllocID) }),
			"they still run",
		)
	})
	r.waitForConvergence()
}

// loseNode keeps a node away until its workers have been replaced, and then
// brings it back with those workers still running.
func loseNode(away func(*fixture, *testcluster.Node) (end func())) func(*fixture) {
	return func(r *fixture) {
		r.allowed.moves, r.allowed.failures, r.allowed.loss[r.pairs], r.allowed.loss[r.singles] = true, true, true, true
		if pick(r, true, true, false) {
			r.spreadWorkers()
		}
		n := pick(r, r.Workers()...).Node
		old := r.listWorkersOn(n)
		r.t.Logf("  of %s, with %d of %d workers", n.Name, len(old), len(r.Workers()))
		end := away(r, n)
		r.waitUntil("the node's workers to be replaced", func() error {
			allocIDs, err := r.listStartedAllocations(r.client)
			if err != nil {
				return err
			}
			return testcluster.Expect(
				!slices.ContainsFunc(old, func(w testcluster.WorkerProcess) bool { return slices.Contains(allocIDs, w.AllocID) }),
				"some are still registered")
		})
		// If it returns to whole windows, any loss that this causes needs a report of its own.
		if r.events.waitForEvents(); pick(r, true, true, false) {
			r.events.waitForCompleteWindow()
		}
		if len(r.listWorkersOn(n)) == 0 {
			r.t.Fatal("the node has no old worker to come back with, so this fault tests nothing")
		}
		end()
	}
}

func isolate(r *fixture, n *testcluster.Node) (end func()) {
	cuts := []testcluster.Cut{{n.Host, nil}, {n.Host, r.Servers}, {n.Host, r.Nodes[1-slices.Index(r.Nodes, n)].Host}}
	for _, m := range r.masters {
		cuts = append(cuts, testcluster.Cut{n.Host, m.host})
	}
	r.network.Cut(cuts...)
	return r.network.Restore
}

// freeze stops all a node's processes, as when its virtual machine is suspended.
func freeze(_ *fixture, n *testcluster.Node) (end func()) {
	pids := n.PIDs()
	signal := func(sig syscall.Signal) {
		for _, pid := range pids {
			_ = syscall.Kill(pid, sig) // a helper may have just exited
		}
	}
	signal(syscall.SIGSTOP)
	return func() { signal(syscall.SIGCONT) }
}

// orphan kills only the node's Nomad agent, so its workers run on beside their successors, in reach of all.
func orphan(_ *fixture, n *testcluster.Node) (end func()) {
	n.Kill()
	return n.Restart
}

// loseSource stops the Source Job's workers while no node takes new ones. Windows then get no event, and so no row that
// could be partial.
func loseSource(r *fixture) {
	r.allowed.moves, r.allowed.failures, r.allowed.loss[r.pairs], r.allowed.loss[r.singles] = true, true, true, true
	r.setNodesEligible(false)
	for _, w := range r.Workers() {
		if w.JobID == r.source.id {
			_, err := r.Nomad.API.Allocations().Stop(&nomadapi.Allocation{ID: w.AllocID}, nil)
			r.must(err)
			r.waitForExit(w)
		}
	}
	r.waitUntilUnread()
	r.setNodesEligible(true)
}

// waitUntilUnread lets more events be published than the windows around a broken connection cover.
func (r *fixture) waitUntilUnread() {
	const unread = 4000
	var from int
	r.events.waitForAccount(r.pairs, "miss events", func(a *account) error {
		from = cmp.Or(from, a.Published())
		return testcluster.Expect(a.Published() >= from+unread, "too few have been published")
	})
}
