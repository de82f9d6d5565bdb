package leader

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/internal/views"
	"github.com/mantid-io/mantid/plugins/host"
	"github.com/mantid-io/mantid/raftstore"
)

type metrics struct {
	decisions        *prometheus.CounterVec
	reconcileSeconds prometheus.Histogram
}

func newMetrics(cfg Config) metrics {
	cfg.Metrics.MustRegister(scalingCollector{cfg.Store, &cfg.Caches.Observed, cfg.Plugins})
	factory := promauto.With(cfg.Metrics)
	m := metrics{
		decisions: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "mantid_autoscaler_decisions_total",
			Help: "Changes, recommendations and refusals that the autoscaler recorded.",
		}, []string{"outcome"}),
		reconcileSeconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "mantid_master_reconcile_seconds",
			Help: "Time to observe the scheduler and act on the difference.",
		}),
	}
	for _, outcome := range []api.Outcome{api.OutcomeScaled, api.OutcomeRecommended, api.OutcomeRefused} {
		m.decisions.WithLabelValues(string(outcome))
	}
	return m
}

// scalingCollector exports the status of the plugins, and the resources of the workers that cannot be placed.
type scalingCollector struct {
	store    *raftstore.Store
	observed *ObservedStateCache
	plugins  *host.Host
}

func (scalingCollector) Describe(chan<- *prometheus.Desc) {}

// Collect gives the unplaced resources as 0 on a follower, so that a query for them is never empty.
func (c scalingCollector) Collect(ch chan<- prometheus.Metric) {
	sendMetric := func(kind prometheus.ValueType, name, help string, labels prometheus.Labels, value float64) {
		ch <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), kind, value)
	}
	workerCount, resources := c.sumUnplacedWorkers()
	for unit, value := range map[string]float64{
		"workers":                 float64(workerCount),
		"cpu_cores":               resources.CPUCores,
		"memory_bytes":            resources.MemoryMB * (1 << 20),
		"disk_bytes":              resources.DiskMB * (1 << 20),
		"network_bits_per_second": resources.NetworkMbps * 1e6,
	} {
		sendMetric(prometheus.GaugeValue, "mantid_unplaced_"+unit,
			"Total over the workers that the scheduler has no capacity for.", nil, value)
	}
	for _, status := range c.plugins.Statuses() {
		labels := prometheus.Labels{"plugin": strings.ToValidUTF8(status.Name, "?")}
		isUp := 0.0
		if status.Running {
			isUp = 1
		}
		sendMetric(prometheus.GaugeValue, "mantid_plugin_up", "1 while a scaling plugin runs.", labels, isUp)
		sendMetric(prometheus.CounterValue, "mantid_plugin_faults_total",
			"Times that a scaling plugin failed to start, or had to be restarted.", labels, float64(status.Faults))
	}
}

func (c scalingCollector) sumUnplacedWorkers() (workerCount int, resources api.Machine) {
	observedJobs, _ := c.observed.List() // during an outage, the last listing is still the best estimate
	c.store.View(func(s *raftstore.State) {
		for jobID, observed := range observedJobs {
			job := s.Jobs[jobID]
			if job == nil || !job.State.Live() {
				continue
			}
			for stage, count := range observed.Unplaced {
				workerCount += count
				views.AddMachines(&resources, job.Request.SchedulingInfo.Stages[stage].Machine, count)
			}
		}
	})
	return workerCount, resources
}
