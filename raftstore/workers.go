package raftstore

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// CheckRegistration reports whether reg would change the job, or why it is rejected. A process that was replaced may
// not reclaim its index from its successor, or two live processes would replace each other indefinitely.
func (j *Job) CheckRegistration(reg workerapi.Registration) (hasChange bool, err error) {
	if _, ok := j.Counts[reg.Stage]; !ok {
		return false, rejectf(ErrInvalid, "stageNum: job %s has no stage %d", j.ID, reg.Stage)
	}
	if j.Reregistration != nil {
		return true, nil
	}
	if w := j.Worker(reg.BootID); w != nil {
		return reg.Phase > w.Phase || reg.Failure != "", nil
	}
	// An evicted process may resume before the scheduler shows it as stopping, and would get work only to fail again.
	if slices.ContainsFunc(j.Archived, func(w Worker) bool { return w.Evicted && w.BootID == reg.BootID }) {
		return false, rejectf(ErrConflict,
			"this process was evicted because it stopped reporting, and job %s is replacing it", j.ID)
	}
	if i, taken := slices.BinarySearchFunc(j.Workers, Worker{Registration: reg}, compareSlots); taken && reg.IsRepeat {
		return false, rejectf(ErrConflict, "this process was replaced: worker %d now holds index %d of stage %d of job %s",
			j.Workers[i].Number, reg.Index, reg.Stage, j.ID)
	}
	return true, nil
}

// register gives a new process the next worker number, and archives any earlier process of its allocation or its index.
// For a known process, it advances the phase.
func (s *State) register(c Command) error {
	reg, now := *c.Register, c.At
	return s.changeJob(reg.JobID, now, func(j *Job) error {
		if _, err := j.CheckRegistration(reg); err != nil {
			return err
		}
		if reg.Failure != "" {
			j.State, j.EndedAt, j.EndReason = api.JobFailed, now, fmt.Sprintf("%.2000s", reg.Failure)
			if w := j.Worker(reg.BootID); w != nil {
				w.Reason = api.EndError
			}
			return nil
		}
		if j.Reregistration != nil {
			j.reregister(reg, now)
			if j.Reregistration != nil {
				return nil
			}
			if _, err := j.CheckRegistration(reg); err != nil {
				return nil //nolint:nilerr // the reregistration must end; the retry is rejected
			}
		}
		w := j.Worker(reg.BootID)
		if w == nil {
			w = j.addWorker(c)
		}
		w.Phase = max(w.Phase, reg.Phase)
		if w.Phase == api.PhaseStarted && w.StartedAt == 0 {
			w.StartedAt = now
		}
		return nil
	})
}

func (j *Job) addWorker(c Command) *Worker {
	j.LastWorkerNumber++
	w := Worker{Registration: *c.Register, Number: j.LastWorkerNumber, RegisteredAt: c.At}
	j.archiveWorkers(c, api.EndError, w.conflictsWith)
	for _, old := range j.Archived {
		if compareSlots(old, w) == 0 && old.Reason != api.EndNormal {
			w.ResubmitOf, w.Resubmits = old.Number, old.Resubmits+1
		}
	}
	i, _ := slices.BinarySearchFunc(j.Workers, w, compareSlots)
	j.Workers = slices.Insert(j.Workers, i, w)
	return &j.Workers[i]
}

// conflictsWith reports whether two processes share an allocation or an index, so that only one may stay.
func (w Worker) conflictsWith(other Worker) bool {
	return other.AllocID == w.AllocID || compareSlots(other, w) == 0
}

func compareSlots(a, b Worker) int { return cmp.Or(a.Stage-b.Stage, a.Index-b.Index) }

func (s *State) removeWorkers(c Command) error {
	return s.changeJob(c.RemoveWorkers.JobID, c.At, func(j *Job) error {
		j.archiveWorkers(c, api.EndError, func(w Worker) bool { return slices.Contains(c.RemoveWorkers.Numbers, w.Number) })
		for i, w := range j.Workers {
			j.Workers[i].Evicted = slices.Contains(c.RemoveWorkers.Unresponsive, w.Number)
		}
		j.archiveWorkers(c, api.EndLost, func(w Worker) bool { return w.Evicted })
		return nil
	})
}

// resubmit marks a worker for the leader to replace.
func (s *State) resubmit(req api.ResubmitRequest, now int64) error {
	return s.changeJob(req.JobID, now, func(j *Job) error {
		i := slices.IndexFunc(j.Workers, func(w Worker) bool { return w.Number == req.Number })
		if j.State != api.JobLaunched {
			return rejectf(ErrInvalid, "job %s has not launched, so its workers cannot be replaced yet; see `mantid job status`",
				j.ID)
		} else if i < 0 {
			return rejectf(ErrNotFound, "job %s has no worker with the number %d; see `mantid job status`", j.ID, req.Number)
		}
		w := &j.Workers[i]
		w.ResubmittedAt = cmp.Or(w.ResubmittedAt, now)
		if j.Counts[w.Stage] == 1 && w.Index == 0 {
			setStageEntry(&j.SurgeCounts, w.Stage, max(j.DesiredCount(w.Stage), 2))
		}
		return nil
	})
}

// endSurge releases a stage's extra workers once a remaining worker can take over their work.
func (j *Job) endSurge(now int64) {
	for stage := range j.SurgeCounts {
		if j.hasSuccessorWorker(stage) {
			delete(j.SurgeCounts, stage)
			setStageEntry(&j.ScaledInAt, stage, now)
		}
	}
}

// hasSuccessorWorker reports whether stage has a started worker that is neither surplus nor to be replaced.
func (j *Job) hasSuccessorWorker(stage int) bool {
	return slices.ContainsFunc(j.Workers, func(w Worker) bool {
		return w.Stage == stage && w.Index < j.Counts[stage] && w.ResubmittedAt == 0 && w.Phase == api.PhaseStarted
	})
}

// archiveWorkers archives the workers for which isGone is true, and counts as failures those that may have held events.
// reason applies to a worker whose end was not planned.
func (j *Job) archiveWorkers(c Command, reason api.EndReason, isGone func(Worker) bool) {
	// Without a report, as after an outage of the masters, output is assumed lost for longer than a sink is retried.
	const unreportedMillis, keptArchived = 15_000, 100
	var archived []Worker
	for _, w := range j.Workers {
		if !isGone(w) {
			continue
		}
		if w.Phase.Working() || w.Phase == api.PhaseLeaving {
			j.Failures++
			j.LostSince = cmp.Or(j.LostSince, c.AckedWatermark, max(w.RegisteredAt, c.At-unreportedMillis))
			if since := w.SinkBacklog.Since; since != 0 {
				j.LostSince = min(j.LostSince, since)
			}
		}
		w.EndedAt, w.Reason = c.At, reason
		if reason == api.EndError && (w.Phase == api.PhaseDrained || slices.Contains(c.StoppedAllocIDs, w.AllocID)) {
			w.Reason = api.EndRelaunched
			if w.Index >= j.DesiredCount(w.Stage) {
				w.Reason = api.EndNormal
			}
		}
		archived = append(archived, w)
	}
	if len(archived) > 0 {
		j.Workers = slices.DeleteFunc(j.Workers, isGone)
		archived = slices.Concat(j.Archived, archived)
		for _, w := range archived[:max(len(archived)-keptArchived, 0)] {
			j.Sink.Pruned.AddWorker(j, w, true)
		}
		j.Archived = cloneLast(archived, keptArchived)
	}
}
