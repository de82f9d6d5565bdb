package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/inherit"
)

// Request holds the arguments of `mantid job run`.
type Request struct {
	// Artifact is a local file, or any name that the masters take.
	Artifact string
	// Cluster is named after the artifact if it is empty.
	Cluster string
	// Parameters override those of the replaced job. RemovedParameters names those of the replaced job that are dropped.
	Parameters        []api.Pair
	RemovedParameters []string
	// Workers has a count for each stage, or is empty.
	Workers []int
	// Min and Max bound autoscaling, with one number for all stages or one for each. None keeps the replaced job's.
	Min, Max []int
	// Machine applies to every stage. Its zero fields keep what the replaced job has.
	Machine api.Machine
	Options
}

// Run creates the cluster or adds a version to it, submits a job, and returns
// its id once it has launched. The cluster's SLA then retires the job before it.
// What can be checked is checked before anything is uploaded or changed.
func Run(ctx context.Context, client *api.Client, req Request) (jobID string, err error) {
	unnamed := req.Cluster == ""
	req.Cluster = cmp.Or(req.Cluster, getDefaultName(req.Artifact))
	if err := api.ValidateClusterName("--name", req.Cluster); err != nil {
		return "", err
	}
	src, err := openArtifact(ctx, req.Artifact, nil)
	if err != nil {
		return "", err
	}
	defer src.close()
	state, err := fetchClusterState(ctx, client, req.Cluster)
	if err != nil {
		return "", err
	}
	current := newRunTarget(state)
	if err := checkRemovedParameters(req, current); err != nil {
		return "", err
	}
	if !unnamed || !api.IsBuiltin(req.Artifact) || current.cluster == nil {
		req.Parameters = inheritParameters(req, current)
	} else if err := checkUnnamedRun(ctx, client, req, current); err != nil {
		return "", err
	}
	if err := checkInheritedParameters(ctx, &src, req.Parameters); err != nil {
		return "", err
	}
	def, request, err := buildDefinition(req, src, current)
	if err != nil {
		return "", err
	}
	if err := src.upload(ctx, client, current.cluster, req.Progress); err != nil {
		return "", err
	}
	if jobID, err = defineAndSubmit(ctx, client, def, request, current); err != nil {
		return "", err
	}
	if current.job != nil && current.job.Metadata.State.Live() {
		req.Note(fmt.Sprintf("%s replaces %s once it has launched", jobID, current.job.Metadata.JobID))
	}
	return jobID, awaitJob(ctx, client, jobID, req.Options, isLaunched)
}

// runTarget is the cluster and the job that a run replaces. Either pointer may be nil.
type runTarget struct {
	cluster *api.Cluster
	// job is the newest launched template, or else the newest live one, or else the last if it failed after its launch.
	job *api.Job
	// newerAdHocCount is the number of ad hoc jobs that were submitted after job.
	newerAdHocCount int
	// hasLiveJob counts any job, even one that is no template.
	hasLiveJob bool
}

// getPendingVersions returns a baseline version, and then those whose changes a run takes up. If only ad hoc jobs have
// been submitted since the job, which must not be nil, they start at its own. Otherwise the latest has been tried, and
// is the only one.
func (e runTarget) getPendingVersions() []api.Version {
	c, job := e.cluster, e.job
	if getJobNumber(*job)+e.newerAdHocCount != c.LastJobCount {
		return []api.Version{c.Latest()}
	}
	return c.Versions[inherit.FindOrigin(*c, job.Version, job.Metadata.SubmittedAt):]
}

func newRunTarget(current clusterState) runTarget {
	e := runTarget{cluster: current.cluster, job: findServingJob(current.liveTemplates), hasLiveJob: len(current.live) > 0}
	if last := current.last; last != nil && last.Metadata.State == api.JobFailed && last.Metadata.StartedAt > 0 &&
		last.Metadata.SLA.DurationType != api.Transient {
		e.job = last
	}
	for _, job := range current.jobs {
		if e.job != nil && getJobNumber(job) > getJobNumber(*e.job) && job.Metadata.SLA.IsAdHoc() {
			e.newerAdHocCount++
		}
	}
	return e
}

func defineAndSubmit(
	ctx context.Context, client *api.Client, def api.ClusterDefinition, request api.SubmitRequest, current runTarget,
) (jobID string, err error) {
	d, store := def.JobDefinition, client.UpdateCluster
	if current.cluster == nil {
		store = client.CreateCluster
	}
	c, err := store(ctx, def)
	if err != nil {
		return "", err
	}
	if why := c.Latest().FetchError; why != "" && current.cluster == nil {
		// The masters keep a URL that may be published later, but a run needs it now.
		return "", errors.Join(errors.New(why), client.DeleteCluster(ctx, d.Name, d.User))
	}
	request.Version = c.LatestVersion
	job, err := client.Submit(ctx, request)
	return job.Metadata.JobID, err
}
