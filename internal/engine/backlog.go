package engine

import "slices"

// backlogEstimator estimates the length of an upstream job's queue from the times that the job assigns to events: their
// age when they are read, and their number for each second of event time.
type backlogEstimator struct {
	// latest is from the last batch, and baseline from the last update of stageRate.
	latest, baseline  backlogSample
	baselineShedCount int64
	// idleAge is the age of events when none is queued. It includes the offset between the two clocks.
	idleAge int64
	// stageRate is the events per second for the entire stage. Queued events were distributed by the share that this
	// worker had when they arrived, and not by its current one.
	stageRate float64
	shares    shareHistory
}

type backlogSample struct{ eventTime, age, eventCount int64 }

func (e *backlogEstimator) observe(sample backlogSample) {
	if e.latest == (backlogSample{}) {
		e.baseline, e.idleAge = sample, sample.age
	}
	e.latest = sample
}

// estimate returns the rate at which the events now being read arrived for the stage, and the number that are queued
// for this worker. A worker that was idle has none queued.
func (e *backlogEstimator) estimate(shedCount int64, wasIdle bool) (stageRate, queuedCount float64) {
	const minSpanMillis = 50 // of event time, for a meaningful rate
	if e.latest.eventTime-e.baseline.eventTime >= minSpanMillis {
		from, to := e.baseline.eventTime+e.idleAge, e.latest.eventTime+e.idleAge
		if seconds := e.shares.integrate(from, to); seconds > 0 && (e.stageRate == 0 || e.shares.isSteady(from, to)) {
			e.stageRate = float64(e.latest.eventCount-e.baseline.eventCount+shedCount-e.baselineShedCount) / seconds
		}
		e.baseline, e.baselineShedCount = e.latest, shedCount
	}
	if wasIdle || e.latest.age < e.idleAge {
		e.idleAge = e.latest.age
	}
	return e.stageRate, e.stageRate * e.shares.integrate(e.latest.eventTime+e.idleAge, e.latest.eventTime+e.latest.age)
}

// shareHistory holds the changes of [topology.inputShare], oldest first. Times are on the worker's clock.
type shareHistory []shareChange

type shareChange struct {
	time  int64
	share float64
}

const (
	maxShareChanges = 256
	// shareSkewMillis bounds the time between this worker learning of a change and its upstream acting on it.
	shareSkewMillis = 500
)

func (h *shareHistory) set(now int64, share float64) {
	if count := len(*h); count == 0 || (*h)[count-1].share != share {
		*h = append((*h)[max(count+1-maxShareChanges, 0):], shareChange{now, share})
	}
}

// integrate returns how many seconds of the entire stage's input the worker received between from and to.
func (h shareHistory) integrate(from, to int64) (seconds float64) {
	for i := len(h) - 1; i >= 0 && from < to; i-- {
		start := max(h[i].time, from)
		if i == 0 {
			start = from
		}
		if start < to {
			seconds += h[i].share * float64(to-start) / 1000
			to = start
		}
	}
	return seconds
}

// isSteady reports whether no change is within shareSkewMillis of the period between from and to.
func (h shareHistory) isSteady(from, to int64) bool {
	return !slices.ContainsFunc(h, func(change shareChange) bool {
		return change.time > from-shareSkewMillis && change.time < to+shareSkewMillis
	})
}
