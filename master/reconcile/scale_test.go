package reconcile

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/raftstore"
)

const simulatedJobID = "A-1"

// nomadModel is one task group under the rules of Nomad's scheduler. Writes take effect at the next evaluation.
type nomadModel struct {
	count     int
	capacity  int // the number of allocations that fit
	blocked   bool
	slots     []scheduler.Slot // sorted by index
	migrating map[string]bool
	lastID    int
}

func (n *nomadModel) countAtIndex(index int) int {
	return countInRange(n.slots, index+1) - countInRange(n.slots, index)
}

func (n *nomadModel) findFreeIndex() int {
	index := 0
	for n.countAtIndex(index) > 0 {
		index++
	}
	return index
}

func (n *nomadModel) place(index int) {
	n.lastID++
	slot := scheduler.Slot{AllocID: fmt.Sprint("alloc", n.lastID), Index: index}
	n.slots = slices.Insert(n.slots, countInRange(n.slots, index), slot)
}

// evaluate stops surplus allocations, migrating ones first and then the highest. It replaces the other
// migrating ones at the same index, unless that is a duplicate, and fills the lowest free indexes.
func (n *nomadModel) evaluate() {
	for i := len(n.slots) - 1; i >= 0 && len(n.slots) > n.count; i-- {
		if n.migrating[n.slots[i].AllocID] {
			n.slots = slices.Delete(n.slots, i, i+1)
		}
	}
	n.slots = n.slots[:min(len(n.slots), n.count)]
	for _, slot := range slices.Clone(n.slots) {
		if !n.migrating[slot.AllocID] {
			continue
		}
		n.slots = slices.DeleteFunc(n.slots, func(other scheduler.Slot) bool { return other == slot })
		if n.countAtIndex(slot.Index) == 0 && len(n.slots) < n.capacity {
			n.place(slot.Index)
		}
	}
	for len(n.slots) < min(n.count, n.capacity) {
		n.place(n.findFreeIndex())
	}
	n.blocked = len(n.slots) < n.count
}

func (n *nomadModel) observe() scheduler.ObservedJob {
	observed := scheduler.ObservedJob{
		UID:         "ours",
		Counts:      map[int]int{1: n.count},
		Slots:       map[int][]scheduler.Slot{1: slices.Clone(n.slots)},
		Allocations: map[string]scheduler.AllocationState{},
	}
	if n.blocked && len(n.slots) < n.count {
		observed.Unplaced = map[int]int{1: n.count - len(n.slots)}
	}
	for _, slot := range n.slots {
		observed.Allocations[slot.AllocID] = scheduler.AllocationRunning
	}
	return observed
}

// stageSimulation runs the real state machine and planner against a nomadModel.
type stageSimulation struct {
	*fixture
	nomad       nomadModel
	random      *rand.Rand
	actionCount int
}

// newStageSimulation starts from an arbitrary multiset of indexes, with an arbitrary count in the scheduler.
func newStageSimulation(t *testing.T, seed uint64) *stageSimulation {
	const maxSize = 6
	s := &stageSimulation{
		fixture: &fixture{t: t, stage: 1, Desired: raftstore.NewState(), Now: time.Unix(1e9, 0)},
		random:  rand.New(rand.NewPCG(seed, 0)),
	}
	s.step([]string{"cluster", "A", fmt.Sprint(1 + s.random.IntN(maxSize)), "0", "0"})
	s.step([]string{"submit", "A"})
	s.nomad = nomadModel{count: s.random.IntN(maxSize + 1), migrating: map[string]bool{}}
	for range s.random.IntN(maxSize + 1) {
		s.nomad.place(s.random.IntN(maxSize + 2))
	}
	s.nomad.capacity = s.random.IntN(maxSize + 1)
	fmt.Fprintf(&s.out, "seed %d: desired %d, %+v\n", seed, s.getJob().DesiredCount(1), s.nomad)
	return s
}

func (s *stageSimulation) getJob() *raftstore.Job { return s.Desired.Jobs[simulatedJobID] }

// runWorker does what the process of an allocation does next: start, drain, or restart after a drain.
func (s *stageSimulation) runWorker(slot scheduler.Slot) {
	job := s.getJob()
	registration := workerapi.Registration{
		JobID: job.ID, Stage: 1, Index: slot.Index, AllocID: slot.AllocID,
		BootID: fmt.Sprint(s.Desired.Index), Phase: api.PhaseStarted,
	}
	if slot.Index >= job.DesiredCount(1) {
		registration.Phase = api.PhaseDrained
	}
	for _, w := range job.Workers {
		switch {
		case w.Index != slot.Index:
		case w.AllocID != slot.AllocID || w.Phase == registration.Phase:
			return
		case w.Phase == api.PhaseStarted:
			registration.BootID = w.BootID
		}
	}
	s.apply(raftstore.Command{Register: &registration})
}

func (s *stageSimulation) runPlanner() {
	in := Job{
		ID: simulatedJobID, Desired: s.getJob(), Cluster: s.Desired.Clusters["A"],
		Observed: s.nomad.observe(), Exists: true, Adopted: true,
	}
	for _, action := range in.Plan(&Clock{Now: s.Now}) {
		s.actionCount++
		fmt.Fprintf(&s.out, "%+v at %+v\n", action, s.nomad.slots)
		switch a := action.(type) {
		case Scale:
			s.checkScale(a)
			s.nomad.count, s.nomad.blocked = a.Count, false
		case Replace:
			if in.isRegistered(a.AllocID) {
				s.must(fmt.Errorf("the registered worker in %s was replaced", a.AllocID))
			}
			s.nomad.migrating[a.AllocID] = true
		case Write:
			s.apply(raftstore.Command(a))
		default:
			s.must(fmt.Errorf("unexpected action %T", action))
		}
	}
}

// checkScale fails if a count would stop an allocation that is in range, or one that has yet to drain.
func (s *stageSimulation) checkScale(scale Scale) {
	job := s.getJob()
	desired := job.DesiredCount(1)
	if inRange := countInRange(s.nomad.slots, desired); scale.Count < min(inRange, desired) {
		s.must(fmt.Errorf("count %d is below the %d allocations in range", scale.Count, inRange))
	}
	isDraining := func(w raftstore.Worker) bool { return w.Index >= desired && w.Phase != api.PhaseDrained }
	timedOut := s.Now.Sub(time.UnixMilli(job.ScaledInAt[1])) >= drainTimeout
	if scale.Count < s.nomad.count && !timedOut && slices.ContainsFunc(job.Workers, isDraining) {
		s.must(fmt.Errorf("count %d stops a worker that has not drained", scale.Count))
	}
}

// runStep lets the scheduler, the planner or one worker take a turn.
func (s *stageSimulation) runStep() {
	switch turn := s.random.IntN(4); {
	case turn == 0:
		s.nomad.evaluate()
	case turn == 1:
		s.runPlanner()
	case len(s.nomad.slots) > 0:
		s.runWorker(s.nomad.slots[s.random.IntN(len(s.nomad.slots))])
	}
}

func (s *stageSimulation) injectFault() {
	switch fault := s.random.IntN(3); {
	case fault == 0:
		scale := &api.ScaleRequest{JobID: simulatedJobID, Stage: 1, Workers: 1 + s.random.IntN(6)}
		// A job that has not launched refuses to grow.
		_, err := s.Desired.Apply(s.Desired.Index+1, raftstore.Command{Scale: scale, At: s.Now.UnixMilli()})
		fmt.Fprintf(&s.out, "scale to %d: %v\n", scale.Workers, err)
	case fault == 1:
		s.nomad.capacity = s.random.IntN(7)
	case len(s.nomad.slots) > 0:
		s.nomad.migrating[s.nomad.slots[s.random.IntN(len(s.nomad.slots))].AllocID] = true
	}
}

func TestPlanScale_ConvergesFromAnyIndexes(t *testing.T) {
	for seed := range uint64(500) {
		s := newStageSimulation(t, seed)
		for range s.random.IntN(8) {
			s.injectFault()
			for range s.random.IntN(20) {
				s.runStep()
			}
		}
		size := s.getJob().Counts[1]
		s.nomad.capacity = size // none to spare
		for range 400 {
			s.runStep()
		}

		converged := s.nomad.count == size && len(s.nomad.slots) == size && s.nomad.findFreeIndex() == size
		if started := s.getJob().Size().Started; !converged || started != size {
			t.Fatalf("%d of %d workers have started, and Nomad has %+v, after:\n%s", started, size, s.nomad, &s.out)
		}
		s.actionCount = 0
		s.runPlanner()
		if s.actionCount > 0 {
			t.Fatalf("the planner acts on a stage that has converged:\n%s", &s.out)
		}
	}
}
