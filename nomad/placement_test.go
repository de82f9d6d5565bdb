package nomad

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// serveNodes lists two schedulable nodes of the default pool, in two datacenters, and two others that must not count.
func serveNodes(nomad fakeNomad) {
	newNode := func(datacenter, pool, status string, mbits int) nomadapi.NodeListStub {
		network := &nomadapi.NetworkResource{MBits: &mbits} //nolint:staticcheck // see buildTask
		return nomadapi.NodeListStub{
			Datacenter: datacenter, NodePool: pool, Status: status, SchedulingEligibility: nomadapi.NodeSchedulingEligible,
			NodeResources: &nomadapi.NodeResources{Networks: []*nomadapi.NetworkResource{network}},
		}
	}
	nomad.replyWith("/v1/nodes", []nomadapi.NodeListStub{
		newNode("east", "default", "ready", 100), newNode("west", "default", "ready", 1000),
		newNode("north", "default", "down", 9000), newNode("south", "gpu", "ready", 9000),
	})
}

func newSpec(stage scheduler.StageSpec) scheduler.JobSpec {
	return scheduler.JobSpec{ID: "Shop-1", Cluster: "Shop", Stages: map[int]scheduler.StageSpec{1: stage}}
}

func TestBuildConstrainedJob_TranslatesMantisConstraints(t *testing.T) {
	s, nomad := newTestScheduler(t)
	serveNodes(nomad)
	for expected, stage := range map[string]scheduler.StageSpec{
		"1 Mbit/s;  distinct_hosts true": {Hard: []string{api.UniqueHost}},
		"1000 Mbit/s":                    {Hard: []string{api.ExclusiveHost}},
		"1 Mbit/s; ${node.datacenter} distinct_property 3; spread ${node.datacenter}": {Hard: []string{api.ZoneBalance}},
		`1 Mbit/s; ${attr.platform.aws.instance-type} regexp ^m5[a-z]*\.`:             {Hard: []string{"M5Cluster"}},
		"1 Mbit/s; spread ${node.unique.id}": {
			Soft: []string{api.UniqueHost, api.ExclusiveHost},
		},
		"1 Mbit/s; ${meta.rack} = r1": {
			Constraints: []api.Constraint{{Attribute: "${meta.rack}", Value: "r1"}},
		},
	} {
		stage.Count = 5
		job, err := s.buildConstrainedJob(t.Context(), newSpec(stage))
		testcluster.Must(t, err)
		group := job.TaskGroups[0]
		mbits := *group.Tasks[0].Resources.Networks[0].MBits //nolint:staticcheck // see buildTask
		parts := []string{fmt.Sprint(mbits, " Mbit/s")}
		for _, c := range group.Constraints {
			parts = append(parts, c.LTarget+" "+c.Operand+" "+c.RTarget)
		}
		for _, spread := range group.Spreads {
			parts = append(parts, "spread "+spread.Attribute)
		}
		if actual := strings.Join(parts, "; "); actual != expected {
			t.Errorf("%+v gave %q, expected %q", stage, actual, expected)
		}
	}
}

func TestScale_KeepsTheZoneLimitOfTheFinalCount(t *testing.T) {
	s, nomad := newTestScheduler(t)
	serveNodes(nomad)
	job, err := s.buildConstrainedJob(t.Context(), newSpec(scheduler.StageSpec{Count: 2, Hard: []string{api.ZoneBalance}}))
	testcluster.Must(t, err)
	nomad.replyWith("/v1/job/mantid-Shop-1", job)
	registrations := make(chan nomadapi.JobRegisterRequest, 1)
	nomad.reply("/v1/jobs", func(r *http.Request) any {
		var request nomadapi.JobRegisterRequest
		_ = json.NewDecoder(r.Body).Decode(&request) // the test fails on a zero request
		registrations <- request
		return nomadapi.JobRegisterResponse{EvalID: "e"}
	})
	nomad.replyWith("/v1/evaluation/e", nomadapi.Evaluation{Status: nomadapi.EvalStatusComplete})
	nomad.replyWith("/v1/job/mantid-Shop-1/{action}", struct{}{})

	testcluster.Must(t,
		s.Scale(t.Context(), scheduler.Resize{JobID: "Shop-1", Stage: 1, Count: 3, FinalCount: 7, Revision: 9}))
	request := <-registrations
	group := request.Job.TaskGroups[0]
	if *group.Count != 3 || group.Constraints[0].RTarget != "4" || !request.EnforceIndex || request.JobModifyIndex != 9 {
		t.Errorf("registered %d workers with %s in each zone, as %+v", *group.Count, group.Constraints[0].RTarget, request)
	}
}

func TestAdopt_WritesNothingOnceTheFenceFails(t *testing.T) {
	s, nomad := newTestScheduler(t)
	writes := make(chan string, 2)
	nomad.replyWith("GET /v1/var/", nomadapi.Variable{ModifyIndex: 5})
	nomad.reply("PUT /v1/var/", func(r *http.Request) any {
		writes <- r.URL.Path + " at " + r.FormValue("cas")
		return nomadapi.Variable{}
	})
	var fenceErr error
	s.Fence(func(context.Context) error { return fenceErr })
	testcluster.Must(t, s.Adopt(t.Context(), "Shop-1"))
	fenceErr = errors.New("deposed")
	if err := s.Adopt(t.Context(), "Shop-1"); !errors.Is(err, fenceErr) {
		t.Errorf("a deposed leader got %v", err)
	}
	if write := <-writes; write != "/v1/var/nomad/jobs/mantid-Shop-1 at 5" || len(writes) > 0 {
		t.Errorf("the first write is %q, and %d more follow", write, len(writes))
	}
}

func TestPermissions_ErrorsNameTheMissingCapability(t *testing.T) {
	s, nomad := newTestScheduler(t)
	forbid := func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "Permission denied", http.StatusForbidden) }
	nomad.HandleFunc("/v1/jobs", forbid)
	nomad.HandleFunc("/v1/job/{id}/plan", forbid)
	if _, err := s.Observe(t.Context()); !strings.Contains(fmt.Sprint(err), "NOMAD_TOKEN needs list-jobs") {
		t.Errorf("Observe gave %v", err)
	}
	denied, err := s.Inspector().ListDeniedCapabilities(t.Context())
	if err != nil || !slices.Equal(denied, []string{"list-jobs", "submit-job"}) {
		t.Errorf("the token lacks %v (%v)", denied, err)
	}
}
