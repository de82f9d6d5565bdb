package nomad

import (
	"context"
	"fmt"
	"slices"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/mantid-io/mantid/internal/scheduler"
)

// jobCounts is a job's counts, by stage, as of one revision.
type jobCounts struct {
	revision uint64
	byStage  map[int]int
}

// Observe lists jobs and allocations. That is two requests, and one more for
// each job that has changed or is short of allocations.
func (s *Scheduler) Observe(ctx context.Context) (map[string]scheduler.ObservedJob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	query := newQueryOptions(ctx)
	query.Prefix = s.builder.prefix()
	stubs, _, err := s.client.Jobs().ListOptions(&nomadapi.JobListOptions{Fields: &nomadapi.JobListFields{Meta: true}},
		query)
	if err != nil {
		return nil, s.wrapError(err, "list jobs")
	}
	query = newQueryOptions(ctx)
	query.Filter = fmt.Sprintf("JobID matches %q", "^"+s.builder.prefix())
	allocs, _, err := s.client.Allocations().List(query)
	if err != nil {
		return nil, s.wrapError(err, "list allocations")
	}
	allocsOf := map[string][]*nomadapi.AllocationListStub{}
	for _, alloc := range allocs {
		allocsOf[alloc.JobID] = append(allocsOf[alloc.JobID], alloc)
	}
	jobs, counts := map[string]scheduler.ObservedJob{}, map[string]jobCounts{}
	for _, stub := range stubs {
		id := stub.Meta[metaJobID]
		if stub.Meta[metaInstallation] != s.cfg.Installation || stub.ID != s.builder.nomadID(id) {
			continue
		}
		s.ids.Store(stub.ID, id)
		job, err := s.observeJob(ctx, stub, allocsOf[stub.ID])
		if err != nil {
			return nil, s.wrapError(err, "read job %s", id)
		}
		jobs[id], counts[stub.ID] = job, jobCounts{job.Revision, job.Counts}
	}
	for nomadID := range s.counts {
		if _, exists := counts[nomadID]; !exists {
			s.ids.Delete(nomadID)
		}
	}
	s.counts = counts
	return jobs, nil
}

// ObserveJob reads one job and its allocations.
func (s *Scheduler) ObserveJob(ctx context.Context, jobID string) (job scheduler.ObservedJob, exists bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := s.builder.nomadID(jobID)
	full, _, err := s.client.Jobs().Info(id, newQueryOptions(ctx))
	if isNotFound(err) ||
		err == nil && (full.Meta[metaInstallation] != s.cfg.Installation || full.Meta[metaJobID] != jobID) {
		return job, false, nil
	} else if err != nil {
		return job, false, s.wrapError(err, "read job %s", jobID)
	}
	s.ids.Store(id, jobID)
	allocs, _, err := s.client.Jobs().Allocations(id, true, newQueryOptions(ctx))
	s.counts[id] = getCounts(full)
	if err == nil {
		job, err = s.observeJob(ctx,
			&nomadapi.JobListStub{ID: id, Meta: full.Meta, JobModifyIndex: *full.JobModifyIndex, Stop: *full.Stop}, allocs)
	}
	return job, true, s.wrapError(err, "read job %s", jobID)
}

func getCounts(job *nomadapi.Job) jobCounts {
	counts := jobCounts{*job.JobModifyIndex, map[int]int{}}
	for _, group := range job.TaskGroups {
		counts.byStage[parseStage(*group.Name)] = *group.Count
	}
	return counts
}

func (s *Scheduler) observeJob(
	ctx context.Context, stub *nomadapi.JobListStub, allocs []*nomadapi.AllocationListStub,
) (scheduler.ObservedJob, error) {
	job := scheduler.ObservedJob{
		UID: stub.Meta[metaUID], Revision: stub.JobModifyIndex, Stopped: stub.Stop,
		Unplaced: map[int]int{}, Problems: map[int]string{}, Allocations: map[string]scheduler.AllocationState{},
		Slots: map[int][]scheduler.Slot{},
	}
	for _, alloc := range allocs {
		state := getAllocationState(alloc)
		job.Allocations[alloc.ID] = state
		job.Crashes = append(job.Crashes, listCrashes(alloc)...)
		if state != scheduler.AllocationEnded && state != scheduler.AllocationStopping {
			stage := parseStage(alloc.TaskGroup)
			job.Slots[stage] = append(job.Slots[stage], scheduler.Slot{AllocID: alloc.ID, Index: getIndex(alloc)})
		}
	}
	slices.SortFunc(job.Crashes, func(a, b scheduler.Crash) int { return a.At.Compare(b.At) })
	if job.Stopped {
		return job, nil
	}
	if known := s.counts[stub.ID]; known.revision == job.Revision {
		job.Counts = known.byStage
	} else {
		full, _, err := s.client.Jobs().Info(stub.ID, newQueryOptions(ctx))
		if err != nil {
			return job, err
		}
		known = getCounts(full)
		job.Revision, job.Counts = known.revision, known.byStage
	}
	for stage, count := range job.Counts {
		placed, problem := summarizeGroup(allocs, groupName(stage), count)
		if placed < count {
			evals, _, err := s.client.Jobs().Evaluations(stub.ID, newQueryOptions(ctx))
			if err != nil {
				return job, err
			}
			if reason := explainBlockedPlacement(evals, groupName(stage)); reason != "" {
				job.Unplaced[stage] = count - placed
				problem = fmt.Sprintf("Nomad cannot place %d of %d workers: %s; they start once there is room",
					count-placed, count, reason)
			}
		}
		if problem != "" {
			job.Problems[stage] = problem
		}
	}
	return job, nil
}

func getAllocationState(alloc *nomadapi.AllocationListStub) scheduler.AllocationState {
	task := alloc.TaskStates[taskName]
	switch {
	case alloc.ClientStatus != nomadapi.AllocClientStatusPending &&
		alloc.ClientStatus != nomadapi.AllocClientStatusRunning:
		return scheduler.AllocationEnded
	case alloc.DesiredStatus != nomadapi.AllocDesiredStatusRun:
		return scheduler.AllocationStopping
	case task != nil && task.State == "running":
		return scheduler.AllocationRunning
	case task != nil && task.Restarts > 0:
		return scheduler.AllocationRestarting
	}
	return scheduler.AllocationStarting
}
