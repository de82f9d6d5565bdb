//go:build integration

package daemon_test

import (
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/cmd/mantid/internal/local"
	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/master"
	"github.com/mantid-io/mantid/master/artifacts"
	"github.com/mantid-io/mantid/nomad"
)

// Both schedulers run real workers, which find no master and so only wait.
func TestScheduler_MeetsContract(t *testing.T) {
	t.Parallel()
	binary := testcluster.Binary(t)
	store, err := artifacts.Open(artifacts.Config{Dir: t.TempDir(), Binary: binary, InPlace: true})
	testcluster.Must(t, err)
	spec := scheduler.JobSpec{
		ID:       "Shop-1",
		Cluster:  "Shop",
		UID:      "first",
		Artifact: api.ArtifactRef{SHA256: store.Builtin()},
		Stages: map[int]scheduler.StageSpec{
			1: {Count: 2, Machine: api.Machine{CPUCores: 0.1, MemoryMB: 128, NetworkMbps: 1}},
			2: {Count: 1, Machine: api.Machine{CPUCores: 0.1, MemoryMB: 128, NetworkMbps: 1}},
		},
	}

	t.Run("local", func(t *testing.T) {
		env := []string{"MANTID_ADDR=" + testcluster.FreeAddr(t)}
		s := local.New(local.Config{Install: store.Install, Env: env, Stderr: io.Discard})
		defer s.Close()
		checkSchedulerContract(t, s, spec)
	})
	t.Run("nomad", func(t *testing.T) {
		files := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			http.ServeFile(w, r, binary)
		}))
		defer files.Close()
		agent := testcluster.StartNomad(t, testcluster.StartConsul(t), 0)
		open := func(installation string) *nomad.Scheduler {
			s, err := nomad.New(nomad.Config{Addr: agent.Addr, Installation: installation, ArtifactURL: files.URL})
			testcluster.Must(t, err)
			t.Cleanup(s.Close)
			return s
		}
		checkSchedulerContract(t, open("blue"), spec)

		green := open("green")
		if jobs, err := green.Observe(t.Context()); err != nil || len(jobs) > 0 {
			t.Errorf("another installation sees %v, %v", jobs, err)
		}
		checkNodeRequirements(t, agent, spec)
		checkLogConnections(t, open("logs"), spec)
		damaged := spec
		damaged.Artifact.SHA256 = spec.Artifact.SHA256[32:] + spec.Artifact.SHA256[:32]
		testcluster.Must(t, green.Launch(t.Context(), damaged, 0))
		testcluster.WaitUntil(t, "the failed download to show", func() error {
			jobs, err := green.Observe(t.Context())
			problem := jobs[spec.ID].Problems[1]
			return cmp.Or(err,
				testcluster.Expect(strings.Contains(problem, "Failed Artifact Download"), "the problem is %q", problem))
		})
	})
}

func checkSchedulerContract(t *testing.T, s master.Scheduler, spec scheduler.JobSpec) {
	ctx, cancel := context.WithCancel(t.Context())
	changed := make(chan struct{}, 1)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()
	watcher.Go(func() {
		s.Watch(ctx, func(string) {
			select {
			case changed <- struct{}{}:
			default:
			}
		})
	})
	observe := func() scheduler.ObservedJob {
		t.Helper()
		jobs, err := s.Observe(ctx)
		testcluster.Must(t, err)
		return jobs[spec.ID]
	}
	// running looks again only when Watch says so, until n allocations run and no other is live.
	running := func(n int) []string {
		t.Helper()
		for timeout := time.After(testcluster.WaitTimeout); ; {
			job := observe()
			maps.DeleteFunc(job.Allocations, func(_ string, state scheduler.AllocationState) bool {
				return state == scheduler.AllocationEnded
			})
			if slices.Equal(slices.Collect(maps.Values(job.Allocations)),
				slices.Repeat([]scheduler.AllocationState{scheduler.AllocationRunning}, n)) {
				return slices.Sorted(maps.Keys(job.Allocations))
			}
			select {
			case <-changed:
			case <-timeout:
				t.Fatalf("expected %d running, have %+v", n, job)
			}
		}
	}
	getPID := func(alloc string) (pid int) {
		t.Helper()
		testcluster.WaitUntil(t, "a process", func() error {
			pids := testcluster.PIDsWithEnv(workerapi.EnvAllocID + "=" + alloc)
			pid = cmp.Or(pids...)
			return testcluster.Expect(len(pids) == 1, "found %v", pids)
		})
		return pid
	}

	testcluster.Must(t, s.Stop(ctx, spec.ID)) // unknown, and no error
	testcluster.Must(t, s.Launch(ctx, spec, 0))
	launched := observe()
	if launched.UID != spec.UID || launched.Stopped || !maps.Equal(launched.Counts, map[int]int{1: 2, 2: 1}) {
		t.Fatalf("right after Launch, Observe gives %+v", launched)
	}
	if s.Launch(ctx, spec, 0) == nil {
		t.Error("a job was created twice")
	}
	first := running(3)
	pid := getPID(first[0])

	testcluster.Must(t, s.Adopt(ctx, spec.ID))
	testcluster.Must(t, s.Scale(ctx, scheduler.Resize{JobID: spec.ID, Stage: 1, Count: 3, Revision: launched.Revision}))
	if s.Scale(ctx, scheduler.Resize{JobID: spec.ID, Stage: 1, Count: 1, Revision: launched.Revision}) == nil {
		t.Error("a scale from an old revision was accepted")
	}
	running(4)
	testcluster.Must(t, s.Scale(ctx, scheduler.Resize{JobID: spec.ID, Stage: 1, Count: 2, Revision: observe().Revision}))
	if kept := running(3); !slices.Equal(kept, first) || getPID(first[0]) != pid {
		t.Errorf("adopting and scaling turned %v into %v", first, kept)
	}

	for range 2 {
		testcluster.Must(t, s.Replace(ctx, spec.ID, first[1]))
	}
	testcluster.WaitUntil(t, "the one allocation to be replaced", func() error {
		now := running(3)
		return testcluster.Expect(slices.Contains(now, first[0]) && !slices.Contains(now, first[1]) &&
			slices.Contains(now, first[2]), "%v became %v", first, now)
	})

	testcluster.Must(t, syscall.Kill(pid, syscall.SIGKILL))
	testcluster.WaitUntil(t, "the killed worker to be replaced", func() error {
		var pids []int
		for _, alloc := range running(3) {
			pids = append(pids, testcluster.PIDsWithEnv(workerapi.EnvAllocID+"="+alloc)...)
		}
		return testcluster.Expect(len(pids) == 3 && !slices.Contains(pids, pid), "the processes are %v", pids)
	})

	for range 2 {
		testcluster.Must(t, s.Stop(ctx, spec.ID))
	}
	running(0)
	stopped := observe()
	if !stopped.Stopped {
		t.Fatalf("after Stop, Observe gives %+v", stopped)
	}
	testcluster.Must(t, s.Launch(ctx, spec, stopped.Revision))
	running(3)
	testcluster.Must(t, s.Stop(ctx, spec.ID))
}
