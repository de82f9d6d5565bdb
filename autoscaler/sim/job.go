package sim

import (
	"math"

	"github.com/mantid-io/mantid/api"
)

// Stage configures one stage of a simulated job.
type Stage struct {
	// Capacity is the events a second that a worker takes.
	Capacity float64
	// Selectivity is the events that leave for each that enters.
	Selectivity float64
	// Workers is the count at the start.
	Workers int
}

// SimulatedJob is a fluid model of a job, in steps of a second. Events wait in one queue at the source, and are
// processed at the rate of the slowest stage. A new worker is paid for while it starts, and a removed one stops at
// once.
type SimulatedJob struct {
	Stages []SimulatedStage
	// Arrived, Served and Shed are the events of the last step, and Queued those that wait.
	Arrived, Served, Shed, Queued float64
	Totals

	startupSeconds int
	queueSeconds   float64
}

// SimulatedStage is the current state of a stage.
type SimulatedStage struct {
	// Stage.Workers is the desired count, of which Ready have started.
	Stage
	Ready int
	// InputRatio is the stage's events for each that enters the job.
	InputRatio float64
	// Since is the second at which the last change completed or, if it has not, began.
	Since           int
	startingWorkers []workerBatch // oldest first
}

type workerBatch struct{ workers, readySecond int }

// Totals are sums over a run.
type Totals struct {
	Seconds int     `json:"seconds"`
	Events  float64 `json:"events"`
	Dropped float64 `json:"dropped"`
	// WorkerSeconds includes those spent on starting.
	WorkerSeconds float64 `json:"workerSeconds"`
	// Resizes is summed over the stages.
	Resizes int `json:"resizes"`
	// Waited is the seconds that all events together spent in the queue.
	Waited float64 `json:"waited"`
}

// NewSimulatedJob returns a job whose workers take startup seconds to start, and whose queue holds the events that its
// ready workers process in queueSeconds.
func NewSimulatedJob(stages []Stage, startup int, queueSeconds float64) *SimulatedJob {
	p, gain := &SimulatedJob{startupSeconds: startup, queueSeconds: queueSeconds}, 1.0
	for _, s := range stages {
		p.Stages = append(p.Stages, SimulatedStage{Stage: s, Ready: s.Workers, InputRatio: gain})
		gain *= s.Selectivity
	}
	return p
}

// Resize sets a stage's worker count. Workers that are still starting are removed first.
func (p *SimulatedJob) Resize(stage, workers int) {
	s := &p.Stages[stage]
	if workers == s.Workers {
		return
	}
	if workers > s.Workers {
		s.startingWorkers = append(s.startingWorkers, workerBatch{workers - s.Workers, p.Seconds + p.startupSeconds})
	}
	for surplus := s.Workers - workers; surplus > 0 && len(s.startingWorkers) > 0; {
		last := &s.startingWorkers[len(s.startingWorkers)-1]
		cancelled := min(surplus, last.workers)
		surplus, last.workers = surplus-cancelled, last.workers-cancelled
		if last.workers == 0 {
			s.startingWorkers = s.startingWorkers[:len(s.startingWorkers)-1]
		}
	}
	s.Workers, s.Ready, s.Since = workers, min(s.Ready, workers), p.Seconds
	p.Resizes++
}

// Step simulates one second. It uses comparisons in place of min, whose handling of NaN is slow: tuning takes billions
// of steps.
func (p *SimulatedJob) Step(arrived float64) {
	throughput := math.Inf(1)
	for i := range p.Stages {
		s := &p.Stages[i]
		for len(s.startingWorkers) > 0 && s.startingWorkers[0].readySecond <= p.Seconds {
			s.Ready, s.startingWorkers = s.Ready+s.startingWorkers[0].workers, s.startingWorkers[1:]
			if len(s.startingWorkers) == 0 {
				s.Since = p.Seconds
			}
		}
		if maximum := float64(s.Ready) * s.Capacity / s.InputRatio; maximum < throughput {
			throughput = maximum
		}
		p.WorkerSeconds += float64(s.Workers)
	}
	waiting := p.Queued + arrived
	p.Seconds, p.Events, p.Arrived = p.Seconds+1, p.Events+arrived, arrived
	if waiting <= throughput {
		p.Served, p.Queued, p.Shed = waiting, 0, 0
		return
	}
	p.Served, p.Queued, p.Shed = throughput, waiting-throughput, 0
	if queueCapacity := p.queueSeconds * throughput; p.Queued > queueCapacity {
		p.Queued, p.Shed = queueCapacity, p.Queued-queueCapacity
	}
	p.Dropped, p.Waited = p.Dropped+p.Shed, p.Waited+p.Queued
}

// computeRequiredWorkers returns the workers that the last second's arrivals would keep busy in a stage.
func (p *SimulatedJob) computeRequiredWorkers(stage int) float64 {
	return p.Arrived * p.Stages[stage].InputRatio / p.Stages[stage].Capacity
}

func (p *SimulatedJob) computeBusyFraction(stage int) float64 {
	s := &p.Stages[stage]
	return p.Served * s.InputRatio / (float64(s.Ready) * s.Capacity)
}

// fillSignals sets the signals that a stage's workers would report. CPU use equals busy time.
func (p *SimulatedJob) fillSignals(stage int, to *api.Signals) {
	s := &p.Stages[stage]
	to.Working = s.Ready
	to.Reporting = s.Ready
	to.In = p.Served * s.InputRatio
	to.Busy = p.computeBusyFraction(stage)
	to.Blocked = 0
	for later := stage + 1; later < len(p.Stages); later++ {
		if p.computeBusyFraction(later) > 0.999 {
			to.Blocked = 1 - to.Busy
		}
	}
	to.Arrived, to.Out, to.Idle, to.CPUPct = to.In, to.In*s.Selectivity, 1-to.Busy-to.Blocked, 100*to.Busy
	to.Effort = to.In / s.Capacity
	if stage == 0 {
		to.Arrived = p.Arrived
		to.Shed = p.Shed
		to.Dropped = p.Shed
		to.Queued = p.Queued
		to.WorstLag = p.Queued / float64(s.Ready)
		to.Kafka = true // the queue is reported as consumer lag
	}
}
