package publish

import (
	"cmp"
	"math"
	"time"
)

// Unlimited removes one cap of a [Budget].
const Unlimited = math.MaxFloat64

// Budget caps what queries may cost the application. A zero field is its
// default. A subscription that is over its cap, or that costs most when all
// together are over theirs, gets only some of its events, and a report of the loss.
type Budget struct {
	// CPU is the share of one core for all subscriptions, by default 0.25, and CPUEach for each, 0.1.
	CPU, CPUEach float64
	// BytesPerSecond may be sent for all, by default 32 MiB, and BytesPerSecondEach for each, 8 MiB.
	BytesPerSecond, BytesPerSecondEach float64
}

// NoBudget has no cap at all.
var NoBudget = Budget{Unlimited, Unlimited, Unlimited, Unlimited}

func (b Budget) isValid() bool {
	return b.CPU >= 0 && b.CPUEach >= 0 && b.BytesPerSecond >= 0 && b.BytesPerSecondEach >= 0
}

// withDefaults fills in the zero fields. With backpressure they are unlimited, since there is no application to
// protect.
func (b Budget) withDefaults(backpressure bool) Budget {
	defaults := Budget{CPU: 0.25, CPUEach: 0.1, BytesPerSecond: 32 << 20, BytesPerSecondEach: 8 << 20}
	if backpressure {
		defaults = NoBudget
	}
	return Budget{
		CPU:                cmp.Or(b.CPU, defaults.CPU),
		CPUEach:            cmp.Or(b.CPUEach, defaults.CPUEach),
		BytesPerSecond:     cmp.Or(b.BytesPerSecond, defaults.BytesPerSecond),
		BytesPerSecondEach: cmp.Or(b.BytesPerSecondEach, defaults.BytesPerSecondEach),
	}
}

const (
	// burstSeconds is how many seconds of a cap can accumulate. A subscription's CPU time has the shorter
	// cpuBurstSeconds, since all other events wait in the queue while that is spent.
	burstSeconds, cpuBurstSeconds = 2, 0.5
	// maxRate and maxCores replace Unlimited in arithmetic, where that would overflow.
	maxRate, maxCores = 1e18, 1e6
)

// resourcePool shares one resource fairly. Every subscription gets tokens at the same rate, which falls as the pool
// empties, until the subscriptions whose demand exceeds that rate leave enough for all the others.
type resourcePool struct {
	// The rates are per second. grantRate is each subscription's current rate, up to maxGrantRate.
	totalRate, maxGrantRate, grantRate float64
	balance                            float64
}

func newResourcePool(totalRate, maxGrantRate float64) resourcePool {
	totalRate = min(totalRate, maxRate)
	return resourcePool{
		totalRate: totalRate, maxGrantRate: min(maxGrantRate, totalRate), balance: totalRate * burstSeconds,
	}
}

func (p *resourcePool) refill(seconds float64) {
	capacity := p.totalRate * burstSeconds
	p.balance = min(p.balance+p.totalRate*seconds, capacity)
	p.grantRate = p.maxGrantRate * min(max(2*p.balance/capacity, 0), 1)
}

// tokenBucket is what one subscription may still spend.
type tokenBucket struct{ cpuNanos, bytes float64 }

// budgetPools holds the resources of the whole process.
type budgetPools struct {
	cpuNanos, bytes resourcePool
	// isCongested is set while the byte rate is limited by the backlog towards the workers, and not by its cap.
	isCongested    bool
	lastRefillTime time.Time
	// elapsedSeconds is the time that refills have covered.
	elapsedSeconds float64
}

func newBudgetPools(b Budget, now time.Time) budgetPools {
	return budgetPools{
		cpuNanos:       newResourcePool(min(b.CPU, maxCores)*1e9, min(b.CPUEach, maxCores)*1e9),
		bytes:          newResourcePool(b.BytesPerSecond, b.BytesPerSecondEach),
		lastRefillTime: now,
	}
}

// refill updates the pools to the time now. backlog is the fraction of the memory for sending that is in use. Above a
// half, the byte rate falls, which throttles the largest subscriptions and leaves memory for the others.
func (b *budgetPools) refill(now time.Time, backlog float64) {
	const minRateFraction = 1.0 / 64
	seconds := now.Sub(b.lastRefillTime).Seconds()
	b.lastRefillTime = now
	b.elapsedSeconds += seconds
	b.cpuNanos.refill(seconds)
	b.bytes.refill(seconds)
	congestedRate := b.bytes.maxGrantRate * max(2*(1-backlog), minRateFraction)
	b.isCongested = congestedRate < b.bytes.grantRate
	b.bytes.grantRate = min(b.bytes.grantRate, congestedRate)
}

// grant adds the tokens for some seconds to bucket.
func (b *budgetPools) grant(bucket *tokenBucket, seconds float64) {
	bucket.cpuNanos = min(bucket.cpuNanos+b.cpuNanos.grantRate*seconds, b.cpuNanos.grantRate*cpuBurstSeconds)
	bucket.bytes = min(bucket.bytes+b.bytes.grantRate*seconds, b.bytes.grantRate*burstSeconds)
}
