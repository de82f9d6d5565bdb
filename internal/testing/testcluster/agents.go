package testcluster

import (
	"cmp"
	"embed"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/template"

	consulapi "github.com/hashicorp/consul/api"
	nomadapi "github.com/hashicorp/nomad/api"
)

//go:embed *.hcl.tmpl
var templates embed.FS

type agentSettings struct {
	Dir              string
	Ports            []int
	NetworkMbps      int
	MinPort, MaxPort int
	ConsulAddr       string
	// ServerAddr makes an agent a client of that server, and not a server.
	ServerAddr string
	// ConsulMore is added to Nomad's consul block. Interface is "lo" if it is empty.
	ConsulMore, Interface string
	// HTTPS makes Consul's first port that, with no plain one.
	HTTPS bool
	// Name is "test" if it is empty.
	Name string
	// BareChroot leaves exec tasks no CA roots or resolver files.
	BareChroot bool
	// ResolvConf is the path of exec tasks' resolv.conf. It is set by configure.
	ResolvConf string
}

// configure writes the configuration of the agent, followed by extra, and returns its path.
func configure(t testing.TB, program string, settings agentSettings, extra ...string) string {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		Skip(t, "needs "+program+" on PATH; `make test` installs it")
	}
	directory := t.TempDir()
	settings.ResolvConf = filepath.Join(directory, "resolv.conf")
	Must(t, os.WriteFile(settings.ResolvConf, []byte("nameserver 127.0.0.1\n"), 0o644))
	f, err := os.Create(filepath.Join(directory, program+".hcl"))
	Must(t, err)
	defer f.Close()
	Must(t, template.Must(template.ParseFS(templates, program+".hcl.tmpl")).Execute(f, settings))
	_, err = f.WriteString(strings.Join(extra, "\n"))
	Must(t, err)
	return f.Name()
}

// Consul is a one-node Consul.
type Consul struct {
	*Process
	Addr string // HOST:PORT
	API  *consulapi.Client
}

// StartConsul returns once the agent has elected itself. It needs no root.
func StartConsul(t testing.TB) *Consul {
	t.Helper()
	settings := agentSettings{Dir: t.TempDir(), Ports: FreePorts(t, 3)}
	c := &Consul{Addr: loopback(settings.Ports[0])}
	c.Process = Start(t, "consul", nil, "consul", "agent", "-config-file", configure(t, "consul", settings))
	var err error
	c.API, err = consulapi.NewClient(&consulapi.Config{Address: c.Addr})
	Must(t, err)
	WaitUntil(t, "Consul to list its node", func() error {
		nodes, _, err := c.API.Catalog().Nodes(nil)
		return Expect(len(nodes) > 0, "%v", err)
	})
	return c
}

// Nomad is a Nomad server, whose Process this is, and one client.
type Nomad struct {
	*Process
	Addr string // the server's URL
	API  *nomadapi.Client
	// Client is the agent of the first node. It is nil in a [Fleet].
	Client *Process
}

// StartNomad returns once the node can run tasks. It offers networkMbps of
// bandwidth, or 10,000 if that is 0.
func StartNomad(t testing.TB, consul *Consul, networkMbps int) *Nomad {
	t.Helper()
	if os.Geteuid() != 0 {
		Skip(t, "needs root, to run Nomad's client")
	}
	settings := agentSettings{
		Dir:         t.TempDir(),
		Ports:       FreePorts(t, 3),
		NetworkMbps: cmp.Or(networkMbps, 10_000),
		ConsulAddr:  consul.Addr,
	}
	settings.MinPort, settings.MaxPort = reserveBlock(t)
	n := &Nomad{Addr: "http://" + loopback(settings.Ports[0])}
	n.Process = Start(t, "nomad server", nil, "nomad", "agent", "-config", configure(t, "nomad", settings))
	var err error
	n.API, err = nomadapi.NewClient(&nomadapi.Config{Address: n.Addr})
	Must(t, err)
	// A client that registers before the keyring exists waits up to 30 s to try again.
	n.waitForKeyring()
	n.startClient(settings, func(settings agentSettings) string { return configure(t, "nomad", settings) })
	return n
}

// startClient takes the server's settings.
func (n *Nomad) startClient(settings agentSettings, configure func(agentSettings) string) {
	t := n.t
	t.Helper()
	// Not t.TempDir: a socket's path must be short, and exec's tasks are not root.
	dir, err := os.MkdirTemp("", "nomad")
	Must(t, err)
	t.Cleanup(func() { removeMounted(t, dir) })
	Must(t, os.Chmod(dir, 0o711))
	settings.Dir, settings.ServerAddr, settings.Ports = dir, loopback(settings.Ports[1]), FreePorts(t, 3)
	// Executors and tasks outlive the client, but inherit the marker.
	n.Client = Start(t, "nomad client", []string{Marker(t)}, "nomad", "agent", "-config", configure(settings))
	t.Cleanup(func() { n.stopJobs(t, dir) })
	WaitUntil(t, "Nomad's node to be ready", n.ready)
}

func (n *Nomad) waitForKeyring() {
	n.t.Helper()
	WaitUntil(n.t, "Nomad's keyring", func() error {
		_, _, err := n.API.Variables().
			Update(&nomadapi.Variable{Path: "ready", Items: nomadapi.VariableItems{"ready": "yes"}}, nil)
		return err
	})
}

func (n *Nomad) ready() error {
	nodes, _, err := n.API.Nodes().List(nil)
	if err != nil || len(nodes) == 0 || nodes[0].Status != nomadapi.NodeStatusReady {
		return cmp.Or(err, errors.New("no node is ready"))
	}
	node, _, err := n.API.Nodes().Info(nodes[0].ID, nil)
	if err != nil {
		return err
	}
	has := node.Attributes
	return Expect(has["consul.version"] != "" && has["driver.exec"] != "" && has["driver.raw_exec"] != "",
		"Consul or a driver is not detected: %v", has)
}

// stopJobs lets Nomad end its own tasks, so that it removes their cgroups.
func (n *Nomad) stopJobs(t testing.TB, dir string) {
	if t.Failed() {
		logs, _ := filepath.Glob(
			filepath.Join(dir, "alloc", "*", "alloc", "logs", "*.stderr.0")) // the pattern is well formed
		for _, path := range logs {
			data, _ := os.ReadFile(path)
			t.Logf("%s:\n%s", strings.TrimPrefix(path, dir), data[max(len(data)-2000, 0):])
		}
	}
	if !n.Running() {
		return
	}
	WaitUntil(t, "Nomad's tasks to stop", func() error {
		jobs, _, err := n.API.Jobs().List(nil)
		for _, job := range jobs {
			if !job.Stop && err == nil {
				_, _, err = n.API.Jobs().Deregister(job.ID, false, nil)
			}
		}
		allocs, _, listErr := n.API.Allocations().List(nil)
		return cmp.Or(err, listErr, Expect(!slices.ContainsFunc(allocs, func(a *nomadapi.AllocationListStub) bool {
			return a.ClientStatus == nomadapi.AllocClientStatusRunning
		}), "some still run"))
	})
}

// Allocations returns the running allocations of a Nomad job, sorted by name.
func (n *Nomad) Allocations(nomadJobID string) []*nomadapi.AllocationListStub {
	n.t.Helper()
	allocs, _, err := n.API.Jobs().Allocations(nomadJobID, true, nil)
	Must(n.t, err)
	allocs = slices.DeleteFunc(allocs,
		func(a *nomadapi.AllocationListStub) bool { return a.ClientStatus != nomadapi.AllocClientStatusRunning })
	slices.SortFunc(allocs, func(a, b *nomadapi.AllocationListStub) int { return strings.Compare(a.Name, b.Name) })
	return allocs
}

// removeMounted unmounts what Nomad left under dir, and only then removes it.
func removeMounted(t testing.TB, dir string) {
	mounts, err := os.ReadFile("/proc/self/mounts")
	Must(t, err)
	for _, line := range slices.Backward(strings.Split(string(mounts), "\n")) {
		if fields := strings.Fields(line); len(fields) > 1 && strings.HasPrefix(fields[1], dir+"/") {
			if output, err := exec.Command("umount", "-l", fields[1]).CombinedOutput(); err != nil {
				t.Fatalf("umount %s: %v: %s", fields[1], err, output)
			}
		}
	}
	Must(t, os.RemoveAll(dir))
}
