package broker

import (
	"maps"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/wire"
)

// metrics holds the broker's counts of events, for Prometheus and for the worker's report.
type metrics struct {
	receivedCount, deliveredCount, aggregatedCount, slowConsumerDropCount atomic.Int64

	dropped, gaps, posted *prometheus.CounterVec
	collectors            []prometheus.Collector

	mu              sync.Mutex
	droppedByReason map[string]int64
	lastReport      api.Report
}

func newMetricOpts(name, help string) prometheus.Opts {
	return prometheus.Opts{Namespace: "mantid", Subsystem: "source", Name: name, Help: help}
}

func newCounterVec(name, label, help string) *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts(newMetricOpts(name, help)), []string{label})
}

func newCounter(name string, count *atomic.Int64, help string) prometheus.Collector {
	opts := prometheus.CounterOpts(newMetricOpts(name, help))
	return prometheus.NewCounterFunc(opts, func() float64 { return float64(count.Load()) })
}

func newGauge(name string, read func() int, help string) prometheus.Collector {
	opts := prometheus.GaugeOpts(newMetricOpts(name, help))
	return prometheus.NewGaugeFunc(opts, func() float64 { return float64(read()) })
}

func newMetrics(registry *registry, polling *Polling, outboxes *outboxPool) *metrics {
	m := &metrics{
		dropped: newCounterVec("events_dropped_total", "reason",
			"Events that a subscription missed, here or in a publisher."),
		gaps: newCounterVec("gaps_total", "reason", "Losses of unknown size reported to consumers."),
		posted: newCounterVec("posted_events_total", "outcome",
			"Events that Java publishers posted, by what became of them."),
		droppedByReason: map[string]int64{},
	}
	for reason := range wire.Reasons() {
		m.dropped.WithLabelValues(string(reason))
		m.gaps.WithLabelValues(string(reason))
	}
	for _, outcome := range outcomeLabels {
		m.posted.WithLabelValues(outcome)
	}
	m.collectors = []prometheus.Collector{
		m.dropped, m.gaps, m.posted,
		newCounter("events_received_total", &m.receivedCount,
			"Events that came from publishers, each once however many queries it matched."),
		newCounter("events_delivered_total", &m.deliveredCount, "Events queued for consumers."),
		newCounter("events_aggregated_total", &m.aggregatedCount,
			"Events queued for consumers as partial results, which are counted as neither received nor delivered."),
		newGauge("subscriptions", func() int { return registry.counts().subscriptions },
			"Subscriptions offered to publishers."),
		newGauge("publishers", func() int { return registry.counts().publishers }, "Connected publishers."),
		newGauge("consumers", func() int { return registry.counts().consumers }, "Connected consumers."),
		newGauge("polling_publishers", func() int { return polling.countPublishers(wire.Subscription{}) },
			"Java publishers that have polled of late."),
		newGauge("queued_bytes", func() int { return int(outboxes.usedBytes.Load()) },
			"Memory that waits for consumers."),
	}
	return m
}

func (m *metrics) recordLoss(loss wire.Loss) {
	reason := string(loss.Reason)
	if loss.Count == 0 {
		m.gaps.WithLabelValues(reason).Inc()
		return
	}
	m.dropped.WithLabelValues(reason).Add(float64(loss.Count))
	m.mu.Lock()
	defer m.mu.Unlock()
	m.droppedByReason[reason] += loss.Count
}

func (m *metrics) buildReport() api.Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	last := m.lastReport
	report := api.Report{
		EventsIn: m.receivedCount.Load(), EventsOut: m.deliveredCount.Load(), Dropped: maps.Clone(m.droppedByReason),
	}
	// A drop is counted for each subscription that missed the event, and an arrival only once.
	fanOut := max((report.EventsOut-last.EventsOut)/max(report.EventsIn-last.EventsIn, 1), 1)
	newDropCount := report.Dropped[string(wire.WorkerSlow)] - last.Dropped[string(wire.WorkerSlow)]
	report.Shed = last.Shed + newDropCount/fanOut
	report.Arrived = float64(report.EventsIn + report.Shed)
	m.lastReport = report
	return report
}

// Describe implements [prometheus.Collector].
func (b *Broker) Describe(out chan<- *prometheus.Desc) {
	for _, collector := range b.metrics.collectors {
		collector.Describe(out)
	}
}

// Collect implements [prometheus.Collector].
func (b *Broker) Collect(out chan<- prometheus.Metric) {
	for _, collector := range b.metrics.collectors {
		collector.Collect(out)
	}
}

// Report returns the counts that a worker of the publish Source Job reports to the masters.
func (b *Broker) Report() api.Report {
	report := b.metrics.buildReport()
	report.Consumers = b.ConsumerCount()
	return report
}

// DroppedEventCount returns how many events this worker has dropped for slow consumers.
func (b *Broker) DroppedEventCount() int64 { return b.metrics.slowConsumerDropCount.Load() }

// ConsumerCount returns how many consumers are connected.
func (b *Broker) ConsumerCount() int { return b.registry.counts().consumers }
