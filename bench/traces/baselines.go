package main

import (
	"math"
	"slices"
)

// baseline is a known autoscaler, as published or given the backlog.
type baseline struct {
	name    string
	build   func(*parameterSpace) controller
	backlog bool
}

var baselines = []baseline{
	{"Mantis rules", mantisRules, false}, {"Mantis rules", mantisRules, true},
	{"Clutch RPS", clutchRPS, false}, {"Clutch RPS", clutchRPS, true},
	{"Nomad target-value", targetValue, false}, {"Nomad target-value", targetValue, true},
	{"Kubernetes HPA", hpa, false}, {"Kubernetes HPA", hpa, true},
	{"DS2", ds2, false}, {"DS2", ds2, true},
	{"Fixed count", fixedCount, false},
}

func ceil(v float64) int { return int(math.Ceil(v)) }

func fixedCount(k *parameterSpace) controller {
	return controller{
		period:  hour,
		window:  1,
		workers: k.integer("workers", minWorkers, maxWorkers),
		decide:  func(r *reading) int { return r.workers },
	}
}

// targetValue is Nomad Autoscaler's strategy. The last action's direction
// chooses the cooldown, which then blocks both directions.
func targetValue(k *parameterSpace) controller {
	c := controller{
		period:  k.delay("interval", 1, 120),
		window:  k.delay("intervals averaged", 1, 60),
		horizon: k.horizon(),
	}
	target, threshold := k.target("target"), k.log("threshold", 0.005, 0.9)
	afterUp, afterDown := k.delay("cooldown on scale-up", 0, 1800), k.delay("cooldown", 0, 1800)
	mostUp, mostDown := k.limit("max scale-up"), k.limit("max scale-down")
	until := 0
	c.decide = func(r *reading) int {
		n := r.workers
		if r.now < until {
			return n
		}
		factor := r.load() / target
		if math.Abs(factor-1) <= threshold {
			return n
		}
		to := clampWorkers(min(max(ceil(float64(n)*factor), n-mostDown), n+mostUp))
		if to > n {
			until = r.now + afterUp
		} else if to < n {
			until = r.now + afterDown
		}
		return to
	}
	return c
}

// ds2 divides the source's true rate, drops included, by what a worker can do.
// It acts on the largest or the median of several decisions, ignores minor
// changes, and waits out a warm-up. The target use is an addition in its favour.
func ds2(k *parameterSpace) controller {
	c := controller{period: k.delay("interval", 1, 600), window: 1, horizon: k.horizon()}
	use, minor := k.target("target use"), k.integer("ignored change", 0, 100)
	warmUp, activation, median := k.delay("warm-up", 0, 600), k.delay("activation", 1, 30), k.integer("median", 0, 1) == 1
	until, decisions := 0, make([]int, 0, activation)
	c.decide = func(r *reading) int {
		if r.now < until {
			return r.workers
		}
		if decisions = append(decisions, ceil(r.need()/use)); len(decisions) < activation {
			return r.workers
		}
		to := slices.Max(decisions)
		if median {
			slices.Sort(decisions)
			to = decisions[activation/2]
		}
		if to, decisions = clampWorkers(to), decisions[:0]; max(to-r.workers, r.workers-to) <= minor {
			return r.workers
		}
		until = r.now + warmUp
		return to
	}
	return c
}
