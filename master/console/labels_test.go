package console

import (
	"strings"
	"testing"

	"github.com/mantid-io/mantid/api"
)

func TestRelabelError_UsesFormLabels(t *testing.T) {
	cluster := func(corrupt func(*api.JobDefinition, *api.Stage)) error {
		stage := newStage
		d := api.JobDefinition{Name: "A", Artifact: api.MQLArtifact,
			SchedulingInfo: api.SchedulingInfo{Stages: map[int]api.Stage{1: newStage}}}
		corrupt(&d, &stage)
		d.SchedulingInfo.Stages[2] = stage
		return api.ClusterDefinition{JobDefinition: d}.Validate()
	}
	for expected, err := range map[string]error{
		"Name: ":        cluster(func(d *api.JobDefinition, _ *api.Stage) { d.Name = "a b" }),
		"Artifact: ":    cluster(func(d *api.JobDefinition, _ *api.Stage) { d.Artifact = "x" }),
		"At most: is 0": cluster(func(d *api.JobDefinition, _ *api.Stage) { d.SLAMin = 1 }),
		"A parameter's name: is required": cluster(func(d *api.JobDefinition, _ *api.Stage) {
			d.Parameters = []api.Pair{{Value: "x"}}
		}),
		"Stages: ": cluster(func(d *api.JobDefinition, _ *api.Stage) {
			clear(d.SchedulingInfo.Stages)
		}),
		"Workers, in stage 2: is 0":     cluster(func(_ *api.JobDefinition, s *api.Stage) { s.NumberOfInstances = 0 }),
		"Cores each, in stage 2: is 99": cluster(func(_ *api.JobDefinition, s *api.Stage) { s.Machine.CPUCores = 99 }),
		"jobDefinition.schedulingInfo.stages.2.ma": cluster(func(_ *api.JobDefinition, s *api.Stage) {
			s.Machine.DiskMB = -1
		}),
		"Most: is 9999":    (&api.ScalingPolicy{Max: 9999}).Validate(),
		"Workers: is 9999": api.ScaleRequest{Workers: 9999}.Validate(),
	} {
		if got := relabelError(err.Error()); !strings.HasPrefix(got, expected) {
			t.Errorf("got %q, expected %s…", got, expected)
		}
	}
}
