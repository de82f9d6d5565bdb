// Package workerapi is the protocol between a worker process and the masters: its environment, its registration, its
// assignment and its credential.
package workerapi

import (
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/wire"
)

// Registration identifies one start of a worker process to the masters.
// Repeating it changes nothing but a later Phase, or a Failure.
type Registration struct {
	JobID   string    `json:"jobId"`
	Stage   int       `json:"stageNum"`
	Index   int       `json:"workerIndex"`
	AllocID string    `json:"allocId"`
	BootID  string    `json:"bootId"` // random, new at each start of the process
	Addr    string    `json:"addr"`   // HOST:PORT
	Phase   api.Phase `json:"phase"`
	// CustomPort, on Addr's host, serves Mantis's Java publisher. It is 0 if there is none.
	CustomPort int `json:"customPort,omitempty"`
	// IsRepeat is set once the process has had a worker number. If it has been
	// replaced since, it is refused with 409 for as long as its index is taken.
	IsRepeat bool `json:"again,omitempty"`
	// Retained is from the process's last assignment, for masters restored from an older state.
	Retained RetainedAssignment `json:"held,omitzero"`
	// IntakeSpans holds the periods in which the process has consumed events, in case it is a zombie.
	IntakeSpans []wire.Span `json:"took,omitempty"`
	// Failure says why the job can never run, such as a bad parameter. It fails the job.
	Failure string `json:"failure,omitempty"`
}

// RetainedAssignment is the part of an [Assignment] that must not change under a running worker.
type RetainedAssignment struct {
	Number   int `json:"workerNumber"`
	Failures int `json:"failures"`
	// Members is the number of members.
	Members int `json:"members"`
}

// Assignment gives a worker its identity, its job and the other members of that job.
type Assignment struct {
	// Epoch rises whenever the job's workers or counts change.
	Epoch   uint64 `json:"epoch"`
	Cluster string `json:"cluster"`
	JobID   string `json:"jobId"`
	// UID distinguishes this job from one of the same id in another Raft state.
	UID    string `json:"uid"`
	Stage  int    `json:"stageNum"`
	Index  int    `json:"workerIndex"`
	Number int    `json:"workerNumber"`
	// StageWorkers is the stage's desired count. A worker whose Index is not below it must drain.
	StageWorkers int        `json:"numWorkers"`
	NumStages    int        `json:"numStages"`
	Artifact     string     `json:"artifact"`
	Parameters   []api.Pair `json:"parameters"`
	// SubmittedAt is the job's, in Unix milliseconds.
	SubmittedAt int64 `json:"submittedAt"`
	// Members are the job's workers that have not drained, by stage and index.
	Members []Member `json:"members"`
	// Failures counts the workers that were evicted while active, started or leaving.
	Failures uint64 `json:"failures"`
	// LostSince is set until failed workers have been replaced. Results from that time on may be missing.
	LostSince int64 `json:"lostSince,omitempty"`
	// ZombieSpan is the latest period in which workers that had been replaced consumed events.
	ZombieSpan wire.Span `json:"strayed,omitzero"`
}

// GetUIDSuffix returns the end of a job's UID that identifies its installation, with the leading hyphen. It is empty
// in a cluster whose first job an earlier release submitted.
func GetUIDSuffix(uid string) string {
	if i := strings.IndexByte(uid, '-'); i >= 0 {
		return uid[i:]
	}
	return ""
}

// Member is one worker, as the others of its job see it.
type Member struct {
	Stage  int       `json:"stageNum"`
	Index  int       `json:"workerIndex"`
	Number int       `json:"workerNumber"`
	Addr   string    `json:"addr"`
	Phase  api.Phase `json:"phase"`
}

// Validate checks that the worker can be identified and reached.
func (r Registration) Validate() error {
	_, port, err := net.SplitHostPort(r.Addr)
	_, portErr := strconv.ParseUint(port, 10, 16)
	if err != nil || portErr != nil {
		return api.Errorf(http.StatusBadRequest, "addr: %q is not HOST:PORT", r.Addr)
	}
	if r.AllocID == "" || r.BootID == "" {
		return api.Errorf(http.StatusBadRequest, "allocId and bootId are required")
	}
	for _, field := range []struct {
		name       string
		value, max int
	}{
		{"workerIndex", r.Index, api.MaxStageWorkers - 1},
		{"held.workerNumber", r.Retained.Number, 1 << 30},
		{"held.failures", r.Retained.Failures, 1 << 30},
		{"customPort", r.CustomPort, 65535},
		{"phase", int(r.Phase), int(api.PhaseDrained)},
	} {
		if field.value < 0 || field.value > field.max {
			return api.Errorf(http.StatusBadRequest, "%s: is %d; it must be from 0 to %d", field.name, field.value, field.max)
		}
	}
	return nil
}
