package deploy

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/humanize"
	"github.com/mantid-io/mantid/internal/inherit"
	"github.com/mantid-io/mantid/internal/jobfile"
)

func getDefaultName(artifact string) string {
	name := filepath.Base(artifact)
	if u, err := url.Parse(artifact); err == nil && u.Host != "" {
		name = path.Base(u.Path)
	}
	return strings.TrimSuffix(strings.TrimPrefix(name, "builtin:"), ".zip")
}

// buildDefinition returns the cluster's next definition, which is req merged over the current one, and the request that
// submits it. Only the request has the replaced job's own policies, pins and counts, so that versions differ only by
// what an operator specified, and a rollback undoes no more than that.
func buildDefinition(
	req Request, src artifactSource, target runTarget,
) (def api.ClusterDefinition, _ api.SubmitRequest, _ error) {
	placement := target.getStages()
	count := cmp.Or(src.stageCount, len(req.Workers), countPerStageValues(req.Max), guessStageCount(req, target))
	if len(req.Workers) > 0 && len(req.Workers) != count {
		return def, api.SubmitRequest{}, fmt.Errorf("--workers: %s has %s; give a count for each, such as %s",
			req.Artifact, humanize.Count(count, "stage"), strings.Repeat(",2", count)[1:])
	}
	defined, submitted := placement, placement
	defined.Stages, submitted.Stages = map[int]api.Stage{}, map[int]api.Stage{}
	request := api.SubmitRequest{Name: req.Cluster, User: req.User, SchedulingInfo: &submitted}
	for n := 1; n <= count; n++ {
		stage := resizeStage(placement.Stages[n], req.Machine)
		inherited, pinned := stage, false
		if target.job != nil && n <= len(target.job.Stages) {
			current := inherit.GetStageScaling(target.job.Stages[n-1])
			inherited, pinned = inherit.MergeStage(stage, current, current.FindBaseline(target.getPendingVersions(), n))
		}
		if pinned {
			request.PinnedStages = append(request.PinnedStages, n)
		}
		if len(req.Workers) > 0 {
			stage.NumberOfInstances, inherited.NumberOfInstances = req.Workers[n-1], req.Workers[n-1]
		}
		if len(req.Min)+len(req.Max) > 0 {
			policy, err := applyBounds(inherited.ScalingPolicy, req, n-1, count)
			if err != nil {
				return def, request, err
			}
			stage.ScalingPolicy, inherited.ScalingPolicy = policy, policy
		}
		defined.Stages[n], submitted.Stages[n] = stage, inherited
	}
	if c := target.cluster; c != nil {
		def = c.Definition(c.Latest())
	}
	d := &def.JobDefinition
	d.Name, d.User, d.Version, d.Artifact = req.Cluster, req.User, "", src.name
	d.Parameters, d.SchedulingInfo, d.SLAMax = req.Parameters, defined, max(d.SLAMin, 1)
	return def, request, def.Validate()
}

// getStages returns the latest version's counts and policies, with the job's resources and placement unless the
// cluster has changed those since.
func (e runTarget) getStages() api.SchedulingInfo {
	if e.cluster == nil {
		return api.SchedulingInfo{}
	}
	latest := jobSettings{SchedulingInfo: e.cluster.Latest().SchedulingInfo}
	if e.job == nil || !isEqual(jobSettings{SchedulingInfo: e.getPendingVersions()[0].SchedulingInfo}.getImmutable(),
		latest.getImmutable()) {
		return latest.SchedulingInfo
	}
	return getJobSettings(*e.job).mapStages(func(n int, stage *api.Stage) {
		if defined, exists := latest.Stages[n]; exists {
			stage.NumberOfInstances, stage.ScalingPolicy = defined.NumberOfInstances, defined.ScalingPolicy
			stage.ContainerAttributes = defined.ContainerAttributes
		}
	}).SchedulingInfo
}

// resizeStage returns a scalable stage with the non-zero fields of machine. A zero stage gets the defaults.
func resizeStage(stage api.Stage, machine api.Machine) api.Stage {
	old := cmp.Or(stage.Machine, jobfile.DefaultMachine)
	stage.NumberOfInstances, stage.Scalable = max(stage.NumberOfInstances, 1), true
	stage.Machine = api.Machine{
		CPUCores:    cmp.Or(machine.CPUCores, old.CPUCores),
		MemoryMB:    cmp.Or(machine.MemoryMB, old.MemoryMB),
		NetworkMbps: cmp.Or(machine.NetworkMbps, old.NetworkMbps),
		DiskMB:      old.DiskMB,
	}
	return stage
}

// countPerStageValues returns the length of values, or 0 if it has one value, which applies to all stages.
func countPerStageValues(values []int) int {
	if len(values) == 1 {
		return 0
	}
	return len(values)
}

// applyBounds returns the policy for the stage at index: old, which may be nil, with req's Min and Max.
func applyBounds(old *api.ScalingPolicy, req Request, index, stages int) (*api.ScalingPolicy, error) {
	if cmp.Or(countPerStageValues(req.Min), stages) != stages || cmp.Or(countPerStageValues(req.Max), stages) != stages {
		return nil, fmt.Errorf("--min and --max: %s has %s; give one number, or one for each",
			req.Artifact, humanize.Count(stages, "stage"))
	}
	p := *cmp.Or(old, &api.ScalingPolicy{Min: 1})
	if len(req.Min) > 0 {
		p.Min = req.Min[index%len(req.Min)]
	}
	if len(req.Max) > 0 {
		p.Max = req.Max[index%len(req.Max)]
	}
	p.Enabled = nil
	if p.Max < max(p.Min, 1) {
		return nil, fmt.Errorf("--max: stage %d needs one of at least %d", index+1, max(p.Min, 1))
	}
	return &p, nil
}

// guessStageCount returns the number of stages of an artifact that cannot be run locally to describe itself.
func guessStageCount(req Request, current runTarget) int {
	switch artifact, waits := req.Artifact, api.Value(req.Parameters, "waitMs"); {
	case artifact == api.SyntheticArtifact && waits != "":
		return strings.Count(waits, ",") + 1
	case artifact == api.SyntheticArtifact && slices.Contains(req.RemovedParameters, "waitMs"):
		return 1
	case current.cluster != nil && (current.getArtifact() == artifact || !api.IsBuiltin(artifact)):
		return len(current.getStages().Stages)
	case artifact == api.MQLArtifact:
		return 2
	}
	return 1
}
