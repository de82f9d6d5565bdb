package engine

import (
	"math/rand/v2"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/workerapi"
)

func TestAssignOwners_MovesOnlyTheGroupsOfTheChangedWorker(t *testing.T) {
	const replacementNumber = 999
	random, spec := rand.New(rand.NewPCG(1, 0)), OperatorSpec{Stage: 1, Route: ByGroup}
	for workerCount := 2; workerCount <= 12; workerCount++ {
		var stage topology
		for i := range workerCount {
			member := workerapi.Member{Stage: 1, Index: i, Number: 100 + i, Phase: api.PhaseStarted}
			stage.Members = append(stage.Members, member)
		}
		before, changed := stage.assignOwners(spec), &stage.Members[random.IntN(workerCount)]
		changedNumber := changed.Number
		changed.Number = replacementNumber
		afterReplacement := stage.assignOwners(spec)
		changed.Phase = api.PhaseLeaving
		afterRemoval, movedCount := stage.assignOwners(spec), 0
		for group, owner := range before {
			mustMove := owner == changedNumber
			if mustMove {
				movedCount++
			}
			if mustMove != (afterRemoval[group] != owner) || mustMove != (afterReplacement[group] == replacementNumber) {
				t.Fatalf("with %d workers, group %d moved from %d to %d and %d",
					workerCount, group, owner, afterReplacement[group], afterRemoval[group])
			}
		}
		if evenCount := KeyGroups / workerCount; movedCount < evenCount*2/3 || movedCount > evenCount*3/2 {
			t.Errorf("one of %d workers owned %d groups", workerCount, movedCount)
		}
	}
}
