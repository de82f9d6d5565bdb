package deploy

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/humanize"
	"github.com/mantid-io/mantid/internal/jobfile"
)

// Prepare compares a file with its cluster, and changes nothing. The caller closes the plan.
func Prepare(ctx context.Context, client *api.Client, file *jobfile.File) (*Plan, error) {
	return preparePlan(ctx, client, file, nil)
}

// preparePlan is Prepare with a [Plan.baseline].
func preparePlan(
	ctx context.Context, client *api.Client, file *jobfile.File, baseline map[int]api.Stage,
) (p *Plan, err error) {
	d := file.Definition.JobDefinition
	src, err := openArtifact(ctx, d.Artifact, &d.Parameters)
	if err != nil {
		return nil, file.At(jobfile.ArtifactField, err)
	}
	current, err := fetchClusterState(ctx, client, d.Name)
	if given := len(d.SchedulingInfo.Stages); src.stageCount != 0 && src.stageCount != given {
		err = file.At(jobfile.ArtifactField,
			fmt.Errorf("%s has %s, and the file %d; give it one for each",
				d.Artifact, humanize.Count(src.stageCount, "stage"), given))
	}
	if err == nil {
		file, err = sealSecrets(ctx, client, file, current.cluster)
	}
	if err == nil {
		p = buildPlan(file, src, current, baseline)
	}
	if err == nil && len(p.Steps) > 0 {
		err = p.checkPlacement(ctx, client)
	}
	if err != nil {
		src.close()
		return nil, err
	}
	return p, nil
}

// sealSecrets returns a copy of file with its secrets sealed as the masters store them, so that a plan can compare them
// without showing them.
func sealSecrets(
	ctx context.Context, client *api.Client, file *jobfile.File, c *api.Cluster,
) (_ *jobfile.File, err error) {
	d := file.Definition.JobDefinition
	if !slices.ContainsFunc(d.Parameters, api.Pair.IsSecret) &&
		(c == nil || !slices.ContainsFunc(c.Parameters, api.Pair.IsSecret)) {
		return file, nil
	}
	changed := *file
	changed.Definition.JobDefinition.Parameters, err = client.Seal(ctx, d.Name, d.Parameters)
	return &changed, file.Locate(err)
}

// Close releases the local artifact.
func (p *Plan) Close() { p.artifact.close() }

func fetchClusterState(ctx context.Context, client *api.Client, name string) (current clusterState, err error) {
	current.cluster, err = findCluster(ctx, client, name)
	if current.cluster == nil {
		return current, err
	}
	if current.rules, err = client.ScalerRules(ctx, name); err != nil {
		return current, err
	}
	if current.live, err = client.Jobs(ctx, api.JobFilter{Cluster: name}); err != nil {
		return current, err
	}
	jobs := current.live
	n := len(jobs)
	if n == 0 || jobs[n-1].Metadata.SLA.IsAdHoc() || getJobNumber(jobs[n-1]) < current.cluster.LastJobCount {
		if jobs, err = client.Jobs(ctx, api.JobFilter{Cluster: name, IncludeEnded: true}); err != nil {
			return current, err
		}
	}
	current.setHistory(jobs)
	return current, nil
}

// countAddedWorkers returns the number of workers that the plan adds, by stage. For a cron that has yet to fire, they
// are those of one job.
func (p *Plan) countAddedWorkers() map[int]int {
	added := map[int]int{}
	for _, step := range p.Steps {
		for n, count := range step.Counts {
			if count > step.previousCount {
				added[n] += count - step.previousCount
			}
		}
	}
	if p.desired.SLA.CronSpec != nil && len(p.current.live) == 0 {
		for n, stage := range p.desired.Job.Stages {
			added[n] = stage.NumberOfInstances
		}
	}
	return added
}

// checkPlacement has the masters validate the definition, and ask the scheduler whether the added workers fit.
func (p *Plan) checkPlacement(ctx context.Context, client *api.Client) error {
	added, def := p.countAddedWorkers(), p.definition
	d := &def.JobDefinition
	d.SchedulingInfo = p.desired.Job.mapStages(func(n int, stage *api.Stage) {
		stage.NumberOfInstances = min(max(added[n], 1), api.MaxStageWorkers)
		stage.ScalingPolicy = stage.ScalingPolicy.Normalized(n)
		if stage.ScalingPolicy != nil {
			stage.ScalingPolicy.Enabled = new(false) // or it would bound the count
		}
	}).SchedulingInfo
	if p.hasAction(actionStart) {
		d.SLAMin, d.SLAMax = 1, 1 // so that missing parameters count as a mistake
	}
	placement, err := client.Plan(ctx, def)
	switch {
	case api.StatusOf(err) == http.StatusBadGateway:
		p.addNote("whether there is room is unknown: %v", err)
	case err != nil:
		return p.file.Locate(err)
	case len(added) > 0:
		maps.DeleteFunc(placement.Problems, func(n int, _ string) bool { return added[n] == 0 })
		p.Placement = &placement
	}
	return nil
}
