package security_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testmaster"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/master"
	"github.com/mantid-io/mantid/raftstore"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestTokenCache_TracksCreationRevocationAndRestore(t *testing.T) {
	t.Parallel()
	s := testmaster.StartSecureCluster(t)
	leader, follower, ctx := s.Masters[0], s.Masters[1], t.Context()
	for i := range 20 { // a follower may not have applied it yet
		if token, err := s.NewClient(s.CreateToken(fmt.Sprint("t", i), api.RoleQuery, api.Limits{}),
			follower).Whoami(ctx); err != nil || token.CreatedBy != "first-admin" {
			t.Fatalf("a new token at a follower gave %+v, %v", token, err)
		}
	}
	if err := leader.RevokeToken(ctx, "first-admin"); api.StatusOf(err) != 409 {
		t.Errorf("revoking the only admin gave %v", err)
	}
	if _, _, err := leader.CreateToken(ctx, api.TokenRequest{Name: "t0", Role: api.RoleQuery}); api.StatusOf(err) != 409 {
		t.Errorf("a second token of one name gave %v", err)
	}
	if status, reply := s.MustSend(s.As(s.Admin).Client(), leader, http.MethodPost, "/api/v1/tokens",
		`{"name":"x","role":"query","app":["a"],"sha256":"`+auth.Hash("x")+`"}`); status != 400 {
		t.Errorf("a misspelt limit gave %d %s", status, reply)
	}
	second := s.CreateToken("second", api.RoleAdmin, api.Limits{})
	s.SubmitJob(second, "Shop")
	admin := s.NewClient(second, follower)

	stream, err := s.As(s.Admin).Client().Get("https://" + follower.Addr + "/api/v1/jobstatus/Shop-1")
	testcluster.Must(t, err)
	defer stream.Body.Close()
	testcluster.Must(t, admin.RevokeToken(ctx, "first-admin"))
	if _, err := follower.Tokens(ctx); api.StatusOf(err) != 401 || !strings.Contains(err.Error(), "revoked") {
		t.Errorf("a revoked token at a follower gave %v", err)
	}
	_, _ = io.Copy(io.Discard, stream.Body) // it ends, or the test times out

	testcluster.Must(t, leader.Store.Restore(ctx, raftstore.NewState(), "", true, time.Now()))
	if _, err := leader.Tokens(ctx); api.StatusOf(err) != 401 {
		t.Errorf("after a restore, a revoked token gave %v", err)
	}
	if _, err := admin.Tokens(ctx); api.StatusOf(err) != 401 {
		t.Errorf("after a restore, a token that it lacks gave %v", err)
	}
}

func TestSealer_HidesSecretsFromStateViewsAndAuditLog(t *testing.T) {
	t.Parallel()
	const secretValue = "hunter2 ${x} {{y}}"
	s := testmaster.StartSecureCluster(t)
	ci, ctx := s.CreateToken("ci", api.RoleSubmit, api.Limits{}), t.Context()
	job, worker := s.SubmitJob(ci, "Shop", api.Pair{Name: "hook", Value: secretValue, Secret: true},
		api.Pair{Name: "db.password", Value: secretValue + "2"}, api.Pair{Name: "plain", Value: "seen"})
	follower := s.NewClient(ci, s.Masters[1])
	// One that is secret in the cluster stays so, and a sealed one may be sent back without its mark.
	again, err := follower.Submit(ctx, api.SubmitRequest{Name: "Shop", Parameters: []api.Pair{{Name: "hook",
		Value: secretValue + "3"}, {Name: "db.password", Value: job.Request.Parameters[1].Value}}})
	testcluster.Must(t, err)
	leader := master.Config{Store: s.Masters[0].Store, Material: s.Material(), Auth: s.AsMaster()}
	for id, expected := range map[string][]string{job.ID: {secretValue, secretValue + "2"},
		again.Metadata.JobID: {secretValue + "3", secretValue + "2"}} {
		credential := must(workerapi.DecodeCredential(must(leader.IssueCredential(id))))
		if self := must(auth.ParseCertificates([]byte(credential.CA), []byte(credential.Own))).Self; self.Name != id ||
			len(credential.Secrets) != 2 || credential.Secrets[0].Value != expected[0] ||
			credential.Secrets[1].Value != expected[1] {
			t.Errorf("job %s is %s, with %v", id, self, credential.Secrets)
		}
	}
	otherCluster := testcluster.SourceDefinition(t, "Thief", 1, nil)
	otherCluster.JobDefinition.Parameters = job.Request.Parameters
	if _, err := follower.CreateCluster(ctx, otherCluster); api.StatusOf(err) != 400 ||
		!strings.Contains(err.Error(), "another cluster") {
		t.Errorf("another cluster's sealed value gave %v", err)
	}
	assignment, err := workerapi.NewClient(s.NewClient(worker, s.Masters[1])).Register(ctx,
		workerapi.Registration{JobID: job.ID, Stage: 1, AllocID: "a", BootID: "b", Addr: "127.0.0.1:1"})
	testcluster.Must(t, err)
	if _, err := follower.Tokens(ctx); api.StatusOf(err) != 403 {
		t.Errorf("listing tokens gave %v", err)
	}
	log, err := s.Masters[2].AuditLog(ctx, time.Time{}, 100)
	testcluster.Must(t, err)
	var state []byte
	s.Masters[0].Store.View(func(st *raftstore.State) { state = must(st.Encode()) })
	var actions []string
	all := fmt.Sprintf("%v %v %v %s", must(follower.Cluster(ctx, "Shop")), must(follower.Jobs(ctx, api.JobFilter{})),
		assignment, state)
	for _, e := range log.Entries {
		actions, all = append(actions, fmt.Sprint(e.Who, " ", e.Action, " ", e.Status)), all+string(e.Change)
	}
	if strings.Contains(all, "hunter2") || strings.Contains(all, ci.Token) || !strings.Contains(all, "seen") {
		t.Errorf("a secret shows, or the rest does not: %s", all)
	}
	expected := []string{
		"first-admin POST /api/v1/tokens 201", "ci POST /api/v1/jobClusters 201", "ci POST /api/v1/jobs 201",
		"ci POST /api/v1/jobs 201", "ci POST /api/v1/jobClusters 400", "ci GET /api/v1/tokens 403",
	}
	if !slices.Equal(actions, expected) || !strings.Contains(string(log.Entries[1].Change), `"createCluster"`) {
		t.Errorf("the audit log has %q", actions)
	}
}
