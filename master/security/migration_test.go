package security_test

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testmaster"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/master"
	"github.com/mantid-io/mantid/master/audit"
	"github.com/mantid-io/mantid/raftstore"
)

var plainWebhook = []api.Pair{{Name: "webhook", Value: "http://bob:S3CR3T@127.0.0.1:1/"}, {Name: "size", Value: "5"}}

func checkWebhookIsSealed(t *testing.T, m *testmaster.Master) {
	t.Helper()
	for _, path := range []string{"jobClusters", "jobClusters/A", "jobs", "jobs/A-1", "audit"} {
		resp := m.Send(http.MethodGet, "/api/v1/"+path, "")
		body, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		if err != nil || !strings.Contains(string(body), `"webhook"`) || strings.Contains(string(body), "S3CR3T") {
			t.Errorf("%s gave %s, %v", path, body, err)
		}
	}
	m.Store.View(func(s *raftstore.State) {
		if encoded, err := s.Encode(); err != nil || strings.Contains(string(encoded), "S3CR3T") {
			t.Errorf("the state is %s, %v", encoded, err)
		}
	})
}

func TestSealer_SealsWebhook(t *testing.T) {
	t.Parallel()
	m := testmaster.Start(t, "m1", master.Config{BootstrapExpect: 1, Audit: audit.Open(t.TempDir())})
	def := testcluster.SourceDefinition(t, "A", 1, nil)
	def.JobDefinition.SLAMin, def.JobDefinition.Parameters = 0, plainWebhook
	_, err := m.CreateCluster(t.Context(), def)
	testcluster.Must(t, err)
	_, err = m.Submit(t.Context(), api.SubmitRequest{Name: "A"})
	testcluster.Must(t, err)
	checkWebhookIsSealed(t, m)
}

func TestSealer_SealsPlainWebhookOfEarlierRelease(t *testing.T) {
	t.Parallel()
	def := raftstore.Define{ClusterDefinition: testcluster.SourceDefinition(t, "A", 1, nil)}
	def.JobDefinition.SLAMin, def.JobDefinition.Parameters = 0, plainWebhook
	submit := raftstore.Submit{Request: api.SubmitRequest{Name: "A"}, Notes: []string{"posts to " + plainWebhook[0].Value}}
	state, log := raftstore.NewState(), audit.Open(t.TempDir())
	for i, cmd := range []raftstore.Command{{CreateCluster: &def}, {Submit: &submit}} {
		_, err := state.Apply(uint64(i+1), cmd)
		testcluster.Must(t, err)
		change, err := json.Marshal(raftstore.Command{CreateCluster: &def})
		testcluster.Must(t, err)
		testcluster.Must(t, log.Record(api.AuditEntry{Time: time.Now(), Status: http.StatusCreated, Change: change}))
	}
	m := testmaster.Start(t, "m1", master.Config{BootstrapExpect: 1, Audit: log})
	_, err := m.Jobs(t.Context(), api.JobFilter{}) // waits for the election
	testcluster.Must(t, err)
	testcluster.Must(t, m.Store.Restore(t.Context(), state, "", false, time.Now()))
	checkWebhookIsSealed(t, m)

	cluster, err := m.Cluster(t.Context(), "A")
	testcluster.Must(t, err)
	planned, err := m.Seal(t.Context(), "A", plainWebhook)
	if err != nil || !slices.Equal(planned, cluster.Parameters) || !slices.Equal(planned, cluster.Latest().Parameters) {
		t.Errorf("a plan would compare %v with %v: %v", planned, cluster.Parameters, err)
	}
	registration := workerapi.Registration{JobID: "A-1", Stage: 1, AllocID: "a", BootID: "b", Addr: "127.0.0.1:1"}
	assignment, err := workerapi.NewClient(m.Client).Register(t.Context(), registration)
	if err != nil || !slices.Equal(assignment.Parameters, plainWebhook) {
		t.Errorf("a worker of the earlier job got %v, %v", assignment.Parameters, err)
	}
}
