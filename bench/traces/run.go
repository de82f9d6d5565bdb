package main

import (
	"context"
	"slices"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/autoscaler/sim"
)

const (
	// dropPrice is what a dropped event costs, against the time that it takes to serve one.
	dropPrice = 20
	dropFloor = 0.0001
)

// outcome is what one run came to.
type outcome struct {
	sim.Totals
	Served float64
	// Busiest is the most resizes in any 3,600 seconds.
	Busiest  int
	Settings string
}

func (o outcome) cost() float64 {
	return (o.WorkerSeconds*capacity - o.Served + dropPrice*o.Dropped) / o.Events
}
func (o outcome) drops() float64       { return max(o.Dropped/o.Events, dropFloor) }
func (o outcome) workerHours() float64 { return o.WorkerSeconds / hour }
func (o outcome) resizeRate() float64  { return float64(o.Resizes) * hour / float64(o.Seconds) }
func (o outcome) delay() float64       { return o.Waited / o.Served }

// computeOutcome takes the seconds at which the plant was resized.
func computeOutcome(p *sim.SimulatedJob, resized []int) outcome {
	o, first := outcome{Totals: p.Totals, Served: p.Events - p.Dropped - p.Queued}, 0
	for i, at := range resized {
		for resized[first] <= at-hour {
			first++
		}
		o.Busiest = max(o.Busiest, i-first+1)
	}
	return o
}

func stages(workers int) []sim.Stage {
	return []sim.Stage{{Capacity: capacity, Selectivity: 1, Workers: workers}}
}

// runAuto runs the master's decision code under a policy that has only min and max.
func runAuto(w *workload) outcome {
	var plant *sim.SimulatedJob
	var resized []int
	sim.Run(context.Background(), sim.Config{
		Stages: stages(w.workers), StartupSeconds: w.startup, QueueSeconds: queueSeconds,
		Policies: []*api.ScalingPolicy{(&api.ScalingPolicy{Min: minWorkers, Max: maxWorkers}).Normalized(1)},
		Watch: func(p *sim.SimulatedJob, decisions []api.ScalingDecision) {
			if plant = p; len(decisions) > 0 && decisions[0].Outcome == api.OutcomeScaled {
				resized = append(resized, p.Seconds)
			}
		},
	}, slices.Values(w.arrivals))
	return computeOutcome(plant, resized)
}

// controller is a baseline with its settings chosen.
type controller struct {
	// It is asked every period seconds, and its rates are means over the last window periods.
	period, window int
	// horizon, unless 0, gives it the backlog, as work to be done in so many seconds.
	horizon float64
	// workers, unless 0, is the count to start with.
	workers int
	decide  func(*reading) int
}

// reading is what a baseline can measure, with no delay and no error.
type reading struct {
	now, workers, ready int
	// These are sums over the window, but for queued.
	seconds, arrived, dropped, served, readySeconds, queued float64
	horizon                                                 float64
}

// busy is the workers' CPU use, from 0 to 1.
func (r *reading) busy() float64 { return r.served / (r.readySeconds * capacity) }

// need is the workers that the arrivals, and the backlog if it is given, would keep busy.
func (r *reading) need() float64 {
	if r.horizon == 0 {
		return r.arrived / (r.seconds * capacity)
	}
	return (r.arrived/r.seconds + r.queued/r.horizon) / capacity
}

// load is CPU use or, given the backlog, the need for each worker, which can exceed 1.
func (r *reading) load() float64 {
	if r.horizon == 0 {
		return r.busy()
	}
	return r.need() / float64(r.workers)
}

func (r *reading) dropPct() float64 {
	if r.dropped == 0 {
		return 0
	}
	return 100 * r.dropped / (r.dropped + r.served)
}

func clampWorkers(n int) int { return min(max(n, minWorkers), maxWorkers) }

// runBaseline gives up, and reports false, once c has resized more often than the whole run allows.
func runBaseline(w *workload, c controller) (outcome, bool) {
	if c.workers == 0 {
		c.workers = w.workers
	}
	type counters struct{ seconds, arrived, dropped, queued, ready float64 }
	var (
		p                    = sim.NewSimulatedJob(stages(c.workers), w.startup, queueSeconds)
		stage                = &p.Stages[0]
		past                 = make([]counters, c.window)
		r                    = reading{horizon: c.horizon}
		resized              []int
		readySeconds, oldest int
	)
	for period := range slices.Chunk(w.arrivals, c.period) {
		for _, arrived := range period {
			p.Step(arrived)
			readySeconds += stage.Ready
		}
		then := &past[oldest]
		if oldest++; oldest == c.window {
			oldest = 0
		}
		r.now, r.workers, r.ready, r.queued = p.Seconds, stage.Workers, stage.Ready, p.Queued
		r.seconds, r.readySeconds = float64(p.Seconds)-then.seconds, float64(readySeconds)-then.ready
		r.arrived, r.dropped = p.Events-then.arrived, p.Dropped-then.dropped
		r.served = r.arrived - r.dropped - (p.Queued - then.queued)
		then.seconds, then.arrived, then.dropped, then.queued, then.ready = float64(
			p.Seconds), p.Events, p.Dropped, p.Queued, float64(
			readySeconds,
		)
		if to := clampWorkers(c.decide(&r)); to != stage.Workers {
			p.Resize(0, to)
			if resized = append(resized, p.Seconds); len(resized) > w.allowedResizes() {
				return outcome{}, false
			}
		}
	}
	return computeOutcome(p, resized), true
}
