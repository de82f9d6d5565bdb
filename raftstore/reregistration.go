package raftstore

import (
	"cmp"
	"slices"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// reregistrationTimeoutMillis is how long the other workers are awaited after the first has registered.
const reregistrationTimeoutMillis = 20_000

// Reregistration rebuilds a restored job's list of workers from their registrations, since workers may have started or
// ended after the snapshot. Until it ends the job issues no assignment, so each worker keeps its last one and none sees
// a partial membership. It is copied on write.
type Reregistration struct {
	// Awaited are the running allocations that have yet to register.
	Awaited []string `json:"awaited"`
	// Until is the deadline, or 0 before the first registration.
	Until int64 `json:"until,omitempty"`
	// Members is the largest member count that any worker has retained from its last assignment.
	Members int `json:"members,omitempty"`
}

// startReregistration keeps the workers whose allocations still run, so that discovery goes on listing them.
func (j *Job) startReregistration(allocations map[string]scheduler.AllocationState, now int64) {
	var awaited []string
	for id, state := range allocations {
		if state == scheduler.AllocationRunning {
			awaited = append(awaited, id)
		}
	}
	slices.Sort(awaited)
	isGone := func(w Worker) bool { return allocations[w.AllocID] != scheduler.AllocationRunning }
	j.Reregistration = nil
	if len(awaited) == 0 {
		j.archiveWorkers(Command{At: now}, api.EndLost, isGone)
		return
	}
	// The workers that register again know whether the others failed or drained.
	j.Workers, j.Reregistration = slices.DeleteFunc(j.Workers, isGone), &Reregistration{Awaited: awaited}
}

// reregister handles a registration during a reregistration. A process keeps its worker number. A process without one
// must register again afterwards, when all the numbers in use are known.
func (j *Job) reregister(reg workerapi.Registration, now int64) {
	reregistration := Reregistration{
		Awaited: slices.DeleteFunc(slices.Clone(j.Reregistration.Awaited), func(id string) bool { return id == reg.AllocID }),
		Until:   cmp.Or(j.Reregistration.Until, now+reregistrationTimeoutMillis),
		Members: max(j.Reregistration.Members, reg.Retained.Members),
	}
	j.Failures = max(j.Failures, uint64(reg.Retained.Failures))
	j.LastWorkerNumber = max(j.LastWorkerNumber, reg.Retained.Number)
	w := *cmp.Or(j.Worker(reg.BootID), &Worker{Registration: reg, Number: reg.Retained.Number, RegisteredAt: now})
	w.Phase = max(w.Phase, reg.Phase)
	if w.Phase >= api.PhaseStarted {
		w.StartedAt = cmp.Or(w.StartedAt, now)
	}
	if w.Number == 0 {
		// Its predecessor died, perhaps with no master to count it.
		j.archiveWorkers(Command{At: now}, api.EndLost, func(other Worker) bool { return other.AllocID == w.AllocID })
	} else if !slices.ContainsFunc(j.Workers, func(other Worker) bool {
		return w.conflictsWith(other) && other.Number > w.Number
	}) {
		j.Workers = append(slices.DeleteFunc(j.Workers, w.conflictsWith), w)
		slices.SortFunc(j.Workers, compareSlots)
	}
	j.Reregistration = &reregistration
	if len(reregistration.Awaited) == 0 || now >= reregistration.Until {
		j.endReregistration(now)
	}
}

// endReregistration archives the workers that have not registered, and counts a failure if fewer remain than the others
// last saw.
func (j *Job) endReregistration(now int64) {
	reregistration := j.Reregistration
	j.archiveWorkers(Command{At: now}, api.EndLost, func(w Worker) bool {
		return slices.Contains(reregistration.Awaited, w.AllocID)
	})
	present := slices.DeleteFunc(slices.Clone(j.Workers), func(w Worker) bool { return w.Phase == api.PhaseDrained })
	j.Reregistration = nil
	if len(present) < reregistration.Members {
		j.Failures++
		j.LostSince = cmp.Or(j.LostSince, now-reregistrationTimeoutMillis)
	}
}
