package publish

import "time"

// The drainer's CPU time, other than that of patterns, is attributed to subscriptions by these weights. Each is about
// the nanoseconds that its work takes.
const (
	scanWeightPerByte = 1.5
	matchWeight       = 60
	sendWeightPerByte = 0.5
	aggregateWeight   = 150
)

// costMeter attributes the drainer's CPU time and bandwidth to subscriptions, and charges them to the budget.
type costMeter struct {
	pools budgetPools
	// weight and patternTime are the work for the current chunk of events: estimated, and measured.
	weight      float64
	patternTime time.Duration
	// stopwatch is reset after each chunk, since the next may run on another thread.
	stopwatch stopwatch
	// nanosPerWeight is a moving average of what a unit of weight costs.
	nanosPerWeight float64
}

// grantTokens brings the tokens of sub up to the last refill of the pools.
func (m *costMeter) grantTokens(sub *subscriptionState) {
	if seconds := m.pools.elapsedSeconds - sub.grantSeconds; seconds > 0 {
		m.pools.grant(&sub.tokens, seconds)
		sub.grantSeconds = m.pools.elapsedSeconds
		sub.cooldownNanos = max(sub.cooldownNanos-1e9*seconds, 0)
	}
}

// chargeScan charges the scan of one event to all the queries of plan.
func (m *costMeter) chargeScan(plan *streamPlan, eventBytes int) {
	weight := scanWeightPerByte * float64(eventBytes)
	m.weight += weight
	plan.scanNanos += weight * m.nanosPerWeight
}

// chargeCPU charges sub for a match that is about to be sent or aggregated.
func (m *costMeter) chargeCPU(sub *subscriptionState, weight float64) {
	m.weight += weight
	sub.chargeCPUNanos(weight * m.nanosPerWeight)
}

func (sub *subscriptionState) chargeCPUNanos(nanos float64) {
	sub.usedCPUNanos += nanos
	sub.tokens.cpuNanos -= nanos
}

func (sub *subscriptionState) chargeBytes(byteCount float64) {
	sub.tokens.bytes -= byteCount
	sub.stats.Bytes += int64(byteCount)
}

// finishChunk charges the measured cpuTime of a chunk of events to the pool, and updates nanosPerWeight from it.
func (m *costMeter) finishChunk(cpuTime time.Duration) {
	const smoothingWeight = 5e6
	m.pools.cpuNanos.balance -= float64(cpuTime)
	if m.weight > 0 {
		observed := float64(max(cpuTime-m.patternTime, 0)) / m.weight
		m.nanosPerWeight += (observed - m.nanosPerWeight) * m.weight / (m.weight + smoothingWeight)
	}
	m.weight, m.patternTime, m.stopwatch = 0, 0, stopwatch{}
}
