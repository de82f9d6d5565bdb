package raftstore

import (
	"maps"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// State is everything that the masters agree on. Times are Unix milliseconds. As the state machine, it has a method for
// each command.
//
// Clusters and jobs are copied on write, so a pointer to either stays valid outside [Store.View]. The maps do not.
type State struct {
	// Index is the log index of the last command applied.
	Index    uint64              `json:"index"`
	Clusters map[string]*Cluster `json:"clusters"`
	Jobs     map[string]*Job     `json:"jobs"`
	// Removed holds the UIDs, by id, of the jobs that were removed from Jobs and that the scheduler may still have.
	Removed map[string]string `json:"removed,omitempty"`
	// StreamMap has a zero Timestamp until it is first set.
	StreamMap      api.StreamMap `json:"streamMap"`
	StreamMapIndex uint64        `json:"streamMapIndex"`
	// Tokens is copied on write. TokensIndex is the log index of its last change.
	Tokens      []api.Token `json:"tokens,omitempty"`
	TokensIndex uint64      `json:"tokensIndex,omitempty"`
	// Key seals secret parameters for masters that have no security directory.
	Key string `json:"key,omitempty"`
	// IdempotencyRecords are those of recent commands with an idempotency key, oldest first.
	IdempotencyRecords []IdempotencyRecord `json:"receipts"`
	// Generation is added to log indexes, so that those after a restore outrank all before it.
	Generation uint64 `json:"generation,omitempty"`
	// RaisedFormat is 0 at format version 1; see [State.Format].
	RaisedFormat int `json:"format,omitempty" since:"2"`

	jobIDsByKey     map[string]string // the job ids of the idempotency records
	changedSubjects []Subject         // by the last command
}

// Cluster is a job cluster.
type Cluster struct {
	api.Cluster
	User string `json:"user"`
	// LiveJobs are ids, oldest first.
	LiveJobs []string `json:"liveJobs"`
	// EndedJobs are ids, in the order that they ended.
	EndedJobs []string `json:"endedJobs,omitempty"`
	// LastLaunched is the id of the newest job that has launched.
	LastLaunched string `json:"lastLaunched,omitempty"`
	// RetainedJob outlasts the removal of the cluster's template or, with no template or at format 1, of its last job.
	RetainedJob *Job `json:"model,omitempty"`
	// CronSince is the time up to which the cron's firings have been handled.
	CronSince int64 `json:"cronSince,omitempty"`
	// SLASince is when the SLA's minimum was last raised, or the cluster enabled.
	SLASince int64 `json:"slaSince,omitempty"`
	// Outdated is the number of the last job that was submitted before the definition was replaced, or that repeats such a
	// job.
	Outdated int `json:"outdated,omitempty"`
	// ScalingResetThrough is the number of the last job before a definition with [api.JobDefinition.ResetScaling].
	ScalingResetThrough int `json:"scalingResetThrough,omitempty" since:"2"`
	// Rules are in order of id.
	Rules      []Rule `json:"rules,omitempty"`
	LastRuleID int    `json:"lastRuleId,omitempty"`
	// EndpointsIndex is the log index at which its endpoints last changed.
	EndpointsIndex uint64 `json:"endpointsIndex"`
}

// Job is a job, live or ended. Its fields are the stored format, which cannot be regrouped, and its methods are part of
// the state machine.
type Job struct {
	ID      string       `json:"id"`
	UID     string       `json:"uid"`
	Cluster string       `json:"cluster"`
	Number  int          `json:"number"`
	State   api.JobState `json:"state"`
	// Request is the job as submitted, with the cluster's defaults filled in. Its policies are the current ones.
	Request api.SubmitRequest `json:"request"`
	api.ArtifactRef
	// Limits restrict the applications, streams and clusters that the job may read.
	Limits api.Limits `json:"limits,omitzero"`
	// FetchError, unless empty, is why the job's artifact could not be fetched.
	FetchError string `json:"unfetched,omitempty"`
	// TokenName is [Submit.TokenName].
	TokenName string `json:"tokenName,omitempty" since:"2"`
	// AddedVersion is set on the job of an [UpdateArtifact] that is provisional.
	AddedVersion bool `json:"addedVersion,omitempty" since:"2"`
	// Rule is the scaler rule that applies, if any.
	Rule *api.ScalerRule `json:"rule,omitempty"`
	// PlainParameters names the parameters that were sealed after the job was submitted. Its workers' credential
	// may lack them, so their assignments have them in plain text.
	PlainParameters []string `json:"plainParameters,omitempty" since:"2"`
	// Notes are messages from the submit, such as a built-in job's warnings about its parameters.
	Notes []string `json:"notes,omitempty"`
	// Counts is the desired number of workers, by stage.
	Counts  map[int]int     `json:"counts"`
	Scaling map[int]Scaling `json:"scaling,omitempty"`
	// ScalingSetAt has, by stage, when requests last changed this job or one that it repeats. It is copied on write.
	ScalingSetAt map[int]api.ScalingTimes `json:"scalingSetAt,omitempty" since:"2"`
	// Changes are the latest changes of Counts, oldest first.
	Changes []api.ScalingDecision `json:"changes,omitempty"`
	// ScaledInAt is when each stage's count last fell.
	ScaledInAt map[int]int64 `json:"shrunkAt,omitempty"`
	// SurgeCounts raises a stage's size above its entry in Counts while no remaining worker can take over the work,
	// such as while the stage's only worker is replaced.
	SurgeCounts map[int]int `json:"relieved,omitempty"`
	// Workers holds at most one process for each stage and index, in that order.
	Workers          []Worker `json:"workers"`
	LastWorkerNumber int      `json:"lastWorkerNumber"`
	// Archived holds the workers that ended most recently, oldest first.
	Archived []Worker  `json:"archived,omitempty"`
	Sink     SinkState `json:"sink,omitzero" since:"2"`
	// Failures counts the workers that ended without draining.
	Failures uint64 `json:"failures"`
	// Reregistration is set from a restore until the job's workers have registered again.
	Reregistration *Reregistration `json:"rollCall,omitempty"`
	// LostSince is [workerapi.Assignment.LostSince].
	LostSince int64 `json:"lostSince,omitempty"`
	// ZombieSpan is the period in which evicted workers consumed events; see [workerapi.Assignment.ZombieSpan].
	ZombieSpan wire.Span `json:"strayed,omitzero"`
	// Epoch is the log index of the job's last change.
	Epoch       uint64 `json:"epoch"`
	SubmittedAt int64  `json:"submittedAt"`
	LaunchedAt  int64  `json:"launchedAt"`
	EndedAt     int64  `json:"endedAt"`
	EndReason   string `json:"endReason"`
}

// Worker is one registered process.
type Worker struct {
	workerapi.Registration
	Number       int   `json:"workerNumber"`
	RegisteredAt int64 `json:"registeredAt"`
	// StartedAt is 0 unless the worker has been in [api.PhaseStarted].
	StartedAt int64 `json:"startedAt"`
	// ResubmittedAt is 0 unless someone has asked for the worker to be replaced.
	ResubmittedAt int64 `json:"resubmittedAt,omitempty"`
	// ResubmitOf and Resubmits are those of [api.Worker].
	ResubmitOf int `json:"resubmitOf,omitempty"`
	Resubmits  int `json:"resubmits,omitempty"`
	// Evicted is set if the scheduler was told to stop the worker because it had stopped reporting.
	Evicted bool `json:"silenced,omitempty"`
	// ZombieUntil is the latest time at which the worker is known to have consumed events after EndedAt.
	ZombieUntil int64 `json:"strayedUntil,omitempty"`
	// SinkDropCount is how many results the worker's sink did not get, as of SinkBacklog's record.
	SinkDropCount int64       `json:"sinkDropCount,omitempty" since:"2"`
	SinkBacklog   SinkBacklog `json:"sinkBacklog,omitzero" since:"2"`
	// EndedAt and Reason are set once the worker is archived.
	EndedAt int64         `json:"endedAt,omitempty"`
	Reason  api.EndReason `json:"reason,omitempty"`
}

// IdempotencyRecord records that the command with an idempotency key was applied.
type IdempotencyRecord struct {
	Key   string `json:"key"`
	At    int64  `json:"at"`
	JobID string `json:"jobId,omitempty"`
}

// NewState returns the state before any command.
func NewState() *State {
	return &State{
		Clusters:    map[string]*Cluster{},
		Jobs:        map[string]*Job{},
		StreamMap:   api.DefaultStreamMap(),
		jobIDsByKey: map[string]string{},
	}
}

// Clone returns a read-only copy that later commands do not change.
func (s *State) Clone() *State {
	c := *s
	c.Clusters = maps.Clone(s.Clusters)
	c.Jobs = maps.Clone(s.Jobs)
	c.Removed = maps.Clone(s.Removed)
	c.jobIDsByKey = nil
	c.changedSubjects = nil
	return &c
}

// Cluster returns a cluster, or [ErrNotFound].
func (s *State) Cluster(name string) (*Cluster, error) {
	if c := s.Clusters[name]; c != nil {
		return c, nil
	}
	return nil, rejectf(ErrNotFound, "no cluster is named %q; `mantid cluster list` shows those that exist", name)
}

// Job returns a job, or [ErrNotFound].
func (s *State) Job(id string) (*Job, error) {
	if j := s.Jobs[id]; j != nil {
		return j, nil
	} else if c := s.Clusters[id]; c != nil && len(c.LiveJobs) > 0 {
		return nil, rejectf(ErrNotFound, "%q is a cluster, and a job's id is needed; its newest live job is %s",
			id, c.LiveJobs[len(c.LiveJobs)-1])
	}
	return nil, rejectf(ErrNotFound, "no job has the id %q; `mantid job list` shows the live ones", id)
}

// LiveJob is like Job, but returns [ErrJobEnded] for a job that has ended.
func (s *State) LiveJob(id string) (*Job, error) {
	j, err := s.Job(id)
	if err == nil && !j.State.Live() {
		return nil, rejectf(ErrJobEnded, "job %s has ended: %s", id, j.EndReason)
	}
	return j, err
}

// Endpoints returns the listed workers of a cluster's live jobs, and the log
// index at which they last changed.
func (s *State) Endpoints(cluster string) ([]api.Endpoint, uint64) {
	endpoints := []api.Endpoint{}
	c := s.Clusters[cluster]
	if c == nil {
		return endpoints, 0
	}
	for _, id := range c.LiveJobs {
		endpoints = append(endpoints, s.Jobs[id].listEndpoints()...)
	}
	return endpoints, c.EndpointsIndex
}

func (j *Job) listEndpoints() []api.Endpoint {
	var endpoints []api.Endpoint
	for _, w := range j.Workers {
		if w.Phase.Listed() && j.State.Live() {
			endpoints = append(endpoints, api.Endpoint{
				Addr: w.Addr, Cluster: j.Cluster, JobID: j.ID, Stage: w.Stage, Last: w.Stage == len(j.Counts),
				Launched: j.State == api.JobLaunched,
			})
		}
	}
	return endpoints
}

// Worker returns the worker that registered with bootID, or nil. It points into the job.
func (j *Job) Worker(bootID string) *Worker {
	for i := range j.Workers {
		if j.Workers[i].BootID == bootID {
			return &j.Workers[i]
		}
	}
	return nil
}

// Size counts the workers of all of a job's stages.
type Size struct {
	// Started counts the desired workers that are in [api.PhaseStarted].
	Desired, Started int
}

// Size returns the job's size. It does not count workers whose index is beyond their stage's count.
func (j *Job) Size() (s Size) {
	rest := j.Workers
	for stage := 1; stage <= len(j.Counts); stage++ {
		count := j.Counts[stage]
		s.Desired += count
		for ; len(rest) > 0 && rest[0].Stage == stage; rest = rest[1:] {
			if rest[0].Phase == api.PhaseStarted && rest[0].Index < count {
				s.Started++
			}
		}
	}
	return s
}

// DesiredCount returns the number of workers that stage should be running, including a surge.
func (j *Job) DesiredCount(stage int) int { return max(j.Counts[stage], j.SurgeCounts[stage]) }

// hasAllWorkersStarted reports whether every stage has its desired number of started workers.
func (j *Job) hasAllWorkersStarted() bool {
	size := j.Size()
	return size.Started == size.Desired
}
