// Package enginesim runs the workers of a job on the real engine, in one thread, with a virtual clock, an in-memory
// network and a model of the masters. One seed decides every delay and the order of every step, so a run repeats
// exactly if the job's own code is deterministic. That code must block only through its [Worker].
package enginesim

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// Config describes a simulated job.
type Config struct {
	Seed       uint64
	StageCount int
	// Build returns the pipeline of one worker, for each generation.
	Build func(*Worker, workerapi.Assignment) (*engine.Pipeline, error)
	// MaxDelay bounds the delay of a message. With 0, every message takes 1 ms.
	MaxDelay time.Duration
	// MaxStall bounds the time for which a goroutine is sometimes descheduled, as on a loaded machine.
	MaxStall time.Duration
}

// Cluster is one simulated job. Its methods are for the test's goroutine, and take effect while it runs.
type Cluster struct {
	cfg       Config
	scheduler *scheduler
	checksum  uint32

	// The masters' state.
	masters      *process
	workers      []*Worker // by number, from 1
	epoch        uint64
	failureCount uint64
	lostSince    int64
}

// NewCluster returns a job with no worker.
func NewCluster(cfg Config) *Cluster {
	s := &scheduler{random: rand.New(rand.NewPCG(cfg.Seed, 0)), maxStall: cfg.MaxStall}
	return &Cluster{cfg: cfg, scheduler: s, masters: &process{scheduler: s}}
}

// Random returns the simulation's source of randomness.
func (c *Cluster) Random() *rand.Rand { return c.scheduler.random }

// Now returns the virtual time.
func (c *Cluster) Now() time.Time { return c.masters.Now() }

// Checksum covers the bytes and the arrival time of every message between workers so far.
func (c *Cluster) Checksum() uint32 { return c.checksum }

func (c *Cluster) recordDelivery(frames []byte) {
	arrivalTime := binary.AppendVarint(nil, int64(c.scheduler.elapsed))
	c.checksum = crc32.Update(crc32.Update(c.checksum, crc32.IEEETable, arrivalTime), crc32.IEEETable, frames)
}

// drawDelay returns the delay of one message. Most are short, so that the long ones are overtaken.
func (c *Cluster) drawDelay() time.Duration {
	switch {
	case c.cfg.MaxDelay == 0:
		return time.Millisecond
	case c.Random().IntN(8) == 0:
		return c.masters.RandomDuration(c.cfg.MaxDelay)
	}
	return c.masters.RandomDuration(2 * time.Millisecond)
}

// Run simulates duration.
func (c *Cluster) Run(duration time.Duration) {
	deadline := c.scheduler.elapsed + duration
	for c.scheduler.step(deadline) {
		continue
	}
}

// RunUntil simulates until condition is true, and returns false if that takes over a virtual minute.
func (c *Cluster) RunUntil(condition func() bool) bool {
	const timeout, pollInterval = time.Minute, 10 * time.Millisecond
	for startTime := c.Now(); !condition(); c.Run(pollInterval) {
		if c.Now().Sub(startTime) > timeout {
			return false
		}
	}
	return true
}

// Stop ends every worker. It fails if a goroutine outlives them.
func (c *Cluster) Stop() error {
	for _, w := range c.workers {
		w.Crash()
	}
	if !c.RunUntil(func() bool { return c.scheduler.liveCount == 0 }) {
		return fmt.Errorf("%d goroutines are blocked after every worker has stopped", c.scheduler.liveCount)
	}
	return nil
}

// Workers returns every worker that has been added, by number.
func (c *Cluster) Workers() []*Worker { return c.workers }

// ListActive returns the workers of stage that have neither exited nor begun to drain.
func (c *Cluster) ListActive(stage int) []*Worker {
	return slices.DeleteFunc(slices.Clone(c.workers), func(w *Worker) bool {
		return w.Stage != stage || w.HasExited || w.isDraining
	})
}

// IsSteady reports whether every worker has either started or left the job.
func (c *Cluster) IsSteady() bool {
	return !slices.ContainsFunc(c.workers, func(w *Worker) bool {
		return w.isMember && (w.HasExited || w.isDraining || w.recordedPhase != api.PhaseStarted)
	})
}

// ResizeRandomly adds a worker to stage, or drains any of its workers, even one that is still joining. It keeps between
// one started worker and maxWorkerCount.
func (c *Cluster) ResizeRandomly(stage, maxWorkerCount int) {
	active := c.ListActive(stage)
	if len(active) == 0 || len(active) < maxWorkerCount && c.Random().IntN(len(active)+1) < 2 {
		c.AddWorker(stage)
		return
	}
	candidate := active[c.Random().IntN(len(active))]
	if slices.ContainsFunc(active, func(w *Worker) bool { return w != candidate && w.recordedPhase == api.PhaseStarted }) {
		candidate.Drain()
	}
}

func (c *Cluster) findFreeIndex(stage int) (index int) {
	hasIndex := func(w *Worker) bool { return w.isMember && w.Stage == stage && w.Index == index }
	for slices.ContainsFunc(c.workers, hasIndex) {
		index++
	}
	return index
}

// beginEpoch publishes a change of the masters' state.
func (c *Cluster) beginEpoch() {
	c.epoch++
	if c.hasEveryStage() && c.IsSteady() {
		c.lostSince = 0
	}
	for _, w := range c.workers {
		if !w.HasExited {
			w.requestAssignment()
		}
	}
}

// findMinAckedWatermark returns the minimum over the members that report one, or 0.
func (c *Cluster) findMinAckedWatermark() (minimum int64) {
	for _, w := range c.workers {
		if acked := w.Report().AckedWatermark; w.isMember && acked > 0 && (minimum == 0 || acked < minimum) {
			minimum = acked
		}
	}
	return minimum
}

func (c *Cluster) hasEveryStage() bool {
	for stage := 1; stage <= c.cfg.StageCount; stage++ {
		if len(c.ListActive(stage)) == 0 {
			return false
		}
	}
	return true
}

func (c *Cluster) buildAssignment(self *Worker) workerapi.Assignment {
	assignment := workerapi.Assignment{
		Epoch: c.epoch, Cluster: "Sim", JobID: "Sim-1", NumStages: c.cfg.StageCount,
		Stage: self.Stage, Index: self.Index, Number: self.Number, Failures: c.failureCount, LostSince: c.lostSince,
	}
	for _, w := range c.workers {
		if w.isMember {
			assignment.Members = append(assignment.Members, workerapi.Member{
				Stage: w.Stage, Index: w.Index, Number: w.Number, Addr: fmt.Sprint(w.Number), Phase: w.recordedPhase,
			})
		}
	}
	slices.SortFunc(assignment.Members, func(a, b workerapi.Member) int {
		return cmp.Or(a.Stage-b.Stage, a.Index-b.Index)
	})
	return assignment
}
