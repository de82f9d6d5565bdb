package autoscaler

import (
	"math"

	"github.com/mantid-io/mantid/api"
)

const (
	// A report with a higher event rate than maxEventRate, or a higher level than maxLevel, is invalid.
	maxEventRate, maxLevel = 1e9, 1e15
	// minCPUCores keeps the idle CPU use of a worker with a very small request from counting as load.
	minCPUCores = 0.25
)

// workerTracker turns one worker's cumulative reports into rates.
type workerTracker struct {
	report *api.Report
	rates  workerRates
	// reportsUntilValid is how many more consecutive valid reports are needed before rates is updated.
	reportsUntilValid int
	isWorking         bool
	// lastRead is the [Meter]'s readCount when the worker was last listed.
	lastRead int
	// unattributedSeconds is the busy time of intervals in which no event completed.
	unattributedSeconds float64
	// load is the busy fraction, averaged since the stage's workers last changed.
	load float64
}

// workerRates are per second, between two reports. [api.Signals] explains the fields.
type workerRates struct {
	arrived, in, out, dropped, shed               float64
	busy, effort, blocked, cpuCores, networkBytes float64
}

// addReport computes the rates since the previous report. After an invalid report the next is not used either, because
// a counter that fell to 0 and came back would look like a spike. isJoining is set if other workers have reported.
func (t *workerTracker) addReport(report *api.Report, request api.Machine, isJoining bool) {
	previous := t.report
	t.report = report
	isFirst := previous == nil
	if isFirst {
		if !isJoining || report.UptimeSeconds > 2 {
			return // a fraction of a second is meaningful only as part of a sum with other workers' reports
		}
		// The resources used for starting are not load.
		previous = &api.Report{CPUSeconds: report.CPUSeconds, BytesRead: report.BytesRead, BytesWritten: report.BytesWritten}
	}
	seconds := report.UptimeSeconds - previous.UptimeSeconds
	isIntervalValid := seconds > 0 && seconds <= 2*reportTimeout.Seconds()
	if isFirst {
		seconds = max(seconds, 1) // the stage's sums are over a whole second
	}
	rates, areRatesValid := computeRates(previous, report, seconds)
	if !isIntervalValid || !areRatesValid || !hasValidLevels(report) {
		t.reportsUntilValid = 2
		return
	}
	if report.BusySeconds+report.IdleSeconds == 0 {
		rates.busy = rates.cpuCores / max(request.CPUCores, minCPUCores)
	}
	rates.effort = t.attributeBusyTime(rates, seconds)
	t.reportsUntilValid = max(t.reportsUntilValid-1, 0)
	if t.reportsUntilValid == 0 {
		t.rates = rates
	}
}

// attributeBusyTime returns the busy time, per second, that the interval's completed events took.
func (t *workerTracker) attributeBusyTime(rates workerRates, seconds float64) (effort float64) {
	if rates.in == 0 && rates.busy > saturationThreshold {
		t.unattributedSeconds += rates.busy * seconds
		return 0
	}
	effort = rates.busy
	if rates.in > 0 {
		// If the worker continues slowly, it was processing one long event. If it continues quickly, it had stalled.
		if rates.in*seconds < 2.5 {
			effort += t.unattributedSeconds / seconds
		}
		t.unattributedSeconds = 0
	}
	return effort
}

// computeRates also reports whether every rate is within its plausible range.
func computeRates(previous, current *api.Report, seconds float64) (rates workerRates, isValid bool) {
	isValid = true
	computeRate := func(currentTotal, previousTotal, maxRate float64) float64 {
		const roundingError = 1e-3
		rate := (currentTotal - previousTotal) / seconds
		isValid = isValid && rate >= -roundingError && rate <= maxRate
		return max(rate, 0)
	}
	computeEventRate := func(currentTotal, previousTotal int64) float64 {
		return computeRate(float64(currentTotal), float64(previousTotal), maxEventRate)
	}
	rates = workerRates{
		arrived:  computeRate(current.Arrived, previous.Arrived, maxEventRate),
		in:       computeEventRate(current.EventsIn, previous.EventsIn),
		out:      computeEventRate(current.EventsOut, previous.EventsOut),
		dropped:  computeEventRate(api.Total(current.Dropped), api.Total(previous.Dropped)),
		shed:     computeEventRate(current.Shed, previous.Shed),
		busy:     min(computeRate(current.BusySeconds, previous.BusySeconds, 2), 1),
		blocked:  min(computeRate(current.BlockedSeconds, previous.BlockedSeconds, 2), 1),
		cpuCores: computeRate(current.CPUSeconds, previous.CPUSeconds, 1e4),
		networkBytes: max(
			computeRate(float64(current.BytesRead), float64(previous.BytesRead), 1e12),
			computeRate(float64(current.BytesWritten), float64(previous.BytesWritten), 1e12),
		),
	}
	return rates, isValid
}

// hasValidLevels checks the fields of a report that are not cumulative. NaN is invalid.
func hasValidLevels(r *api.Report) bool {
	for _, level := range [...]float64{
		float64(r.MemoryBytes), float64(r.Queued), float64(r.Sending), float64(r.WorstLag), float64(r.Keys),
		float64(r.Parts), float64(r.KeyGroups), r.Hot.Rate, r.Hot.Queued,
	} {
		if !(level >= 0 && level <= maxLevel) {
			return false
		}
	}
	for _, value := range r.Gauges {
		if !(math.Abs(value) <= 1e300) {
			return false
		}
	}
	return true
}

func (t *workerTracker) addEventRates(sums *api.Signals) {
	sums.Arrived += t.rates.arrived
	sums.In += t.rates.in
	sums.Out += t.rates.out
	sums.Dropped += t.rates.dropped
	sums.Shed += t.rates.shed
	sums.Effort += t.rates.effort
}

// addLevels adds the worker's utilization, queues and gauges to sums.
func (t *workerTracker) addLevels(sums *api.Signals, request api.Machine) {
	report := t.report
	sums.CPUPct += 100 * t.rates.cpuCores / request.CPUCores
	sums.MemoryPct += 100 * float64(report.MemoryBytes) / (request.MemoryMB * (1 << 20))
	sums.NetworkPct += 100 * 8 * t.rates.networkBytes / (request.NetworkMbps * 1e6)
	sums.Busy += t.rates.busy
	sums.Blocked += t.rates.blocked
	sums.Queued += float64(report.Queued)
	sums.Sending += float64(report.Sending)
	sums.Keys += report.Keys
	sums.WorstLag = max(sums.WorstLag, float64(report.WorstLag))
	sums.Parts = max(sums.Parts, report.Parts)
	sums.Kafka = sums.Kafka || report.Kafka
	if report.Hot.Work() > sums.Hot.Work() {
		sums.Hot = report.Hot
	}
	for name, value := range report.Gauges {
		if sums.Gauges == nil {
			sums.Gauges = map[string]api.Gauge{}
		}
		gauge, exists := sums.Gauges[name]
		if !exists || value > gauge.Max {
			gauge.Max = value
		}
		sums.Gauges[name] = api.Gauge{Mean: gauge.Mean + value, Max: gauge.Max}
	}
}
