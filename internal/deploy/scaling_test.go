package deploy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// newOverriddenCluster is the base file's cluster, whose job has a policy of 5 to 7 in stage 1 and a pin in stage 2.
func newOverriddenCluster(t *testing.T) clusterState {
	current := newRunningCluster(t, parseBaseFile(t))
	stages := current.live[0].Stages
	stages[0].NumWorkers, stages[0].Mode = 6, api.ModeAutoscaled
	stages[0].ScalingPolicy = (&api.ScalingPolicy{Min: 5, Max: 7}).Normalized(1)
	stages[1].NumWorkers, stages[1].Mode = 20, api.ModePinned
	return current
}

func describeStages(stages map[int]api.Stage, pinned []int) string {
	var texts []string
	for n := 1; n <= len(stages); n++ {
		texts = append(texts, fmt.Sprintf("%d with %s", stages[n].NumberOfInstances, stages[n].ScalingPolicy.Describe()))
	}
	return fmt.Sprint(strings.Join(texts, ", "), ", pinned ", pinned)
}

const overriddenStages = "6 with a policy of 5 to 7 workers, 20 with a policy of 1 to 9 workers, pinned [2]"

func TestRollback_KeepsScaling(t *testing.T) {
	file := parseBaseFile(t, "rate = 1", "rate = 2", "max = 9", "max = 3")
	version := normalizeDefinition(file.Definition)
	p := buildPlan(file, artifactSource{name: api.SyntheticArtifact}, newOverriddenCluster(t), version.Job.Stages)
	start := p.Steps[1]
	if actual := describeStages(start.stages, start.Pinned); actual != overriddenStages || len(p.overrides) > 0 {
		t.Errorf("the new job has %s, and the overrides are %v", actual, p.overrides)
	}
}

func TestPlan_ListsTheScalingThatTheFileOverrides(t *testing.T) {
	const sla, cron = "sla { min = 1 }", `cron { schedule = "0 0 2 * * ?" }`
	expected := []Change{
		{"jobs.C-1.stages.1.scalingPolicy", `{"min":5,"max":7}`, ""}, {"jobs.C-1.stages.1.numberOfInstances", "6", "2"},
	}
	for name, edits := range map[string][]string{
		"in place": nil, "new job": {"rate = 1", "rate = 2"}, "idle cron": {sla, cron},
	} {
		current, isIdle := newOverriddenCluster(t), name == "idle cron"
		if isIdle {
			current.last, current.live = &current.live[0], nil
			current.last.Metadata.SubmittedAt = 1
		}
		p := buildPlan(parseBaseFile(t, edits...), artifactSource{name: api.SyntheticArtifact}, current, nil)
		actual := slices.DeleteFunc(p.Changes, func(c Change) bool { return !strings.HasPrefix(c.Field, "jobs.") })
		if reset := p.definition.JobDefinition.ResetScaling; !slices.Equal(actual, expected) || reset != isIdle {
			t.Errorf("%s: the changes are %v, and resetScaling is %t", name, actual, reset)
		}
	}
}

func TestPlan_DescribesAnAddedOrRemovedPolicyAsAWhole(t *testing.T) {
	file := parseBaseFile(t, "scaling { max = 9 }", "", "count = 2", "\nscaling { max = 4 }\n")
	current := newRunningCluster(t, parseBaseFile(t))
	plan := buildPlan(file, artifactSource{name: api.SyntheticArtifact}, current, nil)
	actual := []string{plan.Steps[1].Text, plan.Steps[2].Text, DescribeDifferences(*current.cluster, api.Version{
		Artifact: api.SyntheticArtifact, Parameters: current.cluster.Parameters,
		SchedulingInfo: plan.desired.Job.SchedulingInfo,
	})}
	expected := []string{
		"give stage 1 of C-1 a policy of 1 to 4 workers",
		"remove the policy of stage 2 of C-1",
		"no stages.2.scalingPolicy, stages.1.numberOfInstances 1, stages.1.scalingPolicy.max 4",
	}
	if !slices.Equal(actual, expected) {
		t.Errorf("the texts are %q, expected %q", actual, expected)
	}
}

func TestRun_KeepsScalingOutOfTheDefinition(t *testing.T) {
	current := newOverriddenCluster(t)
	const definedStages = "2 with no policy, 1 with a policy of 1 to 9 workers, pinned []"
	for name, c := range map[string]struct {
		job                *api.Job
		workers            []int
		defined, submitted string
	}{
		"upgrade":     {job: &current.live[0], defined: definedStages, submitted: overriddenStages},
		"no live job": {defined: definedStages, submitted: definedStages},
		"counts": {
			job: &current.live[0], workers: []int{7, 1},
			defined:   "7 with no policy, 1 with a policy of 1 to 9 workers, pinned []",
			submitted: "7 with a policy of 5 to 7 workers, 1 with a policy of 1 to 9 workers, pinned [2]",
		},
	} {
		req := Request{Artifact: api.SyntheticArtifact, Cluster: "C", Workers: c.workers}
		def, request, err := buildDefinition(req, artifactSource{name: req.Artifact}, runTarget{
			cluster: current.cluster, job: c.job,
		})
		testcluster.Must(t, err)
		defined := describeStages(def.JobDefinition.SchedulingInfo.Stages, nil)
		submitted := describeStages(request.SchedulingInfo.Stages, request.PinnedStages)
		if defined != c.defined || submitted != c.submitted {
			t.Errorf("%s: the definition has %s, and the job %s", name, defined, submitted)
		}
	}
}

func TestRun_KeepsParameters(t *testing.T) {
	pairs := func(text string) (list []api.Pair) {
		for field := range strings.FieldsSeq(text) {
			name, value, _ := strings.Cut(field, "=")
			list = append(list, api.Pair{Name: name, Value: value})
		}
		return list
	}
	const original = "query=a app=shop webhook=w"
	for name, c := range map[string]struct {
		artifact, update string
		updateFailed     bool
		removed          []string
		expected         string
	}{
		"kept":             {expected: "query=b app=shop webhook=w"},
		"removed":          {removed: []string{"webhook"}, expected: "query=b app=shop"},
		"another artifact": {artifact: "./mine", expected: "query=b"},
		"a pending update": {update: "query=a app=bank log=true", expected: "query=b app=bank log=true"},
		"a failed update":  {update: "query=a app=bank", updateFailed: true, expected: "query=b app=shop webhook=w"},
		"mistyped removal": {removed: []string{"webhok"}},
		"set and removed":  {removed: []string{"query"}},
	} {
		cluster := api.Cluster{Name: "C", LastJobCount: 1}
		cluster.Versions = []api.Version{{Version: "1", Parameters: pairs(original)}}
		if c.update != "" {
			cluster.Versions = append(cluster.Versions, api.Version{Version: "2", Parameters: pairs(c.update)})
		}
		if c.updateFailed {
			cluster.LastJobCount++
		}
		job := api.Job{Version: "1"}
		job.Metadata = api.JobMetadata{JobID: "C-1", Artifact: api.MQLArtifact, Parameters: pairs(original)}
		req := Request{Artifact: cmp.Or(c.artifact, api.MQLArtifact), Parameters: pairs("query=b")}
		req.RemovedParameters, req.Note = c.removed, func(string) {}
		current := runTarget{cluster: &cluster, job: &job}
		var actual []api.Pair
		err := checkRemovedParameters(req, current)
		if err == nil {
			actual = inheritParameters(req, current)
		}
		if !slices.Equal(actual, pairs(c.expected)) || (err != nil) != (c.expected == "") {
			t.Errorf("%s: the parameters are %v (%v), expected %s", name, actual, err, c.expected)
		}
	}
}
