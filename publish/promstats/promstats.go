// Package promstats exports a publisher's counts to Prometheus. It is separate from package publish so that other
// applications do not link the Prometheus client.
package promstats

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mantid-io/mantid/publish"
)

type collector struct{ publisher *publish.Publisher }

// New returns a collector of the mantid_publish_* metrics.
func New(p *publish.Publisher) prometheus.Collector { return collector{p} }

func (c collector) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, out) }

func (c collector) Collect(out chan<- prometheus.Metric) {
	stats := c.publisher.Stats()
	emit := func(kind prometheus.ValueType, name string, labels prometheus.Labels, value float64, help string) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("mantid_publish_"+name, help, nil, labels), kind, value)
	}
	emitCounter := func(name string, count int64, help string) {
		emit(prometheus.CounterValue, name, nil, float64(count), help)
	}
	emitCounter("events_evaluated_total", stats.Evaluated, "Events tried against the queries.")
	emitCounter("events_matched_total", stats.Matched, "Events that met at least one query.")
	emitCounter("events_sent_total", stats.Sent, "Events queued for a worker.")
	emitCounter("events_delivered_total", stats.Delivered, "Events that a worker acknowledged.")
	emitCounter("events_aggregated_total", stats.Aggregated, "Matches that were sent as partial results.")
	emitCounter("sent_bytes_total", stats.SentBytes, "Bytes of batches queued for workers.")
	emit(prometheus.CounterValue, "cpu_seconds_total", nil, stats.CPU.Seconds(),
		"Time spent on masking, matching and aggregating.")
	for reason, count := range map[string]int64{
		"queue_full": stats.QueueFull, "invalid": stats.Invalid, "worker_slow": stats.WorkerSlow,
		"unconfirmed": stats.Unconfirmed, "disconnected": stats.Disconnected, "over_budget": stats.Shed,
	} {
		emit(prometheus.CounterValue, "events_lost_total", prometheus.Labels{"reason": reason}, float64(count),
			"Events that subscribers missed, or may have.")
	}
	emit(prometheus.GaugeValue, "subscriptions", nil, float64(stats.Subscriptions), "Queries that run in this process.")
	emit(prometheus.GaugeValue, "workers", nil, float64(stats.Workers), "Source Job workers connected.")
}
