package nomad

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/scheduler"
)

// The tests in e2e run this package against a real Nomad.

func TestBuildJob_NamesNoSingleMaster(t *testing.T) {
	spec := scheduler.JobSpec{
		ID: "Shop-1", Cluster: "Shop", Artifact: api.ArtifactRef{SHA256: "abc"},
		Stages: map[int]scheduler.StageSpec{1: {Count: 1, Machine: api.Machine{CPUCores: 0.07}}},
	}
	for artifactURL, expected := range map[string]string{
		"":               "${secret.mantid.artifact_url}/api/v1/artifacts/abc",
		"localhost:8000": "http://localhost:8000/api/v1/artifacts/abc",
	} {
		s, err := New(Config{SelfURL: "http://127.0.0.1:8100", ArtifactURL: artifactURL})
		if err != nil {
			t.Fatal(err)
		}
		job := s.builder.buildJob(spec)
		task := job.TaskGroups[0].Tasks[0]
		text, _ := json.Marshal(job)
		if strings.Contains(string(text), "8100") || *task.Artifacts[0].GetterSource != expected ||
			*task.Resources.CPU != 140 {
			t.Errorf("with the artifact URL %q the job is %s", artifactURL, text)
		}
	}
}

func TestNomadID_IsUniqueAndValidInAVariablePath(t *testing.T) {
	s, err := New(Config{Installation: strings.Repeat("i", 32)})
	if err != nil {
		t.Fatal(err)
	}
	long, valid, seen := strings.Repeat("x", 128), regexp.MustCompile(`^[A-Za-z0-9_~/-]{1,128}$`), map[string]bool{}
	for _, id := range []string{"a_b-1", "a.b-1", "a$b-1", "A_b-1", long + "-1", long + "-2"} {
		path := s.builder.variablePath(id)
		if !valid.MatchString(path) || seen[path] {
			t.Errorf("%s has the path %s", id, path)
		}
		seen[path] = true
	}
}

func TestNew_RejectsInvalidSettings(t *testing.T) {
	for expected, cfg := range map[string]Config{
		"installation id": {Installation: "a-b"},
		"driver":          {Driver: "docker"},
		"MHz":             {MHzPerCore: -1},
		"artifact URL":    {ArtifactURL: "http://localhost/${x}"},
	} {
		if _, err := New(cfg); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%+v gave %v", cfg, err)
		}
	}
}

func TestExplainBlockedPlacement_UsesTheLatestEvaluation(t *testing.T) {
	failed := func(index uint64, status string, metric nomadapi.AllocationMetric) *nomadapi.Evaluation {
		return &nomadapi.Evaluation{
			ModifyIndex: index, Status: status, FailedTGAllocs: map[string]*nomadapi.AllocationMetric{"stage-1": &metric},
		}
	}
	noNodes := failed(1, nomadapi.EvalStatusBlocked, nomadapi.AllocationMetric{})
	noDriver := failed(2, nomadapi.EvalStatusComplete, nomadapi.AllocationMetric{
		NodesEvaluated: 3, ConstraintFiltered: map[string]int{"missing drivers": 3},
	})
	for expected, evals := range map[string][]*nomadapi.Evaluation{
		"": {noDriver},
		"no node is ready and eligible in its pool and datacenters": {noNodes},
		`the constraint "missing drivers" rules out 3 of 3 nodes`:   {noDriver, noNodes},
	} {
		if got := explainBlockedPlacement(evals, "stage-1"); got != expected {
			t.Errorf("got %q, expected %q", got, expected)
		}
	}
}

func TestLaunch_DoesNotCacheARejectedJob(t *testing.T) {
	nomad := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !strings.HasPrefix(r.URL.Path, "/v1/var/"):
			http.Error(w, "refused", http.StatusBadRequest)
		case r.Method == http.MethodGet:
			http.NotFound(w, r)
		default:
			_, _ = w.Write([]byte("{}"))
		}
	}))
	defer nomad.Close()
	s, err := New(Config{Addr: nomad.URL})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	err = s.Launch(t.Context(),
		scheduler.JobSpec{ID: "Shop-1", Cluster: "Shop", Stages: map[int]scheduler.StageSpec{1: {Count: 1}}}, 0)
	if err == nil || !strings.Contains(err.Error(), "register job Shop-1") {
		t.Fatalf("the launch gave %v", err)
	}
	if _, kept := s.ids.Load(s.builder.nomadID("Shop-1")); kept {
		t.Error("its id is kept, and no look at Nomad would ever remove it")
	}
}

func TestNode_ListsEachNetworkDeviceOnce(t *testing.T) {
	var networks []*nomadapi.NetworkResource
	const fingerprinted = `[
		{"Mode": "bridge", "MBits": 0},
		{"Device": "eth0", "IP": "192.0.2.1", "MBits": 5000},
		{"Device": "ens5", "IP": "192.0.2.1", "MBits": 1000},
		{"Device": "ens5", "IP": "2001:db8::1", "MBits": 1000}
	]`
	if err := json.Unmarshal([]byte(fingerprinted), &networks); err != nil {
		t.Fatal(err)
	}
	var node Node
	node.setNetworks(networks)
	if strings.Join(node.NetworkDevices, ",") != "ens5,eth0" || node.IP != "192.0.2.1" || node.MBits != 5000 {
		t.Errorf("the node is %+v", node)
	}
}

func TestExplainPlacementFailure_ExplainsCachedIneligibility(t *testing.T) {
	filtered := map[string]int{"computed class ineligible": 1, "distinct_hosts": 2}
	actual := explainPlacementFailure(&nomadapi.AllocationMetric{NodesEvaluated: 3, ConstraintFiltered: filtered})
	const expected = `the constraint "distinct_hosts" rules out 2 of 3 nodes, and ` +
		"a constraint, such as the driver, platform or Consul datacenter, rules out 1 of 3 nodes"
	if actual != expected {
		t.Errorf("the reason is %q, expected %q", actual, expected)
	}
}
