package autoscaler

import (
	"cmp"
	"fmt"
	"math"
	"time"
)

const (
	// A scale-up is measured for probeSeconds. It had no gain if it added less than minGainFraction of the throughput
	// that was expected.
	probeSeconds    = 4
	minGainFraction = 1.0 / 3
	// minMeasurableStep is the relative scale-up that shows through noise. Smaller ones are evaluated together.
	minMeasurableStep = 0.1
	// After a scale-up with no gain, the next adds only probeStep of the workers. After two, each is preceded by an
	// exponential backoff from initialProbeBackoff to maxProbeBackoff.
	probeStep                            = 0.15
	initialProbeBackoff, maxProbeBackoff = 5 * time.Minute, 4 * time.Hour
	// The probe is reset once the processing rate has risen by recoveryFactor, or the job has kept up for
	// probeResetTimeout.
	recoveryFactor    = 1.25
	probeResetTimeout = 30 * time.Second
)

// throughputSample is a worker count, and the events that each of those workers processes in a busy second.
type throughputSample struct {
	workerCount    int
	processingRate float64
}

func (s throughputSample) totalRate() float64 { return float64(s.workerCount) * s.processingRate }

// scaleUpProbe checks that a scale-up raises a stage's throughput. Workers that contend for a machine's CPU or a
// database only slow each other, and sizing by their processing rate would then ask for ever more. A coincidental rise
// in the cost of an event looks the same, so small scale-ups continue to be tried.
type scaleUpProbe struct {
	// latest is the sample of the previous second.
	latest throughputSample
	// baseline is the sample before the scale-up that is being measured, or zero.
	baseline throughputSample
	// deferredBaseline is the sample before scale-ups that have been too small to measure, or zero.
	deferredBaseline throughputSample
	// These are sums over the measurement in progress.
	eventCount, busySeconds float64
	measuredSeconds         int

	// noGainCount is the number of consecutive scale-ups with no gain. before and after are of the last one measured.
	noGainCount    int
	before, after  throughputSample
	retryTime      time.Time
	lastBehindTime time.Time
}

// isPending reports whether a scale-up is waiting for its evaluation.
func (p *scaleUpProbe) isPending() bool { return p.baseline.processingRate != 0 }

func (p *scaleUpProbe) isPaused(now time.Time) bool {
	return p.noGainCount > 0 && now.Before(p.retryTime)
}

// update takes one second of a stage, after the stage's model has.
func (p *scaleUpProbe) update(now time.Time, st *stageState, isJobBehind bool) {
	if isJobBehind {
		p.lastBehindTime = now
	} else {
		p.deferredBaseline = throughputSample{}
	}
	if st.Workers != p.latest.workerCount {
		p.eventCount, p.busySeconds, p.measuredSeconds = 0, 0, 0
		if st.Workers < p.latest.workerCount {
			p.baseline, p.deferredBaseline = throughputSample{}, throughputSample{}
		} else if !p.isPending() {
			p.baseline = cmp.Or(p.deferredBaseline, p.latest)
		}
	}
	p.latest = throughputSample{st.Workers, st.processingRate()}
	hasRecovered := !p.isPending() && p.latest.processingRate > recoveryFactor*p.after.processingRate
	if hasRecovered || now.Sub(p.lastBehindTime) >= probeResetTimeout {
		p.noGainCount = 0
	}
	if !p.isPending() || st.Changing || now.Sub(st.Since) < warmupPeriod || st.Signals.In == 0 {
		return
	}
	p.eventCount += st.Signals.In
	p.busySeconds += st.Signals.Effort
	p.measuredSeconds++
	if p.measuredSeconds >= probeSeconds && p.busySeconds != 0 {
		p.evaluate(now, st, isJobBehind)
	}
}

// evaluate ends the measurement in progress.
func (p *scaleUpProbe) evaluate(now time.Time, st *stageState, isJobBehind bool) {
	if float64(st.Workers) < (1+minMeasurableStep)*float64(p.baseline.workerCount) {
		p.deferredBaseline, p.baseline = p.baseline, throughputSample{}
		return
	}
	p.before, p.after = p.baseline, throughputSample{st.Workers, p.eventCount / p.busySeconds}
	p.baseline, p.deferredBaseline = throughputSample{}, throughputSample{}
	expectedGain := float64(p.after.workerCount-p.before.workerCount) * p.before.processingRate
	if !isJobBehind || p.after.totalRate()-p.before.totalRate() >= minGainFraction*expectedGain {
		p.noGainCount = 0
		return
	}
	// The model's average still includes the rate before the scale-up, and would overestimate the capacity.
	st.eventCount, st.busySeconds, p.latest = p.eventCount, p.busySeconds, p.after
	p.noGainCount++
	p.retryTime = now
	if p.noGainCount > 1 {
		p.retryTime = now.Add(min(initialProbeBackoff<<min(p.noGainCount-2, 10), maxProbeBackoff))
	}
}

// capWorkers limits a recommended worker count to what earlier scale-ups justify.
func (p *scaleUpProbe) capWorkers(now time.Time, recommended int) int {
	current := p.latest.workerCount
	switch {
	case recommended <= current:
	case p.isPaused(now) || p.noGainCount > 0 && p.isPending():
		return current
	case p.noGainCount > 0:
		return min(recommended, current+int(math.Ceil(probeStep*float64(current))))
	case p.isPending() && p.latest.processingRate < p.baseline.processingRate:
		// Higher demand is met at once, but a lower processing rate is not compensated until the probe has ended.
		return max(current, int(math.Round(float64(recommended)*p.latest.processingRate/p.baseline.processingRate)))
	}
	return recommended
}

// describeCap says why capWorkers lowered a count.
func (p *scaleUpProbe) describeCap(now time.Time) string {
	if p.isPending() {
		return fmt.Sprintf("it is not yet known whether growing from %d to %d has helped",
			p.baseline.workerCount, p.latest.workerCount)
	}
	consequence := "so only a few more are tried"
	if p.isPaused(now) {
		consequence = fmt.Sprintf("so no more are tried for %v; look for what the workers share, such as a machine's CPU "+
			"or a database", roundUpToSecond(p.retryTime.Sub(now)))
	}
	return fmt.Sprintf("growing from %d to %d workers did not help (together they could do %s events/s, and then %s), %s",
		p.before.workerCount, p.after.workerCount, formatNumber(p.before.totalRate()), formatNumber(p.after.totalRate()),
		consequence)
}
