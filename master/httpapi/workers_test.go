package httpapi_test

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testmaster"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/master"
	"github.com/mantid-io/mantid/raftstore"
)

// allocationScheduler has one job, whose allocations the test sets.
type allocationScheduler struct {
	testmaster.UnreachableScheduler
	allocations atomic.Pointer[map[string]scheduler.AllocationState]
	store       atomic.Pointer[raftstore.Store]
}

func (s *allocationScheduler) Adopt(context.Context, string) error { return nil }

func (s *allocationScheduler) Observe(ctx context.Context) (map[string]scheduler.ObservedJob, error) {
	if s.store.Load() == nil {
		return s.UnreachableScheduler.Observe(ctx)
	}
	job := scheduler.ObservedJob{Counts: map[int]int{1: 1}, Allocations: *s.allocations.Load()}
	s.store.Load().View(func(state *raftstore.State) { job.UID = state.Jobs["Shop-1"].UID })
	return map[string]scheduler.ObservedJob{"Shop-1": job}, nil
}

func (s *allocationScheduler) ObserveJob(ctx context.Context, id string) (scheduler.ObservedJob, bool, error) {
	jobs, err := s.Observe(ctx)
	return jobs[id], err == nil, err
}

func TestRegisterWorker_RejectsEvictedAllocation(t *testing.T) {
	t.Parallel()
	var fake allocationScheduler
	m := testmaster.Start(t, "m1", master.Config{Scheduler: &fake})
	m.Launch("Shop", "127.0.0.1:9")
	fake.allocations.Store(&map[string]scheduler.AllocationState{"a": scheduler.AllocationStopping,
		"starting": scheduler.AllocationStarting, "lost": scheduler.AllocationEnded})
	fake.store.Store(m.Store)
	testcluster.WaitUntil(t, "the leader to look", func() error {
		job, err := m.Job(t.Context(), "Shop-1")
		return cmp.Or(err, testcluster.Expect(len(job.Messages) == 0, "%v", job.Messages))
	})
	for _, c := range []struct {
		alloc, boot string
		expected    int
	}{
		{"unknown", "new", http.StatusConflict},
		{"lost", "new", http.StatusConflict},
		{"a", "new", http.StatusConflict},
		{"a", "b", 0}, // a worker that is being stopped still moves its phase
		{"starting", "new", 0},
	} {
		_, err := workerapi.NewClient(m.Client).Register(t.Context(), workerapi.Registration{JobID: "Shop-1", Stage: 1,
			AllocID: c.alloc, BootID: c.boot, Addr: "127.0.0.1:9", Phase: api.PhaseLeaving})
		if api.StatusOf(err) != c.expected {
			t.Errorf("%+v got %v", c, err)
		}
	}
}

func TestPutReport_BoundsReportAndDropsItWithWorker(t *testing.T) {
	t.Parallel()
	m := testmaster.Start(t, "m1", master.Config{})
	m.Launch("Shop", "127.0.0.1:9")
	report := api.Report{EventsIn: 7, Problem: strings.Repeat("x", 1<<21), Gauges: map[string]float64{"": math.NaN()}}
	for i := range 100 {
		report.Gauges[strconv.Itoa(i)] = 1
	}
	must(workerapi.NewClient(m.Client).Report(t.Context(), "Shop-1", "b", report))
	job, err := m.Job(t.Context(), "Shop-1")
	testcluster.Must(t, err)
	if r := job.Workers[0].Report; r == nil || r.EventsIn != 7 || len(r.Gauges) != 64 || len(r.Problem) != 2000 {
		t.Errorf("the report is %.300v", r)
	}
	a, err := workerapi.NewClient(m.Client).Register(t.Context(),
		workerapi.Registration{JobID: "Shop-1", Stage: 1, AllocID: "a", BootID: "next", Addr: "127.0.0.1:10"})
	if expected := (workerapi.Member{Stage: 1, Number: 2, Addr: "127.0.0.1:10"}); err != nil || a.Failures != 1 ||
		a.UID == "" || a.NumStages != 1 || len(a.Members) != 1 || a.Members[0] != expected {
		t.Errorf("the successor's assignment is %+v, %v", a, err)
	}
	if _, err := workerapi.NewClient(m.Client).Report(t.Context(), "Shop-1", "b",
		report); api.StatusOf(err) != http.StatusNotFound {
		t.Errorf("the report of a replaced worker: %v", err)
	}
	m.Expect(http.StatusOK, `"phase":0,"report":null`, "GET", "/api/v1/jobs/Shop-1", "")
}
