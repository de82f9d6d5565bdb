package testcluster

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"

	consulapi "github.com/hashicorp/consul/api"
	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/mantid-io/mantid/internal/workerapi"
)

// quickHeartbeats has Nomad call a node lost after some 6 s of silence, and not 20 to 30.
const quickHeartbeats = `server {
  min_heartbeat_ttl = "1s"
  heartbeat_grace   = "5s"
}`

// Fleet is a Consul server and a Nomad server on one host, and nodes on others.
// Its tasks must use raw_exec, since exec changes the group id that marks a [Host].
type Fleet struct {
	Servers *Host
	Consul  *Consul
	Nomad   *Nomad
	Nodes   []*Node
}

// Node is a Nomad client, whose Process this is, with its own Consul agent and its tasks.
type Node struct {
	*Process
	Host     *Host
	Name, ID string
	Consul   *Consul
	owner    string
}

// StartFleet returns once every node can run tasks.
func StartFleet(t testing.TB, network *Network, nodes int) *Fleet {
	t.Helper()
	f := &Fleet{Servers: network.NewHost()}
	consul := agentSettings{Dir: t.TempDir(), Ports: f.Servers.Ports(t, 3)}
	f.Consul = startConsulOn(t, f.Servers, consul)
	nomad := agentSettings{Dir: t.TempDir(), Ports: f.Servers.Ports(t, 3), NetworkMbps: 10_000, ConsulAddr: f.Consul.Addr}
	nomad.MinPort, nomad.MaxPort = reserveBlock(t)
	f.Nomad = &Nomad{Addr: "http://" + loopback(nomad.Ports[0])}
	f.Nomad.Process = f.Servers.Start(t, "nomad server", nil, "nomad", "agent", "-config",
		configure(t, "nomad", nomad, quickHeartbeats))
	var err error
	f.Nomad.API, err = nomadapi.NewClient(&nomadapi.Config{Address: f.Nomad.Addr})
	Must(t, err)
	// An agent that finds no leader waits 15 s before it tries again to list its services.
	f.waitForConsul(t, 1)
	for i := range nodes {
		n := &Node{Host: network.NewHost(), Name: fmt.Sprint("node", i+1)}
		n.Consul = startConsulOn(t, n.Host,
			agentSettings{Name: n.Name, Dir: t.TempDir(), Ports: n.Host.Ports(t, 3), ServerAddr: loopback(consul.Ports[2])})
		f.Nodes = append(f.Nodes, n)
	}
	f.Nomad.waitForKeyring()
	f.waitForConsul(t, nodes+1)
	var dirs []string
	for _, n := range f.Nodes {
		dirs = append(dirs, n.startClient(t, loopback(nomad.Ports[1])))
	}
	t.Cleanup(func() {
		network.Restore()
		for _, w := range f.Workers() {
			_ = syscall.Kill(w.PID, syscall.SIGKILL) // or each would wait for masters that have gone
		}
		for _, dir := range dirs {
			f.Nomad.stopJobs(t, dir)
		}
	})
	WaitUntil(t, "Nomad's nodes to be ready", f.Ready)
	return f
}

func (f *Fleet) waitForConsul(t testing.TB, agents int) {
	t.Helper()
	WaitUntil(t, "Consul to list its nodes", func() error {
		listed, _, err := f.Consul.API.Catalog().Nodes(nil)
		return cmp.Or(err, Expect(len(listed) == agents, "it has %d", len(listed)))
	})
}

func startConsulOn(t testing.TB, host *Host, settings agentSettings) *Consul {
	t.Helper()
	c := &Consul{Addr: loopback(settings.Ports[0])}
	c.Process = host.Start(t, "consul "+settings.Name, nil, "consul", "agent", "-config-file",
		configure(t, "consul", settings))
	var err error
	c.API, err = consulapi.NewClient(&consulapi.Config{Address: c.Addr})
	Must(t, err)
	return c
}

func (n *Node) startClient(t testing.TB, server string) (dir string) {
	t.Helper()
	dir, err := os.MkdirTemp("", "nomad") // not t.TempDir: a socket's path must be short
	Must(t, err)
	t.Cleanup(func() { removeMounted(t, dir) })
	settings := agentSettings{
		Name:        n.Name,
		Dir:         dir,
		Ports:       n.Host.Ports(t, 3),
		NetworkMbps: 10_000,
		ConsulAddr:  n.Consul.Addr,
		ServerAddr:  server,
	}
	settings.MinPort, settings.MaxPort = reserveBlock(t)
	n.Host.ports, n.owner = append(n.Host.ports, fmt.Sprintf("%d-%d", settings.MinPort, settings.MaxPort)), Marker(t)
	n.Process = n.Host.Start(t, "nomad "+n.Name, []string{n.owner}, "nomad", "agent", "-config",
		configure(t, "nomad", settings))
	return dir
}

// Ready returns nil if every node is ready and eligible, and has found Consul and its driver, and is a healthy member
// of Consul.
func (f *Fleet) Ready() error {
	listed, _, err := f.Nomad.API.Nodes().List(nil)
	if err != nil {
		return err
	}
	for _, n := range f.Nodes {
		i := slices.IndexFunc(listed, func(stub *nomadapi.NodeListStub) bool { return stub.Name == n.Name })
		if i < 0 {
			return fmt.Errorf("%s has not registered", n.Name)
		}
		node, _, err := f.Nomad.API.Nodes().Info(listed[i].ID, nil)
		if err != nil {
			return err
		}
		n.ID = node.ID
		if node.Status != nomadapi.NodeStatusReady || node.SchedulingEligibility != nomadapi.NodeSchedulingEligible {
			return fmt.Errorf("%s is %s and %s", n.Name, node.Status, node.SchedulingEligibility)
		} else if node.Attributes["consul.version"] == "" || node.Attributes["driver.raw_exec"] == "" {
			return fmt.Errorf("%s has not detected Consul or raw_exec", n.Name)
		}
		checks, _, err := n.Consul.API.Health().Node(n.Name, nil)
		if err != nil || !slices.ContainsFunc(checks, func(c *consulapi.HealthCheck) bool {
			return c.CheckID == "serfHealth" && c.Status == consulapi.HealthPassing
		}) {
			return errors.Join(fmt.Errorf("%s is not a live member of Consul", n.Name), err)
		}
	}
	return nil
}

// PIDs returns all the node's live processes: its agents, their helpers and its tasks.
func (n *Node) PIDs() []int { return append(PIDsWithEnv(n.owner), n.Consul.PID()) }

// WorkerProcess is a live process of a Mantid worker.
type WorkerProcess struct {
	PID            int
	JobID, AllocID string
	Node           *Node
}

// Workers returns the worker processes on all nodes, whatever Nomad and the masters believe.
func (f *Fleet) Workers() (workers []WorkerProcess) {
	for _, n := range f.Nodes {
		for _, pid := range PIDsWithEnv(n.owner) {
			if env := envOf(pid); env[workerapi.EnvAllocID] != "" {
				workers = append(workers, WorkerProcess{pid, env[workerapi.EnvJobID], env[workerapi.EnvAllocID], n})
			}
		}
	}
	return workers
}
