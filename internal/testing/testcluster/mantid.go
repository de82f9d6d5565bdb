package testcluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/discovery"
	"github.com/mantid-io/mantid/jobspecs"
)

// Installation is a running Mantid as its clients see it.
type Installation struct {
	t testing.TB
	// Client knows every master.
	Client *api.Client
	// Env holds MANTID_ADDR and, on Nomad, NOMAD_ADDR and CONSUL_HTTP_ADDR.
	Env []string
}

// Connect returns the installation whose masters are at addrs. env is added to its Env, and may hold credentials.
func Connect(t testing.TB, addrs []string, env ...string) *Installation {
	t.Helper()
	client, err := api.NewClient(
		api.ClientConfig{Addrs: addrs, Token: lookup(env, auth.EnvToken), CACert: lookup(env, auth.EnvCA)})
	Must(t, err)
	t.Cleanup(client.Close)
	return &Installation{t, client, append([]string{"MANTID_ADDR=" + strings.Join(addrs, ",")}, env...)}
}

// Run runs a mantid command against the installation, to its end.
func (in *Installation) Run(stdin string, args ...string) Result {
	in.t.Helper()
	return Run(in.t, in.Env, stdin, append([]string{Binary(in.t)}, args...)...)
}

// SourceDefinition returns the shipped PublishSource file under another name and
// count, after edit, if it is not nil, has changed its stage.
func SourceDefinition(t testing.TB, name string, workers int, edit func(*api.Stage)) api.ClusterDefinition {
	t.Helper()
	var def api.ClusterDefinition
	_, err := api.Decode(jobspecs.PublishSource, &def)
	Must(t, err)
	stage := def.JobDefinition.SchedulingInfo.Stages[1]
	stage.NumberOfInstances = workers
	if edit != nil {
		edit(&stage)
	}
	def.JobDefinition.Name, def.JobDefinition.SchedulingInfo.Stages[1] = name, stage
	return def
}

// CreateSource creates a Source Job cluster, such as [api.DefaultSourceCluster],
// and returns its job once all the workers have started.
func (in *Installation) CreateSource(name string, workers int) api.Job {
	in.t.Helper()
	_, err := in.Client.CreateCluster(context.Background(), SourceDefinition(in.t, name, workers, nil))
	Must(in.t, err)
	return in.WaitWorkers(name, workers)
}

// Dev is a running `mantid dev`.
type Dev struct {
	*Installation
	*Process
	Addr  string // HOST:PORT
	owner string
}

// StartDev runs `mantid dev` with more args, and returns once PublishSource serves.
func StartDev(t testing.TB, args ...string) *Dev {
	t.Helper()
	d := &Dev{Addr: FreeAddr(t), owner: Marker(t)}
	d.Installation = Connect(t, []string{d.Addr})
	d.Process = Start(
		t,
		"mantid dev",
		[]string{d.owner, "TMPDIR=" + t.TempDir()},
		append([]string{Binary(t), "dev", "--http", d.Addr}, args...)...)
	WaitUntil(t, "mantid dev to be ready", func() error {
		if !d.Running() {
			t.Fatal("mantid dev exited")
		}
		return Expect(strings.Contains(d.Output(), "is ready at"), "it has not said so")
	})
	return d
}

// PIDs returns the live processes of `mantid dev`: itself and its workers.
func (d *Dev) PIDs() []int { return PIDsWithEnv(d.owner) }

// Options shape a [Cluster]. The zero value is one master with default flags.
type Options struct {
	Masters int
	// NetworkMbps is the bandwidth of the Nomad node; 0 is 10,000.
	NetworkMbps int
	// ServerArgs are added to each `mantid server`.
	ServerArgs []string
	// Secured turns on TLS and tokens. Clients are then the first admin.
	Secured bool
	// Binary is the masters' program. The default is [Binary].
	Binary string
}

// Cluster is masters on a real Nomad and Consul.
type Cluster struct {
	*Installation
	Consul  *Consul
	Nomad   *Nomad
	Masters []*Master
	// Security is nil unless the cluster is secured.
	Security *Security

	binary string
}

// Master is a `mantid server`. Restart brings it back with its addresses and data.
type Master struct {
	*Process
	NodeID  string
	Addr    string // HOST:PORT of the API
	DataDir string
	// Client calls this master alone.
	Client *api.Client
}

// StartCluster returns once the masters, who meet in Consul, have a leader.
func StartCluster(t testing.TB, opts Options) *Cluster {
	t.Helper()
	c := &Cluster{Consul: StartConsul(t), binary: opts.Binary}
	c.Nomad = StartNomad(t, c.Consul, opts.NetworkMbps)
	if c.Installation = (&Installation{t: t}); opts.Secured {
		c.Security = NewSecurity(t)
	}
	c.Bootstrap(max(opts.Masters, 1), opts.ServerArgs...)
	return c
}

// Bootstrap starts empty masters, named from m1, in place of any that the cluster
// had, and waits for a leader.
func (c *Cluster) Bootstrap(count int, args ...string) {
	c.t.Helper()
	c.Masters = nil
	for i := range count {
		c.AddMaster("m"+strconv.Itoa(i+1), append([]string{"--bootstrap-expect", strconv.Itoa(count)}, args...)...)
	}
	c.Leader()
}

// AddMaster starts an empty master, and does not wait for it to join. The
// cluster gets a new Installation, which knows it.
func (c *Cluster) AddMaster(nodeID string, args ...string) *Master {
	t := c.t
	t.Helper()
	agents, ports := []string{"NOMAD_ADDR=" + c.Nomad.Addr, "CONSUL_HTTP_ADDR=" + c.Consul.Addr}, FreePorts(t, 2)
	m := &Master{NodeID: nodeID, Addr: loopback(ports[0]), DataDir: t.TempDir()}
	var credentials []string
	if c.Security != nil {
		args, credentials = append([]string{"--security-dir", c.Security.Dir}, args...), c.Security.Env(c.Security.Admin)
	}
	m.Client = Connect(t, []string{m.Addr}, credentials...).Client
	m.Process = Start(t, nodeID, agents, append([]string{
		cmp.Or(c.binary, Binary(t)), "server",
		"--node-id", nodeID, "--data-dir", m.DataDir, "--http", m.Addr, "--raft", loopback(ports[1]),
	}, args...)...)
	c.Masters = append(c.Masters, m)
	var addrs []string
	for _, m := range c.Masters {
		addrs = append(addrs, m.Addr)
	}
	c.Installation = Connect(t, addrs, append(agents, credentials...)...)
	return m
}

// Leader waits until all running masters name the same running leader, and returns it.
func (c *Cluster) Leader() *Master {
	c.t.Helper()
	var leader *Master
	WaitUntil(c.t, "the masters to agree on a leader", func() error {
		leader = nil
		running := slices.DeleteFunc(slices.Clone(c.Masters), func(m *Master) bool { return !m.Running() })
		for _, m := range running {
			status, err := m.Client.Status(context.Background())
			i := slices.IndexFunc(running, func(m *Master) bool { return m.NodeID == status.Leader })
			if err != nil || i < 0 || leader != nil && leader != running[i] {
				return fmt.Errorf("%s says %q (error: %w)", m.NodeID, status.Leader, err)
			}
			leader = running[i]
		}
		return Expect(leader != nil, "no master runs")
	})
	return leader
}

// KillMasters is kill -9 of every master.
func (c *Cluster) KillMasters() {
	for _, m := range c.Masters {
		m.Kill()
	}
}

// RestartMasters starts the masters that are down, and waits for a leader.
func (c *Cluster) RestartMasters() {
	c.t.Helper()
	for _, m := range c.Masters {
		if !m.Running() {
			m.Restart()
		}
	}
	c.Leader()
}

// WaitPassing waits until exactly n instances of a cluster's service pass their checks in Consul.
func (c *Cluster) WaitPassing(cluster string, n int) {
	c.t.Helper()
	WaitUntil(c.t, fmt.Sprintf("%d passing workers of %s in Consul", n, cluster), func() error {
		entries, _, err := c.Consul.API.Health().Service(discovery.ServiceName(cluster), "", true, nil)
		return cmp.Or(err, Expect(len(entries) == n, "found %d", len(entries)))
	})
}
