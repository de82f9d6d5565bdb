// Package clusterdef fills in the defaults of a cluster definition. The masters store the result, and a plan computes
// it to compare a file with a stored cluster. It does no I/O.
package clusterdef

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/api"
)

const defaultNetworkMbps = 128

// NewCluster returns the cluster that def creates, except for what depends on the time or on the artifact's content.
// Its only version has def's name for it, which may be empty.
func NewCluster(def api.ClusterDefinition) api.Cluster {
	d := def.JobDefinition
	parameters := MergePairs(d.Parameters)
	return api.Cluster{
		Name:          d.Name,
		LatestVersion: d.Version,
		Versions: []api.Version{{
			Artifact: d.Location(), Version: d.Version, SchedulingInfo: NormalizeStages(d.SchedulingInfo),
			Parameters: parameters,
		}},
		SLA:                 NewSLA(d.SLAMin, d.SLAMax, d.CronSpec, cmp.Or(d.CronPolicy, api.KeepNew)),
		Parameters:          parameters,
		Labels:              MergePairs(d.Labels, GetStrategyLabels(d.DeploymentStrategy)),
		Owner:               def.Owner,
		Principal:           def.Principal,
		MigrationConfig:     cmp.Or(d.MigrationConfig, &api.DefaultMigration),
		IsReadyForJobMaster: d.IsReadyForJobMaster,
	}
}

// NewSLA returns the SLA that is stored. With a cronSpec, it allows one job at a time and requires none.
func NewSLA(minJobs, maxJobs int, cronSpec string, policy api.CronPolicy) api.SLA {
	cronSpec = strings.TrimSpace(cronSpec)
	if cronSpec != "" {
		return api.SLA{Max: 1, CronSpec: &cronSpec, CronPolicy: &policy}
	}
	return api.SLA{Min: minJobs, Max: maxJobs}
}

// NormalizeStages returns info with a new map of stages, in which every default is filled in.
func NormalizeStages(info api.SchedulingInfo) api.SchedulingInfo {
	stages := map[int]api.Stage{}
	for n, stage := range info.Stages {
		stage.Machine.NetworkMbps = cmp.Or(stage.Machine.NetworkMbps, defaultNetworkMbps)
		stage.Machine.NumPorts = 1
		stage.ScalingPolicy = stage.ScalingPolicy.Normalized(n)
		stage.HardConstraints = append([]string{}, stage.HardConstraints...)
		stage.SoftConstraints = append([]string{}, stage.SoftConstraints...)
		stages[n] = stage
	}
	info.Stages = stages
	return info
}

// GetStrategyLabels returns the labels that Mantis derives from strategy, which may be nil.
func GetStrategyLabels(strategy *api.DeploymentStrategy) []api.Pair {
	if strategy == nil || strategy.ResourceClusterID == "" {
		return nil
	}
	return []api.Pair{{Name: "_mantis.resourceCluster", Value: strategy.ResourceClusterID}}
}

// MergePairs joins lists by name. The last value of a name wins, at the index of its first. The result is never nil.
func MergePairs(lists ...[]api.Pair) []api.Pair {
	merged, indexes := []api.Pair{}, map[string]int{}
	for _, p := range slices.Concat(lists...) {
		if i, ok := indexes[p.Name]; ok {
			merged[i] = p
			continue
		}
		indexes[p.Name] = len(merged)
		merged = append(merged, p)
	}
	return merged
}
