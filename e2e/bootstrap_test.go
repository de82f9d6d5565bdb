//go:build integration

package e2e

import (
	"cmp"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/discovery"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

func TestMasters_BootstrapWithoutFlags(t *testing.T) {
	t.Parallel()
	binary, dirs := testcluster.Binary(t), map[string]string{"m1": t.TempDir(), "m2": t.TempDir()}
	consul := testcluster.StartConsul(t)
	env := []string{"CONSUL_HTTP_ADDR=" + consul.Addr, "NOMAD_ADDR=http://" + testcluster.FreeAddr(t)}
	start := func(node string) (*testcluster.Process, *api.Client) {
		addr := testcluster.FreeAddr(t)
		p := testcluster.Start(t, node, env, binary, "server", "--node-id", node, "--data-dir", dirs[node], "--http", addr,
			"--raft", testcluster.FreeAddr(t))
		return p, testcluster.Connect(t, []string{addr}).Client
	}
	listed := func(n int) {
		t.Helper()
		testcluster.WaitUntil(t, "Consul's list of masters", func() error {
			entries, _, err := consul.API.Health().Service(discovery.MasterService, "", false, nil)
			return cmp.Or(err, testcluster.Expect(len(entries) == n, "it has %d, expected %d", len(entries), n))
		})
	}

	t.Log("the first master founds an installation")
	first, client := start("m1")
	listed(1)
	_, err := client.CreateCluster(t.Context(), testcluster.SourceDefinition(t, "Kept", 1, nil))
	testcluster.Must(t, err)

	t.Log("an empty master does not found another while the first may have state")
	first.Kill()
	second, client := start("m2")
	testcluster.WaitUntil(t, "it to say why it waits", func() error {
		return testcluster.Expect(strings.Contains(second.Output(), "may hold this installation's state"), "it has not")
	})

	t.Log("the first returns on other ports, and the second joins it")
	first, _ = start("m1")
	testcluster.WaitUntil(t, "two voters", func() error {
		status, err := client.Status(t.Context())
		return cmp.Or(err, testcluster.Expect(len(status.Peers) == 2 && status.Peers[1].Voter, "%+v", status))
	})
	_, err = client.Cluster(t.Context(), "Kept")
	testcluster.Must(t, err)

	if a, b := first.Stop(), second.Stop(); a != 0 || b != 0 {
		t.Errorf("on Ctrl-C they exited with %d and %d", a, b)
	}
	listed(0)
}
