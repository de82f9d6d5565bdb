package raftstore

import (
	"cmp"
	"errors"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// Command is one change to the [State]. Exactly one of its fields from Restore on is set, so it has one field for each
// kind of command. The proposer has validated whatever needs no state, and supplies all times and random values.
type Command struct {
	// At is the proposer's time, in Unix milliseconds.
	At int64 `json:"at"`
	// Key is the idempotency key. If it is set, a repeat of a command that succeeded does nothing.
	Key string `json:"key,omitempty"`
	// AckedWatermark accompanies a command that may remove workers. It is the minimum acknowledged watermark in the
	// reports of the job's workers, or 0 if none has reported one.
	AckedWatermark int64 `json:"settledAt,omitempty"`
	// StoppedAllocIDs accompanies the same commands. It lists the allocations that were stopped deliberately, and did not
	// crash.
	StoppedAllocIDs []string `json:"moved,omitempty"`

	// Limits are those of the token that requested the command.
	Limits api.Limits `json:"limits,omitzero"`

	// RecordSetAt goes with Scale and SetPolicy, and makes them update [Job.ScalingSetAt].
	RecordSetAt bool `json:"recordSetAt,omitempty" since:"2"`

	// Restore is not for [State.Apply]; see [Store.Restore].
	Restore *Restore `json:"restore,omitempty"`

	CreateCluster  *Define         `json:"createCluster,omitempty"`
	UpdateCluster  *Define         `json:"updateCluster,omitempty"`
	UpdateArtifact *UpdateArtifact `json:"updateArtifact,omitempty"`
	EditCluster    *EditCluster    `json:"editCluster,omitempty"`
	DeleteCluster  *string         `json:"deleteCluster,omitempty"`
	AddRule        *api.ScalerRule `json:"addRule,omitempty"`
	DeleteRule     *DeleteRule     `json:"deleteRule,omitempty"`
	ApplyRule      *ApplyRule      `json:"applyRule,omitempty"`
	RemoveJobs     *RemoveJobs     `json:"removeJobs,omitempty"`
	// Purged is the id of a removed job that the scheduler no longer has.
	Purged             *string                 `json:"purged,omitempty"`
	SetSLA             *api.SLARequest         `json:"setSla,omitempty"`
	Submit             *Submit                 `json:"submit,omitempty"`
	Scale              *api.ScaleRequest       `json:"scale,omitempty"`
	Rescale            *Rescale                `json:"rescale,omitempty"`
	SetPolicy          *SetPolicy              `json:"setPolicy,omitempty"`
	Unpin              *Unpin                  `json:"unpin,omitempty"`
	Resubmit           *api.ResubmitRequest    `json:"resubmit,omitempty"`
	EndJob             *EndJob                 `json:"endJob,omitempty"`
	Register           *workerapi.Registration `json:"register,omitempty"`
	RemoveWorkers      *RemoveWorkers          `json:"removeWorkers,omitempty"`
	RecordZombieIntake *ZombieIntake           `json:"stray,omitempty"`
	SetStreamMap       *api.StreamMap          `json:"setStreamMap,omitempty"`
	// Intent names a change outside the log. Its only effect is an [IdempotencyRecord]; see [State.HasApplied].
	Intent *string `json:"intent,omitempty"`
	// SealedValues replace secret parameters that were stored in plain text.
	SealedValues []SealedValue `json:"sealedValues,omitempty" since:"2"`
	// RecordSinkDrops also applies to a job that has ended.
	RecordSinkDrops *SinkDrops `json:"recordSinkDrops,omitempty" since:"2"`
	// RaiseFormat is the format version that every master now reads; see [LatestFormat].
	RaiseFormat int `json:"raiseFormat,omitempty" since:"2"`
	// OfferKey sets [State.Key], unless that is set already.
	OfferKey    *string      `json:"offerKey,omitempty"`
	CreateToken *api.Token   `json:"createToken,omitempty"`
	RevokeToken *RevokeToken `json:"revokeToken,omitempty"`
}

// Define gives a cluster its settings and a version.
type Define struct {
	api.ClusterDefinition
	ArtifactRef api.ArtifactRef `json:"pin,omitzero"`
	// FetchError is [api.Version.FetchError].
	FetchError string `json:"unfetched,omitempty"`
}

// UpdateArtifact adds a version with the stages of the latest.
type UpdateArtifact struct {
	Name        string          `json:"name"`
	Artifact    string          `json:"artifact"`
	Version     string          `json:"version"`
	ArtifactRef api.ArtifactRef `json:"pin,omitzero"`
	FetchError  string          `json:"unfetched,omitempty"`
	// Submit, if set, starts a job of the new version in the same step.
	Submit *Submit `json:"submit,omitempty"`
	// Provisional goes with Submit, and withdraws the version if that job fails before its launch.
	Provisional bool `json:"provisional,omitempty" since:"2"`
}

// Submit starts a job.
type Submit struct {
	Request api.SubmitRequest `json:"request"`
	UID     string            `json:"uid"`
	api.ArtifactRef
	Notes []string `json:"notes,omitempty"`
	// After is a lower bound, exclusive, on the new job's number.
	After int `json:"after,omitempty"`
	// Refill makes the command do nothing unless the cluster is below its SLA.
	Refill bool `json:"refill,omitempty"`
	// TemplateNumber is the number of the job whose version and settings a refill copies, or 0.
	TemplateNumber int `json:"repeats,omitempty"`
	// FiredAt is the time of the cron firing that the command is for, or 0.
	FiredAt int64 `json:"firedAt,omitempty"`
	// TokenName is that of the token that asked for the job, if any.
	TokenName string `json:"tokenName,omitempty" since:"2"`
	// FetchError is why the artifact could not be fetched. If it is set, the job fails.
	FetchError string `json:"unfetched,omitempty"`
}

// EndJob ends a live job.
type EndJob struct {
	JobID  string       `json:"jobId"`
	State  api.JobState `json:"state"`
	Reason string       `json:"reason"`
}

// RemoveWorkers archives the workers whose processes have exited.
type RemoveWorkers struct {
	JobID   string `json:"jobId"`
	Numbers []int  `json:"numbers"`
	// Unresponsive has the numbers of further workers, which were evicted because they stopped reporting.
	Unresponsive []int `json:"silent,omitempty"`
}

// An idempotency record lasts many times longer than a client retries, and their number is bounded.
const (
	idempotencyTTLMillis  = 5 * 60 * 1000
	maxIdempotencyRecords = 200_000
)

// errUnknownCommand means that the log was written by a newer version.
var errUnknownCommand = errors.New("the command is of an unknown kind")

// Apply runs the command at a log index, and returns the id of the job or rule that it created, if any. A rejection
// satisfies [IsRejection], and changes nothing but Index. The result depends only on the state and the arguments.
func (s *State) Apply(index uint64, c Command) (jobID string, err error) {
	s.Index, s.changedSubjects = index, s.changedSubjects[:0]
	if jobID, done := s.jobIDsByKey[c.Key]; done {
		return jobID, nil
	}
	before := s.Clusters[c.getClusterName()]
	switch {
	case c.CreateCluster != nil:
		err = s.createCluster(*c.CreateCluster, c.At)
	case c.UpdateCluster != nil:
		err = s.updateCluster(*c.UpdateCluster, c.At)
	case c.UpdateArtifact != nil:
		jobID, err = s.updateArtifact(*c.UpdateArtifact, c.At)
	case c.SetSLA != nil:
		err = s.setSLA(*c.SetSLA, c.At)
	case c.EditCluster != nil:
		err = s.editCluster(*c.EditCluster, c.At)
	case c.DeleteCluster != nil:
		err = s.deleteCluster(*c.DeleteCluster)
	case c.AddRule != nil:
		jobID, err = s.addRule(*c.AddRule, c.At)
	case c.DeleteRule != nil:
		err = s.deleteRule(*c.DeleteRule)
	case c.ApplyRule != nil:
		err = s.applyRule(*c.ApplyRule, c.At)
	case c.RemoveJobs != nil:
		err = s.removeJobs(*c.RemoveJobs)
	case c.Purged != nil:
		delete(s.Removed, *c.Purged)
	case c.Submit != nil:
		jobID, err = s.submit(*c.Submit, c.At)
	case c.Scale != nil:
		err = s.scale(*c.Scale, c.RecordSetAt, c.At)
	case c.Rescale != nil:
		err = s.rescale(*c.Rescale, c.At)
	case c.SetPolicy != nil:
		err = s.setPolicy(*c.SetPolicy, c.RecordSetAt, c.At)
	case c.Unpin != nil:
		err = s.unpin(*c.Unpin, c.At)
	case c.Resubmit != nil:
		err = s.resubmit(*c.Resubmit, c.At)
	case c.EndJob != nil:
		err = s.endJob(*c.EndJob, c.At)
	case c.Register != nil:
		err = s.register(c)
	case c.RemoveWorkers != nil:
		err = s.removeWorkers(c)
	case c.RecordZombieIntake != nil:
		err = s.recordZombieIntake(*c.RecordZombieIntake, c.At)
	case c.RecordSinkDrops != nil:
		err = s.recordSinkDrops(*c.RecordSinkDrops)
	case c.SetStreamMap != nil:
		// Mantis's publishers discard a map whose timestamp went back.
		s.StreamMap = api.StreamMap{
			Version: "1", Timestamp: max(c.At, s.StreamMap.Timestamp+1), Mappings: c.SetStreamMap.Mappings,
		}
		s.StreamMapIndex = index
		s.markChanged(StreamMapSubject, "")
	case c.Intent != nil:
	case len(c.SealedValues) > 0:
		s.sealValues(c.SealedValues)
	case c.RaiseFormat > 0:
		s.RaisedFormat = max(s.RaisedFormat, c.RaiseFormat)
	case c.OfferKey != nil:
		s.Key = cmp.Or(s.Key, *c.OfferKey)
	case c.CreateToken != nil:
		err = s.createToken(*c.CreateToken, c.At)
	case c.RevokeToken != nil:
		err = s.revokeToken(*c.RevokeToken, c.At)
	default:
		err = errUnknownCommand
	}
	if err == nil {
		s.applyTokenLimits(c, before, jobID)
	}
	if err == nil && c.Key != "" {
		s.addIdempotencyRecord(IdempotencyRecord{Key: c.Key, At: c.At, JobID: jobID})
	}
	return jobID, err
}

// HasApplied reports whether a command with this idempotency key has recently succeeded.
func (s *State) HasApplied(key string) bool {
	_, done := s.jobIDsByKey[key]
	return done
}

func (s *State) addIdempotencyRecord(r IdempotencyRecord) {
	for len(s.IdempotencyRecords) > 0 &&
		(len(s.IdempotencyRecords) >= maxIdempotencyRecords || s.IdempotencyRecords[0].At < r.At-idempotencyTTLMillis) {
		delete(s.jobIDsByKey, s.IdempotencyRecords[0].Key)
		s.IdempotencyRecords = s.IdempotencyRecords[1:]
	}
	s.IdempotencyRecords = append(s.IdempotencyRecords, r)
	s.jobIDsByKey[r.Key] = r.JobID
}
