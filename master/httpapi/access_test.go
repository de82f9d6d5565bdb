package httpapi_test

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testmaster"
	"github.com/mantid-io/mantid/master"
	"github.com/mantid-io/mantid/master/console"
	"github.com/mantid-io/mantid/master/httpapi"
	"github.com/mantid-io/mantid/master/security"
	"github.com/mantid-io/mantid/raftstore"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// The table that this prints is the security policy. Review any change to it, and then pass -update.
func TestRoutes_AllowOnlyListedRoles(t *testing.T) {
	if testing.Short() {
		t.Skip("it calls every route as each of twelve callers")
	}
	t.Parallel()
	s := testmaster.StartSecureCluster(t)
	_, ownJob := s.SubmitJob(s.As(s.Admin), "Shop")
	_, otherJob := s.SubmitJob(s.As(s.Admin), "Bank")
	revoked := s.CreateToken("revoked", api.RoleAdmin, api.Limits{})
	testcluster.Must(t, s.Masters[0].RevokeToken(t.Context(), "revoked"))
	testcluster.WaitUntil(t, "the follower to hear of it", func() error {
		_, err := s.NewClient(revoked, s.Masters[1]).Whoami(t.Context())
		return testcluster.Expect(api.StatusOf(err) == 401, "%v", err)
	})
	callers := []struct {
		name string
		auth.Config
	}{
		{"nobody", s.As("")}, {"wrong", s.As(auth.NewSecret())}, {"revoked", revoked},
		{"publish", s.CreateToken("p", api.RolePublish, api.Limits{})},
		{"query", s.CreateToken("q", api.RoleQuery, api.Limits{})},
		{"submit", s.CreateToken("s", api.RoleSubmit, api.Limits{})}, {"admin", s.As(s.Admin)},
		{"submit-to-it", s.CreateToken("in", api.RoleSubmit, api.Limits{Clusters: []string{"Sh*"}})},
		{"submit-to-another", s.CreateToken("out", api.RoleSubmit, api.Limits{Clusters: []string{"Bank"}})},
		{"its-worker", ownJob}, {"another-worker", otherJob}, {"master", s.AsMaster()},
	}
	// The bodies, and the job's number, are such that nothing is changed.
	fill := strings.NewReplacer("{name}", "Shop", "{id}", "Shop-9", "{sha256}", strings.Repeat("0", 64), "{grant}",
		s.Material()().Key.Grant(strings.Repeat("0", 64)), "{", "", "}", "")
	// A caller keeps its connections, since a handshake costs many times what a request does.
	clients := make([]*http.Client, len(callers))
	for i, caller := range callers {
		clients[i] = caller.Client()
		defer clients[i].CloseIdleConnections()
	}
	var table bytes.Buffer
	for _, route := range httpapi.ListRoutes(console.New(console.Links{})) {
		var admitted [2][]string
		path := fill.Replace(route.Path) + "?criterion=(&replace=x"
		if route.AllowsWorkers {
			path = strings.Replace(path, "Shop-9", "Shop-1", 1)
		}
		// All ask at once, since some routes take a second to answer.
		statuses := make([][2]int, len(callers))
		var group errgroup.Group
		for c, client := range clients {
			for i, m := range s.Masters[:2] {
				group.Go(func() (err error) {
					statuses[c][i], _, err = s.Send(client, m, route.Method, path, "[")
					return err
				})
			}
		}
		testcluster.Must(t, group.Wait())
		for c, caller := range callers {
			for i, status := range statuses[c] {
				if status != 401 && status != 403 {
					admitted[i] = append(admitted[i], caller.name)
				}
			}
		}
		if !slices.Equal(admitted[0], admitted[1]) {
			t.Errorf("%s %s: the leader admits %v, and a follower %v", route.Method, route.Path, admitted[0], admitted[1])
		}
		fmt.Fprintf(&table, "%s %s: %s\n", route.Method, route.Path, strings.Join(admitted[0], " "))
	}
	const golden = "testdata/access.txt"
	if *update {
		testcluster.Must(t, cmp.Or(os.MkdirAll("testdata", 0o755), os.WriteFile(golden, table.Bytes(), 0o644)))
	}
	expected, err := os.ReadFile(golden)
	testcluster.Must(t, err)
	for line := range strings.Lines(table.String()) {
		if !slices.Contains(slices.Collect(strings.Lines(string(expected))), line) {
			t.Errorf("%s does not have: %s", golden, line)
		}
	}
}

func TestAuthorizer_AppliesLimitsWithoutClusterInPath(t *testing.T) {
	t.Parallel()
	s := testmaster.StartSecureCluster(t)
	limits := api.Limits{Clusters: []string{"Shop"}, Streams: []string{"orders"}}
	shop := s.CreateToken("shop", api.RoleSubmit, limits)
	s.Masters[0].WaitForLatestFormat()
	job, _ := s.SubmitJob(shop, "Shop")
	s.SubmitJob(s.As(s.Admin), "Bank")
	client, follower := shop.Client(), s.Masters[1]
	defer client.CloseIdleConnections()
	_, err := s.NewClient(shop, follower).CreateCluster(t.Context(), testcluster.SourceDefinition(t, "Bank2", 1, nil))
	if api.StatusOf(err) != 403 {
		t.Errorf("creating another cluster gave %v", err)
	}
	for path, body := range map[string]string{
		"/jobs": `{"name":"Bank"}`, "/jobs/actions/quickSubmit": `{"name":"Bank"}`, "/jobsubmitandconnect": `{"name":"Bank"}`,
		"/jobClusters/Shop/jobs":          `{"name":"Bank"}`,
		"/jobs/Shop-1/actions/scaleStage": `{"JobId":"Bank-1","StageNumber":1,"NumWorkers":2}`,
	} {
		if status, reply := s.MustSend(client, follower, http.MethodPost, "/api/v1"+path, body); status != 403 &&
			!strings.Contains(reply, "in the path") {
			t.Errorf("%s gave %d %s", path, status, reply)
		}
	}
	for _, path := range []string{"/jobs", "/jobs?compact=true&matching=.", "/jobClusters"} {
		if _, reply := s.MustSend(client, follower, http.MethodGet, "/api/v1"+path, ""); !strings.Contains(reply, "Shop") ||
			strings.Contains(reply, "Bank") {
			t.Errorf("%s gave %s", path, reply)
		}
	}
	if status, reply := s.MustSend(client, follower, http.MethodGet, "/api/v1/query?criterion=select+*+from+cards",
		""); status != 403 || !strings.Contains(reply, "cards") {
		t.Errorf("a query of another stream gave %d %s", status, reply)
	}
	// Its code keeps its limits, whoever starts it.
	again, err := follower.QuickSubmit(t.Context(), api.QuickSubmitRequest{Name: "Shop"})
	testcluster.Must(t, err)
	s.Masters[0].Store.View(func(state *raftstore.State) {
		for _, id := range []string{job.ID, again.Metadata.JobID} {
			if got := security.GetWorkerIdentity(state.Jobs[id]).Limits; got.Scope() != limits.Scope() {
				t.Errorf("job %s reads under the limits %q", id, got)
			}
		}
	})
	testcluster.Must(t, follower.Kill(t.Context(), job.ID, "alice", "done"))
	stopped, err := follower.Job(t.Context(), job.ID)
	testcluster.Must(t, err)
	const expected = `shop, first-admin, [stopped by token "first-admin" (alice): done]`
	actual := fmt.Sprintf("%s, %s, %v", stopped.Metadata.TokenName, again.Metadata.TokenName, stopped.Messages)
	if actual != expected {
		t.Errorf("the tokens and messages are %s, expected %s", actual, expected)
	}
}

func TestJavaHandler_ServesOnlyDiscovery(t *testing.T) {
	t.Parallel()
	s := testcluster.NewSecurity(t)
	l := must(auth.Config{}.Listen("127.0.0.1:0"))
	m := testmaster.Start(t, "m1", master.Config{BootstrapExpect: 1, Material: s.Material(), Auth: s.AsMaster(), Java: l})
	m.Client = must(api.NewClientAs(s.AsMaster(), m.Addr))
	defer m.Close()
	m.Launch("Shop", "127.0.0.1:1")
	var open []string
	for _, route := range httpapi.ListRoutes(console.New(console.Links{})) {
		req := must(http.NewRequest(route.Method,
			"http://"+l.Addr().String()+strings.ReplaceAll(route.Path, "{name}", "Shop"), nil))
		req.Close = true
		resp, err := http.DefaultClient.Do(req)
		testcluster.Must(t, err)
		resp.Body.Close()
		if resp.StatusCode != http.StatusNotFound && resp.StatusCode != http.StatusMethodNotAllowed {
			open = append(open, fmt.Sprint(route.Method, " ", route.Path, " ", resp.StatusCode))
		}
	}
	if expected := []string{"GET " + httpapi.JavaDiscoveryPath + " 200",
		"GET " + httpapi.StreamMapPath + " 200"}; !slices.Equal(open, expected) {
		t.Errorf("it serves %q", open)
	}
}
