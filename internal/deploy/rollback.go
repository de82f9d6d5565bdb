package deploy

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/jobfile"
)

// PrepareRollback plans a return to the content, parameters and stages of one of a cluster's
// versions or, with no name, of the previous one. The cluster's other settings and its rules stay.
//
// Unless resetScaling is set, jobs keep their policies, pins and counts. The exception is a version that differs from
// the latest in nothing else: then the policies and counts that differ are the version's.
func PrepareRollback(
	ctx context.Context, client *api.Client, cluster, version string, resetScaling bool,
) (*Plan, error) {
	c, err := client.Cluster(ctx, cluster)
	if err != nil {
		return nil, err
	}
	jobs, err := client.Jobs(ctx, api.JobFilter{Cluster: cluster, IncludeEnded: true})
	if err != nil {
		return nil, err
	}
	v, err := findRollbackTarget(c, jobs, version)
	if err != nil {
		return nil, err
	}
	def := BuildDefinition(c, v)
	def.JobDefinition.Rollback = v.Version != c.LatestVersion
	var baseline map[int]api.Stage
	switch {
	case resetScaling:
	case isEqual(getVersionSettings(v).getImmutable(), getVersionSettings(c.Latest()).getImmutable()):
		baseline = c.Latest().SchedulingInfo.Stages
	default:
		baseline = v.SchedulingInfo.Stages
	}
	return preparePlan(ctx, client, &jobfile.File{Definition: def}, baseline)
}

// BuildDefinition returns the definition that makes v the latest version of c again, with the content that its artifact
// had.
func BuildDefinition(c api.Cluster, v api.Version) api.ClusterDefinition {
	def := c.Definition(v)
	def.JobDefinition.Artifact = getContentLocation(v)
	return def
}

// findRollbackTarget returns the version with a name. With no name, it returns the newest version that differs from the
// latest, skipping those that were rolled back and those whose jobs all failed to launch.
func findRollbackTarget(c api.Cluster, jobs []api.Job, name string) (api.Version, error) {
	worked := map[string]bool{}
	for _, job := range jobs {
		worked[job.Version] = worked[job.Version] || job.Metadata.StartedAt > 0
	}
	var names []string
	for _, v := range slices.Backward(c.Versions) {
		ok, tried := worked[v.Version]
		if v.Version == name ||
			name == "" && !v.RolledBack && (ok || !tried) && !isEqual(getVersionSettings(v), getVersionSettings(c.Latest())) {
			return v, nil
		}
		names = append(names, v.Version)
	}
	if name == "" {
		return api.Version{}, fmt.Errorf(
			"cluster %s has no earlier version that differs from its latest, could launch and has not been rolled back; "+
				"name one of %s", c.Name, strings.Join(names, ", "))
	}
	return api.Version{}, fmt.Errorf("cluster %s has no version %q; it keeps %s", c.Name, name, strings.Join(names, ", "))
}

// DescribeDifferences summarizes how v differs from the latest version of c.
func DescribeDifferences(c api.Cluster, v api.Version) string {
	return formatChanges(diff(getVersionSettings(c.Latest()), getVersionSettings(v)))
}
