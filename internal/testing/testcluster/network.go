package testcluster

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const isolatedVariable = "TESTCLUSTER_ISOLATED"

// Network is the loopback interface of a network namespace that a test has to
// itself, with a packet filter that can separate its [Host]s.
type Network struct {
	t     testing.TB
	hosts []*Host
}

// Host is a set of processes that is cut off as one. They all listen on
// 127.0.0.1, so the filter knows a caller by its group id, which children
// inherit, and a callee by its port.
type Host struct {
	group uint32
	ports []string
}

// Isolate runs a top-level test's body in a new network namespace. It does so
// in a second process, whose output it passes on.
func Isolate(t *testing.T, body func(*Network)) {
	t.Helper()
	if os.Getenv(isolatedVariable) == t.Name() {
		n := &Network{t: t}
		n.run("", "ip", "link", "set", "lo", "up")
		body(n)
		return
	}
	if os.Geteuid() != 0 {
		Skip(t, "needs root, to make a network namespace")
	}
	for _, program := range []string{"unshare", "setpriv", "ip", "nft"} {
		if _, err := exec.LookPath(program); err != nil {
			Skip(t, "needs "+program+" on PATH; install util-linux, iproute2 and nftables")
		}
	}
	// The second process would overwrite the files in which go test has this one keep its records.
	flags := slices.DeleteFunc(slices.Clone(os.Args[1:]),
		func(arg string) bool { return strings.HasPrefix(arg, "-test.testlogfile") })
	args := slices.Concat([]string{"--net", "setpriv", "--pdeathsig", "KILL", os.Args[0]}, flags,
		[]string{"-test.count=1", "-test.run=^" + t.Name() + "$"})
	cmd := exec.Command("unshare", args...)
	// The marker ends its processes even if it does not get to.
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), isolatedVariable+"="+t.Name(),
		markerNamed(t, "TESTCLUSTER_PARENT")), os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		t.Fatalf("the test failed in its network namespace: %v", err)
	}
}

func (n *Network) run(stdin string, args ...string) {
	n.t.Helper()
	if result := Run(n.t, nil, stdin, args...); result.Code != 0 {
		n.t.Fatalf("%v exited with %d: %s", args, result.Code, result.Stderr)
	}
}

// NewHost returns a host with no process yet. It mends any cut.
func (n *Network) NewHost() *Host {
	n.t.Helper()
	const firstGroup = 61000
	n.hosts = append(n.hosts, &Host{group: firstGroup + uint32(len(n.hosts))})
	n.Restore()
	return n.hosts[len(n.hosts)-1]
}

// Cut is two hosts that cannot reach each other. The second may be nil, for the test itself and all that has no host.
type Cut [2]*Host

// Cut silently drops every packet between some pairs of hosts, on old connections and new. It replaces any earlier
// cuts.
func (n *Network) Cut(cuts ...Cut) {
	n.t.Helper()
	var rules strings.Builder
	// A rule matches both directions of the connections from a group to some ports.
	drop := func(group uint32, operator string, ports []string) {
		fmt.Fprintf(&rules, "meta l4proto { tcp, udp } ct mark %d ct original proto-dst %s { %s } drop\n", group, operator,
			strings.Join(ports, ","))
	}
	var known []string
	for _, h := range n.hosts {
		known = append(known, h.ports...)
	}
	for _, cut := range cuts {
		if a, b := cut[0], cut[1]; b == nil {
			drop(0, "", a.ports)
			drop(a.group, "!=", known)
		} else {
			drop(b.group, "", a.ports)
			drop(a.group, "", b.ports)
		}
	}
	n.filter(rules.String())
}

// Restore ends a cut.
func (n *Network) Restore() {
	n.t.Helper()
	n.filter("")
}

// filter drops packets as they arrive, so that their senders get no error.
func (n *Network) filter(drops string) {
	n.t.Helper()
	var marks strings.Builder
	for _, h := range n.hosts {
		fmt.Fprintf(&marks, "meta skgid %d ct direction original ct mark set %[1]d\n", h.group)
	}
	n.run(fmt.Sprintf(`add table ip cuts
flush table ip cuts
table ip cuts {
chain leaving { type filter hook output priority 0;
%s}
chain arriving { type filter hook input priority 0;
%s}
}
`, &marks, drops), "nft", "-f", "-")
}

// Ports is [FreePorts] for the host's own servers.
func (h *Host) Ports(t testing.TB, n int) []int {
	t.Helper()
	ports := FreePorts(t, n)
	for _, port := range ports {
		h.ports = append(h.ports, fmt.Sprint(port))
	}
	return ports
}

// Start is [Start] on the host.
func (h *Host) Start(t testing.TB, name string, env []string, args ...string) *Process {
	t.Helper()
	return start(t, h, name, env, args...)
}
