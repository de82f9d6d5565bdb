package api

import (
	"cmp"
	"slices"
	"strings"
)

// ClusterDefinition is the body that creates or updates a job cluster.
type ClusterDefinition struct {
	JobDefinition JobDefinition `json:"jobDefinition"`
	Owner         Owner         `json:"owner"`
	Principal     *Principal    `json:"jobPrincipal,omitempty"`
}

// Principal is only echoed.
type Principal struct {
	Email string `json:"email"`
	Type  string `json:"type"` // USER or GROUP
}

// JobDefinition says what a cluster's jobs run, and how many should be live.
type JobDefinition struct {
	Name    string `json:"name"`
	User    string `json:"user"`
	Version string `json:"version"` // empty: the time of creation
	// Rollback makes Version, an earlier one, the latest again, with what this definition gives it.
	Rollback           bool                `json:"rollback,omitempty"`
	Artifact           string              `json:"jobJarFileLocation"`
	URL                string              `json:"url,omitempty"` // another name for Artifact
	SchedulingInfo     SchedulingInfo      `json:"schedulingInfo"`
	Parameters         []Pair              `json:"parameters"`
	Labels             []Pair              `json:"labels"`
	SLAMin             int                 `json:"slaMin"`
	SLAMax             int                 `json:"slaMax"`
	CronSpec           string              `json:"cronSpec,omitempty"`
	CronPolicy         CronPolicy          `json:"cronPolicy,omitempty"` // default: KeepNew
	MigrationConfig    *MigrationConfig    `json:"migrationConfig,omitempty"`
	DeploymentStrategy *DeploymentStrategy `json:"deploymentStrategy,omitempty"`
	// As in Mantis, JobSLA and SubscriptionTimeoutSecs count only in a submit.
	JobSLA                  *JobSLA `json:"jobSla,omitempty"`
	SubscriptionTimeoutSecs int64   `json:"subscriptionTimeoutSecs,omitempty"`
	// ResetScaling keeps the cluster's jobs so far from passing on a policy or a manual count to a job of this
	// definition. Pins and the counts of autoscaled stages still pass on.
	ResetScaling bool `json:"resetScaling,omitempty" since:"2"`
	// IsReadyForJobMaster is only echoed, as in Mantis.
	IsReadyForJobMaster bool `json:"isReadyForJobMaster"`
}

// Location returns the artifact, by whichever name it was given.
func (d JobDefinition) Location() string { return cmp.Or(d.Artifact, d.URL) }

// Pair is a parameter or a label.
type Pair struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// Secret keeps a parameter's value from all but the job's workers. Masters store and show it sealed.
	Secret bool `json:"secret,omitempty"`
}

// Value returns the value of the pair with a name, or "".
func Value(pairs []Pair, name string) string {
	for _, p := range pairs {
		if p.Name == name {
			return p.Value
		}
	}
	return ""
}

// Owner says whom to ask about a cluster.
type Owner struct {
	Name         string `json:"name"`
	TeamName     string `json:"teamName"`
	Description  string `json:"description"`
	ContactEmail string `json:"contactEmail"`
	Repo         string `json:"repo"`
}

// SchedulingInfo holds a job's stages by number, from 1.
type SchedulingInfo struct {
	Stages map[int]Stage `json:"stages"`
	// NodePool and Datacenters are Nomad's. By default they are its default pool, and all.
	NodePool    string   `json:"nodePool,omitempty"`
	Datacenters []string `json:"datacenters,omitempty"`
}

// decoded drops a stage 0. It is Mantis's autoscaler, which here runs in the masters.
func (s *SchedulingInfo) decoded() { delete(s.Stages, 0) }

// Stage is a set of identical workers.
type Stage struct {
	NumberOfInstances   int               `json:"numberOfInstances"`
	Machine             Machine           `json:"machineDefinition"`
	Scalable            bool              `json:"scalable"`
	HardConstraints     []string          `json:"hardConstraints"`
	SoftConstraints     []string          `json:"softConstraints"`
	Constraints         []Constraint      `json:"constraints,omitempty"`
	ScalingPolicy       *ScalingPolicy    `json:"scalingPolicy"`
	ContainerAttributes map[string]string `json:"containerAttributes,omitempty"`
}

// Machine is what one worker reserves. All of it counts for placement.
type Machine struct {
	CPUCores    float64 `json:"cpuCores"`
	MemoryMB    float64 `json:"memoryMB"`
	NetworkMbps float64 `json:"networkMbps"` // 0: 128
	DiskMB      float64 `json:"diskMB"`
	NumPorts    int     `json:"numPorts"`
}

// DeploymentStrategy is Mantis's choice of agents and of starting counts.
type DeploymentStrategy struct {
	// ResourceClusterID sets the label _mantis.resourceCluster.
	ResourceClusterID string                  `json:"resourceClusterId"`
	Stages            map[int]StageDeployment `json:"stageDeploymentStrategyMap"`
}

// StageDeployment is one stage's part of a [DeploymentStrategy].
type StageDeployment struct {
	InheritInstanceCount bool `json:"inheritInstanceCount"`
}

// Cluster is the view of a job cluster.
type Cluster struct {
	Name                string           `json:"name"`
	LatestVersion       string           `json:"latestVersion"`
	LastJobCount        int              `json:"lastJobCount"` // the highest job number used
	Disabled            bool             `json:"disabled"`
	CronActive          bool             `json:"cronActive"`
	Versions            []Version        `json:"jars"` // oldest first
	SLA                 SLA              `json:"sla"`
	Parameters          []Pair           `json:"parameters"`
	Labels              []Pair           `json:"labels"`
	Owner               Owner            `json:"owner"`
	Principal           *Principal       `json:"jobPrincipal,omitempty"`
	MigrationConfig     *MigrationConfig `json:"migrationConfig"`
	IsReadyForJobMaster bool             `json:"isReadyForJobMaster"`
	// Limits are those of the token that gave the definition. Its jobs read under them.
	Limits Limits `json:"limits,omitzero"`
}

// Latest returns the newest version. A cluster always has one.
func (c Cluster) Latest() Version { return c.Versions[len(c.Versions)-1] }

// VersionIndex returns the index in Versions of the version with a name, or -1.
func (c Cluster) VersionIndex(name string) int {
	return slices.IndexFunc(c.Versions, func(v Version) bool { return v.Version == name })
}

// Definition returns the definition that gives the cluster the version v, and keeps its other settings.
func (c Cluster) Definition(v Version) ClusterDefinition {
	d := JobDefinition{
		Name: c.Name, Version: v.Version, Artifact: v.Artifact, SchedulingInfo: v.SchedulingInfo, Parameters: v.Parameters,
		Labels: c.Labels, MigrationConfig: c.MigrationConfig, IsReadyForJobMaster: c.IsReadyForJobMaster,
		SLAMin: c.SLA.Min, SLAMax: c.SLA.Max,
	}
	d.CronSpec, d.CronPolicy = c.SLA.Cron()
	return ClusterDefinition{JobDefinition: d, Owner: c.Owner, Principal: c.Principal}
}

// Version is one artifact of a cluster, with the stages that it runs.
type Version struct {
	Artifact       string         `json:"url"`
	UploadedAt     int64          `json:"uploadedAt"`
	Version        string         `json:"version"`
	SchedulingInfo SchedulingInfo `json:"schedulingInfo"`
	// ArtifactRef is empty for a built-in artifact, which is pinned at each submit.
	ArtifactRef ArtifactRef `json:"pin,omitzero"`
	// FetchError is why the artifact's URL could not be fetched yet. The leader keeps retrying.
	FetchError string `json:"unfetched,omitempty"`
	// Parameters are the cluster's when the version was added. A submit of the version, or a rollback to it, has them.
	Parameters []Pair `json:"parameters,omitempty"`
	// Limits are those of the token that gave its code or parameters. Its jobs read under them.
	Limits Limits `json:"limits,omitzero"`
	// RolledBack is set if a rollback replaced this version, so that the next rollback skips it.
	RolledBack bool `json:"rolledBack,omitempty"`
}

// UpdateArtifactRequest is the body that adds a version with the stages of the
// latest one and, unless SkipSubmit is set, makes a quick submit of it.
type UpdateArtifactRequest struct {
	Name       string `json:"name"`
	User       string `json:"user"`
	URL        string `json:"url"`
	JobJarURL  string `json:"jobJarUrl,omitempty"` // wins over URL
	Version    string `json:"version"`
	SkipSubmit bool   `json:"skipsubmit"`
}

// Artifact returns the artifact, by whichever name it was given.
// As in Mantis, one with no scheme is an http URL.
func (r UpdateArtifactRequest) Artifact() string {
	name := cmp.Or(r.JobJarURL, r.URL)
	if name == "" || IsBuiltin(name) || strings.HasPrefix(name, "sha256:") || strings.Contains(name, "://") {
		return name
	}
	return "http://" + name
}

// ClusterRequest is the body that enables or disables a cluster.
type ClusterRequest struct {
	Name string `json:"name"`
	User string `json:"user"`
}

// Validate accepts any, since the path names the cluster.
func (ClusterRequest) Validate() error { return nil }

// LabelsRequest is the body that replaces all of a cluster's labels.
type LabelsRequest struct {
	Name   string `json:"name"`
	User   string `json:"user"`
	Labels []Pair `json:"labels"`
}

// Validate checks the labels' names.
func (r LabelsRequest) Validate() error {
	if r.Labels == nil {
		return newFieldError("labels", "is required; [] removes them all")
	}
	return validatePairs("labels", r.Labels)
}

// SchedulingInfoRequest is the body that adds a version with the latest one's artifact.
type SchedulingInfoRequest struct {
	Name           string         `json:"name"`
	Version        string         `json:"version"`
	SchedulingInfo SchedulingInfo `json:"schedulingInfo"`
}

// Validate checks the stages.
func (r SchedulingInfoRequest) Validate() error { return r.SchedulingInfo.validate("schedulingInfo") }

// Page is part of a listing. Prev and Next are paths, or nil at either end.
type Page[T any] struct {
	List  []T     `json:"list"`
	Prev  *string `json:"prev"`
	Next  *string `json:"next"`
	Total int     `json:"total"`
}

// Placement is whether the scheduler has capacity for a job, in addition to everything that it runs now.
type Placement struct {
	// Problems says, by stage, why workers would have to wait. There are none if all fit.
	Problems map[int]string `json:"problems"`
}
