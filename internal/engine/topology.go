package engine

import (
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// topology is the job's membership at one epoch, as seen by this worker.
type topology struct{ workerapi.Assignment }

func anyPhase(api.Phase) bool { return true }

// holdsData reports whether a worker in phase may have events or state.
func holdsData(phase api.Phase) bool { return phase >= api.PhaseActive }

// listMembers returns the workers of stage whose phase matches, by index.
func (t topology) listMembers(stage int, matches func(api.Phase) bool) (members []workerapi.Member) {
	for _, member := range t.Members {
		if member.Stage == stage && matches(member.Phase) {
			members = append(members, member)
		}
	}
	return members
}

// listPeers returns the other workers of this stage whose phase matches.
func (t topology) listPeers(matches func(api.Phase) bool) []workerapi.Member {
	isSelf := func(member workerapi.Member) bool { return member.Number == t.Number }
	return slices.DeleteFunc(t.listMembers(t.Stage, matches), isSelf)
}

func (t topology) findMember(workerNumber int) (workerapi.Member, bool) {
	i := slices.IndexFunc(t.Members, func(member workerapi.Member) bool { return member.Number == workerNumber })
	if i < 0 {
		return workerapi.Member{}, false
	}
	return t.Members[i], true
}

// phase returns this worker's phase, as the other workers see it at this epoch.
func (t topology) phase() api.Phase {
	if self, isMember := t.findMember(t.Number); isMember {
		return self.Phase
	}
	return api.PhaseDrained
}

// hasLowestIndex reports whether this worker has the lowest index among the working members of its stage.
func (t topology) hasLowestIndex() bool {
	working := t.listMembers(t.Stage, api.Phase.Working)
	return len(working) > 0 && working[0].Number == t.Number
}

// inputShare returns the fraction of its stage's evenly distributed input that this worker receives.
func (t topology) inputShare() float64 {
	if !t.phase().Working() {
		return 0
	}
	return 1 / float64(len(t.listMembers(t.Stage, api.Phase.Working)))
}

// findOwner returns the number of the worker that owns item, or 0 if working is empty. It uses rendezvous hashing on
// (item, worker index), so a membership change moves only that worker's items, and a replacement gets exactly the
// items of its predecessor.
func findOwner(item uint64, working []workerapi.Member) (workerNumber int) {
	var maxScore uint64
	var input [16]byte
	binary.LittleEndian.PutUint64(input[:], item)
	for _, member := range working {
		binary.LittleEndian.PutUint64(input[8:], uint64(member.Index))
		if score := xxhash.Sum64(input[:]); score >= maxScore {
			maxScore, workerNumber = score, member.Number
		}
	}
	return workerNumber
}

// ownerTable maps each key group of an operator to the number of its owner.
type ownerTable [KeyGroups]int

// newPredicate returns a function that reports whether a worker owns a key group.
func (o *ownerTable) newPredicate(workerNumber int) func(group int) bool {
	return func(group int) bool { return o[group] == workerNumber }
}

func (t topology) assignOwners(spec OperatorSpec) *ownerTable {
	working := t.listMembers(spec.Stage, api.Phase.Working)
	if spec.Route == Single {
		working = working[:min(1, len(working))]
	}
	var owners ownerTable
	for group := range owners {
		owners[group] = findOwner(uint64(group), working)
	}
	return &owners
}
