package deploy

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/clusterdef"
)

// jobSettings are the artifact, parameters and stages of a job or a version.
type jobSettings struct {
	Artifact   string     `json:"artifact"`
	Parameters []api.Pair `json:"parameters"`
	api.SchedulingInfo
}

// clusterSettings are all the settings that a definition gives a cluster.
type clusterSettings struct {
	Job       jobSettings
	Version   string               `json:"version"`
	Owner     api.Owner            `json:"owner"`
	Principal *api.Principal       `json:"jobPrincipal"`
	Migration *api.MigrationConfig `json:"migrationConfig"`
	Ready     bool                 `json:"isReadyForJobMaster"`
	// These can change without a new version.
	SLA    api.SLA    `json:"sla"`
	Labels []api.Pair `json:"labels"`
}

func getClusterSettings(c api.Cluster) clusterSettings {
	v := c.Latest()
	return clusterSettings{
		jobSettings{v.Artifact, c.Parameters, v.SchedulingInfo}, v.Version, c.Owner, c.Principal, c.MigrationConfig,
		c.IsReadyForJobMaster, c.SLA, c.Labels,
	}
}

// normalizeDefinition returns what the masters would store for def, with their defaults.
func normalizeDefinition(def api.ClusterDefinition) clusterSettings {
	return getClusterSettings(clusterdef.NewCluster(def))
}

// getContentLocation returns the sha256: name of a version's artifact, or its given name if it has not been fetched.
func getContentLocation(v api.Version) string {
	if v.ArtifactRef.SHA256 == "" {
		return v.Artifact
	}
	return v.ArtifactRef.Location()
}

func getVersionSettings(v api.Version) jobSettings {
	return jobSettings{getContentLocation(v), v.Parameters, v.SchedulingInfo}
}

// getJobSettings returns a job's settings, with its current counts and policies.
func getJobSettings(job api.Job) jobSettings {
	s := jobSettings{
		job.Metadata.Artifact, job.Metadata.Parameters,
		api.SchedulingInfo{Stages: map[int]api.Stage{}, NodePool: job.NodePool, Datacenters: job.Datacenters},
	}
	if sum := job.Metadata.ArtifactSHA256; sum != "" && !api.IsBuiltin(s.Artifact) {
		s.Artifact = api.ArtifactRef{SHA256: sum}.Location()
	}
	for _, stage := range job.Stages {
		s.Stages[stage.Stage] = api.Stage{
			NumberOfInstances: stage.NumWorkers, Machine: stage.Machine, Scalable: stage.Scalable,
			ScalingPolicy:   stage.ScalingPolicy,
			HardConstraints: stage.HardConstraints, SoftConstraints: stage.SoftConstraints, Constraints: stage.Constraints,
		}
	}
	return s
}

// mapStages returns a copy in which edit has changed each stage.
func (s jobSettings) mapStages(edit func(n int, stage *api.Stage)) jobSettings {
	stages := map[int]api.Stage{}
	for n, stage := range s.Stages {
		edit(n, &stage)
		stages[n] = stage
	}
	s.Stages = stages
	return s
}

// getImmutable returns the settings that a running job cannot change. The others are zero.
func (s jobSettings) getImmutable() jobSettings {
	return s.mapStages(func(_ int, stage *api.Stage) {
		stage.ScalingPolicy, stage.ContainerAttributes = nil, nil
		if stage.Scalable {
			stage.NumberOfInstances = 0
		}
	})
}

// isAdHoc reports whether job was submitted with its own SLA or parameters. A job file does not manage such a job.
func isAdHoc(job api.Job, c api.Cluster) bool {
	if job.Metadata.SLA.IsAdHoc() {
		return true
	}
	i := c.VersionIndex(job.Version)
	return i >= 0 && !isEqual(c.Versions[i].Parameters, job.Metadata.Parameters)
}

// A version's name is used once, so a file that changes under the same name gets NAME+2, NAME+3 and so on.

// isRevision reports whether a version is name itself, or one of those.
func isRevision(version, name string) bool {
	return version == name || strings.TrimRight(version, "0123456789") == name+"+"
}

// getNextRevision returns the name under which a cluster can store a version. With none, the masters choose.
func getNextRevision(c api.Cluster, name string) string {
	highest := 0
	for _, v := range c.Versions {
		if name != "" && isRevision(v.Version, name) {
			var n int
			_, _ = fmt.Sscanf(v.Version[len(name):], "+%d", &n) // the name itself is the first
			highest = max(highest, cmp.Or(n, 1))
		}
	}
	if highest == 0 {
		return name
	}
	return fmt.Sprintf("%s+%d", name, highest+1)
}
