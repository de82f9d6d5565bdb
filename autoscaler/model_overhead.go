package autoscaler

import (
	"math"
	"time"

	"github.com/mantid-io/mantid/api"
)

const (
	// The overhead is measured once a stage has been the bottleneck for minBottleneckSeconds, as a mean over at most
	// maxBottleneckSeconds.
	minBottleneckSeconds, maxBottleneckSeconds = 4, 15
	// noiseThreshold is the fraction of time below which a stage counts as not blocked, or not idle.
	noiseThreshold = 0.05
	// maxOverhead bounds the capacity that is added for a stage that is the bottleneck while mostly idle.
	maxOverhead = 3
	// overheadDecaySeconds is the time constant with which a measurement decays. The key distribution changes, so a
	// smaller worker count must be tried again eventually.
	overheadDecaySeconds = 3600.0
	// stallRecoveryFactor is the rise in the busy fraction that shows the two or more seconds before it to be a stall.
	stallRecoveryFactor = 1.5
)

// parallelOverhead estimates how far a saturated stage's throughput falls short of the sum of its workers' processing
// rates: 0.4 means that the sum is 40% higher. It exceeds the key skew because of head-of-line blocking: a sender that
// waits for one worker sends to none of the others, so even the busiest is sometimes idle.
type parallelOverhead struct {
	// value was measured with workerCount workers.
	value       float64
	workerCount int
	// busyFraction is the mean over the bottleneckSeconds in which the stage has been the bottleneck. Those need not be
	// consecutive, since stages of similar capacity alternate.
	busyFraction      float64
	bottleneckSeconds int
	isBottleneck      bool
}

// update takes one second's signals. hasBottleneck says that some stage is the bottleneck, and isBottleneck that this
// one is.
func (o *parallelOverhead) update(signals *api.Signals, isJobBehind, hasBottleneck, isBottleneck bool) {
	// The part that key skew cannot explain came from a transient fault, such as one slow worker, and decays quickly.
	explainedBySkew := (1+signals.Unevenness)/busyThreshold - 1
	if !isJobBehind && o.value > explainedBySkew {
		o.value = explainedBySkew + slowDecay*(o.value-explainedBySkew)
	}
	o.value *= 1 - 1/overheadDecaySeconds
	if !hasBottleneck || o.bottleneckSeconds > 1 && signals.Busy > stallRecoveryFactor*o.busyFraction {
		o.bottleneckSeconds = 0
	}
	o.isBottleneck = isBottleneck
	if !isBottleneck {
		return
	}
	o.bottleneckSeconds++
	o.busyFraction += (signals.Busy - o.busyFraction) / float64(min(o.bottleneckSeconds, maxBottleneckSeconds))
	if o.bottleneckSeconds >= minBottleneckSeconds {
		o.value, o.workerCount = min(1/o.busyFraction-1, maxOverhead), signals.Working
	}
}

// estimate returns the overhead at a worker count. Fewer workers have more keys each, and so less skew.
func (o *parallelOverhead) estimate(workerCount int) float64 {
	if workerCount >= o.workerCount {
		return o.value
	}
	return o.value * math.Sqrt(float64(workerCount)/float64(o.workerCount))
}

// findBottleneck returns the index of the stage with the highest utilization among those that are saturated and not
// blocked by a later one. It returns -1 if the job keeps up, a count is changing, or the sink is the bottleneck.
func (s *Scaler) findBottleneck(now time.Time) int {
	if !s.isBehind || s.unreportedStage != 0 || s.stages[len(s.stages)-1].Signals.Blocked > noiseThreshold {
		return -1
	}
	bottleneckIndex, maxUtilization := -1, 0.0
	for i := range s.stages {
		st := &s.stages[i]
		if st.Changing || now.Sub(st.Since) < warmupPeriod {
			return -1
		}
		isSaturated := st.Signals.Idle < noiseThreshold || i > 0 && s.stages[i-1].Signals.Blocked > noiseThreshold
		if !isSaturated || st.Signals.Blocked > blockedThreshold || st.capacity == 0 || st.Signals.Busy == 0 {
			continue
		}
		if utilization := st.Signals.In / (float64(st.Signals.Working) * st.capacity); utilization > maxUtilization {
			bottleneckIndex, maxUtilization = i, utilization
		}
	}
	return bottleneckIndex
}
