// Package scheduler holds what the masters ask of a scheduler, such as Nomad, and what it reports.
package scheduler

import (
	"time"

	"github.com/mantid-io/mantid/api"
)

// JobSpec is what a scheduler needs to run a job. It holds no free text: names have passed [api.ValidateClusterName],
// an [api.ArtifactRef] has a restricted alphabet, and workers get their parameters from a master.
type JobSpec struct {
	ID      string
	Cluster string
	// UID distinguishes this job from one with the same id in another Raft state.
	UID string
	// Artifact is the program to run. Its only argument is workerapi.WorkerArgument.
	Artifact api.ArtifactRef
	// Builtin is set if the program is a mantid binary.
	Builtin bool
	// CustomPort is set if each worker needs a second port, whose address goes in workerapi.EnvCustomListen.
	CustomPort bool
	Stages     map[int]StageSpec
	// NodePool and Datacenters have been validated, and hold nothing that a scheduler would interpolate.
	NodePool    string
	Datacenters []string
	Migration   api.MigrationConfig
}

// StageSpec is one stage of a [JobSpec].
type StageSpec struct {
	Count   int
	Machine api.Machine
	// Hard and Soft are Mantis's constraints.
	Hard, Soft  []string
	Constraints []api.Constraint
}

// Resize is a write of a stage's count to a scheduler.
type Resize struct {
	JobID        string
	Stage, Count int
	// FinalCount, unless 0, says that Count is temporary, and is the count that will follow it.
	FinalCount int
	// Reason is for the scheduler's own history, and may be any text.
	Reason string
	// Revision must be the job's current one.
	Revision uint64
}

// ObservedJob is a job's state in the scheduler.
type ObservedJob struct {
	UID string
	// Revision guards writes: one based on an older revision fails.
	Revision uint64
	Stopped  bool
	// Counts is the number of workers that the scheduler aims for, by stage.
	Counts map[int]int
	// Slots lists, by stage, the live allocations that the scheduler means to keep. It is nil for
	// a scheduler whose indexes are always 0 to count-1.
	Slots map[int][]Slot
	// Unplaced is the number of workers that wait for capacity, by stage.
	Unplaced map[int]int
	// Problems says, by stage, why workers are missing.
	Problems map[int]string
	// Allocations holds the job's allocations by id. Ended ones are eventually omitted.
	Allocations map[string]AllocationState
	// Crashes holds the latest crashes of each allocation, oldest first.
	Crashes []Crash
}

// Slot is an allocation and its index in its stage.
type Slot struct {
	AllocID string
	Index   int
}

// Crash is an unplanned exit of a worker's process.
type Crash struct {
	AllocID      string
	Stage, Index int
	At           time.Time
	// Uptime is how long the process had run.
	Uptime time.Duration
	Reason string
}

// AllocationState is the state of the allocation that runs one worker.
type AllocationState string

// The states of an allocation.
const (
	AllocationStarting   AllocationState = "starting"
	AllocationRunning    AllocationState = "running"
	AllocationRestarting AllocationState = "restarting" // its process died, and will be started again
	AllocationStopping   AllocationState = "stopping"
	AllocationEnded      AllocationState = "ended"
)

// Running counts the allocations that run.
func (j ObservedJob) Running() (n int) {
	for _, state := range j.Allocations {
		if state == AllocationRunning {
			n++
		}
	}
	return n
}
