//go:build integration

package chaos

import (
	"context"
	"net/http"
	"syscall"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// outage takes masters away, and returns what brings them back.
type outage func(r *fixture, masters ...*master) (end func())

func kill(_ *fixture, masters ...*master) (end func()) {
	for _, m := range masters {
		m.Kill()
	}
	return func() {
		for _, m := range masters {
			m.Restart()
		}
	}
}

func pause(_ *fixture, masters ...*master) (end func()) {
	signal := func(sig syscall.Signal) {
		for _, m := range masters {
			m.Signal(sig)
		}
	}
	signal(syscall.SIGSTOP)
	return func() { signal(syscall.SIGCONT) }
}

// partition separates one master from the other masters or, as often, from all
// but the test's clients. Given two masters, it separates all three.
func partition(r *fixture, masters ...*master) (end func()) {
	var cuts []testcluster.Cut
	for _, m := range masters {
		for _, other := range r.listMastersExcept(m) {
			cuts = append(cuts, testcluster.Cut{m.host, other.host})
		}
		if pick(r, true, false) {
			r.t.Logf("  %s also loses Nomad, Consul and the workers", m.name)
			cuts = append(cuts, testcluster.Cut{m.host, r.Servers}, testcluster.Cut{m.host, r.Nodes[0].Host},
				testcluster.Cut{m.host, r.Nodes[1].Host})
		}
	}
	r.network.Cut(cuts...)
	return r.network.Restore
}

// loseMaster expects writes and events to go on without one master and, every other time, a resize too.
func loseMaster(away outage) func(*fixture) {
	return func(r *fixture) {
		m := r.pickMaster()
		end := away(r, m)
		r.waitForLeaderAmong(r.listMastersExcept(m))
		if rest := r.newClient(r.listMastersExcept(m)...); pick(r, true, false) {
			r.resize(rest, r.pairs, pick(r, 1, 2))
			r.waitForWorkers(rest)
		}
		r.calls.waitForWrites()
		r.events.waitForEvents()
		end()
	}
}

// loseQuorum expects events to go on without a majority, and the master that is left to acknowledge nothing.
func loseQuorum(r *fixture) {
	r.allowed.failedWrites = true
	left := r.pickMaster()
	end := pick(r, kill, pause, partition)(r, r.listMastersExcept(left)...)
	ctx, cancel := context.WithTimeout(r.ctx(), 2*time.Second)
	defer cancel()
	err := left.client.SetLabels(ctx, api.LabelsRequest{Name: r.pairs.cluster, User: "chaos", Labels: []api.Pair{}})
	if status := api.StatusOf(err); err == nil || status != 0 && status != http.StatusServiceUnavailable {
		r.t.Fatalf("%s answered a write without a majority: %v", left.name, err)
	}
	if pick(r, true, false) {
		r.t.Logf("  and then of %s too", left.name)
		defer kill(r, left)()
	}
	r.events.waitForEvents()
	end()
}
