package engine

import (
	"maps"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mantid-io/mantid/internal/wire"
)

// Describe implements [prometheus.Collector]. It describes no metric, since a job's gauges are not known in advance.
func (s *Service) Describe(chan<- *prometheus.Desc) {}

// Collect implements [prometheus.Collector].
func (s *Service) Collect(out chan<- prometheus.Metric) {
	const counter, gauge = prometheus.CounterValue, prometheus.GaugeValue
	send := func(kind prometheus.ValueType, name, help string, labels prometheus.Labels, value float64) {
		desc := prometheus.NewDesc("mantid_stage_"+name, help, nil, labels)
		if metric, err := prometheus.NewConstMetric(desc, kind, value); err == nil {
			out <- metric
		}
	}
	totals := s.readTotals()
	send(counter, "events_in_total", "Records that the worker took.", nil, float64(totals.EventsIn))
	send(counter, "events_out_total", "Records that it passed on.", nil, float64(totals.EventsOut))
	droppedCounts := map[string]int64{}
	for reason := range wire.Reasons() {
		droppedCounts[string(reason)] = 0
	}
	maps.Copy(droppedCounts, totals.Dropped)
	for reason, count := range droppedCounts {
		send(counter, "events_dropped_total", "Events lost here or on the way to the job.",
			prometheus.Labels{"reason": reason}, float64(count))
	}
	secondsByState := map[string]float64{
		"busy": totals.BusySeconds, "blocked": totals.BlockedSeconds, "idle": totals.IdleSeconds,
	}
	for state, seconds := range secondsByState {
		send(counter, "seconds_total", "Time by what the worker was doing.", prometheus.Labels{"state": state}, seconds)
	}
	send(counter, "handover_seconds_total", "Time for which windows could not close, because keys were changing hands.",
		nil, time.Duration(s.meter.stateTransferNanos.Load()).Seconds())
	send(gauge, "keys", "Keys with state here.", nil, float64(totals.Keys))
	send(gauge, "lag_records", "Kafka records yet to be read.", nil, float64(s.meter.demand.lastLag()))
	for name, value := range totals.Gauges {
		send(gauge, "gauge", "A gauge of the job's own.", prometheus.Labels{"name": name}, value)
	}
	s.broker.Collect(out)
}
