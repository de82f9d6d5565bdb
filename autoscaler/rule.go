package autoscaler

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/plugins"
)

// ruleMetric is the value that a [thresholdRule] compares with its thresholds.
type ruleMetric struct {
	unit string
	// read returns false if there is nothing to measure.
	read func(*api.Signals) (float64, bool)
	// isPerWorker is set if the value falls in proportion as workers are added.
	isPerWorker bool
	// risesWithBackpressure is set if the value measures overload, and so also rises when a later stage is too slow.
	risesWithBackpressure bool
	// needsKafka is set if only a stage that reads Kafka has the value.
	needsKafka bool
}

var ruleMetrics = map[api.Reason]ruleMetric{
	api.ReasonCPU:            {unit: "%", read: readCPUPct, isPerWorker: true},
	api.ReasonNetwork:        {unit: "%", read: readNetworkPct, isPerWorker: true},
	api.ReasonMemory:         {unit: "%", read: readMemoryPct},
	api.ReasonJVMMemory:      {unit: "%", read: readMemoryPct},
	api.ReasonRPS:            {unit: " events/s a worker", read: readInputPerWorker, isPerWorker: true},
	api.ReasonKafkaProcessed: {unit: " records/s a worker", read: readInputPerWorker, isPerWorker: true, needsKafka: true},
	api.ReasonKafkaLag:       {unit: " records", read: readWorstLag, risesWithBackpressure: true, needsKafka: true},
	api.ReasonDataDrop:       {unit: "%", read: readShedPct, risesWithBackpressure: true},
	api.ReasonSourceJobDrop:  {unit: " events/s a worker", read: readShedPerWorker, risesWithBackpressure: true},
}

func readCPUPct(s *api.Signals) (float64, bool)         { return s.CPUPct, true }
func readNetworkPct(s *api.Signals) (float64, bool)     { return s.NetworkPct, true }
func readMemoryPct(s *api.Signals) (float64, bool)      { return s.MemoryPct, true }
func readWorstLag(s *api.Signals) (float64, bool)       { return s.WorstLag, true }
func readInputPerWorker(s *api.Signals) (float64, bool) { return s.In / float64(s.Reporting), true }
func readShedPerWorker(s *api.Signals) (float64, bool)  { return s.Shed / float64(s.Reporting), true }
func readShedPct(s *api.Signals) (float64, bool) {
	return 100 * s.Shed / (s.Shed + s.In), s.Shed+s.In > 0
}

// parseGauge parses NAME, NAME::MAX, or Mantis's GROUP::NAME::AVERAGE|MAX. It ignores GROUP.
func parseGauge(text string) (name string, usesMax bool) {
	text, _, _ = strings.Cut(text, ",")
	text, usesMax = strings.CutSuffix(strings.TrimSpace(text), "::MAX")
	parts := strings.Split(strings.TrimSuffix(text, "::AVERAGE"), "::")
	return parts[len(parts)-1], usesMax
}

// thresholdRule is one of Mantis's threshold strategies. Mantis takes a reading every 30 s. This takes them often
// enough to fill the rolling window within the cooldown, and a resize clears the window, so that no reading fires
// twice.
type thresholdRule struct {
	api.Strategy
	ruleMetric
	label                string
	increment, decrement int
	// readingSeconds is the number of samples whose mean is one reading.
	readingSeconds int

	sampleSum    float64
	sampleCount  int
	readings     []float64
	workingCount int
	lastWish     plugins.Wish
}

func newThresholdRule(policy *api.ScalingPolicy, spec api.Strategy, jobMetric string) *thresholdRule {
	const mantisReadingSeconds = 30
	r := &thresholdRule{
		Strategy: spec, ruleMetric: ruleMetrics[spec.Reason], label: string(spec.Reason),
		increment: policy.Increment, decrement: policy.Decrement,
		readingSeconds: min(max(int(policy.CoolDownSecs)/spec.RollingCount.Of, 1), mantisReadingSeconds),
	}
	if spec.Reason == api.ReasonUserDefined {
		name, usesMax := parseGauge(cmp.Or(spec.Metric, jobMetric))
		r.label = fmt.Sprintf("The gauge %.100q", name)
		r.read = func(signals *api.Signals) (float64, bool) {
			gauge, ok := signals.Gauges[name]
			if usesMax {
				return gauge.Max, ok
			}
			return gauge.Mean, ok
		}
	}
	return r
}

func (r *thresholdRule) Decide(_ context.Context, o *api.Observation) (plugins.Wish, error) {
	if o.Signals.Working != r.workingCount || o.Workers != r.workingCount {
		r.workingCount, r.sampleSum, r.sampleCount, r.readings = o.Signals.Working, 0, 0, r.readings[:0]
		r.lastWish = plugins.Wish{
			Workers: o.Workers, Reason: "it has no reading since the last change", Abstain: r.ScaleDownBelowPct == 0,
		}
		return r.lastWish, nil // part of this second was before the change
	}
	if r.needsKafka && !o.Signals.Kafka {
		return plugins.Wish{}, fmt.Errorf("no worker of the stage reports on a Kafka topic, so %s has no reading; "+
			"if it reads none, remove the strategy", r.Reason)
	}
	value, ok := r.read(&o.Signals)
	if !ok && r.Reason == api.ReasonUserDefined {
		gauge := strings.Replace(r.label, "The", "the", 1)
		return plugins.Wish{}, fmt.Errorf("no worker of the stage reports %s; declare it with Job.Gauge", gauge)
	}
	if !ok {
		return plugins.Wish{Abstain: true}, nil
	}
	r.sampleSum += value
	r.sampleCount++
	if r.sampleCount == r.readingSeconds {
		expiredCount := max(len(r.readings)+1-r.RollingCount.Of, 0)
		r.readings = append(r.readings[expiredCount:], r.sampleSum/float64(r.readingSeconds))
		r.sampleSum, r.sampleCount = 0, 0
		r.lastWish = r.evaluateReadings(o.Workers)
	}
	return r.lastWish, nil
}

func (r *thresholdRule) evaluateReadings(workerCount int) plugins.Wish {
	var aboveCount, belowCount int
	for _, reading := range r.readings {
		if reading > r.ScaleUpAbovePct {
			aboveCount++
		} else if reading < r.ScaleDownBelowPct {
			belowCount++
		}
	}
	latest := r.readings[len(r.readings)-1]
	formatReason := func(direction string, threshold float64, count int) string {
		return fmt.Sprintf("%s is %s%s, and was %s %v in %s",
			r.label, formatNumber(latest), r.unit, direction, threshold, formatReadingCount(count, len(r.readings)))
	}
	switch {
	case aboveCount >= r.RollingCount.Count:
		return plugins.Wish{Workers: workerCount + r.increment, Reason: formatReason("above", r.ScaleUpAbovePct, aboveCount)}
	case belowCount >= r.RollingCount.Count && latest <= r.ScaleUpAbovePct:
		workerCount = max(workerCount-r.decrement, 0)
	case r.ScaleDownBelowPct == 0 && aboveCount == 0:
		// A rule with no lower threshold only scales up, and leaves scaling down to the other strategies.
		return plugins.Wish{Abstain: true}
	}
	return plugins.Wish{Workers: workerCount, Reason: formatReason("below", r.ScaleDownBelowPct, belowCount)}
}

func formatReadingCount(count, total int) string {
	if total == 1 {
		return fmt.Sprintf("%d of 1 reading", count)
	}
	return fmt.Sprintf("%d of the last %d readings", count, total)
}
