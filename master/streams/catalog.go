package streams

import (
	"context"
	"slices"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/raftstore"
)

// Catalog looks up the jobs and clusters that streams are about, and waits for their changes.
type Catalog struct {
	Store *raftstore.Store
	// Masters calls this master's own API, which forwards to the leader.
	Masters *api.Client
}

// getJob asks the leader or, while there is none, this replica. Only the id, the cluster and the state are set.
func (c Catalog) getJob(ctx context.Context, jobID string) (api.JobMetadata, error) {
	if !replica.CanServeStale(c.Store) {
		job, err := c.Masters.Job(ctx, jobID)
		return job.Metadata, err
	}
	job, err := replica.GetJob(c.Store, jobID)
	if err != nil {
		return api.JobMetadata{}, err
	}
	return api.JobMetadata{JobID: job.ID, Cluster: job.Cluster, State: job.State}, nil
}

// getCluster asks the leader or, while there is none, this replica.
func (c Catalog) getCluster(ctx context.Context, name string) (api.Cluster, error) {
	if !replica.CanServeStale(c.Store) {
		return c.Masters.Cluster(ctx, name)
	}
	cluster, err := replica.GetCluster(c.Store, name)
	if err != nil {
		return api.Cluster{}, err
	}
	return cluster.Cluster, nil
}

// waitForJobEnd implements [Job.WaitForEnd] from this replica, which may not have the job yet.
func (c Catalog) waitForJobEnd(ctx context.Context, jobID string) (failure error) {
	replica.Follow(ctx, c.Store, replica.JobSubject(jobID), func(s *raftstore.State) bool {
		job := s.Jobs[jobID]
		if job != nil && job.State == api.JobFailed {
			failure = NewJobFailure("job " + job.ID + " has failed: " + job.EndReason)
		}
		return job == nil || job.State.Live()
	}, nil)
	return failure
}

// waitForIdleCluster implements [Job.WaitForIdle] from this replica, which may not have all of cluster's jobs yet.
func (c Catalog) waitForIdleCluster(ctx context.Context, cluster api.Cluster) {
	replica.Follow(ctx, c.Store, replica.ClusterSubject(cluster.Name), func(s *raftstore.State) bool {
		local := s.Clusters[cluster.Name]
		return local != nil && (len(local.LiveJobs) > 0 || local.LastJobCount < cluster.LastJobCount)
	}, nil)
}

func (c Catalog) readsKafka(jobID string) bool {
	job, err := replica.GetJob(c.Store, jobID)
	isTopic := func(p api.Pair) bool { return p.Name == "kafka.topic" && p.Value != "" }
	return err == nil && slices.ContainsFunc(job.Request.Parameters, isTopic)
}
