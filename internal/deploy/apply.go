package deploy

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/api"
)

// Result is a cluster after a roll-out.
type Result struct {
	Cluster string `json:"cluster"`
	Version string `json:"version"`
	Steps   []Step `json:"steps"`
	// Jobs are the ids of the live ones.
	Jobs []string `json:"jobs"`
}

// rollout is a plan being applied.
type rollout struct {
	*Plan
	Options
	client  *api.Client
	version string
	started []Step // with their jobs' ids
}

// Apply runs the steps, and returns once the new jobs have launched and the old ones are retired. After a failure or an
// interrupt, the launched jobs still run, and a new plan has the remaining steps.
func (p *Plan) Apply(ctx context.Context, client *api.Client, opts Options) (Result, error) {
	r := &rollout{Plan: p, Options: opts, client: client}
	r.definition.JobDefinition.User = cmp.Or(r.definition.JobDefinition.User, r.User)
	if p.current.cluster != nil {
		r.version = p.current.cluster.LatestVersion
	}
	for _, change := range p.overrides {
		r.Note(fmt.Sprintf("%s changes from %s to %s", change.Field, cmp.Or(change.From, "none"), cmp.Or(change.To, "none")))
	}
	for _, step := range p.Steps {
		r.Note(step.Text)
		if err := r.runStep(ctx, step); err != nil && step.Action != actionStart && step.Action != actionAwait {
			return Result{}, err
		} else if err != nil {
			return Result{}, r.addRunningJobs(ctx, err)
		}
	}
	for _, step := range p.Steps {
		scaled := func(job api.Job) bool { return job.Started(step.Stage) == job.Stages[step.Stage-1].NumWorkers }
		if step.Action != actionScale {
			continue
		} else if err := awaitJob(ctx, client, step.Job, opts, scaled); err != nil {
			return Result{}, err
		}
	}
	live, err := client.Jobs(ctx, api.JobFilter{Cluster: p.Cluster})
	return Result{p.Cluster, r.version, p.Steps, ListJobIDs(live)}, err
}

// addRunningJobs returns failure with the ids of the jobs that still run, and how to retry or roll back.
func (r *rollout) addRunningJobs(ctx context.Context, failure error) error {
	live, _ := r.client.Jobs(ctx, api.JobFilter{Cluster: r.Cluster}) // the failure is what matters
	live = slices.DeleteFunc(live, func(job api.Job) bool { return !isLaunched(job) })
	if len(live) == 0 {
		return failure
	}
	return fmt.Errorf(
		"%w\nStill running: %s. Apply again to try again, or undo the change with `mantid cluster rollback %s`",
		failure, strings.Join(ListJobIDs(live), ", "), r.Cluster)
}

func (r *rollout) runStep(ctx context.Context, step Step) (err error) {
	switch client := r.client; step.Action {
	case actionUpload:
		err = r.artifact.upload(ctx, client, r.current.cluster, r.Progress)
	case actionCreate:
		err = r.storeDefinition(ctx, client.CreateCluster)
	case actionDisable:
		err = client.SetEnabled(ctx, api.ClusterRequest{Name: r.Cluster, User: r.User}, false)
	case actionUpdate:
		err = r.storeDefinition(ctx, client.UpdateCluster)
	case actionSetLabels:
		err = client.SetLabels(ctx, api.LabelsRequest{Name: r.Cluster, User: r.User, Labels: r.desired.Labels})
	case actionAddRule, actionDeleteRule:
		err = changeRule(ctx, client, r.Cluster, step)
	case actionSetPolicy:
		_, err = client.SetScalingPolicy(ctx, step.Job, step.Stage, step.policy)
	case actionScale:
		err = client.Scale(ctx, api.ScaleRequest{
			JobID: step.Job, Stage: step.Stage, Workers: step.Counts[step.Stage], User: r.User, Reason: "the job file says so.",
		})
	case actionStart:
		err = r.startJob(ctx, step)
	case actionSetSLA:
		req := api.SLARequest{Name: r.Cluster, User: r.User, Min: r.desired.SLA.Min, Max: r.desired.SLA.Max}
		req.CronSpec, req.CronPolicy = r.desired.SLA.Cron()
		err = client.SetSLA(ctx, req)
	case actionAwait:
		err = r.awaitLaunch(ctx, step.Job)
	case actionStop, actionRetire:
		err = r.stopJob(ctx, step.Job, "replaced by version "+r.version)
	}
	return err
}

func changeRule(ctx context.Context, client *api.Client, cluster string, step Step) (err error) {
	if step.Action == actionDeleteRule {
		return client.DeleteScalerRule(ctx, cluster, step.rule.ID)
	}
	if _, err = client.AddScalerRule(ctx, step.rule); err != nil {
		return fmt.Errorf("%s: %w", step.Text, err)
	}
	return nil
}

func (r *rollout) storeDefinition(
	ctx context.Context, call func(context.Context, api.ClusterDefinition) (api.Cluster, error),
) error {
	c, err := call(ctx, r.definition)
	if err != nil {
		return r.file.Locate(err)
	}
	r.version = c.LatestVersion
	reportFetchError(c, r.Note)
	current := r.current.cluster
	if current != nil && !r.hasAction(actionStart) && current.Latest().Artifact == c.Latest().Artifact &&
		getContentLocation(current.Latest()) != getContentLocation(c.Latest()) {
		r.Note(fmt.Sprintf("the file at %s has changed since it was last fetched; apply again to run it",
			c.Latest().Artifact))
	}
	return nil
}

func (r *rollout) startJob(ctx context.Context, step Step) error {
	info := r.desired.Job.SchedulingInfo
	info.Stages = step.stages
	job, err := r.client.Submit(ctx, api.SubmitRequest{
		Name: r.Cluster, User: r.definition.JobDefinition.User, Version: r.version, SchedulingInfo: &info,
		PinnedStages: step.Pinned,
	})
	if err != nil {
		return err
	}
	step.Job = job.Metadata.JobID
	r.Note(step.Job + " was submitted")
	step.Pinned = slices.DeleteFunc(slices.Clone(step.Pinned), func(n int) bool {
		return job.Stages[n-1].Mode == api.ModePinned
	})
	r.started = append(r.started, step)
	return nil
}

// pinStages sets the pins that a submit could not, as during a rolling upgrade of the masters.
func (r *rollout) pinStages(ctx context.Context, step Step) error {
	for _, n := range step.Pinned {
		err := r.client.Scale(ctx, api.ScaleRequest{
			JobID: step.Job, Stage: n, Workers: step.Counts[n], Pin: true,
			User: r.User, Reason: "as in the job that this one replaces.",
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// awaitLaunch waits for the job id to launch or, with no id, for all the jobs that the rollout started.
func (r *rollout) awaitLaunch(ctx context.Context, id string) error {
	if id != "" {
		return awaitJob(ctx, r.client, id, r.Options, isLaunched)
	}
	for _, step := range r.started {
		if err := awaitJob(ctx, r.client, step.Job, r.Options, isLaunched); err != nil {
			return err
		} else if err := r.pinStages(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

func (r *rollout) stopJob(ctx context.Context, id, reason string) error {
	// the SLA may have been quicker
	if err := r.client.Kill(ctx, id, r.User, reason); api.StatusOf(err) != http.StatusNotFound {
		return err
	}
	return nil
}
