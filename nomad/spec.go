package nomad

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/discovery"
	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/internal/workerapi"
)

const (
	metaInstallation = "mantid_installation"
	metaJobID        = "mantid_job_id"
	metaUID          = "mantid_uid"

	taskName     = "worker"
	portLabel    = "http"
	customLabel  = "custom"
	groupPrefix  = "stage-"
	binaryPath   = "local/mantid"
	zipDirectory = "job"
	// urlItem is the item of a job's Nomad variable that names the leader.
	urlItem = "artifact_url"
	// credentialItem holds its [workerapi.EnvCredential].
	credentialItem = "credential"

	logFiles, logFileMB = 2, 5
	// minDiskMB leaves room for the logs, as Nomad demands.
	minDiskMB = 2 * logFiles * logFileMB
	// killTimeout is longer than a worker takes to drain.
	killTimeout = 15 * time.Second
)

var notPathSafe = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// jobBuilder translates job specs and ids into Nomad's. It calls no agent.
type jobBuilder struct {
	cfg       Config
	namespace string
}

func (b jobBuilder) joinMasters() string {
	if b.cfg.Masters == nil {
		return api.DefaultAddr
	}
	return strings.Join(b.cfg.Masters(), ",")
}

// nomadID returns the id of a job in Nomad. That must be valid in a variable's path, so an id that is long or has other
// characters is sanitized, truncated, and made unique with a hash.
func (b jobBuilder) nomadID(jobID string) string {
	const maxLength = 64
	safe := notPathSafe.ReplaceAllString(jobID, "_")
	if safe != jobID || len(safe) > maxLength {
		sum := sha256.Sum256([]byte(jobID))
		safe = fmt.Sprintf("%.*s~%x", maxLength, safe, sum[:6])
	}
	return b.prefix() + safe
}

func (b jobBuilder) prefix() string { return b.cfg.Installation + "-" }

// variablePath returns the path of a job's variable, which its own tasks may read without any ACL policy.
func (b jobBuilder) variablePath(jobID string) string { return "nomad/jobs/" + b.nomadID(jobID) }

func groupName(stage int) string { return groupPrefix + strconv.Itoa(stage) }

// parseStage is the inverse of groupName. It gives 0 for any other name.
func parseStage(group string) int {
	stage, _ := strconv.Atoi(strings.TrimPrefix(group, groupPrefix))
	return stage
}

// buildJob returns the Nomad job for a spec. Nomad replaces every allocation when
// nearly anything but a count changes, so the job names no single master.
func (b jobBuilder) buildJob(spec scheduler.JobSpec) *nomadapi.Job {
	job := &nomadapi.Job{
		ID:          new(b.nomadID(spec.ID)),
		Type:        new(nomadapi.JobTypeService),
		Datacenters: []string{"*"},
		Meta:        map[string]string{metaInstallation: b.cfg.Installation, metaJobID: spec.ID, metaUID: spec.UID},
	}
	b.requirePlatform(job)
	for _, stage := range slices.Sorted(maps.Keys(spec.Stages)) {
		job.TaskGroups = append(job.TaskGroups, &nomadapi.TaskGroup{
			Name:          new(groupName(stage)),
			Count:         new(spec.Stages[stage].Count),
			EphemeralDisk: &nomadapi.EphemeralDisk{SizeMB: new(max(roundUp(spec.Stages[stage].Machine.DiskMB), minDiskMB))},
			// No deployments: Nomad refuses to scale during one.
			Update: &nomadapi.UpdateStrategy{MaxParallel: new(0)},
			// A restart in place is the fastest recovery for a worker that died. But an allocation reads the leader's address
			// only once, so one that cannot download its binary should soon be rescheduled.
			RestartPolicy: &nomadapi.RestartPolicy{
				Attempts: new(6), Interval: new(30 * time.Second), Delay: new(250 * time.Millisecond), Mode: new("fail"),
			},
			ReschedulePolicy: &nomadapi.ReschedulePolicy{
				Unlimited: new(true), Attempts: new(0), DelayFunction: new("exponential"), Delay: new(5 * time.Second),
				MaxDelay: new(time.Minute),
			},
			Tasks: []*nomadapi.Task{b.buildTask(spec, stage)},
		})
	}
	return job
}

func (b jobBuilder) buildTask(spec scheduler.JobSpec, stage int) *nomadapi.Task {
	machine := spec.Stages[stage].Machine
	task := &nomadapi.Task{
		Name:   taskName,
		Driver: b.cfg.Driver,
		Config: map[string]any{"command": binaryPath, "args": []string{workerapi.WorkerArgument}},
		Env: map[string]string{
			workerapi.EnvJobID:      spec.ID,
			workerapi.EnvStage:      strconv.Itoa(stage),
			workerapi.EnvAllocID:    "${NOMAD_ALLOC_ID}",
			workerapi.EnvIndex:      "${NOMAD_ALLOC_INDEX}",
			workerapi.EnvListen:     "${NOMAD_ADDR_" + portLabel + "}",
			workerapi.EnvStateDir:   "${NOMAD_TASK_DIR}",
			workerapi.EnvMasters:    formatVariableItem(workerapi.MastersItem),
			workerapi.EnvCredential: formatVariableItem(credentialItem),
			workerapi.EnvVariable:   "/v1/var/" + b.variablePath(spec.ID) + "?stale&namespace=" + b.namespace,
		},
		// Each allocation reads the job's variable as it starts, so that can change while the job does not. A
		// template would follow changes, but by default Nomad kills a task whose template it cannot refresh for five minutes.
		Secrets: []*nomadapi.Secret{
			{Name: "mantid", Provider: "nomad", Path: b.variablePath(spec.ID), Config: map[string]any{"namespace": b.namespace}},
		},
		Identity: &nomadapi.WorkloadIdentity{Env: true},
		Resources: &nomadapi.Resources{
			CPU:      new(roundUp(machine.CPUCores * float64(b.cfg.MHzPerCore))),
			MemoryMB: new(roundUp(machine.MemoryMB)),
			// Nomad sums bandwidth only when the task itself has the network and the port.
			Networks: []*nomadapi.NetworkResource{{
				MBits:        new(roundUp(machine.NetworkMbps)), //nolint:staticcheck // nothing else reserves bandwidth
				DynamicPorts: []nomadapi.Port{{Label: portLabel}},
			}},
		},
		// Replaces Nomad's implicit demand for Consul 1.8, which nothing here needs.
		Constraints: []*nomadapi.Constraint{nomadapi.NewConstraint("${attr.consul.version}", "semver", ">= 1.7.0")},
		Services: []*nomadapi.Service{{
			Name:      discovery.ServiceName(spec.Cluster),
			PortLabel: portLabel,
			Tags:      []string{groupName(stage)},
			Meta: map[string]string{
				discovery.MetaInstallation: b.cfg.Installation, discovery.MetaCluster: spec.Cluster, discovery.MetaJobID: spec.ID,
				discovery.MetaStage: strconv.Itoa(stage),
				discovery.MetaLast:  strconv.FormatBool(stage == len(spec.Stages)),
			},
			Checks: []nomadapi.ServiceCheck{
				{Name: "Worker is serving", Type: "http", Path: "/healthz", Interval: time.Second, Timeout: 5 * time.Second},
			},
		}},
		KillTimeout: new(killTimeout),
		LogConfig:   &nomadapi.LogConfig{MaxFiles: new(logFiles), MaxFileSizeMB: new(logFileMB)},
	}
	if spec.CustomPort {
		network := task.Resources.Networks[0]
		network.DynamicPorts = append(network.DynamicPorts, nomadapi.Port{Label: customLabel})
		task.Env[workerapi.EnvCustomListen] = "${NOMAD_ADDR_" + customLabel + "}"
	}
	source := cmp.Or(b.cfg.ArtifactURL, formatVariableItem(urlItem)) + api.ArtifactPath + spec.Artifact.SHA256
	if b.cfg.Secured {
		// Nomad takes no CA certificate for a download or a health check. The checksum authenticates the file, and the
		// check carries no data.
		source += "/" + b.cfg.Grant(spec.Artifact.SHA256)
		check := &task.Services[0].Checks[0]
		check.Protocol, check.TLSSkipVerify = "https", true
	}
	artifact := &nomadapi.TaskArtifact{
		GetterSource:   &source,
		GetterInsecure: new(b.cfg.Secured),
		GetterOptions:  map[string]string{"checksum": "sha256:" + spec.Artifact.SHA256},
		GetterMode:     new("file"),
		RelativeDest:   new(binaryPath),
	}
	if spec.Artifact.Executable != "" {
		// The task's user must own the files, whatever modes the zip gives them.
		artifact.GetterOptions["archive"] = "zip"
		artifact.GetterMode = new("any")
		artifact.RelativeDest = new("local/" + zipDirectory)
		artifact.Chown = true
		task.Config["command"] = "local/" + zipDirectory + "/" + spec.Artifact.Executable
		task.Config["work_dir"] = "${NOMAD_TASK_DIR}/" + zipDirectory
	}
	task.Artifacts = []*nomadapi.TaskArtifact{artifact}
	return task
}

// formatVariableItem returns the expression that Nomad replaces with an item of the job's variable.
func formatVariableItem(name string) string { return "${secret.mantid." + name + "}" }

// roundUp rounds x up to at least 1, and tolerates floating-point error: 0.07 * 2000 is 140, not 141.
func roundUp(x float64) int { return max(int(math.Ceil(x-1e-6)), 1) }
