package admission_test

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testmaster"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/master"
	"github.com/mantid-io/mantid/master/admission"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/master/security"
	"github.com/mantid-io/mantid/raftstore"
)

type step struct {
	method, path, body string
	status             int
	expected           string
}

const machine = `"machineDefinition": {"cpuCores": 1, "memoryMB": 100}`

// launchWithOverrides creates a cluster whose first job has a policy of 5 to 7, and is pinned at 9.
func launchWithOverrides(t *testing.T, m *testmaster.Master, cluster string) {
	t.Helper()
	id := m.Launch(cluster, "127.0.0.1:9").Metadata.JobID
	_, err := m.SetScalingPolicy(t.Context(), id, 1, &api.ScalingPolicy{Min: 5, Max: 7})
	testcluster.Must(t, err)
	testcluster.Must(t, m.Scale(t.Context(), api.ScaleRequest{JobID: id, Stage: 1, Workers: 9, Pin: true}))
}

func TestSubmit_InheritsScalingOnEveryRoute(t *testing.T) {
	t.Parallel()
	m := testmaster.Start(t, "m1", master.Config{})
	m.WaitForLatestFormat()
	const (
		kept    = "9 pinned, a policy of 5 to 7 workers"
		reset   = "1 manual, no policy"
		cluster = "/api/v1/jobClusters/NAME"
		quick   = "/api/v1/jobs/actions/quickSubmit"
		stages  = `"schedulingInfo": {"stages": {"1": {"numberOfInstances": 1, "scalable": true, ` + machine + `}}}`
	)
	submit := step{"POST", cluster + "/jobs", `{}`, 201, "inherited from NAME-1: a pinned count of 9, a policy of 5 to 7"}
	for name, c := range map[string]struct {
		steps    []step
		expected string
	}{
		"Submit": {[]step{submit}, kept},
		"Put": {[]step{
			{"PUT", cluster, `{"jobDefinition": {"url": "builtin:synthetic", ` + stages + `}}`, 200, ""}, submit,
		}, kept},
		"Stages":   {[]step{{"POST", cluster + "/actions/updateSchedulingInfo", `{` + stages + `}`, 204, ""}, submit}, kept},
		"Artifact": {[]step{{"POST", cluster + "/actions/updateArtifact", `{"url": "builtin:synthetic"}`, 204, ""}}, kept},
		"Quick":    {[]step{{"POST", quick, `{"name": "NAME"}`, 201, ""}}, kept},
		"Latest":   {[]step{{"POST", quick, `{"name": "NAME", "submitLatestJobCluster": true}`, 201, ""}}, reset},
		"Explicit": {[]step{
			{"POST", cluster + "/jobs", `{"pinnedStages": [2]}`, 400, "pinnedStages: the job has no scalable stage 2"},
			{"POST", cluster + "/jobs", `{` + stages + `}`, 201, ""},
		}, reset},
	} {
		launchWithOverrides(t, m, name)
		fill := strings.NewReplacer("NAME", name).Replace
		for _, s := range c.steps {
			m.Expect(s.status, fill(s.expected), s.method, fill(s.path), fill(s.body))
		}
		job, err := m.Job(t.Context(), name+"-2")
		testcluster.Must(t, err)
		stage := job.Stages[0]
		actual := fmt.Sprintf("%d %s, %s", stage.NumWorkers, stage.Mode, stage.ScalingPolicy.Describe())
		if actual != c.expected {
			t.Errorf("%s: the new job has %s, expected %s", name, actual, c.expected)
		}
	}
}

// A master that does not serve never raises the format, as during a rolling upgrade.
func TestBuildSubmit_DropsPinsAtOlderFormat(t *testing.T) {
	t.Parallel()
	store, err := raftstore.Open(raftstore.Config{
		NodeID: "m1", HTTPAddr: "127.0.0.1:9", RaftAddr: testcluster.FreeAddr(t), Log: slog.New(slog.DiscardHandler),
	})
	testcluster.Must(t, err)
	defer store.Close()
	testcluster.Must(t, store.Bootstrap(t.Context(), []api.Peer{store.Self()}))
	testcluster.WaitUntil(t, "leadership", func() error { return store.Confirm(t.Context()) })
	writer := replica.NewWriter(store, nil, nil)
	controller := admission.NewController(admission.Config{
		Store: store, Writer: writer, Sealer: security.NewSealer(security.Config{Store: store}, writer),
		GetHighestJobNumber: func(string) int { return 0 },
	})
	definition := testcluster.SourceDefinition(t, "A", 3, nil)
	definition.JobDefinition.Artifact, definition.JobDefinition.Parameters = "https://files.example.org/a.zip", nil
	for _, command := range []raftstore.Command{
		{CreateCluster: &raftstore.Define{ClusterDefinition: definition}},
		{Submit: &raftstore.Submit{Request: api.SubmitRequest{Name: "A"}}},
		{Scale: &api.ScaleRequest{JobID: "A-1", Stage: 1, Workers: 2, Pin: true}},
	} {
		_, err := writer.Apply(t.Context(), command)
		testcluster.Must(t, err)
	}

	submit, err := controller.BuildSubmit(api.SubmitRequest{Name: "A"}, api.ArtifactRef{})
	testcluster.Must(t, err)
	_, err = writer.Apply(t.Context(), raftstore.Command{Submit: submit})
	testcluster.Must(t, err)
	count, notes := submit.Request.SchedulingInfo.Stages[1].NumberOfInstances, fmt.Sprint(submit.Notes)
	if count != 2 || !strings.Contains(notes, "started unpinned") {
		t.Errorf("the job has %d workers and the notes %s", count, notes)
	}
}

func TestJobUID_SuffixDiffersByInstallationAndIsStableInCluster(t *testing.T) {
	t.Parallel()
	define := func(name string) api.ClusterDefinition {
		def := testcluster.SourceDefinition(t, name, 1, nil)
		def.JobDefinition.SLAMin = 0
		return def
	}
	create := func(m *testmaster.Master, name string) {
		_, err := m.CreateCluster(t.Context(), define(name))
		testcluster.Must(t, err)
	}
	submit := func(m *testmaster.Master, name string) (suffix string) {
		job, err := m.Submit(t.Context(), api.SubmitRequest{Name: name})
		testcluster.Must(t, err)
		m.Store.View(func(s *raftstore.State) { suffix = workerapi.GetUIDSuffix(s.Jobs[job.Metadata.JobID].UID) })
		return suffix
	}
	first, second := testmaster.Start(t, "m1", master.Config{BootstrapExpect: 1}),
		testmaster.Start(t, "m2", master.Config{BootstrapExpect: 1})
	create(first, "New")
	create(second, "New")
	// An earlier release ran a job of the cluster Old, and that job has been removed.
	for _, cmd := range []raftstore.Command{
		{CreateCluster: &raftstore.Define{ClusterDefinition: define("Old")}},
		{Submit: &raftstore.Submit{Request: api.SubmitRequest{Name: "Old"}, UID: "RANDOM"}},
		{EndJob: &raftstore.EndJob{JobID: "Old-1", State: api.JobCompleted}},
		{RemoveJobs: &raftstore.RemoveJobs{Cluster: "Old", JobIDs: []string{"Old-1"}}},
	} {
		_, err := first.Store.Apply(t.Context(), cmd)
		testcluster.Must(t, err)
	}
	var snapshot *raftstore.State
	first.Store.View(func(s *raftstore.State) { snapshot = s.Clone() })

	expected := submit(first, "New")
	if other := submit(second, "New"); expected == "" || other == expected {
		t.Fatalf("two installations have the suffixes %q and %q", expected, other)
	}
	testcluster.Must(t, second.Store.Restore(t.Context(), snapshot, "", true, time.Now()))
	for name, m := range map[string]*testmaster.Master{"the installation": first, "its restored snapshot": second} {
		create(m, "Later")
		for cluster, expected := range map[string]string{"New": expected, "Later": expected, "Old": ""} {
			if got := submit(m, cluster); got != expected {
				t.Errorf("in %s, a job of %s has the suffix %q, expected %q", name, cluster, got, expected)
			}
		}
	}
}

func TestController_ValidatesUpdates(t *testing.T) {
	t.Parallel()
	m := testmaster.Start(t, "m1", master.Config{})
	const (
		clusters = "/api/v1/jobClusters"
		update   = clusters + "/Q/actions/updateArtifact"
		stage    = `{"numberOfInstances": 3, "scalable": true, "machineDefinition": {"cpuCores": 1, "memoryMB": 64}}`
	)
	def := func(fields string) string {
		return `{"jobDefinition": {"name": "Q", "url": "builtin:mql", "slaMax": 9, ` + fields +
			`, "schedulingInfo": {"stages": {"1": ` + stage + `, "2": ` + stage + `}}}}`
	}
	for _, step := range []struct {
		method, path, body string
		status             int
		expected           string
	}{
		{"PUT", clusters + "/Q", def(`"version": "1"`), 404, "no cluster is named"},
		{"POST", clusters, def(`"slaMin": 1`), 400, "the query is missing"},
		{"POST", clusters, def(`"parameters": [{"name": "typo"}]`), 400, "the query is missing"},
		{"POST", clusters, def(`"version": "1"`), 201, `"latestVersion":"1"`},
		{"POST", clusters + "/Q/actions/updateSla", `{"min": 1, "max": 1}`, 400, "the query is missing"},
		{"POST", clusters + "/Q/jobs", `{}`, 400, "the query is missing"},
		{"POST", update, `{"url": "builtin:mql", "version": "2"}`, 400, "the query is missing"},
		{"POST", clusters + "/Q/jobs", `{"schedulingInfo": {"stages": {"1": ` + stage + `}}}`, 400, "has 1 stage,"},
		{"POST", clusters + "/Q/jobs", `{"parameters": [{"name": "query", "value": "old"}]}`, 201,
			`"query is old in 2 stages"`},
		{"POST", "/api/v1/jobs/Q-1/actions/scaleStage", `{"StageNumber": 2, "NumWorkers": 1}`, 204, ""},

		{"PUT", clusters + "/Other", def(`"version": "2"`), 400, "in the path"},
		{"PUT", clusters + "/Q", def(`"version": "1"`), 400, "already"},
		{"PUT", clusters + "/Q", def(`"version": "2", "parameters": [{"name": "query", "value": "new"}]`), 200,
			`"latestVersion":"2","lastJobCount":1`},
		{"POST", update, `{"url": "refunds.zip"}`, 400, "is only a name"},
		{"POST", update, `{"url": "builtin:synthetic", "version": "2"}`, 400, "already"},
		{"POST", update, `{"url": "builtin:synthetic", "version": "3", "skipsubmit": true}`, 204, ""},
		{"GET", clusters + "/Q/jobs", "", 200, `"total":1`},
		{"POST", update, `{"url": "builtin:mql", "version": "4", "skipsubmit": true}`, 204, ""},
		{"POST", update, `{"url": "builtin:synthetic", "version": "5"}`, 204, ""},
		{"POST", clusters + "/Q/jobs", `{"version": "1"}`, 400, "no version"},
	} {
		m.Expect(step.status, step.expected, step.method, step.path, step.body)
	}
	quick, jobErr := m.Job(t.Context(), "Q-2")
	c, err := m.Cluster(t.Context(), "Q")
	testcluster.Must(t, cmp.Or(jobErr, err))
	got := fmt.Sprintln(quick.Version, quick.Metadata.Artifact, quick.Metadata.Parameters, quick.Stages[0].NumWorkers,
		quick.Stages[1].NumWorkers, len(c.Versions))
	if expected := "5 builtin:synthetic [{query old false}] 3 1 4\n"; got != expected {
		t.Errorf("the quick submit gave %sexpected %s", got, expected)
	}
}
