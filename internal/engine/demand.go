package engine

import (
	"sync"
	"time"

	"github.com/mantid-io/mantid/api"
)

// SourceMetrics is what a source knows of the events that arrive for its worker. [api.Report] explains the fields.
type SourceMetrics struct {
	// Arrived counts the events since the metrics were last read.
	Arrived               float64
	Queued, Lag, WorstLag int64
	Kafka                 bool
	Parts                 int
	Hot                   api.Hot
}

// demandEstimator estimates, for the autoscaler, the events that arrive for a worker whether or not it keeps up.
type demandEstimator struct {
	mu             sync.Mutex
	readMetrics    func(elapsed time.Duration) SourceMetrics
	partCount      int
	skew           keySkew
	backlog        backlogEstimator
	lastReport     api.Report
	lastReportTime time.Time
}

func (d *demandEstimator) withLock(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f()
}

func (d *demandEstimator) setMetricsFunc(read func(time.Duration) SourceMetrics) {
	d.withLock(func() { d.readMetrics = read })
}

func (d *demandEstimator) setPartCount(partCount int) { d.withLock(func() { d.partCount = partCount }) }
func (d *demandEstimator) setSkew(skew keySkew)       { d.withLock(func() { d.skew = skew }) }

func (d *demandEstimator) setShare(now int64, share float64) {
	d.withLock(func() { d.backlog.shares.set(now, share) })
}

// observeBatch records that the source has read up to eventTime at now, with eventCount events in total.
func (d *demandEstimator) observeBatch(eventTime, now, eventCount int64) {
	d.withLock(func() { d.backlog.observe(backlogSample{eventTime, now - eventTime, eventCount}) })
}

func (d *demandEstimator) lastLag() (lag int64) {
	d.withLock(func() { lag = d.lastReport.Lag })
	return lag
}

// fillReport adds to a report of totals the fields that follow from their change since the last report.
func (d *demandEstimator) fillReport(report *api.Report, now time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	last, elapsed := &d.lastReport, now.Sub(d.lastReportTime)
	inputCount, shedCount := float64(report.EventsIn-last.EventsIn), float64(report.Shed-last.Shed)
	metrics := SourceMetrics{Arrived: inputCount + shedCount, Parts: d.partCount}
	if d.readMetrics != nil {
		metrics = d.readMetrics(elapsed)
	} else {
		wasIdle := report.IdleSeconds-last.IdleSeconds > elapsed.Seconds()/10
		stageRate, queuedCount := d.backlog.estimate(report.Shed, wasIdle)
		arrivedCount := stageRate * d.backlog.shares.integrate(d.lastReportTime.UnixMilli(), now.UnixMilli())
		if queuedCount > 0 {
			metrics.Arrived, metrics.Queued = arrivedCount, int64(queuedCount)
		} else if last.Queued > 0 { // some of the input was counted while it was queued
			metrics.Arrived = min(metrics.Arrived, arrivedCount)
		}
	}
	if d.skew.hotShare > 0 {
		metrics.Hot = api.Hot{Name: d.skew.hotName, Rate: d.skew.hotShare * inputCount / elapsed.Seconds()}
	}
	report.Arrived, report.Queued = last.Arrived+metrics.Arrived, metrics.Queued
	report.Lag, report.WorstLag, report.Kafka = metrics.Lag, metrics.WorstLag, metrics.Kafka
	report.Parts, report.Hot, report.KeyGroups = metrics.Parts, metrics.Hot, d.skew.activeGroupCount
	d.lastReport, d.lastReportTime = *report, now
}
