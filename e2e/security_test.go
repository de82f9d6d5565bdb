//go:build integration

package e2e

import (
	"cmp"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/mql"
	"github.com/mantid-io/mantid/publish"
)

func expectRefusal(t *testing.T, in *testcluster.Installation, expected string, args ...string) {
	t.Helper()
	if r := in.Run("{}", args...); r.Code == 0 || !strings.Contains(r.Stderr, expected) {
		t.Errorf("mantid %v gave %+v, expected a failure with %q", args, r, expected)
	}
}

// startProxied is startQuery through a master, while nothing publishes.
func startProxied(t *testing.T, in *testcluster.Installation, args ...string) *testcluster.Process {
	t.Helper()
	p := testcluster.Start(t, "query", in.Env, append([]string{testcluster.Binary(t), "query", "--proxy"}, args...)...)
	testcluster.WaitUntil(t, "the query to subscribe", func() error {
		return testcluster.Expect(strings.Contains(p.Output(), "No publisher"), "%s", p.Output())
	})
	return p
}

func TestWorkers_AuthorizeTheirCallers(t *testing.T) {
	t.Parallel()
	dev, security := testcluster.StartSecureDev(t)
	admin := dev.Installation
	holder := func(name string, role api.Role, limits api.Limits) *testcluster.Installation {
		return admin.WithToken(api.TokenRequest{Name: name, Role: role, Limits: limits})
	}
	orders := api.Limits{Apps: []string{"shop"}, Streams: []string{"orders"}}
	publisher, reader, limited := holder("p", api.RolePublish, orders), holder("q", api.RoleQuery, api.Limits{}), holder(
		"l", api.RoleQuery, orders)
	source := admin.WaitWorkers(api.DefaultSourceCluster, 1).Workers[0]
	job := admin.RunJob("builtin:mql", "--name", "Cards", "-p", "query=select * from cards")
	last := testcluster.StageWorkers(job, len(job.Stages))[0]
	credential := func(w api.Worker) auth.Config {
		env := admin.WorkerEnv(w)
		at := slices.IndexFunc(env,
			func(e string) bool { return strings.HasPrefix(e, workerapi.EnvCredential+"=") && len(e) > 100 })
		c, err := workerapi.DecodeCredential(strings.TrimPrefix(env[at], workerapi.EnvCredential+"="))
		testcluster.Must(t, err)
		certificates, err := auth.ParseCertificates([]byte(c.CA), []byte(c.Own))
		testcluster.Must(t, err)
		return auth.Config{Certificates: func() *auth.Certificates { return certificates }}
	}

	t.Log("every path of a worker, with every role")
	callers := []auth.Config{
		security.As(""),
		security.As(auth.NewSecret()),
		security.As(publisher.Token()),
		security.As(reader.Token()),
		security.As(limited.Token()),
		credential(source),
		credential(last),
	}
	for _, c := range []struct {
		worker   api.Worker
		path     string
		expected []int // nobody, a wrong token, publish, query, a limited query, the Source Job, the other job
	}{
		{source, "/healthz", []int{200, 200, 200, 200, 200, 200, 200}},
		{source, "/metrics", []int{401, 401, 200, 200, 200, 200, 200}},
		{source, "/?criterion=select+*+from+cards", []int{401, 401, 403, 200, 403, 200, 200}},
		{source, "/?criterion=select+*+from+orders", []int{401, 401, 403, 200, 403, 200, 200}},
		{source, "/?criterion=select+*+from+orders&targetApp=shop", []int{401, 401, 403, 200, 200, 200, 200}},
		{source, "/?criterion=select+*+from+orders,cards&targetApp=shop", []int{401, 401, 403, 200, 403, 200, 200}},
		{source, "/unheard-of", []int{401, 401, 403, 404, 404, 404, 404}},
		{source, wire.Path, []int{401, 401, 426, 426, 426, 426, 426}},
		{source, wire.PublishersPath, []int{401, 401, 403, 200, 200, 403, 403}},
		{source, wire.SubscriptionsPath, []int{401, 401, 403, 403, 403, 200, 200}},
		{last, "/", []int{401, 401, 403, 200, 403, 200, 200}},
		{last, wire.SenderPath, []int{401, 401, 403, 403, 403, 401, 426}},
	} {
		for i, caller := range callers {
			if err := expectStatus(caller, c.worker, c.path, c.expected[i]); err != nil {
				t.Errorf("caller %d at %s: %v", i, c.worker.JobID, err)
			}
		}
	}
	addr := net.JoinHostPort(source.Host, fmt.Sprint(source.Ports[0]))
	if _, _, err := wire.Dial(t.Context(), security.As(publisher.Token()), addr, wire.Hello{
		Cluster:  api.DefaultSourceCluster,
		JobID:    source.JobID,
		Consumer: &wire.Subscription{App: "shop", Query: "select * from orders"},
	}); err == nil || !strings.Contains(err.Error(), "has the role publish") {
		t.Errorf("subscribing with a publish token gave %v", err)
	}

	t.Log("the commands say what is wrong")
	expectRefusal(t, admin.With(auth.EnvCA+"="), auth.EnvCA, "job", "list")
	expectRefusal(t, admin.With(auth.EnvCA+"="+testcluster.NewSecurity(t).CA), "not trusted", "job", "list")
	expectRefusal(t, admin.With(auth.EnvToken+"="), "a token is required", "job", "list")
	expectRefusal(t, admin, "--app is empty", "operator", "token", "create", "x", "--role", "query", "--app", "")
	expectRefusal(t, reader, "this needs publish", "publish", "--app", "shop")
	expectRefusal(t, publisher, `leaves out the application "bank"`, "publish", "--app", "bank")
	expectRefusal(t, publisher, "this needs query", "query", "select * from orders")
	for _, how := range []string{"--proxy=false", "--proxy"} {
		expectRefusal(t, limited, "name the application", "query", how, "select * from orders")
		expectRefusal(t, limited, `leaves out the stream "cards"`, "query", how, "--app", "shop", "select * from cards")
	}

	t.Log("a publisher feeds only its own streams, and a query ends with its token")
	direct, proxied := startQuery(t, reader, "select n from orders, cards"), startProxied(t, limited, "--app", "shop",
		"select n from orders")
	if r := publisher.Run(`{"n":1}`, "publish", "--app", "shop", "--stream", "cards"); !strings.Contains(r.Stderr,
		"no query will read") {
		t.Errorf("publishing to another stream gave %+v", r)
	}
	mustRun(t, publisher, `{"n":2}`, "publish", "--app", "shop", "--stream", "orders")
	for name, query := range map[string]*testcluster.Process{"q": direct, "l": proxied} {
		testcluster.WaitUntil(t, "the event",
			func() error { return testcluster.Expect(len(parseRows(query)) > 0, "%s", query.Output()) })
		mustRun(t, admin, "", "operator", "token", "revoke", name)
		if query.Wait() == 0 || !strings.Contains(query.Output(), "has been revoked") ||
			!slices.Equal(parseRows(query), []string{`{"n":2}`}) {
			t.Errorf("the query of %s gave %s", name, query.Output())
		}
	}
	testcluster.WaitUntil(t, "the audit log to have both", func() error {
		log := mustRun(t, admin, "", "operator", "audit").Stdout
		return testcluster.Expect(
			regexp.MustCompile(` q .* subscribe at PublishSource-1 +select n from orders, cards`).MatchString(log) &&
				regexp.MustCompile(` l .* GET /api/v1/query +select n from orders`).MatchString(log) &&
				regexp.MustCompile(` p .* 403 +publish at PublishSource-1 +as bank`).
					MatchString(log) &&
				regexp.MustCompile(` p .* 403 +GET / at`).MatchString(log),
			"%s",
			log,
		)
	})

	t.Log("a job reads under its submitter's limits")
	ci := holder("ci", api.RoleSubmit,
		api.Limits{Clusters: []string{"Mine"}, Apps: []string{"shop"}, Streams: []string{"orders"}})
	ci.Run("", "job", "run", "builtin:mql", "--name", "Mine", "-p", "app=shop", "-p", "query=select * from cards",
		"--wait", "0s")
	testcluster.WaitUntil(t, "the job's status to say so", func() error {
		status := ci.Run("", "job", "status", "Mine-1")
		return testcluster.Expect(strings.Contains(status.Stdout, `leaves out the stream "cards"`), "%+v", status)
	})
}

func TestCertificates_RotateWithoutARestart(t *testing.T) {
	t.Parallel()
	dev, old := testcluster.StartSecureDev(t)
	source := dev.WaitWorkers(api.DefaultSourceCluster, 1).Workers[0]
	pid, next := dev.WorkerPID(source), testcluster.NewSecurity(t)
	read := func(dir, name string) []byte {
		data, err := os.ReadFile(filepath.Join(dir, name))
		testcluster.Must(t, err)
		return data
	}
	put := func(name string, data ...[]byte) {
		testcluster.Must(t, os.WriteFile(filepath.Join(old.Dir, name), slices.Concat(data...), 0o600))
	}
	// expiries is nil once a process is trusted by some authorities, and has the metric.
	expiries := func(as auth.Config, addr string) error {
		client := as.Client()
		defer client.CloseIdleConnections()
		resp, err := client.Get(as.URL(addr) + "/metrics")
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		text, err := io.ReadAll(resp.Body)
		expected := fmt.Sprintf("mantid_certificate_expiry_timestamp_seconds{certificate=\"own\"} %g\n",
			float64(resp.TLS.PeerCertificates[0].NotAfter.Unix()))
		return cmp.Or(err, testcluster.Expect(strings.Contains(string(text), expected), "there is no %s", expected))
	}
	addr := net.JoinHostPort(source.Host, fmt.Sprint(source.Ports[0]))

	t.Log("first both authorities are trusted, then the new one signs, then the old one goes")
	put("ca.pem", read(old.Dir, "ca.pem"), read(next.Dir, "ca.pem"))
	testcluster.WaitUntil(t, "the worker to trust the new authority", func() error {
		both := auth.Config{Certificates: func() *auth.Certificates {
			certificates, err := auth.ParseCertificates(read(old.Dir, "ca.pem"), read(next.Dir, "master.pem"))
			testcluster.Must(t, err)
			return certificates
		}}
		return expectStatus(both, source, "/metrics", http.StatusOK)
	})
	put("issuer.pem", read(next.Dir, "issuer.pem"))
	put("master.pem", read(next.Dir, "master.pem"))
	client := next.As(old.Admin)
	testcluster.WaitUntil(t, "new certificates", func() error {
		return cmp.Or(expiries(client, dev.Addr), expiries(client.ToWorker(source.JobID), addr))
	})
	put("ca.pem", read(next.Dir, "ca.pem"))
	renewed := dev.With(auth.EnvCA + "=" + next.CA)
	query := startProxied(t, renewed, "select n from stream")
	mustRun(t, renewed, `{"n":1}`, "publish", "--app", "shop")
	testcluster.WaitUntil(t, "the event",
		func() error { return testcluster.Expect(len(parseRows(query)) == 1, "%s", query.Output()) })
	if dev.WorkerPID(source) != pid {
		t.Error("the worker was restarted")
	}
}

func TestSecretParameters_ReachOnlyTheWorkers(t *testing.T) {
	t.Parallel()
	dev, _ := testcluster.StartSecureDev(t)
	var calls atomic.Int64
	hook := "http://" + testplane.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/s3cr3t" && calls.Add(1) > 0 {
			panic(http.ErrAbortHandler) // so that an error names the address
		}
	})) + "/s3cr3t"
	file := writeFile(t, "job.hcl", []byte(`cluster "Hooked" {
		artifact         = "builtin:mql"
		parameters       = { query = "select * from stream" }
		secrets_from_env = { webhook = "HOOK" }
		sla { min = 1 }
		stage "1" {}
	}`))
	expectRefusal(t, dev.Installation, "job.hcl:4", "plan", "-f", file)
	in := dev.With("HOOK=" + hook)
	applied := mustRun(t, in, "", "apply", "-f", file)
	if again := in.Run("", "plan", "-f", file); again.Code != 0 || strings.Contains(again.Stdout, "webhook") {
		t.Errorf("planning it again gave %+v", again)
	}
	changed := dev.With("HOOK="+hook+"2").Run("", "plan", "-f", file)
	if !strings.Contains(changed.Stdout, "sealed:") {
		t.Errorf("planning another secret gave %+v", changed)
	}
	var status string
	testcluster.WaitUntil(t, "the hook to be called, and to fail", func() error {
		mustRun(t, in, "{\"a\":1}", "publish", "--app", "shop")
		status = mustRun(t, in, "", "job", "status", "Hooked-1", "--json").Stdout
		return testcluster.Expect(calls.Load() > 0 && strings.Contains(status, `"problem"`), "after %d calls: %s",
			calls.Load(), status)
	})
	if shown := fmt.Sprint(applied, changed, status, dev.Output(),
		mustRun(t, in, "", "operator", "audit", "--json")); strings.Contains(
		shown,
		"s3cr3t",
	) {
		t.Errorf("the secret shows in %s", shown)
	}
}

func TestCertificates_OfAnEndedJobReadNothing(t *testing.T) {
	t.Parallel()
	dev, security := testcluster.StartSecureDev(t)
	source := dev.WaitWorkers(api.DefaultSourceCluster, 1).Workers[0]
	testcluster.Must(
		t,
		expectStatus(security.AsWorker(auth.Caller{Name: "Gone-1", Key: "uid"}), source, "/?criterion=select+*",
			http.StatusUnauthorized),
	)
	expiring := dev.WithToken(
		api.TokenRequest{Name: "brief", Role: api.RoleQuery, ExpiresAt: time.Now().Add(3 * time.Second).UnixMilli()})
	expectRefusal(t, expiring, "expired", "query", "select * from stream")
}

func TestJavaPublisher_IsOptInAndMasked(t *testing.T) {
	t.Parallel()
	plain := testcluster.FreeAddr(t)
	dev, _ := testcluster.StartSecureDev(t, "--insecure-java", plain)
	job := dev.RunJob(api.PublishSourceArtifact, "--name", api.DefaultSourceCluster, "-p", "mask=ssn")
	dev.WaitJob(api.DefaultSourceCluster, "only the new job",
		func(j api.Job) bool { return j.Metadata.JobID == job.Metadata.JobID })
	query := startQuery(t, dev.Installation, "select * from stream")
	app := startJavaApp(t, plain)
	testplane.DialJava(t, app.workers[0]).
		Post(testplane.JavaEvent(`{"ssn":"1","password":"2","n":3}`, mql.DefaultStream, app.offers[0].ID))
	testcluster.WaitUntil(t, "the event", func() error {
		return testcluster.Expect(slices.Equal(parseRows(query), []string{`{"ssn":"***","password":"***","n":3}`}), "%s",
			query.Output())
	})
}

func TestJob_ReadsAServerOverTLSWithItsToken(t *testing.T) {
	t.Parallel()
	dev, _ := testcluster.StartSecureDev(t)
	p := startPublisher(t, publish.Config{NoDiscovery: true})
	server := httptest.NewTLSServer(p.Handler("right"))
	defer server.Close()
	ca := "servers.ca=" + string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	run := func(name string, parameters ...string) api.Job {
		return runMQL(
			dev.Installation,
			name,
			append(parameters, "query=select n", "servers="+server.Listener.Addr().String())...)
	}
	for job, expected := range map[*api.Job]string{
		new(run("Wrong", ca, "servers.token=another-one")): "the token is missing or wrong",
		new(run("Plain", "servers.token=right")):           "servers.tls",
	} {
		testcluster.WaitUntil(t, "the job's status to say why", func() error {
			status := mustRun(t, dev.Installation, "", "job", "status", job.Metadata.JobID).Stdout
			return testcluster.Expect(strings.Contains(status, expected), "%s", status)
		})
	}
	if run("Right", ca, "servers.token=right"); p.Stats().Workers != 1 {
		t.Errorf("%d jobs are connected", p.Stats().Workers)
	}
}
