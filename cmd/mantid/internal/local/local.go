// Package local runs workers as child processes, for `mantid dev`. It reserves
// and limits nothing. Its workers exit with this process, even after a kill -9.
package local

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/scheduler"
)

// maxWorkers keeps a mistyped count from exhausting a laptop.
const maxWorkers = 64

var noCapacityMessage = fmt.Sprintf("`mantid dev` runs at most %d workers; the rest start once there is room",
	maxWorkers)

// Config says how to start a worker.
type Config struct {
	// Builtin is the command that runs a built-in job, whatever binary it is pinned to.
	Builtin []string
	// Install returns the program of any other job, and its working directory or "".
	Install func(api.ArtifactRef) (program, dir string, err error)
	// Credential returns a job's [workerapi.EnvCredential]. If it is nil, jobs get no credential.
	Credential func(jobID string) (string, error)
	// Env is added to this process's environment.
	Env []string
	// Stderr receives the workers' standard output and standard error. It must be safe for concurrent use.
	Stderr io.Writer
}

// Scheduler is the master's scheduler for one machine. The master's Scheduler interface documents its methods.
type Scheduler struct {
	cfg       Config
	semaphore chan struct{} // holds a token for each process
	notify    chan struct{}
	wg        sync.WaitGroup

	mu          sync.Mutex
	jobs        map[string]*job
	revision    uint64
	changedJobs map[string]bool // by id, since the last call of Watch's callback
}

type job struct {
	scheduler.ObservedJob
	spec       scheduler.JobSpec
	credential string
	slots      map[int][]*slot         // by stage, then index
	logs       map[[2]int]*processLogs // by stage and index, through restarts
}

// New returns a scheduler that runs nothing yet.
func New(cfg Config) *Scheduler {
	return &Scheduler{
		cfg: cfg, semaphore: make(chan struct{}, maxWorkers), notify: make(chan struct{}, 1), changedJobs: map[string]bool{},
		jobs: map[string]*job{},
	}
}

// Close stops every worker and waits for it. Nothing else may be called after.
func (s *Scheduler) Close() {
	s.update("", func() {
		for _, j := range s.jobs {
			s.stopJob(j)
		}
	})
	s.wg.Wait()
}

// update runs change under the lock, and notifies Watch that the job has changed.
func (s *Scheduler) update(jobID string, change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.changedJobs[jobID] = true
	select {
	case s.notify <- struct{}{}:
	default:
	}
}

// Observe returns the jobs launched since the scheduler was made.
func (s *Scheduler) Observe(context.Context) (map[string]scheduler.ObservedJob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	jobs := map[string]scheduler.ObservedJob{}
	for id, j := range s.jobs {
		jobs[id] = j.observe()
	}
	return jobs, nil
}

// ObserveJob is Observe for one job.
func (s *Scheduler) ObserveJob(_ context.Context, jobID string) (scheduler.ObservedJob, bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if j := s.jobs[jobID]; j != nil {
		return j.observe(), true, nil
	}
	return scheduler.ObservedJob{}, false, nil
}

func (j *job) observe() scheduler.ObservedJob {
	observed := j.ObservedJob
	observed.Counts, observed.Problems, observed.Allocations = map[int]int{}, map[int]string{}, maps.Clone(j.Allocations)
	for stage, slots := range j.slots {
		observed.Counts[stage] = len(slots)
		for _, slot := range slots {
			observed.Crashes = append(observed.Crashes, slot.crashes...)
			if slot.problem != "" {
				observed.Problems[stage] = slot.problem
			}
		}
	}
	return observed
}

// Watch serves one watcher at a time.
func (s *Scheduler) Watch(ctx context.Context, changed func(jobID string)) {
	for {
		select {
		case <-s.notify:
		case <-ctx.Done():
			return
		}
		s.mu.Lock()
		ids := s.changedJobs
		s.changedJobs = map[string]bool{}
		s.mu.Unlock()
		for id := range ids {
			changed(id)
		}
	}
}

// Capacity reports an unknown capacity, since no resources are reserved.
func (s *Scheduler) Capacity(context.Context) (api.Capacity, error) {
	return api.Capacity{
		Unknown: fmt.Sprintf("This is mantid dev, which reserves nothing, and runs up to %d workers.", maxWorkers),
	}, nil
}

// Plan checks the process count, and ignores placement constraints.
func (s *Scheduler) Plan(_ context.Context, spec scheduler.JobSpec) (api.Placement, error) {
	p, free := api.Placement{Problems: map[int]string{}}, maxWorkers-len(s.semaphore)
	for stage := 1; stage <= len(spec.Stages); stage++ {
		free -= spec.Stages[stage].Count
		if free < 0 {
			p.Problems[stage] = noCapacityMessage
		}
	}
	return p, nil
}

// Launch starts a job's processes.
func (s *Scheduler) Launch(_ context.Context, spec scheduler.JobSpec, revision uint64) (err error) {
	var credential string
	if s.cfg.Credential != nil {
		if credential, err = s.cfg.Credential(spec.ID); err != nil {
			return err
		}
	}
	s.update(spec.ID, func() {
		j := s.jobs[spec.ID]
		if j == nil {
			j = &job{
				logs:        map[[2]int]*processLogs{},
				slots:       map[int][]*slot{},
				Allocations: map[string]scheduler.AllocationState{},
			}
		}
		if j.Revision != revision {
			err = fmt.Errorf("launch job %s: it has changed since revision %d", spec.ID, revision)
			return
		}
		s.jobs[spec.ID], j.spec, j.credential, j.UID, j.Stopped = j, spec, credential, spec.UID, false
		for stage, desired := range spec.Stages {
			s.resizeStage(j, stage, desired.Count)
		}
	})
	return err
}

// Adopt does nothing, since workers fetch no binary.
func (s *Scheduler) Adopt(context.Context, string) error { return nil }

// Scale starts or stops a stage's highest indexes.
func (s *Scheduler) Scale(_ context.Context, r scheduler.Resize) (err error) {
	s.update(r.JobID, func() {
		if j := s.jobs[r.JobID]; j == nil || j.Revision != r.Revision {
			err = fmt.Errorf("scale job %s: it has changed since revision %d", r.JobID, r.Revision)
		} else {
			s.resizeStage(j, r.Stage, r.Count)
		}
	})
	return err
}

// Replace asks one process to exit. Its slot then starts another.
func (s *Scheduler) Replace(_ context.Context, jobID, allocID string) error {
	s.update(jobID, func() {
		j := s.jobs[jobID]
		if j == nil {
			return
		}
		for _, slot := range slices.Concat(slices.Collect(maps.Values(j.slots))...) {
			if slot.allocID == allocID {
				j.Allocations[allocID] = scheduler.AllocationStopping
				slot.interrupt()
			}
		}
	})
	return nil
}

// Stop asks a job's processes to exit.
func (s *Scheduler) Stop(_ context.Context, jobID string) error {
	s.update(jobID, func() {
		if j := s.jobs[jobID]; j != nil {
			s.stopJob(j)
		}
	})
	return nil
}

// Purge is Stop, and forgets the job.
func (s *Scheduler) Purge(ctx context.Context, jobID string) error {
	defer s.update(jobID, func() { delete(s.jobs, jobID) })
	return s.Stop(ctx, jobID)
}

func (s *Scheduler) stopJob(j *job) {
	j.Stopped = true
	for stage := range j.slots {
		s.resizeStage(j, stage, 0)
	}
}

func (s *Scheduler) resizeStage(j *job, stage, count int) {
	s.revision++
	j.Revision = s.revision
	slots := j.slots[stage]
	for index := len(slots); index < count; index++ {
		ctx, cancel := context.WithCancel(context.Background())
		added := &slot{
			Scheduler: s, job: j, spec: j.spec, credential: j.credential, stage: stage, index: index, cancel: cancel,
		}
		added.logs = cmp.Or(j.logs[[2]int{stage, index}], new(processLogs))
		slots, j.logs[[2]int{stage, index}] = append(slots, added), added.logs
		s.wg.Go(func() { added.supervise(ctx) })
	}
	for _, removed := range slots[count:] {
		removed.cancel()
		if removed.allocID != "" {
			j.Allocations[removed.allocID] = scheduler.AllocationStopping
		}
	}
	j.slots[stage] = slots[:count]
}
