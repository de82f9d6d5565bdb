//go:build integration

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// TestSecurity_WorksWithNomadAndConsulACLs is the main job, off loopback, with TLS and ACLs on in
// Nomad, Consul and Mantid, and with exactly the policies of jobspecs/acl.
func TestSecurity_WorksWithNomadAndConsulACLs(t *testing.T) {
	t.Parallel()
	testcluster.Isolate(t, func(*testcluster.Network) {
		const host, hook = "10.88.0.1", "s3cr3t ${x} {{y}}"
		for _, args := range []string{"link add a0 type veth peer name b0", "addr add " + host + "/24 dev a0", "link set a0 up", "link set b0 up"} {
			if r := testcluster.Run(t, nil, "", append([]string{"ip"}, strings.Fields(args)...)...); r.Code != 0 {
				t.Fatal(r.Stderr)
			}
		}
		agents := testcluster.StartGuarded(t)
		agents.StartClient(agents.ConsulToken(testcluster.Policy(t, "consul-nomad-clients")), "a0")
		mastersEnv := append(slices.Clip(agents.Env),
			"NOMAD_TOKEN="+agents.NomadToken(testcluster.Policy(t, "nomad-masters")),
			"CONSUL_HTTP_TOKEN="+agents.ConsulToken(testcluster.Policy(t, "consul-masters")))

		dir := filepath.Join(t.TempDir(), "my ${keys}")
		if r := testcluster.Run(t, nil, "", testcluster.Binary(t), "operator", "init", dir); r.Code != 0 {
			t.Fatal(r.Stderr)
		}
		security := testcluster.OpenSecurity(t, dir)
		var masters []*testcluster.Process
		var addrs []string
		for i := range 3 {
			ports := testcluster.FreePorts(t, 2)
			addrs = append(addrs, fmt.Sprint(host, ":", ports[0]))
			masters = append(
				masters,
				testcluster.Start(t, "master", mastersEnv, testcluster.Binary(t), "server", "--config",
					filepath.Join(dir, "server.hcl"), "--node-id", fmt.Sprint("m", i), "--data-dir", t.TempDir(), "--http",
					addrs[i], "--raft", fmt.Sprint(host, ":", ports[1])),
			)
		}
		admin := testcluster.Connect(t, addrs, security.Env(security.Admin)...)
		testcluster.WaitUntil(t, "a leader", func() error {
			_, err := admin.Client.Tokens(t.Context())
			return err
		})
		discovery := append(slices.Clip(agents.Env),
			"CONSUL_HTTP_TOKEN="+agents.ConsulToken(testcluster.Policy(t, "consul-discovery")))
		holder := func(name string, flags ...string) *testcluster.Installation {
			token := mustRun(t, admin, "", append([]string{"operator", "token", "create", name}, flags...)...).Stdout
			return admin.With(append(slices.Clip(discovery), auth.EnvToken+"="+token)...)
		}
		shop, onCall, ci := holder("shop", "--role", "publish", "--app", "shop"), holder("on-call", "--role",
			"query"), holder(
			"ci",
			"--role",
			"submit",
			"--cluster",
			"Words",
			"--stream",
			"*",
		)
		source := admin.CreateSource(api.DefaultSourceCluster, 2)
		_, err := admin.Client.SetStreamMap(t.Context(), api.DefaultStreamMap())
		testcluster.Must(t, err)
		if faults := diagnose(t, append(slices.Clip(admin.Env), mastersEnv...)); strings.Contains(faults, "fail ") {
			t.Errorf("doctor found:\n%s", faults)
		}

		t.Log("a job of one's own code counts an application's events, and is scaled and restarted")
		job := ci.RunJob(testcluster.Build(t, "./examples/wordcount"), "--name", "Words", "-p", "window=1s", "--secret",
			"mantis.hook="+hook)
		job = ci.ScaleStage(job, 2, 2)
		mustRun(t, ci, "", "job", "restart", job.Metadata.JobID, fmt.Sprint(testcluster.StageWorkers(job, 2)[0].Number))
		tail := testcluster.Start(t, "tail", onCall.Env, testcluster.Binary(t), "job", "tail", job.Metadata.JobID)
		testcluster.WaitUntil(t, "a word to be counted", func() error {
			mustRun(t, shop, `{"text":"secured"}`, "publish", "--app", "shop", "--discovery", "consul", "--wait", "20s")
			return testcluster.Expect(strings.Contains(tail.Output(), `"secured"`), "%s", tail.Output())
		})

		t.Log("no secret is in a job's spec, a log or a reply")
		worker := admin.WaitStage(job, 1, 1).Workers[0]
		if !strings.HasPrefix(worker.Host, "10.88.") || source.Workers[0].CustomPort != 0 {
			t.Errorf("a worker is at %s, and the Java port is %d", worker.Host, source.Workers[0].CustomPort)
		}
		env := admin.WorkerEnv(worker)
		encoded := strings.TrimPrefix(
			env[slices.IndexFunc(env, func(e string) bool { return strings.HasPrefix(e, workerapi.EnvCredential+"=") })],
			workerapi.EnvCredential+"=")
		credential, err := workerapi.DecodeCredential(encoded)
		if err != nil || len(credential.Secrets) != 1 || credential.Secrets[0].Value != hook {
			t.Errorf("the worker has the secrets %v (%v)", credential.Secrets, err)
		}
		spec, _, err := agents.Nomad.API.Jobs().Info("mantid-"+job.Metadata.JobID, nil)
		testcluster.Must(t, err)
		allocation, _, err := agents.Nomad.API.Allocations().Info(worker.AllocID, nil)
		testcluster.Must(t, err)
		shown, _ := json.Marshal([]any{spec, allocation})
		for _, args := range [][]string{{"job", "logs", job.Metadata.JobID}, {"job", "status", job.Metadata.JobID, "--json"}, {"cluster", "status", "Words", "--json"}, {"operator", "audit", "--json"}} {
			shown = append(shown, mustRun(t, admin, "", args...).Stdout...)
		}
		for _, m := range masters {
			shown = append(shown, m.Output()...)
		}
		for _, secret := range []string{"s3cr3t", encoded[len(encoded)/2:][:40], "PRIVATE KEY", security.Admin, strings.TrimSpace(ci.Token())} {
			if strings.Contains(string(shown), secret) {
				t.Errorf("%.10s... is shown", secret)
			}
		}

		t.Log("Prometheus's token finds the masters and the workers")
		checkPrometheusDiscovery(t, agents)

		t.Log("a missing Consul permission is named")
		for rules, expected := range map[string]string{
			`node_prefix "" { policy = "read" } key_prefix "" { policy = "read" }`:    `lacks service "mantid-publishsource" read`,
			`service_prefix "" { policy = "read" } key_prefix "" { policy = "read" }`: `lacks node_prefix "" read`,
			`node_prefix "" { policy = "read" }`:                                      "lacks read on that key",
		} {
			if r := onCall.With("CONSUL_HTTP_TOKEN="+agents.ConsulToken(rules)).
				Run("", "streams", "--discovery", "consul"); r.Code == 0 ||
				!strings.Contains(r.Stderr, expected) {
				t.Errorf("with %s: %+v", rules, r)
			}
		}

		t.Log("with the masters down, a restarted worker still knows who may do what")
		revoked := holder("gone", "--role", "query")
		mustRun(t, revoked, "", "streams")
		mustRun(t, admin, "", "operator", "token", "revoke", "gone")
		for _, w := range source.Workers {
			testcluster.WaitUntil(t, "a worker to hear of it", func() error {
				return expectStatus(security.As(strings.TrimSpace(revoked.Token())), w, "/metrics", http.StatusUnauthorized)
			})
		}
		for _, m := range masters {
			m.Kill()
		}
		// The restarted client has lost the credential. With the cached copy gone too, the worker needs the Task API.
		agents.Nomad.RestartClient()
		victim := admin.WorkerPID(source.Workers[0])
		testcluster.Must(t, os.Remove(fmt.Sprintf("/proc/%d/root/secrets/mantid-variable.json", victim)))
		testcluster.Must(t, syscall.Kill(victim, syscall.SIGKILL))
		testcluster.WaitUntil(t, "its successor", func() error {
			pids := testcluster.PIDsWithEnv(workerapi.EnvAllocID + "=" + source.Workers[0].AllocID)
			return cmp.Or(testcluster.Expect(len(pids) == 1 && pids[0] != victim, "there are %v", pids),
				expectStatus(security.As(security.Admin), source.Workers[0], "/metrics", http.StatusOK))
		})
		testcluster.Must(
			t,
			expectStatus(security.As(strings.TrimSpace(revoked.Token())), source.Workers[0], "/metrics",
				http.StatusUnauthorized),
		)
		query := startQuery(t, onCall, "--discovery", "consul", "select n from stream")
		testcluster.WaitUntil(t, "an event", func() error {
			mustRun(t, shop, `{"n":7}`, "publish", "--app", "shop", "--discovery", "consul")
			return testcluster.Expect(slices.Contains(parseRows(query), `{"n":7}`), "%s", query.Output())
		})

		t.Log("and the query reaches the audit log once they are back")
		for _, m := range masters {
			m.Restart()
		}
		testcluster.WaitUntil(t, "the entry", func() error {
			r := admin.Run("", "operator", "audit")
			return testcluster.Expect(
				regexp.MustCompile(`on-call +10\.88\S+ +- +subscribe at PublishSource-1 +select n from stream`).
					MatchString(r.Stdout),
				"%+v",
				r,
			)
		})
		mustRun(t, ci, "", "job", "stop", job.Metadata.JobID)
		testcluster.WaitUntil(t, "its credential to go", func() error {
			variable, _, err := agents.Nomad.API.Variables().Peek("nomad/jobs/mantid-"+job.Metadata.JobID, nil)
			return cmp.Or(err, testcluster.Expect(variable == nil, "it is there"))
		})
	})
}

// expectStatus asks a worker of a built-in job for a path.
func expectStatus(as auth.Config, w api.Worker, path string, expected int) error {
	client := as.ToWorker(w.JobID).Client()
	defer client.CloseIdleConnections()
	client.Timeout = testcluster.WaitTimeout
	resp, err := client.Get(as.URL(net.JoinHostPort(w.Host, fmt.Sprint(w.Ports[0]))) + path)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return testcluster.Expect(resp.StatusCode == expected, "%s gave %s, expected %d", path, resp.Status, expected)
}

func TestWorkers_KeepTokensThatTheMastersHaveLost(t *testing.T) {
	t.Parallel()
	c := testcluster.StartCluster(t, testcluster.Options{Secured: true})
	worker := c.CreateSource(api.DefaultSourceCluster, 1).Workers[0]
	create := func(name string) string {
		return c.WithToken(api.TokenRequest{Name: name, Role: api.RolePublish}).Token()
	}
	gets := func(token string, status int) {
		t.Helper()
		testcluster.WaitUntil(t, "the worker's verdict",
			func() error { return expectStatus(c.Security.As(token), worker, "/metrics", status) })
	}
	kept, replaced := create("kept"), create("replaced")
	gets(replaced, http.StatusOK)
	c.KillMasters()
	testcluster.Must(t, os.RemoveAll(c.Masters[0].DataDir))
	c.RestartMasters()
	gets(create("replaced"), http.StatusOK)
	gets(replaced, http.StatusUnauthorized)
	gets(kept, http.StatusOK)
}
