package autoscaler

import (
	"context"
	"fmt"
	"math"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/plugins"
)

// docs/autoscaling-benchmark.md gives the reason for each of Auto's constants.
const (
	// queueSeconds is the part of the source's queue, of about 2 s, that Auto relies on.
	queueSeconds = 1.8
	// backlogDrainSeconds is the time in which a backlog is to be processed.
	backlogDrainSeconds = 60.0
	// rampStepSeconds is how long one scale-up should suffice while demand ramps up.
	rampStepSeconds = 15.0
	// minSurplusSeconds is how long workers must be surplus before a scale-down.
	minSurplusSeconds = 10.0
	// Each resize raises the cost of the next by resizeCostStep. The cost decays at the rate at which resizesPerHour
	// would raise it.
	resizesPerHour = 28.5
	resizeCostStep = 0.1
	// These are the weights of the three terms of the headroom.
	noiseWeight    = 4.0
	stdErrorWeight = 0.4
	growthWeight   = 0.25
	// shortageThreshold is the fraction by which demand must exceed capacity for a scale-up not to wait for the queue.
	shortageThreshold = 0.1
)

const (
	// maxSampleSeconds is the longest interval that one observation represents.
	maxSampleSeconds      = 3
	maxRecommendedWorkers = 100_000
)

// autoStrategy is the default strategy, Auto. It scales up when the source's queue is about to overflow, and scales
// down once surplus workers have cost more than a resize.
type autoStrategy struct {
	trend  trendFilter
	bursts burstDetector
	// lastTime, in Unix milliseconds, and workerCount are those of the last observation.
	lastTime    int64
	workerCount int
	// resizeCost is the cost assigned to a resize, and surplusCost what surplus workers have cost, in worker-seconds.
	resizeCost, surplusCost float64
	// surplusSeconds and shortageSeconds are how long the stage has been continuously too large, or too small.
	surplusSeconds, shortageSeconds float64
	// scaleUpTime is when the stage was last scaled up, and scaleUpDemand the demand at that time.
	scaleUpTime   int64
	scaleUpDemand float64
}

// forecast is the expected demand. Rates are in events per second.
type forecast struct {
	level, slope float64
	// reserve is the rate to keep capacity for, whatever the level.
	reserve float64
	// leadSeconds is the time until a worker that is requested now has been working for one second.
	leadSeconds float64
	isBursty    bool
}

func (a *autoStrategy) Decide(_ context.Context, o *api.Observation) (plugins.Wish, error) {
	elapsedSeconds := min(max(float64(o.Time-a.lastTime)/1000, 0.001), maxSampleSeconds)
	a.lastTime = o.Time
	a.updateResizeCost(o, elapsedSeconds)
	f := a.updateForecast(o, elapsedSeconds)
	if a.trend.outlierStreak != 0 {
		a.surplusSeconds = 0
	}
	keepCount := func(reason string) (plugins.Wish, error) {
		return plugins.Wish{Workers: o.Workers, Reason: reason}, nil
	}
	switch {
	case o.Workers < o.Min:
		reason := fmt.Sprintf("The policy asks for at least %d workers", o.Min)
		return plugins.Wish{Workers: o.Min, Urgent: true, Reason: reason}, nil
	case o.Capacity == 0 && o.Demand+o.Backlog > 0:
		return keepCount("what a worker can take has not been measured yet")
	case a.trend.outlierStreak == 1: // a step falls inside a second, so only the next sample shows its height
		return keepCount("demand has just jumped")
	}
	a.shortageSeconds += elapsedSeconds
	if !f.overflowsQueue(o) {
		a.shortageSeconds = 0
	}
	targetRate, desired := 0.0, o.Min
	if o.Capacity > 0 {
		targetRate = a.computeTargetRate(o, f)
		desired = max(int(math.Ceil(min(targetRate/o.Capacity, maxRecommendedWorkers))), o.Min)
	}
	if desired < o.Workers {
		a.surplusCost += float64(o.Workers-desired) * elapsedSeconds
		a.surplusSeconds += elapsedSeconds
	} else {
		a.surplusCost, a.surplusSeconds = 0, 0
	}
	isRecentlyScaledUp := a.scaleUpDemand > 0 && float64(o.Time-a.scaleUpTime) < 1000*backlogDrainSeconds
	switch {
	case desired > o.Workers && a.shouldScaleUp(o, f, desired):
		return plugins.Wish{Workers: desired, Urgent: true, Reason: a.formatReason(o, f, targetRate, desired)}, nil
	case desired >= o.Workers:
		return keepCount("demand needs the workers that there are")
	case isRecentlyScaledUp && f.level > (1-shortageThreshold)*a.scaleUpDemand:
		return keepCount("the stage has just grown for this demand")
	case a.surplusCost > a.resizeCost && a.surplusSeconds >= minSurplusSeconds:
		return plugins.Wish{Workers: desired, Reason: a.formatReason(o, f, targetRate, desired)}, nil
	}
	return keepCount("the spare workers have not yet cost as much as a resize")
}

// updateResizeCost counts every change of the worker count, whichever strategy or operator made it. A resize costs at
// least one worker's start-up and half a second of the stage, and at most an hour of the stage.
func (a *autoStrategy) updateResizeCost(o *api.Observation, elapsedSeconds float64) {
	if a.workerCount != 0 && a.workerCount < o.Workers {
		a.scaleUpTime, a.scaleUpDemand = o.Time, a.trend.level
	}
	if a.workerCount != o.Workers {
		a.workerCount, a.surplusCost, a.surplusSeconds, a.shortageSeconds = o.Workers, 0, 0, 0
		a.resizeCost *= math.Exp(resizeCostStep)
	}
	workerCount := float64(o.Workers)
	decayedCost := a.resizeCost * (1 - resizeCostStep*resizesPerHour/3600*elapsedSeconds)
	a.resizeCost = min(max(decayedCost, o.StartupSeconds+workerCount/2), 3600*workerCount)
}

func (a *autoStrategy) updateForecast(o *api.Observation, elapsedSeconds float64) forecast {
	// The trend follows the uncapped demand, since a drift in another stage's limit is no change of load.
	a.trend.add(max(o.Offered, o.Demand), elapsedSeconds)
	f := forecast{level: a.trend.level, leadSeconds: o.StartupSeconds + 1}
	f.isBursty = a.bursts.isBursty(f.leadSeconds)
	if !f.isBursty {
		// A steeper slope than this is the edge of a step or a burst, and will not continue.
		f.slope = min(a.trend.significantSlope(), f.level/(2*max(f.leadSeconds, minSurplusSeconds)))
	}
	a.bursts.add(f.level, f.level+max(f.slope, 0)*f.leadSeconds, f.leadSeconds, elapsedSeconds)
	f.reserve = a.bursts.computeReserve(f.leadSeconds)
	if o.LimitedBy != 0 {
		f.level, f.slope, f.reserve = min(f.level, o.Demand), 0, min(f.reserve, o.Demand)
	}
	return f
}

// overflowsQueue reports whether the source's queue would fill before a new worker could help, or is full and would
// take over twice backlogDrainSeconds to drain. A queue that drops events is full whatever its length, since each of
// the source's workers has its own part of it.
func (f forecast) overflowsQueue(o *api.Observation) bool {
	capacity, rise := float64(o.Workers)*o.Capacity, max(f.slope, 0)*f.leadSeconds
	return f.level+rise+o.Backlog/(2*backlogDrainSeconds) > capacity &&
		(o.Dropping || o.Backlog+(f.level+rise/2-capacity)*f.leadSeconds > queueSeconds*capacity)
}

func (a *autoStrategy) shouldScaleUp(o *api.Observation, f forecast, desired int) bool {
	if f.isBursty {
		return a.shortageSeconds > 2*f.leadSeconds || a.shortageSeconds > 0 && desired >= 2*o.Workers
	}
	capacity := float64(o.Workers) * o.Capacity
	isSignificantShortage := f.level-capacity > max(shortageThreshold*capacity, 2*a.trend.stdError())
	if o.Signals.Working < o.Workers { // the backlog is expected to grow until the new workers have started
		return isSignificantShortage || a.shortageSeconds > f.leadSeconds
	}
	return isSignificantShortage || a.shortageSeconds > 0
}

// computeTargetRate returns the events per second to size the stage for.
func (a *autoStrategy) computeTargetRate(o *api.Observation, f forecast) float64 {
	rate := f.level
	switch {
	case f.isBursty && a.shortageSeconds <= 2*f.leadSeconds: // the burst would end before new workers had started
		rate = min(rate, float64(o.Workers)*o.Capacity)
	case f.slope > 0:
		rate += f.slope*(f.leadSeconds+max(rampStepSeconds, f.leadSeconds)) + a.computeHeadroom(o)
	case a.shortageSeconds > 0:
		rate += a.computeHeadroom(o)
	case !f.isBursty:
		// The queue absorbs the shortage until demand has fallen this far or, if it stops falling, until workers start.
		freeQueue := max(queueSeconds*f.level-o.Backlog, 0)
		rate += a.computeHeadroom(o) - min(math.Sqrt(2*freeQueue*-f.slope), freeQueue/f.leadSeconds)
	}
	return max(rate, f.reserve) + o.Backlog/backlogDrainSeconds
}

// computeHeadroom returns the spare capacity, in events per second. Its terms let the queue absorb noise, cover error
// in the estimated level, and let demand grow without a resize.
func (a *autoStrategy) computeHeadroom(o *api.Observation) float64 {
	level := a.trend.level
	return noiseWeight*a.trend.noiseVariance(level)/max(level, o.Capacity) + stdErrorWeight*a.trend.stdError() +
		growthWeight*math.Sqrt(a.resizeCost*o.Capacity*a.bursts.meanGrowth)
}

func (a *autoStrategy) formatReason(o *api.Observation, f forecast, targetRate float64, desired int) string {
	if o.Capacity == 0 {
		return fmt.Sprintf("No events have come for %.0f s, so the minimum of %d is enough", a.surplusSeconds, desired)
	}
	demand := fmt.Sprintf("Demand is %s events/s", formatNumber(f.level))
	switch slopePerMinute := 60 * f.slope; {
	case o.LimitedBy != 0:
		demand = fmt.Sprintf("Demand is %s events/s, of which %s lets %s through",
			formatNumber(o.Offered), describeLimitingStage(o.LimitedBy), formatNumber(f.level))
	case f.isBursty:
		demand += fmt.Sprintf(" and comes in bursts of about %s, too sudden to follow", formatNumber(f.reserve))
	case f.reserve > f.level:
		demand += fmt.Sprintf(" but often jumps, so room for %s is kept", formatNumber(f.reserve))
	case slopePerMinute > f.level/100:
		demand += fmt.Sprintf(" and rising by %s a minute", formatNumber(slopePerMinute))
	case slopePerMinute < -f.level/100:
		demand += fmt.Sprintf(" and falling by %s a minute", formatNumber(-slopePerMinute))
	}
	if o.Backlog >= 1 {
		demand += fmt.Sprintf(", with a backlog of %s", formatNumber(math.Round(o.Backlog)))
	}
	return fmt.Sprintf("%s; a worker takes %s events/s, so providing for %s needs %d",
		demand, formatNumber(o.Capacity), formatNumber(targetRate), desired)
}
