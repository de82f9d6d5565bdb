package main

import "math"

// result is how every controller did on one workload.
type result struct {
	*workload
	auto outcome
	// fronts has one for each of the baselines, cheapest first.
	fronts [][]outcome
}

// cheapest returns the best baseline's cost. Those that are given the backlog
// may also ignore it, so the published ones always compete.
func (r result) cheapest(backlog bool) float64 {
	cost := math.Inf(1)
	for i, front := range r.fronts {
		if len(front) > 0 && (backlog || !baselines[i].backlog) {
			cost = min(cost, front[0].cost())
		}
	}
	return cost
}

// fewestDrops returns the least share that any trial dropped with no more
// worker time than Auto took, or 1 if all took more.
func (r result) fewestDrops() float64 {
	drops := 1.0
	for _, front := range r.fronts {
		for _, o := range front {
			if o.WorkerSeconds <= r.auto.WorkerSeconds {
				drops = min(drops, o.drops())
			}
		}
	}
	return drops
}

func (r result) dropRatio() float64      { return r.auto.drops() / r.fewestDrops() }
func (r result) publishedRatio() float64 { return r.auto.cost() / r.cheapest(false) }
func (r result) backlogRatio() float64   { return r.auto.cost() / r.cheapest(true) }
func (r result) resizeRate() float64     { return r.auto.resizeRate() }

// target is a figure that must be at most a limit.
type target struct {
	name            string
	limit, measured float64
}

func targets(results []result) []target {
	return []target{
		{
			"Ramps: drops at no more worker-hours, baselines given the backlog",
			0.3,
			geometricMean(results, ramps, result.dropRatio),
		},
		{"Ramps: cost, baselines as published", 0.65, geometricMean(results, ramps, result.publishedRatio)},
		{"Ramps: cost, baselines given the backlog", 0.95, geometricMean(results, ramps, result.backlogRatio)},
		{"Steps: cost, baselines as published", 0.95, geometricMean(results, steps, result.publishedRatio)},
		{"Cost on any one trace, baselines as published", 1.3, worst(results, result.publishedRatio)},
		{"Auto's resizes an hour on any one trace", resizesPerHour, worst(results, result.resizeRate)},
	}
}

func geometricMean(results []result, s shape, figure func(result) float64) float64 {
	var sum, n float64
	for _, r := range results {
		if r.shape == s {
			sum, n = sum+math.Log(figure(r)), n+1
		}
	}
	return math.Exp(sum / n)
}

func worst(results []result, figure func(result) float64) (maximum float64) {
	for _, r := range results {
		maximum = max(maximum, figure(r))
	}
	return maximum
}
