// Package views holds the conversions from stored records to API types that more than one of the master's packages
// needs. They are pure functions.
package views

import (
	"cmp"
	"net"
	"slices"
	"strconv"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/raftstore"
)

// Unset is Mantis's value for a time or a number that is absent.
const Unset = -1

// AddMachines adds to sum the resources of count workers.
func AddMachines(sum *api.Machine, machine api.Machine, count int) {
	sum.CPUCores += float64(count) * machine.CPUCores
	sum.MemoryMB += float64(count) * machine.MemoryMB
	sum.NetworkMbps += float64(count) * machine.NetworkMbps
	sum.DiskMB += float64(count) * machine.DiskMB
}

// GetWorkerState returns a worker's state in Mantis's terms.
func GetWorkerState(job *raftstore.Job, w raftstore.Worker) (api.WorkerState, api.EndReason) {
	state, reason := api.WorkerStartInitiated, cmp.Or(w.Reason, api.EndNormal)
	switch {
	case reason == api.EndError || reason == api.EndLost:
		state = api.WorkerFailed
	case w.EndedAt != 0:
		state = api.WorkerCompleted
	case !job.State.Live():
		state, reason = api.WorkerCompleted, api.EndKilled
	case w.StartedAt != 0:
		state = api.WorkerStarted
	}
	return state, reason
}

// BuildWorker returns the view of a worker, without its report.
func BuildWorker(job *raftstore.Job, w raftstore.Worker) api.Worker {
	hostname, portText, _ := net.SplitHostPort(w.Addr) // validated at registration
	port, _ := strconv.Atoi(portText)
	state, reason := GetWorkerState(job, w)
	return api.Worker{
		JobID: job.ID, Stage: w.Stage, Index: w.Index, Number: w.Number, State: state, Phase: w.Phase,
		Host: hostname, HostID: hostname, AllocID: w.AllocID,
		Ports: []int{port}, NumberOfPorts: 1, MetricsPort: port, CustomPort: w.CustomPort,
		AcceptedAt: w.RegisteredAt, LaunchedAt: w.RegisteredAt, StartingAt: w.RegisteredAt,
		StartedAt: cmp.Or(w.StartedAt, Unset), CompletedAt: cmp.Or(w.EndedAt, job.EndedAt, Unset),
		Reason: reason, ResubmitOf: w.ResubmitOf, Resubmits: w.Resubmits,
	}
}

// BuildDiscoveryInfo lists the workers of a job that take connections.
func BuildDiscoveryInfo(job *raftstore.Job) api.DiscoveryInfo {
	info := api.DiscoveryInfo{JobID: job.ID, Stages: map[int]api.StageWorkers{}}
	if !job.State.Live() {
		return info
	}
	for stage, count := range job.Counts {
		hosts := map[int]api.WorkerHost{}
		for _, w := range job.Workers {
			// A Java publisher disconnects from a draining worker only once this list omits that worker.
			isHidden := w.CustomPort != 0 && w.Phase == api.PhaseLeaving
			v := BuildWorker(job, w)
			if v.Stage == stage && v.State == api.WorkerStarted && w.Phase.Listed() && !isHidden {
				hosts[v.Number] = api.WorkerHost{
					Host: v.Host, Index: v.Index, Number: v.Number, State: v.State,
					Ports: v.Ports, MetricsPort: v.MetricsPort, CustomPort: v.CustomPort,
				}
			}
		}
		info.Stages[stage] = api.StageWorkers{Stage: stage, NumWorkers: count, ActiveWorkers: len(hosts), Hosts: hosts}
	}
	return info
}

// FindServingJob returns the newest launched job of a cluster, or nil. cluster may be nil.
func FindServingJob(s *raftstore.State, cluster *raftstore.Cluster) *raftstore.Job {
	if cluster == nil {
		return nil
	}
	for _, jobID := range slices.Backward(cluster.LiveJobs) {
		if job := s.Jobs[jobID]; job.State == api.JobLaunched {
			return job
		}
	}
	return nil
}
