package api

import (
	"strconv"
	"strings"
)

// JobState is where a job is in its life.
type JobState string

// A job is Accepted, then Launched once all its workers have started, and at
// last Completed (killed or retired) or Failed.
const (
	JobAccepted  JobState = "Accepted"
	JobLaunched  JobState = "Launched"
	JobCompleted JobState = "Completed"
	JobFailed    JobState = "Failed"
)

// Live reports whether the job should be running.
func (s JobState) Live() bool { return s == JobAccepted || s == JobLaunched }

// WorkerState is where a worker is in its life.
type WorkerState string

// A worker is Accepted until its process has registered, then StartInitiated,
// Started from [PhaseStarted] on, and at last Completed or Failed.
const (
	WorkerAccepted       WorkerState = "Accepted"
	WorkerStartInitiated WorkerState = "StartInitiated"
	WorkerStarted        WorkerState = "Started"
	WorkerCompleted      WorkerState = "Completed"
	WorkerFailed         WorkerState = "Failed"
)

// EndReason is why a worker ended.
type EndReason string

// The reasons. A running worker has EndNormal too. EndLost means that the worker stopped reporting.
const (
	EndNormal     EndReason = "Normal"
	EndError      EndReason = "Error"
	EndLost       EndReason = "Lost"
	EndKilled     EndReason = "Killed"
	EndRelaunched EndReason = "Relaunched"
)

// JobID returns the id of a cluster's nth job.
func JobID(cluster string, n int) string { return cluster + "-" + strconv.Itoa(n) }

// SplitJobID is the inverse of [JobID].
func SplitJobID(id string) (cluster string, n int, ok bool) {
	cluster, number, _ := strings.CutLast(id, "-")
	n, err := strconv.Atoi(number)
	if cluster == "" || err != nil || n < 1 || JobID(cluster, n) != id {
		return "", 0, false
	}
	return cluster, n, true
}

// SubmitRequest is the body that starts a job. Only Name is required; the rest
// comes from the cluster's latest version. With no SchedulingInfo, the job
// inherits the policies, pins and counts of the running one.
type SubmitRequest struct {
	Name           string          `json:"name"`
	User           string          `json:"user"`
	Version        string          `json:"version"`
	Artifact       string          `json:"jobJarFileLocation"` // needs SchedulingInfo
	SchedulingInfo *SchedulingInfo `json:"schedulingInfo"`
	Parameters     []Pair          `json:"parameters"` // if any, they replace the cluster's
	Labels         []Pair          `json:"labels"`     // merged over the cluster's
	SLA            JobSLA          `json:"jobSla"`
	// SubscriptionTimeoutSecs is how long a Transient job lives with no reader of its sink. 0 is 300.
	SubscriptionTimeoutSecs int64               `json:"subscriptionTimeoutSecs"`
	DeploymentStrategy      *DeploymentStrategy `json:"deploymentStrategy,omitempty"`
	// PinnedStages are the numbers of the stages that start pinned; see [ScaleRequest.Pin].
	PinnedStages []int `json:"pinnedStages,omitempty" since:"2"`
}

// QuickSubmitRequest is the body that starts a job of a cluster's latest artifact, with the settings and current counts
// of its template job, which is normally its newest one that is not transient.
type QuickSubmitRequest struct {
	Name string `json:"name"`
	User string `json:"user"`
	// Latest takes the settings from the cluster instead.
	Latest bool `json:"submitLatestJobCluster,omitempty"`
}

// Validate checks the name.
func (r QuickSubmitRequest) Validate() error { return ValidateClusterName("name", r.Name) }

// A Perpetual job runs until it is stopped, and a Transient one while its sink is read.
const (
	Perpetual = "Perpetual"
	Transient = "Transient"
)

// JobSLA says how long a job runs.
type JobSLA struct {
	// RuntimeLimitSecs, unless 0, ends the job that long after its launch. A Transient job with no readers runs for at
	// least MinRuntimeSecs.
	RuntimeLimitSecs int64  `json:"runtimeLimitSecs"`
	MinRuntimeSecs   int64  `json:"minRuntimeSecs"`
	SLAType          string `json:"slaType"`
	DurationType     string `json:"durationType"`
	// UserProvidedType, if a live job of the cluster has the same, makes a
	// submit return that job instead of starting another.
	UserProvidedType string `json:"userProvidedType"`
}

// IsAdHoc reports whether the job is transient, has a runtime limit, or has a UserProvidedType.
func (s JobSLA) IsAdHoc() bool {
	return s.DurationType == Transient || s.RuntimeLimitSecs > 0 || s.UserProvidedType != ""
}

// ScaleRequest is the body that sets a stage's number of workers.
type ScaleRequest struct {
	JobID   string `json:"JobId"`
	Stage   int    `json:"StageNumber"`
	Workers int    `json:"NumWorkers"`
	Reason  string `json:"Reason"`
	User    string `json:"User"`
	// Pin keeps the count whatever the stage's policy says, until [Client.Unpin].
	Pin bool `json:"Pin,omitempty"`
}

// ResubmitRequest is the body that replaces one worker.
type ResubmitRequest struct {
	JobID  string `json:"JobId"`
	Number int    `json:"workerNumber"`
	User   string `json:"user"`
	Reason string `json:"reason"`
}

// Job is the view of a job. Times are Unix milliseconds, or -1 when unset.
type Job struct {
	Metadata     JobMetadata `json:"jobMetadata"`
	Stages       []JobStage  `json:"stageMetadataList"`
	Workers      []Worker    `json:"workerMetadataList"`
	NodePool     string      `json:"nodePool,omitempty"`
	Datacenters  []string    `json:"datacenters,omitempty"`
	Version      string      `json:"version"`
	TerminatedAt int64       `json:"terminatedAt"`
	// Messages say why workers are missing, why the job ended, and which of its
	// settings are doubtful or have no effect.
	Messages []string `json:"messages"`
	// MastersBinary is the SHA-256 of the leader's binary if this is a live built-in job that runs another.
	MastersBinary string `json:"mastersBinary,omitempty"`
	// Completeness is that of the job's input, if it reads publishers or other jobs.
	Completeness *Completeness `json:"completeness,omitempty"`
}

// JobMetadata is the part of a [Job] that is not about one stage or worker.
type JobMetadata struct {
	JobID                   string           `json:"jobId"`
	Cluster                 string           `json:"name"`
	User                    string           `json:"user"`
	TokenName               string           `json:"tokenName,omitempty"` // of the token that submitted it, if any
	State                   JobState         `json:"state"`
	NumStages               int              `json:"numStages"`
	SubmittedAt             int64            `json:"submittedAt"`
	StartedAt               int64            `json:"startedAt"`
	Artifact                string           `json:"jarUrl"`
	ArtifactSHA256          string           `json:"artifactSha256"`
	SLA                     JobSLA           `json:"sla"`
	SubscriptionTimeoutSecs int64            `json:"subscriptionTimeoutSecs"`
	WorkerTimeoutSecs       int64            `json:"workerTimeoutSecs"`
	HeartbeatIntervalSecs   int64            `json:"heartbeatIntervalSecs"`
	Costs                   Costs            `json:"costs"`
	NextWorkerNumber        int              `json:"nextWorkerNumberToUse"`
	Parameters              []Pair           `json:"parameters"`
	Labels                  []Pair           `json:"labels"`
	MigrationConfig         *MigrationConfig `json:"migrationConfig"`
}

// Costs is always zero. Mantis's clients expect it.
type Costs struct {
	Daily float64 `json:"dailyCost"`
}

// CompactJob is a job in a listing with compact=true.
type CompactJob struct {
	JobID        string              `json:"jobId"`
	Artifact     string              `json:"jarUrl"`
	SubmittedAt  int64               `json:"submittedAt"`
	TerminatedAt int64               `json:"terminatedAt"`
	User         string              `json:"user"`
	State        JobState            `json:"state"`
	Type         string              `json:"type"`
	NumStages    int                 `json:"numStages"`
	NumWorkers   int                 `json:"numWorkers"`
	CPUCores     float64             `json:"totCPUs"`
	MemoryMB     float64             `json:"totMemory"`
	States       map[WorkerState]int `json:"statesSummary"`
	Labels       []Pair              `json:"labels"`
	// Started is the sum of [Job.Started], and Message the first of [Job.Messages].
	Started int    `json:"numStarted"`
	Message string `json:"message"`
	// MastersBinary is [Job.MastersBinary].
	MastersBinary string `json:"mastersBinary,omitempty"`
}

// JobStage is the view of a stage. NumWorkers is the desired count.
type JobStage struct {
	JobID           string       `json:"jobId"`
	Stage           int          `json:"stageNum"`
	NumStages       int          `json:"numStages"`
	NumWorkers      int          `json:"numWorkers"`
	Machine         Machine      `json:"machineDefinition"`
	HardConstraints []string     `json:"hardConstraints"`
	SoftConstraints []string     `json:"softConstraints"`
	Constraints     []Constraint `json:"constraints,omitempty"`
	// ScalingPolicy is the job's own, even while a scaler rule overrides it.
	ScalingPolicy *ScalingPolicy `json:"scalingPolicy"`
	Scalable      bool           `json:"scalable"`
	Mode          ScalingMode    `json:"mode"`
	SetAt         ScalingTimes   `json:"setAt,omitzero"`
	// Signals is nil until the job has launched and the leader has reports.
	Signals *Signals `json:"signals"`
}

// ScalingTimes are when a request last set a running stage's count and policy, in Unix milliseconds, or 0.
type ScalingTimes struct {
	Count  int64 `json:"count,omitempty"`
	Policy int64 `json:"policy,omitempty"`
}

// Worker is the view of one worker process. It has every field of Mantis's.
type Worker struct {
	JobID string `json:"jobId"`
	Stage int    `json:"stageNum"`
	// Index is a slot in the stage, from 0, and passes to a replacement.
	Index int `json:"workerIndex"`
	// Number counts from 1 across the job and is never reused.
	Number      int         `json:"workerNumber"`
	State       WorkerState `json:"state"`
	Host        string      `json:"slave"`
	AllocID     string      `json:"allocId"`
	Ports       []int       `json:"ports"` // one: the sink, /metrics and /healthz
	MetricsPort int         `json:"metricsPort"`
	CustomPort  int         `json:"customPort"` // for Mantis's Java publisher, or 0
	AcceptedAt  int64       `json:"acceptedAt"`
	StartedAt   int64       `json:"startedAt"`
	CompletedAt int64       `json:"completedAt"`
	Phase       Phase       `json:"phase"`
	// Report is the latest that the leader has, or nil.
	Report *Report `json:"report"`

	Reason EndReason `json:"reason"`
	// ResubmitOf is the number of the last worker at this index, or 0, and Resubmits how many there have been.
	ResubmitOf int `json:"resubmitOf"`
	Resubmits  int `json:"totalResubmitCount"`

	// The rest is there for Mantis's clients. The times are AcceptedAt, and the ports 0.
	HostID          string  `json:"slaveID"`
	HostCluster     *string `json:"cluster"`
	ResourceCluster *string `json:"resourceCluster"`
	NumberOfPorts   int     `json:"numberOfPorts"`
	DebugPort       int     `json:"debugPort"`
	ConsolePort     int     `json:"consolePort"`
	LaunchedAt      int64   `json:"launchedAt"`
	StartingAt      int64   `json:"startingAt"`
}

// Started counts the workers of a stage that have started and are not leaving.
func (j Job) Started(stage int) int {
	n := 0
	for _, w := range j.Workers {
		if w.Stage == stage && w.State == WorkerStarted && w.Phase == PhaseStarted {
			n++
		}
	}
	return n
}

// DiscoveryInfo is Mantis's list of a job's started workers, by stage.
type DiscoveryInfo struct {
	JobID  string               `json:"jobId"`
	Stages map[int]StageWorkers `json:"workerAssignments"`
}

// StageWorkers lists a stage's started workers by worker number.
type StageWorkers struct {
	Stage         int                `json:"stage"`
	NumWorkers    int                `json:"numWorkers"`
	ActiveWorkers int                `json:"activeWorkers"`
	Hosts         map[int]WorkerHost `json:"hosts"`
}

// WorkerHost is a worker in a [DiscoveryInfo].
type WorkerHost struct {
	Host        string      `json:"host"`
	Index       int         `json:"workerIndex"`
	Number      int         `json:"workerNumber"`
	State       WorkerState `json:"state"`
	Ports       []int       `json:"port"`
	MetricsPort int         `json:"metricsPort"`
	CustomPort  int         `json:"customPort"`
}
