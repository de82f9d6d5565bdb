package api

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
)

func jobPath(id string) string { return "/api/v1/jobs/" + url.PathEscape(id) }

const streamMapPath = "/api/v1/mantis/publish/streamJobClusterMap"

func clusterPath(name string) string { return "/api/v1/jobClusters/" + url.PathEscape(name) }

// Status returns the view of the first master that answers.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return c.call[Status](ctx, http.MethodGet, "/api/v1/status", nil)
}

// Workers implements [Discovery].
func (c *Client) Workers(ctx context.Context, cluster string, after uint64) ([]Endpoint, uint64, error) {
	return c.watch[[]Endpoint](ctx, clusterPath(cluster)+"/endpoints", after)
}

// StreamMap implements [Discovery].
func (c *Client) StreamMap(ctx context.Context, after uint64) (StreamMap, uint64, error) {
	return c.watch[StreamMap](ctx, streamMapPath, after)
}

// CreateCluster creates a job cluster. It is a 409 if the name is taken.
func (c *Client) CreateCluster(ctx context.Context, def ClusterDefinition) (Cluster, error) {
	return c.callWithWait[Cluster](ctx, getFetchTimeout(def.JobDefinition.Location()), http.MethodPost,
		"/api/v1/jobClusters", def)
}

// UpdateCluster replaces a cluster's settings and adds a version. Live jobs are untouched.
func (c *Client) UpdateCluster(ctx context.Context, def ClusterDefinition) (Cluster, error) {
	return c.callWithWait[Cluster](ctx, getFetchTimeout(def.JobDefinition.Location()), http.MethodPut,
		clusterPath(def.JobDefinition.Name), def)
}

// UpdateArtifact adds a version to a cluster and, unless req.SkipSubmit is set, makes a quick submit of it; see
// [QuickSubmitRequest].
func (c *Client) UpdateArtifact(ctx context.Context, req UpdateArtifactRequest) error {
	_, err := c.callWithWait[struct{}](ctx, getFetchTimeout(req.Artifact()), http.MethodPost,
		clusterPath(req.Name)+"/actions/updateArtifact", req)
	return err
}

// Cluster returns one job cluster.
func (c *Client) Cluster(ctx context.Context, name string) (Cluster, error) {
	return c.call[Cluster](ctx, http.MethodGet, clusterPath(name), nil)
}

// Clusters returns every job cluster, sorted by name.
func (c *Client) Clusters(ctx context.Context) ([]Cluster, error) {
	page, err := c.call[Page[Cluster]](ctx, http.MethodGet, "/api/v1/jobClusters", nil)
	return page.List, err
}

// ClusterPage lists clusters. params are those of GET /api/v1/jobClusters.
func (c *Client) ClusterPage(ctx context.Context, params url.Values) (Page[Cluster], error) {
	return c.call[Page[Cluster]](ctx, http.MethodGet, "/api/v1/jobClusters?"+params.Encode(), nil)
}

// SetSLA changes the bounds on a cluster's number of live jobs.
func (c *Client) SetSLA(ctx context.Context, req SLARequest) error {
	return c.write(ctx, http.MethodPost, clusterPath(req.Name)+"/actions/updateSla", req)
}

// SetEnabled enables a cluster, or disables it, which ends its jobs and stops its SLA and cron.
func (c *Client) SetEnabled(ctx context.Context, req ClusterRequest, enabled bool) error {
	action := "/actions/disableCluster"
	if enabled {
		action = "/actions/enableCluster"
	}
	return c.write(ctx, http.MethodPost, clusterPath(req.Name)+action, req)
}

// SetLabels replaces a cluster's labels.
func (c *Client) SetLabels(ctx context.Context, req LabelsRequest) error {
	return c.write(ctx, http.MethodPost, clusterPath(req.Name)+"/actions/updateLabel", req)
}

// DeleteCluster removes a cluster and its ended jobs. It is a 400 while a job is live, and a 409 while an ended job
// waits to deliver results.
func (c *Client) DeleteCluster(ctx context.Context, name, user string) error {
	return c.write(ctx, http.MethodDelete, clusterPath(name)+"?user="+url.QueryEscape(user), nil)
}

// Plan checks a definition as a create would, but for its artifact, and asks the scheduler whether a job of it would
// fit.
func (c *Client) Plan(ctx context.Context, def ClusterDefinition) (Placement, error) {
	return c.call[Placement](ctx, http.MethodPost, clusterPath(def.JobDefinition.Name)+"/actions/plan", def)
}

// ScalerRules returns a cluster's rules, oldest first.
func (c *Client) ScalerRules(ctx context.Context, cluster string) ([]ScalerRule, error) {
	return c.call[[]ScalerRule](ctx, http.MethodGet, clusterPath(cluster)+"/scalerRules", nil)
}

// AddScalerRule adds a rule to the cluster that it names, and returns its id.
func (c *Client) AddScalerRule(ctx context.Context, rule ScalerRule) (string, error) {
	return c.call[string](ctx, http.MethodPost, clusterPath(rule.Cluster)+"/scalerRules", rule)
}

// DeleteScalerRule removes a rule. An unknown id is no error.
func (c *Client) DeleteScalerRule(ctx context.Context, cluster, id string) error {
	return c.write(ctx, http.MethodDelete, clusterPath(cluster)+"/scalerRules/"+url.PathEscape(id), nil)
}

// QuickSubmit starts a job of a cluster's latest artifact; see [QuickSubmitRequest].
func (c *Client) QuickSubmit(ctx context.Context, req QuickSubmitRequest) (Job, error) {
	return c.callWithWait[Job](ctx, ArtifactTimeout, http.MethodPost, "/api/v1/jobs/actions/quickSubmit", req)
}

// ArchivedWorkers returns the last workers of a job that have ended, newest first.
func (c *Client) ArchivedWorkers(ctx context.Context, jobID string) ([]Worker, error) {
	page, err := c.call[Page[Worker]](ctx, http.MethodGet, jobPath(jobID)+"/archivedWorkers", nil)
	return page.List, err
}

// Submit starts a job. It returns once the job is accepted, before it runs.
func (c *Client) Submit(ctx context.Context, req SubmitRequest) (Job, error) {
	return c.callWithWait[Job](ctx, getFetchTimeout(req.Artifact), http.MethodPost, "/api/v1/jobs", req)
}

// Job returns one job, live or ended.
func (c *Client) Job(ctx context.Context, id string) (Job, error) {
	return c.call[Job](ctx, http.MethodGet, jobPath(id), nil)
}

// JobFilter narrows [Client.Jobs]. The zero value is every live job.
type JobFilter struct {
	Cluster      string
	IncludeEnded bool
}

func (f JobFilter) path() string {
	path := "/api/v1/jobs"
	if f.Cluster != "" {
		path = clusterPath(f.Cluster) + "/jobs"
	}
	return path + "?activeOnly=" + strconv.FormatBool(!f.IncludeEnded)
}

// Jobs returns jobs sorted by cluster and number.
func (c *Client) Jobs(ctx context.Context, filter JobFilter) ([]Job, error) {
	page, err := c.call[Page[Job]](ctx, http.MethodGet, filter.path(), nil)
	return page.List, err
}

// CompactJobs is [Client.Jobs] without stages and workers, and many times faster.
func (c *Client) CompactJobs(ctx context.Context, filter JobFilter) ([]CompactJob, error) {
	page, err := c.call[Page[CompactJob]](ctx, http.MethodGet, filter.path()+"&compact=true", nil)
	return page.List, err
}

// JobPage lists jobs. params are those of GET /api/v1/jobs.
func (c *Client) JobPage(ctx context.Context, params url.Values) (Page[CompactJob], error) {
	return c.call[Page[CompactJob]](ctx, http.MethodGet, "/api/v1/jobs?compact=true&"+params.Encode(), nil)
}

// Scale sets a stage's number of workers. It returns before they change.
func (c *Client) Scale(ctx context.Context, req ScaleRequest) error {
	return c.write(ctx, http.MethodPost, jobPath(req.JobID)+"/actions/scaleStage", req)
}

// ResubmitWorker asks a worker to transfer its state and stop, and another takes its index. It returns before either
// has happened.
func (c *Client) ResubmitWorker(ctx context.Context, req ResubmitRequest) error {
	return c.write(ctx, http.MethodPost, jobPath(req.JobID)+"/actions/resubmitWorker", req)
}

// Kill ends a job. It returns before the workers have stopped.
func (c *Client) Kill(ctx context.Context, id, user, reason string) error {
	return c.write(ctx, http.MethodDelete, jobPath(id)+"?"+url.Values{"user": {user}, "reason": {reason}}.Encode(), nil)
}

// SetStreamMap replaces the stream map, and returns it with its new timestamp.
func (c *Client) SetStreamMap(ctx context.Context, m StreamMap) (StreamMap, error) {
	return c.call[StreamMap](ctx, http.MethodPut, streamMapPath, m)
}
