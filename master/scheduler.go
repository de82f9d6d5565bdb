package master

import (
	"context"
	"io"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/scheduler"
)

// Scheduler runs workers. Only the leader calls it, except for Logs and Observe. It keeps each
// stage at its count, and restarts processes that exit, with or without a master.
type Scheduler interface {
	// Observe returns this installation's jobs by id, including recently stopped
	// ones. It reflects every write that has returned, and every allocation whose
	// process has started. The caller must not change the result.
	Observe(ctx context.Context) (map[string]scheduler.ObservedJob, error)
	// ObserveJob is Observe for one job.
	ObserveJob(ctx context.Context, jobID string) (job scheduler.ObservedJob, exists bool, err error)
	// Watch calls changed whenever a job's observed state may have changed, until ctx ends. An
	// empty id stands for any job, or for an outage. changed must not block.
	Watch(ctx context.Context, changed func(jobID string))
	// Capacity returns the resources of the nodes that can run workers. The result may be some seconds old.
	Capacity(ctx context.Context) (api.Capacity, error)
	// Plan says whether a job would fit, and changes nothing.
	Plan(ctx context.Context, spec scheduler.JobSpec) (api.Placement, error)
	// Launch starts and adopts a job. It fails unless revision is the one last
	// observed, or 0 for a job that does not exist.
	Launch(ctx context.Context, spec scheduler.JobSpec, revision uint64) error
	// Adopt makes the job's future workers fetch their binary from this master, and
	// renews their credential and list of masters. Running workers are not disturbed.
	Adopt(ctx context.Context, jobID string) error
	// Scale sets a stage's count. New allocations get the lowest free indexes. Those that are stopped
	// are any that were migrating, and then the highest, so the indexes may have gaps.
	Scale(ctx context.Context, r scheduler.Resize) error
	// Replace asks an allocation's process to stop gracefully, and starts
	// another allocation at its index once it has. One that is gone is no error.
	Replace(ctx context.Context, jobID, allocID string) error
	// Stop ends a job's workers. A job that is stopped or unknown is no error.
	Stop(ctx context.Context, jobID string) error
	// Purge is Stop, and also forgets the job and its logs.
	Purge(ctx context.Context, jobID string) error
	// Logs copies a worker's log to w. It is a 404 if there is no such worker.
	Logs(ctx context.Context, r api.LogRequest, w io.Writer) error
}

// Registry is the service registry, which still responds when every master is down.
type Registry interface {
	// Announce keeps this master listed until ctx ends, and then unlists it.
	Announce(ctx context.Context, self api.Peer)
	// Masters returns the HTTP address of every listed master, healthy or not.
	Masters(ctx context.Context) ([]string, error)
	// MirrorStreamMap stores m, if it differs from the stored map. It calls confirm
	// between reading and writing, and fails if that fails or the map changed meanwhile.
	MirrorStreamMap(ctx context.Context, m api.StreamMap, confirm func(context.Context) error) error
}
