package testcluster

import (
	"os"
	"testing"

	nomadapi "github.com/hashicorp/nomad/api"
)

// AddNode starts another Nomad client, with flags such as -dc. It shares the
// first one's Consul agent, so the two remove each other's services from it.
func (c *Cluster) AddNode(t testing.TB, flags ...string) {
	t.Helper()
	c.addNode(t, false, flags)
}

// AddNodeWithBareChroot is [Cluster.AddNode] for a client whose exec tasks have only /etc/passwd.
func (c *Cluster) AddNodeWithBareChroot(t testing.TB, flags ...string) {
	t.Helper()
	c.addNode(t, true, flags)
}

func (c *Cluster) addNode(t testing.TB, bareChroot bool, flags []string) {
	t.Helper()
	dir, err := os.MkdirTemp("", "nomad")
	Must(t, err)
	t.Cleanup(func() { removeMounted(t, dir) })
	Must(t, os.Chmod(dir, 0o711))
	server, err := c.Nomad.API.Status().Leader()
	Must(t, err)
	before, _, err := c.Nomad.API.Nodes().List(nil)
	Must(t, err)
	settings := agentSettings{
		Dir:         dir,
		Ports:       FreePorts(t, 3),
		NetworkMbps: 10_000,
		ConsulAddr:  c.Consul.Addr,
		ServerAddr:  server,
	}
	settings.BareChroot = bareChroot
	settings.MinPort, settings.MaxPort = reserveBlock(t)
	Start(
		t,
		"nomad client",
		[]string{Marker(t)},
		append([]string{"nomad", "agent", "-config", configure(t, "nomad", settings)}, flags...)...)
	t.Cleanup(func() { c.Nomad.stopJobs(t, dir) })
	WaitUntil(t, "another node", func() error {
		nodes, _, err := c.Nomad.API.Nodes().List(nil)
		return Expect(len(nodes) > len(before) && nodes[0].Status == nomadapi.NodeStatusReady && c.Nomad.ready() == nil,
			"there are %d (%v)", len(nodes), err)
	})
}

// RestartClient kills the first node's agent, and returns once it has restored its tasks and reconnected.
func (n *Nomad) RestartClient() {
	n.t.Helper()
	n.Client.Kill()
	n.Client.Restart()
	WaitUntil(n.t, "the Nomad client to reconnect", func() error {
		_, err := n.API.Nodes().Stats(n.GetNodeID(), nil) // the server forwards it over the client's connection
		return err
	})
}

// GetNodeID returns the id of the only node.
func (n *Nomad) GetNodeID() string {
	n.t.Helper()
	nodes, _, err := n.API.Nodes().List(nil)
	Must(n.t, err)
	Must(n.t, Expect(len(nodes) == 1, "Nomad has %d nodes, expected 1", len(nodes)))
	return nodes[0].ID
}
