package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"sync"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/master"
	"github.com/mantid-io/mantid/master/artifacts"
	"github.com/mantid-io/mantid/raftstore"
)

// simulatedVariable makes this program a master on a simulated scheduler, with its state in the directory that it
// names.
const simulatedVariable = "MANTID_BENCH_MASTER"

// runSimulatedMaster prints its address, and serves until it is killed.
func runSimulatedMaster(dir string) {
	l, log := must(auth.Config{}.Listen("127.0.0.1:0")), slog.New(
		slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	fmt.Println(l.Addr())
	check(master.Serve(context.Background(), l, master.Config{
		Scheduler:    newSimulatedScheduler(filepath.Join(dir, "scheduler")),
		Log:          log,
		CheckBuiltin: func(string, []api.Pair, int) ([]string, error) { return nil, nil },
		Store:        must(raftstore.Open(raftstore.Config{NodeID: "m1", HTTPAddr: l.Addr().String(), Dir: dir, Log: log})),
		Artifacts: must(
			artifacts.Open(artifacts.Config{Dir: filepath.Join(dir, "artifacts"), Binary: must(os.Executable()), InPlace: true})),
	}))
}

// simulatedScheduler places everything at once, and runs nothing. Its journal lets it outlive a master, as Nomad does.
type simulatedScheduler struct {
	master.Scheduler
	changed chan string
	mu      sync.Mutex
	jobs    map[string]scheduler.ObservedJob
	journal *json.Encoder
}

type placement struct {
	ID, UID string
	Count   int
}

func allocID(jobID string, index int) string { return fmt.Sprintf("%024s-%011d", jobID, index) }

func newSimulatedScheduler(path string) *simulatedScheduler {
	f := must(os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600))
	s := &simulatedScheduler{
		jobs:    map[string]scheduler.ObservedJob{},
		changed: make(chan string, 1<<16),
		journal: json.NewEncoder(f),
	}
	for entries := json.NewDecoder(f); entries.More(); {
		var p placement
		check(entries.Decode(&p))
		s.place(p)
	}
	return s
}

func (s *simulatedScheduler) place(p placement) {
	job := scheduler.ObservedJob{
		UID:         p.UID,
		Revision:    s.jobs[p.ID].Revision + 1,
		Counts:      map[int]int{1: p.Count},
		Allocations: map[string]scheduler.AllocationState{},
	}
	for index := range p.Count {
		job.Allocations[allocID(p.ID, index)] = scheduler.AllocationRunning
	}
	s.jobs[p.ID] = job
}

func (s *simulatedScheduler) write(id, uid string, count int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if uid == "" {
		uid = s.jobs[id].UID
	}
	s.place(placement{id, uid, count})
	s.changed <- id
	return s.journal.Encode(placement{id, uid, count})
}

func (s *simulatedScheduler) Launch(_ context.Context, spec scheduler.JobSpec, _ uint64) error {
	return s.write(spec.ID, spec.UID, spec.Stages[1].Count)
}

func (s *simulatedScheduler) Scale(_ context.Context, r scheduler.Resize) error {
	return s.write(r.JobID, "", r.Count)
}

func (s *simulatedScheduler) Adopt(context.Context, string) error { return nil }

func (s *simulatedScheduler) Observe(context.Context) (map[string]scheduler.ObservedJob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.jobs), nil
}

func (s *simulatedScheduler) ObserveJob(_ context.Context, id string) (scheduler.ObservedJob, bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	job, exists := s.jobs[id]
	return job, exists, nil
}

func (s *simulatedScheduler) Watch(ctx context.Context, changed func(string)) {
	for {
		select {
		case id := <-s.changed:
			changed(id)
		case <-ctx.Done():
			return
		}
	}
}

func (s *simulatedScheduler) Capacity(context.Context) (api.Capacity, error) {
	return api.Capacity{Unknown: "The scheduler is simulated."}, nil
}
