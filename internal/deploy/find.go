package deploy

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/mantid-io/mantid/api"
)

// FindJob returns the job with an id, or the one that serves the cluster of that name.
func FindJob(ctx context.Context, client *api.Client, name string) (api.Job, error) {
	return resolveJob(ctx, client, name, "")
}

// resolveJob returns the job that name, a job id or a cluster name, refers to. For a cluster with no live job, it
// returns the job lastID, if that is set.
func resolveJob(ctx context.Context, client *api.Client, name, lastID string) (api.Job, error) {
	if job, err := client.Job(ctx, name); api.StatusOf(err) != http.StatusNotFound {
		return job, err
	}
	job, err := FindServingJob(ctx, client, name)
	switch {
	case err != nil:
		return api.Job{}, err
	case job != nil:
		return *job, nil
	case lastID != "":
		return client.Job(ctx, lastID)
	}
	return api.Job{}, fmt.Errorf("%q is neither a job nor a cluster with a live job; see `mantid job list`", name)
}

// findCluster returns nil, and no error, if there is no such cluster.
func findCluster(ctx context.Context, client *api.Client, name string) (*api.Cluster, error) {
	c, err := client.Cluster(ctx, name)
	if api.StatusOf(err) == http.StatusNotFound {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &c, nil
}

// FindServingJob returns a cluster's newest launched job, or else its newest live one, or nil.
func FindServingJob(ctx context.Context, client *api.Client, cluster string) (*api.Job, error) {
	jobs, err := client.Jobs(ctx, api.JobFilter{Cluster: cluster})
	return findServingJob(jobs), err
}

func findServingJob(live []api.Job) *api.Job {
	for _, job := range slices.Backward(live) {
		if isLaunched(job) {
			return &job
		}
	}
	if len(live) == 0 {
		return nil
	}
	return &live[len(live)-1]
}

func isLaunched(job api.Job) bool { return job.Metadata.State == api.JobLaunched }

// ListJobIDs returns the ids of jobs. The result is never nil.
func ListJobIDs(jobs []api.Job) []string {
	ids := []string{}
	for _, job := range jobs {
		ids = append(ids, job.Metadata.JobID)
	}
	return ids
}
