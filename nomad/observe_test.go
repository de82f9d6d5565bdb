package nomad

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/workerapi"
)

func TestObserve_ReportsOnlyItsInstallationsJobs(t *testing.T) {
	s, nomad := newTestScheduler(t)
	meta := map[string]string{metaInstallation: "mantid", metaJobID: "Shop-1", metaUID: "u"}
	nomad.replyWith("/v1/jobs", []nomadapi.JobListStub{
		{ID: "mantid-Shop-1", Meta: meta, JobModifyIndex: 7},
		{ID: "mantid-copy", Meta: meta},
		{ID: "mantid-Other-1", Meta: map[string]string{metaInstallation: "blue", metaJobID: "Other-1"}},
	})
	restarting := newAllocation("restarting", "3")
	stopping := newAllocation("stopping", "1")
	lost := newAllocation("lost", "2")
	restarting.TaskStates[taskName] = &nomadapi.TaskState{State: "pending", Restarts: 1}
	stopping.DesiredStatus, lost.ClientStatus = nomadapi.AllocDesiredStatusStop, nomadapi.AllocClientStatusLost
	nomad.replyWith("/v1/allocations", []*nomadapi.AllocationListStub{
		newAllocation("running", "0"), restarting, stopping, lost,
	})
	var jobReadCount atomic.Int32
	nomad.reply("/v1/job/mantid-Shop-1", func(*http.Request) any {
		jobReadCount.Add(1)
		return nomadapi.Job{
			JobModifyIndex: new(uint64(7)), TaskGroups: []*nomadapi.TaskGroup{nomadapi.NewTaskGroup("stage-1", 5)},
		}
	})
	metric := &nomadapi.AllocationMetric{NodesEvaluated: 1, DimensionExhausted: map[string]int{"memory": 1}}
	nomad.replyWith("/v1/job/mantid-Shop-1/evaluations", []nomadapi.Evaluation{
		{Status: nomadapi.EvalStatusBlocked, FailedTGAllocs: map[string]*nomadapi.AllocationMetric{"stage-1": metric}},
	})

	_, err := s.Observe(t.Context())
	testcluster.Must(t, err)
	jobs, err := s.Observe(t.Context())
	testcluster.Must(t, err)
	job := jobs["Shop-1"]
	if len(jobs) != 1 || job.UID != "u" || job.Revision != 7 || job.Counts[1] != 5 || jobReadCount.Load() != 1 {
		t.Errorf("observed %+v, and read the unchanged job %d times", jobs, jobReadCount.Load())
	}
	expectedStates := map[string]scheduler.AllocationState{
		"running": scheduler.AllocationRunning, "restarting": scheduler.AllocationRestarting,
		"stopping": scheduler.AllocationStopping, "lost": scheduler.AllocationEnded,
	}
	expectedSlots := []scheduler.Slot{{AllocID: "running"}, {AllocID: "restarting", Index: 3}}
	slices.SortFunc(job.Slots[1], func(a, b scheduler.Slot) int { return a.Index - b.Index })
	if !maps.Equal(job.Allocations, expectedStates) || !slices.Equal(job.Slots[1], expectedSlots) {
		t.Errorf("the allocations are %v, and the slots %v", job.Allocations, job.Slots)
	}
	if job.Unplaced[1] != 3 || !strings.Contains(job.Problems[1], `"memory" is exhausted on 1 of 1 nodes`) {
		t.Errorf("%d are unplaced, because %q", job.Unplaced[1], job.Problems[1])
	}
}

func TestListCrashes_CountsOnlyUnplannedExits(t *testing.T) {
	newEvent := func(second int64, kind string, exitCode int) *nomadapi.TaskEvent {
		return &nomadapi.TaskEvent{
			Type: kind, Time: second * 1e9, Details: map[string]string{"exit_code": strconv.Itoa(exitCode)},
		}
	}
	crashes := listCrashes(newAllocation("a", "4",
		newEvent(1, nomadapi.TaskArtifactDownloadFailed, 0),
		newEvent(2, nomadapi.TaskStarted, 0), newEvent(5, nomadapi.TaskTerminated, 2),
		newEvent(6, nomadapi.TaskStarted, 0), newEvent(7, nomadapi.TaskTerminated, workerapi.ExitRestart),
		newEvent(8, nomadapi.TaskDriverFailure, 0),
		newEvent(9, nomadapi.TaskStarted, 0), newEvent(10, nomadapi.TaskKilling, 0), newEvent(11, nomadapi.TaskTerminated, 1),
	))
	expected := []scheduler.Crash{
		{AllocID: "a", Stage: 1, Index: 4, At: time.Unix(5, 0), Uptime: 3 * time.Second},
		{AllocID: "a", Stage: 1, Index: 4, At: time.Unix(8, 0)},
	}
	if !slices.Equal(crashes, expected) {
		t.Errorf("the crashes are %+v, expected %+v", crashes, expected)
	}
}
