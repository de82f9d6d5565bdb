package replica

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mantid-io/mantid/raftstore"
)

var (
	leaderDesc  = newDesc("mantid_master_leader", "1 if this master leads.")
	membersDesc = newDesc("mantid_master_members", "Masters of the installation, running or not.")
	indexDesc   = newDesc("mantid_master_applied_index", "Log index of the last command that this master applied.")
	jobsDesc    = newDesc("mantid_cluster_live_jobs", "Jobs that are accepted or launched.", "cluster")
	desiredDesc = newDesc("mantid_cluster_wanted_workers", "Workers that the live jobs ask for.", "cluster")
	startedDesc = newDesc("mantid_cluster_started_workers", "Those of the desired workers that serve.", "cluster")
)

func newDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

// NewCollector returns a collector that reads gauges from the replica at each scrape.
func NewCollector(store *raftstore.Store) prometheus.Collector { return collector{store} }

type collector struct{ store *raftstore.Store }

func (collector) Describe(ch chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{leaderDesc, membersDesc, indexDesc, jobsDesc, desiredDesc, startedDesc} {
		ch <- desc
	}
}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	sendGauge := func(desc *prometheus.Desc, value int, labels ...string) {
		ch <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	state := CloneState(c.store)
	isLeader := 0
	if c.store.IsLeader() {
		isLeader = 1
	}
	sendGauge(leaderDesc, isLeader)
	sendGauge(membersDesc, len(c.store.Peers()))
	sendGauge(indexDesc, int(state.Index))
	for name, cluster := range state.Clusters {
		desiredCount, startedCount := 0, 0
		for _, jobID := range cluster.LiveJobs {
			size := state.Jobs[jobID].Size()
			desiredCount += size.Desired
			startedCount += size.Started
		}
		sendGauge(jobsDesc, len(cluster.LiveJobs), name)
		sendGauge(desiredDesc, desiredCount, name)
		sendGauge(startedDesc, startedCount, name)
	}
}
