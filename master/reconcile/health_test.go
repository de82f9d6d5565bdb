package reconcile

import (
	"slices"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/raftstore"
)

// These keep a job in sight when the scheduler's events are lost.

func newTwoWorkerJob(allocIDs ...string) *raftstore.Job {
	job := &raftstore.Job{ID: "A-1", State: api.JobLaunched, Counts: map[int]int{1: 2}}
	for i, id := range allocIDs {
		job.Workers = append(job.Workers, raftstore.Worker{
			Number: i + 1, Stage: 1, Index: i, AllocID: id, Phase: api.PhaseStarted,
		})
	}
	return job
}

func TestWatchdog_RequestsAPlanWhenReportsStop(t *testing.T) {
	var watchdog Watchdog
	var looks []int
	job := newTwoWorkerJob("a", "b")
	for check := range 8 {
		health := watchdog.Check([]*raftstore.Job{job}, 30, func(_ string, number int) *api.Report {
			if number == 2 && check >= 2 {
				return nil
			}
			return &api.Report{}
		})
		if health[job.ID].NeedsPlan(job) {
			looks = append(looks, check)
		}
	}
	if !slices.Equal(looks, []int{2, 5}) {
		t.Errorf("it is looked at after the checks %v", looks)
	}
}

func TestJob_IsPolledWhileItAwaitsWorkers(t *testing.T) {
	states := map[string]scheduler.AllocationState{
		"a": scheduler.AllocationRunning, "b": scheduler.AllocationRunning, "c": scheduler.AllocationStopping,
	}
	for name, c := range map[string]struct {
		job      *raftstore.Job
		unplaced int
		expected bool
	}{
		"complete":        {newTwoWorkerJob("a", "b"), 0, false},
		"one short":       {newTwoWorkerJob("a"), 0, true},
		"one stopping":    {newTwoWorkerJob("a", "c"), 0, true},
		"no room for one": {newTwoWorkerJob("a"), 1, false},
		"ended":           {&raftstore.Job{State: api.JobCompleted, Counts: map[int]int{1: 2}}, 0, false},
	} {
		got := (Job{
			Desired: c.job, Observed: scheduler.ObservedJob{Allocations: states, Unplaced: map[int]int{1: c.unplaced}},
		}).IsAwaitingWorkers()
		if got != c.expected {
			t.Errorf("%s: unsettled is %v", name, got)
		}
	}
}

func TestPlanRemovals_KeepsAWorkerRegisteredAfterTheLastCrash(t *testing.T) {
	clock := &Clock{Now: time.UnixMilli(60_000)}
	for crashTime, expected := range map[int64]bool{9_000: false, 11_000: true} {
		in := Job{Observed: scheduler.ObservedJob{Crashes: []scheduler.Crash{{AllocID: "x", At: time.UnixMilli(crashTime)}}}}
		if actual := in.hasExited(raftstore.Worker{AllocID: "x", RegisteredAt: 10_000}, clock); actual != expected {
			t.Errorf("with a crash at %d ms, hasExited is %v", crashTime, actual)
		}
	}
}
