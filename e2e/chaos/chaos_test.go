//go:build integration

package chaos

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

var (
	seed  = flag.Uint64("seed", 1, "decides the order of the faults, and the choices within each")
	count = flag.Int("faults", 0, "how many faults to run; 0 is the short run")
	only  = flag.String("only", "", "comma-separated kinds of fault; by default all")
)

// shortRun has a fault for each guarantee.
const shortRun = "kill-master,partition-master,lose-quorum,depose,fall-behind,upgrade,restart-nomad,restart-consul,lose-events,drain,freeze-node"

// permittedEffects is what the present fault may cost. It starts as nothing.
type permittedEffects struct {
	// loss holds the jobs that may lose events, if they report it.
	loss map[*runningJob]bool
	// killed workers are replaced once, and passing counts those that come and go within the fault.
	killed  []testcluster.WorkerProcess
	passing map[*runningJob]int
	// moves lets any worker be replaced, and failures lets that count as a failure.
	moves, failures bool
	// failedWrites lets a write exceed the timeout of a client that knows all masters.
	failedWrites bool
}

func selectFaults(t *testing.T) []fault {
	selectedNames := *only
	if selectedNames == "" && *count > 0 {
		return scheduleFaults(faults, *seed, *count)
	} else if selectedNames == "" {
		selectedNames = shortRun
	}
	var kinds []fault
	for name := range strings.SplitSeq(selectedNames, ",") {
		i := slices.Index(listNames(faults), name)
		if i < 0 {
			t.Fatalf("no fault is named %q; there are %v", name, listNames(faults))
		}
		kinds = append(kinds, faults[i])
	}
	if *count == 0 {
		return scheduleFaults(kinds, *seed, len(kinds))
	}
	return scheduleFaults(kinds, *seed, *count)
}

func TestChaos(t *testing.T) {
	plan := selectFaults(t)
	// Here, since the namespace has no way to a module that has yet to be fetched.
	programs := buildPrograms(t)
	testcluster.Isolate(t, func(network *testcluster.Network) {
		startTime := time.Now()
		r := startFixture(t, network, programs)
		defer r.logDiagnostics()
		t.Logf("seed %d: ready for %d faults after %.1f s", *seed, len(plan), time.Since(startTime).Seconds())
		for i, f := range plan {
			t.Logf("%s fault %d: %s", formatTime(time.Now().UnixMilli()), i+1, f.name)
			r.random = rand.New(rand.NewPCG(*seed, uint64(i+1)))
			r.runFault(f)
		}
		t.Logf("seed %d: %d faults passed in %v, with %d calls in linearizable histories", *seed, len(plan),
			time.Since(startTime).Round(time.Second), r.calls.checkedCallCount)
		for _, j := range []*runningJob{r.pairs, r.singles, r.replays} {
			b := r.events.total(j)
			t.Logf("%s: %d events sent, %d missing, %d of those in partial windows, none counted twice", j.cluster, b.Sent,
				b.Missing, b.Explained)
		}
	})
}

// runFault runs a fault from one calm to the next, and checks all that must hold of any.
func (r *fixture) runFault(f fault) {
	r.allowed = permittedEffects{loss: map[*runningJob]bool{}, passing: map[*runningJob]int{}}
	startTime, before := time.Now(), r.snapshotWorkers()
	f.run(r)
	r.waitForReplacements(before)
	r.waitForConvergence()
	convergenceTime := time.Now()
	if failures := r.calls.close(); len(failures) > 0 && !r.allowed.failedWrites {
		r.t.Fatalf("writes failed in spite of the client's retries: %v", failures)
	}
	for _, j := range []*runningJob{r.pairs, r.singles, r.replays} {
		if b := r.events.close(j, startTime, convergenceTime, r.allowed.loss[j]); b.Missing > 0 {
			r.t.Logf("  %s lost %d of %d events, and said so", j.cluster, b.Missing, b.Sent)
		}
	}
	r.kafka.waitForCommits()
	if !r.allowed.moves {
		r.expectSameWorkers(before)
	}
	if !r.allowed.failures && len(r.allowed.killed) == 0 {
		r.expectNoFailure(before)
	}
}
