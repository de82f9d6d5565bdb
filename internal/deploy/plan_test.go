package deploy

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/clusterdef"
	"github.com/mantid-io/mantid/internal/jobfile"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

const baseFile = `cluster "C" {
  artifact = "builtin:synthetic"
  version  = "1"
  parameters { rate = 1 }
  labels { team = "a" }
  owner { name = "me" }
  sla { min = 1 }
  stage "1" { count = 2 }
  stage "2" {
    scaling { max = 9 }
  }
}`

func parseBaseFile(t *testing.T, edits ...string) *jobfile.File {
	t.Helper()
	f, err := jobfile.Parse("c.hcl", []byte(strings.NewReplacer(edits...).Replace(baseFile)))
	testcluster.Must(t, err)
	return f
}

// newRunningCluster returns a file's cluster with one launched job, whose stage 2 has been autoscaled to 5.
func newRunningCluster(t *testing.T, f *jobfile.File) clusterState {
	t.Helper()
	c := clusterdef.NewCluster(f.Definition)
	c.LastJobCount = 1
	job := api.Job{
		Version: "1",
		Metadata: api.JobMetadata{
			JobID: "C-1", State: api.JobLaunched, StartedAt: 1, Artifact: c.Latest().Artifact, Parameters: c.Parameters,
		},
	}
	for i, mode := range []api.ScalingMode{api.ModeManual, api.ModeAutoscaled} {
		s := c.Latest().SchedulingInfo.Stages[i+1]
		job.Stages = append(job.Stages, api.JobStage{
			JobID: "C-1", Stage: i + 1, NumWorkers: 2 + 3*i, Machine: s.Machine, Scalable: true, ScalingPolicy: s.ScalingPolicy,
			Mode: mode,
		})
	}
	current := clusterState{cluster: &c, live: []api.Job{job}}
	for i, rule := range f.Rules {
		rule.ID = fmt.Sprint(i + 1)
		current.rules = append(current.rules, normalizeRule(rule))
	}
	return current
}

func TestBuildPlan_ChoosesSteps(t *testing.T) {
	const sla, cron = "sla { min = 1 }", `cron { schedule = "0 0 2 * * ?" }`
	rule := func(name string) string { return "\nrule \"" + name + "\" {\nstage \"1\" { count = 7 }\n}" }
	rate := []string{"rate = 1", "rate = 2"}
	ended := func(p *clusterState) { p.last, p.live = &p.live[0], nil }
	for name, c := range map[string]struct {
		before, edits []string
		drift         func(*clusterState)
		expected      string
	}{
		"unchanged": {},
		"new": {
			drift: func(p *clusterState) { *p = clusterState{} }, expected: "create, start 2 1, set-sla, await",
		},
		"owner":               {edits: []string{`"me"`, `"you"`}, expected: "update"},
		"version alone":       {edits: []string{`version  = "1"`, `version = "2"`}, expected: "update"},
		"labels and SLA":      {edits: []string{`"a"`, `"b"`, "min = 1", "max = 3"}, expected: "set-labels, set-sla"},
		"a higher minimum":    {edits: []string{"min = 1", "min = 2"}, expected: "start 2 5, set-sla, await"},
		"manual count":        {edits: []string{"count = 2", "count = 3"}, expected: "update, scale 3"},
		"autoscaled count":    {edits: []string{"scaling {", "count = 3\nscaling {"}, expected: "update"},
		"policy":              {edits: []string{"max = 9", "max = 8"}, expected: "update, set-policy"},
		"no more policy":      {edits: []string{"scaling { max = 9 }", ""}, expected: "update, set-policy, scale 1"},
		"parameter":           {edits: rate, expected: "update, start 2 5, await, retire"},
		"within a new policy": {edits: append(rate, "max = 9", "max = 4"), expected: "update, start 2 4, await, retire"},
		"no longer scalable": {
			edits: []string{"scaling {", "scalable = false\nscaling {"}, expected: "update, start 2 1, await, retire",
		},
		"scaled by hand": {drift: func(p *clusterState) { p.live[0].Stages[0].NumWorkers = 4 }, expected: "scale 2"},
		"pinned": {edits: rate, expected: "update, start 2 20 pinned [2], await, retire",
			drift: func(p *clusterState) { p.live[0].Stages[1].NumWorkers, p.live[0].Stages[1].Mode = 20, api.ModePinned }},
		"still starting": {drift: func(p *clusterState) { p.live[0].Metadata.State = api.JobAccepted }, expected: "await"},
		"stuck and wrong": {
			edits: rate, drift: func(p *clusterState) { p.live[0].Metadata.State = api.JobAccepted },
			expected: "update, start 2 5, stop, await",
		},
		"another binary": {
			drift: func(p *clusterState) { p.live[0].MastersBinary = "new" }, expected: "start 2 5, await, retire",
		},
		"after a crash": {expected: "start 2 5, await",
			drift: func(p *clusterState) { ended(p); p.last.Metadata.State = api.JobFailed }},
		"after a failure": {drift: ended, expected: "start 2 1, await"},
		"disabled": {
			edits: rate, drift: func(p *clusterState) { p.cluster.Disabled, p.live = true, nil }, expected: "update, set-sla",
		},
		"somebody's own job": {before: []string{sla, ""}, edits: []string{sla, ""}, expected: "start 2 1, await",
			drift: func(p *clusterState) { p.live[0].Metadata.Parameters = []api.Pair{{Name: "rate", Value: "7"}} }},
		"idle cron":         {before: []string{sla, cron}, edits: []string{sla, cron}, drift: ended},
		"changed idle cron": {before: []string{sla, cron}, edits: append(rate, sla, cron), drift: ended, expected: "update"},
		"a cron's last job was scaled by hand": {before: []string{sla, cron}, edits: []string{sla, cron}, expected: "update",
			drift: func(p *clusterState) { ended(p); p.last.Stages[0].NumWorkers, p.last.Metadata.SubmittedAt = 4, 1 }},
		"but before the latest version": {before: []string{sla, cron}, edits: []string{sla, cron},
			drift: func(p *clusterState) { ended(p); p.last.Stages[0].NumWorkers, p.last.Metadata.SubmittedAt = 4, -1 }},
		"a rule's count": {before: []string{sla, sla + rule("a")}, edits: []string{sla, sla + rule("a")},
			drift: func(p *clusterState) { p.live[0].Stages[0].NumWorkers = 7 }},
		"first rule gone": {
			before: []string{sla, sla + rule("a") + rule("b")}, edits: []string{sla, sla + rule("b")}, expected: "delete-rule",
		},
		"rules swapped": {
			before: []string{sla, sla + rule("a") + rule("b")}, edits: []string{sla, sla + rule("b") + rule("a")},
			expected: "add-rule, delete-rule",
		},
	} {
		current := newRunningCluster(t, parseBaseFile(t, c.before...))
		if c.drift != nil {
			c.drift(&current)
		}
		p := buildPlan(parseBaseFile(t, c.edits...), artifactSource{name: api.SyntheticArtifact}, current, nil)
		var steps []string
		for _, s := range p.Steps {
			text := string(s.Action)
			for n := 1; n <= 2; n++ {
				if count, ok := s.Counts[n]; ok {
					text += fmt.Sprint(" ", count)
				}
			}
			if s.Pinned != nil {
				text += fmt.Sprint(" pinned ", s.Pinned)
			}
			steps = append(steps, text)
		}
		if got := strings.Join(steps, ", "); got != c.expected {
			t.Errorf("%s: the steps are %q, expected %q", name, got, c.expected)
		}
	}
}

func TestPlan_ChangesNameTheirFields(t *testing.T) {
	file := parseBaseFile(t, "rate = 1", `keys = ""`, "count = 2", "count = 3")
	p := buildPlan(file, artifactSource{name: api.SyntheticArtifact}, newRunningCluster(t, parseBaseFile(t)), nil)
	expected := []Change{
		{"parameters.keys", "", `""`}, {"parameters.rate", `"1"`, ""}, {"stages.1.numberOfInstances", "2", "3"},
	}
	if !slices.Equal(p.Changes, expected) || p.definition.JobDefinition.Version != "1+2" {
		t.Errorf("got %v as version %s", p.Changes, p.definition.JobDefinition.Version)
	}
}

func TestRollback_SkipsEqualAndNeverLaunchedVersions(t *testing.T) {
	c := api.Cluster{
		Versions: []api.Version{
			{Version: "good", Artifact: "a"}, {Version: "bad", Artifact: "b"},
			{Version: "left", Artifact: "l", RolledBack: true}, {Version: "same", Artifact: "c"},
			{Version: "now", Artifact: "c"},
		},
	}
	jobs := []api.Job{
		{Version: "good", Metadata: api.JobMetadata{StartedAt: 5}},
		{Version: "bad", Metadata: api.JobMetadata{StartedAt: -1}},
	}
	for name, expected := range map[string]string{"": "good", "bad": "bad", "left": "left", "gone": ""} {
		if v, err := findRollbackTarget(c, jobs, name); v.Version != expected || (err != nil) != (expected == "") {
			t.Errorf("%q gave %q, %v", name, v.Version, err)
		}
	}
}

func TestDifferences_ShowWhereALongValueDiffers(t *testing.T) {
	version := func(status string) api.Version {
		return api.Version{
			Parameters: []api.Pair{
				{
					Name: "query",
					Value: "select path, count(*) as errors from stream window 10s where status >= " + status +
						" group by path order by errors desc limit 10",
				},
			},
		}
	}
	got := DescribeDifferences(api.Cluster{Versions: []api.Version{version("500")}}, version("400"))
	expected := "parameters.query …10s where status >= 400 group by path order by…"
	if got != expected {
		t.Errorf("got %s, expected %s", got, expected)
	}
}
