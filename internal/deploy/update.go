package deploy

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/jobfile"
)

// StoreDefinition creates or updates a cluster from a file, with its artifact and its rules, and touches no job.
func StoreDefinition(
	ctx context.Context, client *api.Client, file *jobfile.File, create bool, opts Options,
) (c api.Cluster, err error) {
	def, call := file.Definition, client.UpdateCluster
	d := &def.JobDefinition
	src, err := openArtifact(ctx, d.Artifact, nil) // its parameters may be left to submits
	if err != nil {
		return c, file.At(jobfile.ArtifactField, err)
	}
	defer src.close()
	current, err := fetchClusterState(ctx, client, d.Name)
	if err == nil && create == (current.cluster == nil) { // otherwise the masters refuse it
		err = src.upload(ctx, client, current.cluster, opts.Progress)
	}
	if err != nil {
		return c, err
	}
	d.Artifact, d.User = src.name, cmp.Or(d.User, opts.User)
	if create {
		call = client.CreateCluster
	}
	if create && file.Disabled {
		call = func(ctx context.Context, def api.ClusterDefinition) (api.Cluster, error) {
			return createDisabled(ctx, client, def)
		}
	}
	if c, err = call(ctx, def); err != nil {
		return c, file.Locate(err)
	}
	reportFetchError(c, opts.Note)
	rules := Plan{file: file, current: current}
	rules.planRules()
	for _, step := range rules.Steps {
		opts.Note(step.Text)
		if err := changeRule(ctx, client, c.Name, step); err != nil {
			return c, err
		}
	}
	return c, nil
}

// createDisabled sets the SLA last, since it could start a job until the cluster is disabled.
func createDisabled(ctx context.Context, client *api.Client, def api.ClusterDefinition) (api.Cluster, error) {
	d := def.JobDefinition
	def.JobDefinition.SLAMin, def.JobDefinition.CronSpec = 0, ""
	_, err := client.CreateCluster(ctx, def)
	if err == nil {
		err = client.SetEnabled(ctx, api.ClusterRequest{Name: d.Name, User: d.User}, false)
	}
	if err == nil {
		err = client.SetSLA(ctx, api.SLARequest{
			Name: d.Name, User: d.User, Min: d.SLAMin, Max: d.SLAMax, CronSpec: d.CronSpec, CronPolicy: d.CronPolicy,
		})
	}
	if err != nil {
		return api.Cluster{}, err
	}
	return client.Cluster(ctx, d.Name)
}

func reportFetchError(c api.Cluster, note func(string)) {
	if why := c.Latest().FetchError; why != "" {
		note("the version is stored, but no job of it can start until its artifact has been fetched: " + why)
	}
}

// QuickUpdate is [api.Client.UpdateArtifact] for a URL that may be a local file. It returns the
// new job's id once that has launched or, if no job was asked for, the new version.
func QuickUpdate(ctx context.Context, client *api.Client, req api.UpdateArtifactRequest, opts Options) (string, error) {
	c, err := client.Cluster(ctx, req.Name)
	if err != nil {
		return "", err
	}
	src, err := openArtifact(ctx, req.URL, nil)
	if err != nil {
		return "", err
	}
	defer src.close()
	if err := src.upload(ctx, client, &c, opts.Progress); err != nil {
		return "", err
	}
	req.URL, req.User = src.name, opts.User
	previous := c
	if err := client.UpdateArtifact(ctx, req); err != nil {
		return "", err
	}
	if c, err = client.Cluster(ctx, req.Name); err != nil {
		return "", err
	} else if reportFetchError(c, opts.Note); req.SkipSubmit {
		return c.LatestVersion, nil
	}
	jobs, err := client.Jobs(ctx, api.JobFilter{Cluster: c.Name, IncludeEnded: true})
	if err != nil {
		return "", err
	}
	// The version may have been withdrawn by now, so the cluster cannot say which job is the update's.
	i := slices.IndexFunc(jobs, func(job api.Job) bool {
		_, number, _ := api.SplitJobID(job.Metadata.JobID)
		return number > previous.LastJobCount && job.Metadata.Artifact == req.Artifact() &&
			previous.VersionIndex(job.Version) < 0 && job.Version == cmp.Or(req.Version, job.Version)
	})
	if i < 0 {
		return "", fmt.Errorf("cluster %s was updated again meanwhile; see `mantid cluster status`", c.Name)
	}
	if kept := diff(c.Parameters, jobs[i].Metadata.Parameters); len(kept) > 0 {
		opts.Note(fmt.Sprintf(
			"the job keeps the parameters of the one before, and so differs from its version in %s; a plain submit has "+
				"the version's", formatFields(kept)))
	}
	if c.SLA.Max == 0 && slices.ContainsFunc(jobs[:i], isLaunched) {
		opts.Note("the cluster has no SLA, so its older jobs run until you stop them")
	}
	return jobs[i].Metadata.JobID, awaitJob(ctx, client, jobs[i].Metadata.JobID, opts, isLaunched)
}
