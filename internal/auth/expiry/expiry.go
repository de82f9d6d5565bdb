// Package expiry exports when a process's certificates expire. It is separate from
// package auth so that applications need not link Prometheus.
package expiry

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mantid-io/mantid/internal/auth"
)

var desc = prometheus.NewDesc("mantid_certificate_expiry_timestamp_seconds",
	"When this process's own certificate, or its last authority, ends.", []string{"certificate"}, nil)

// Collector reads the current certificates at each scrape. Without TLS it gives nothing.
func Collector(c auth.Config) prometheus.Collector {
	return prometheus.CollectorFunc(func(ch chan<- prometheus.Metric) {
		if c.Certificates != nil {
			own, authority := c.Certificates().Expiries()
			ch <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(own.Unix()), "own")
			ch <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(authority.Unix()), "authority")
		}
	})
}
