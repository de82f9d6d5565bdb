//go:build integration

package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
)

// diagnose runs doctor with more variables, and returns a line for each finding that is not ok.
func diagnose(t *testing.T, env []string, args ...string) (faults string) {
	t.Helper()
	result := testcluster.Run(t, env, "", append([]string{testcluster.Binary(t), "doctor", "--json"}, args...)...)
	type finding struct{ Check, Verdict, Detail string }
	var findings []finding
	err := json.Unmarshal([]byte(result.Stdout), &findings)
	hasFailure := slices.ContainsFunc(findings, func(f finding) bool { return f.Verdict == "fail" })
	if err != nil || (result.Code != 0) != hasFailure {
		t.Fatalf("doctor gave %+v (%v)", result, err)
	}
	for _, f := range findings {
		if f.Verdict != "ok" {
			faults += f.Verdict + " " + f.Check + ": " + strings.Join(strings.Fields(f.Detail), " ") + "\n"
		}
	}
	return faults
}

// ignoringBandwidth stands before Nomad, and plays one that drops the deprecated mbits.
func ignoringBandwidth(t *testing.T, nomadAddr string) string {
	target, err := url.Parse(nomadAddr)
	testcluster.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	return "http://" + testplane.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		body = regexp.MustCompile(`"MBits":\d+`).ReplaceAll(body, []byte(`"MBits":1`))
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		proxy.ServeHTTP(w, r)
	}))
}

func TestDoctor_DiagnosesNomad(t *testing.T) {
	t.Parallel()
	c := testcluster.StartCluster(t, testcluster.Options{})
	with := func(env ...string) []string { return slices.Concat(c.Env, env) }
	listed := func(n int) {
		testcluster.WaitUntil(t, "Consul's list of masters", func() error {
			entries, _, err := c.Consul.API.Health().Service("mantid", "mantid", false, nil)
			return cmp.Or(err, testcluster.Expect(len(entries) == n, "it has %d", len(entries)))
		})
	}
	listed(1)
	if faults := diagnose(t, c.Env); faults != "" {
		t.Errorf("with nothing wrong:\n%s", faults)
	}
	if jobs, _, err := c.Nomad.API.Jobs().List(nil); err != nil || len(jobs) > 0 {
		t.Errorf("doctor left %v, %v", jobs, err)
	}
	expectLines(t, diagnose(t, with("NOMAD_NAMESPACE=absent"), "--trial=false"),
		"^fail nomad-permissions: .*nomad namespace apply absent")
	nowhere := testcluster.FreeAddr(t)
	expectLines(t, diagnose(t, with("MANTID_ADDR="+nowhere, "NOMAD_ADDR=http://"+nowhere, "CONSUL_HTTP_ADDR="+nowhere)),
		"^fail masters:", "^fail nomad:", "^fail consul:", "^skipped workers:")
	expectLines(t, diagnose(t, with("NOMAD_ADDR="+ignoringBandwidth(t, c.Nomad.Addr)), "--trial=false"),
		"^fail bandwidth: .*does not count")

	if faults := diagnose(t, c.Env, "--resolve", "bad..name"); !strings.Contains(faults, "lookup bad..name") {
		t.Errorf("with a name that is invalid, and so causes no DNS query:\n%s", faults)
	}

	t.Log("a second master, with other settings")
	c.AddMaster("m2", "--driver", "raw_exec")
	waitForVoters(t, c, "m1", "m2")
	expectLines(t, diagnose(t, c.Env, "--trial=false"), "^warn masters: 2 voters", "^fail masters-alike: .*raw_exec",
		"^warn artifact-url: there are 2 masters")

	t.Log("an artifact URL that leads nowhere")
	c.Masters[1].Stop()
	c.Masters[0].Stop()
	c.Bootstrap(1, "--artifact-url", nowhere)
	expectLines(t, diagnose(t, c.Env), "^fail workers: .*Failed Artifact Download")

	t.Log("a master that Consul does not list")
	c.Masters[0].Stop()
	listed(0)
	addr := testcluster.FreeAddr(t)
	testcluster.Start(t, "unlisted", with("CONSUL_HTTP_ADDR="+nowhere), testcluster.Binary(t), "server", "--node-id", "m3",
		"--data-dir", c.Masters[0].DataDir, "--http", addr, "--raft", testcluster.FreeAddr(t))
	testcluster.WaitUntil(t, "it to take its new addresses", func() error {
		status, err := testcluster.Connect(t, []string{addr}).Client.Status(t.Context())
		return cmp.Or(err, testcluster.Expect(status.Leader == "m3" && status.Peers[0].HTTPAddr == addr, "%+v", status))
	})
	expectLines(t, diagnose(t, with("MANTID_ADDR="+addr)), "^fail masters-in-consul: .*m3")

	t.Log("a node whose chroot_env has no CA roots or resolver files")
	c.AddNodeWithBareChroot(t, "-node", "bare")
	expectLines(t, diagnose(t, with("MANTID_ADDR="+addr)), "^fail workers: .* on bare: .*no CA roots.*/etc/resolv.conf")

	nodes, _, err := c.Nomad.API.Nodes().List(nil)
	testcluster.Must(t, err)
	for _, node := range nodes {
		_, err = c.Nomad.API.Nodes().ToggleEligibility(node.ID, false, nil)
		testcluster.Must(t, err)
	}
	expectLines(t, diagnose(t, with("MANTID_ADDR="+addr)), "^fail nodes: no node")
}

func TestDoctor_NamesMissingPermissions(t *testing.T) {
	t.Parallel()
	agents := testcluster.StartGuarded(t)
	env := append([]string{"MANTID_ADDR=" + testcluster.FreeAddr(t)}, agents.Env...)
	expectLines(t, diagnose(t, env),
		`^fail consul-permissions: the token lacks service "mantid" write, key_prefix "mantid/mantid/" write, node_prefix "" read$`,
		`^fail nomad-permissions: the token lacks destroy on .*, list-jobs, read on the variables .*, read-job, submit-job, write on the variables`,
		`^fail nodes: .*403.*needs node \{ policy = "read" \} in the namespace "mantid"`)
}
