package deploy

import (
	"slices"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// addJob appends a launched job with default scaling, an SLA and a rate, and updates the history.
func addJob(t *testing.T, current *clusterState, sla api.JobSLA, rate string) {
	job := newRunningCluster(t, parseBaseFile(t)).live[0]
	current.cluster.LastJobCount++
	job.Metadata.JobID, job.Metadata.SLA = api.JobID("C", current.cluster.LastJobCount), sla
	job.Metadata.Parameters = []api.Pair{{Name: "rate", Value: rate}}
	current.live = append(current.live, job)
	current.setHistory(current.live)
}

func TestRun_IgnoresAnAdHocJobBesideTheRegularOne(t *testing.T) {
	for _, sla := range []api.JobSLA{{DurationType: api.Transient}, {RuntimeLimitSecs: 60}, {UserProvidedType: "x"}} {
		state := newOverriddenCluster(t)
		update := state.cluster.Latest()
		update.Version, update.Parameters = "2", append(slices.Clone(update.Parameters), api.Pair{Name: "keys", Value: "3"})
		state.cluster.Versions, state.cluster.LatestVersion = append(state.cluster.Versions, update), "2"
		addJob(t, &state, sla, "999")
		current := newRunTarget(state)
		_, request, err := buildDefinition(Request{Artifact: api.SyntheticArtifact, Cluster: "C"},
			artifactSource{name: api.SyntheticArtifact}, current)
		testcluster.Must(t, err)
		stages, parameters := describeStages(request.SchedulingInfo.Stages, request.PinnedStages), current.getParameters()
		if stages != overriddenStages || !slices.Equal(parameters, update.Parameters) {
			t.Errorf("beside a job with %+v, the new job has %s and %v", sla, stages, parameters)
		}
	}
}

func TestRun_TakesTheDefinitionIfOnlyATransientJobIsLive(t *testing.T) {
	state := newRunningCluster(t, parseBaseFile(t))
	state.live = nil
	addJob(t, &state, api.JobSLA{DurationType: api.Transient}, "999")
	current := newRunTarget(state)
	if rate := api.Value(current.getParameters(), "rate"); rate != "1" || !current.hasLiveJob {
		t.Errorf("rate is %s, expected 1; hasLiveJob is %t", rate, current.hasLiveJob)
	}
}

func TestPlan_KeepsTheScalingOfAJobWithItsOwnParameters(t *testing.T) {
	newState := func() clusterState {
		current := newOverriddenCluster(t)
		current.live[0].Metadata.Parameters = []api.Pair{{Name: "rate", Value: "7"}}
		current.setHistory(current.live)
		return current
	}
	file := parseBaseFile(t, "min = 1", "max = 1")
	plan := buildPlan(file, artifactSource{name: api.SyntheticArtifact}, newState(), nil)
	if start := plan.Steps[0]; start.Counts[2] != 20 || !slices.Equal(start.Pinned, []int{2}) || len(plan.overrides) == 0 {
		t.Errorf("an apply starts %+v, and lists the overrides %v", start, plan.overrides)
	}

	file.Definition.JobDefinition.Rollback = true
	plan = buildPlan(file, artifactSource{name: api.SyntheticArtifact}, newState(), plan.desired.Job.Stages)
	if len(plan.Steps) != 1 || plan.Steps[0].Action != actionUpdate {
		t.Errorf("a rollback to the job's version has the steps %+v, expected only the update", plan.Steps)
	}
}
