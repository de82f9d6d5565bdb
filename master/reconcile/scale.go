package reconcile

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/raftstore"
)

// A stage of n workers needs the indexes 0 to n-1, and a worker at a higher index drains. Nomad
// guarantees only n allocations: it never renumbers one, and a replacement inherits its predecessor's
// index. So a scale-in during a migration, or while an allocation is missing, can leave an index gap.
//
// Nomad stops the highest indexes and places the lowest free ones. Lowering the count to the number
// of allocations in range, and then restoring it, therefore closes the gap, and needs no spare capacity.

// planScale returns the next change of a stage's count in the scheduler, if there is one.
func (in Job) planScale(stage int, clock *Clock) (_ Scale, ok bool) {
	job := in.Desired
	desired, current := job.DesiredCount(stage), in.Observed.Counts[stage]
	slots := in.Observed.Slots[stage]
	inRange := countInRange(slots, desired)
	scale := Scale{JobID: job.ID, Stage: stage, Count: desired, Revision: in.Observed.Revision}

	if current <= desired && inRange < len(slots) {
		if len(slots) > current {
			return Scale{}, false // raising the count now would cancel the pending stops
		}
		if in.isPlacementComplete(stage) && in.hasDrained(stage, clock) {
			scale.Count, scale.FinalCount = inRange, desired
			scale.Reason = fmt.Sprintf("To replace the allocations at index %d and above with lower indexes.", desired)
			return scale, true
		}
	}
	if current == desired || current > desired && !in.hasDrained(stage, clock) {
		return Scale{}, false
	}
	scale.Reason = "To match the count that the masters hold."
	change := job.LastChange(stage)
	if change.To == desired && (job.Scaling[stage].Changing || change.From == current) {
		scale.Reason = change.Reason
	}
	return scale, true
}

func countInRange(slots []scheduler.Slot, stageSize int) (count int) {
	for _, slot := range slots {
		if slot.Index < stageSize {
			count++
		}
	}
	return count
}

// isPlacementComplete reports whether the scheduler has placed all of a stage's allocations that it
// can. Until then, a lower count could stop one that was placed after the observation.
func (in Job) isPlacementComplete(stage int) bool {
	return len(in.Observed.Slots[stage])+in.Observed.Unplaced[stage] == in.Observed.Counts[stage]
}

// planDuplicateReplacement replaces one allocation that shares its index with another and is not the
// registered worker. Nomad gives the replacement of a duplicate the lowest free index.
func (in Job) planDuplicateReplacement(stage int) []Action {
	if in.Observed.Counts[stage] != in.Desired.DesiredCount(stage) || !in.isPlacementComplete(stage) {
		return nil
	}
	slots := slices.SortedFunc(slices.Values(in.Observed.Slots[stage]), func(a, b scheduler.Slot) int {
		return cmp.Or(cmp.Compare(a.Index, b.Index), cmp.Compare(a.AllocID, b.AllocID))
	})
	for i := 1; i < len(slots); i++ {
		if slots[i-1].Index != slots[i].Index {
			continue
		}
		duplicate := slots[i]
		if in.isRegistered(duplicate.AllocID) {
			duplicate = slots[i-1]
		}
		return []Action{Replace{in.ID, duplicate.AllocID}}
	}
	return nil
}

func (in Job) isRegistered(allocID string) bool {
	return slices.ContainsFunc(in.Desired.Workers, func(w raftstore.Worker) bool { return w.AllocID == allocID })
}
