package doctor

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/nomad"
)

// nomadDefaultMBits is what Nomad offers when it cannot detect a link's speed.
const nomadDefaultMBits = 1000

// isOlderVersion compares versions such as "1.11.3+ent". A version that cannot be parsed counts as older.
func isOlderVersion(version string, major, minor int) bool {
	var actual [2]int
	_, _ = fmt.Sscanf(version, "%d.%d", &actual[0], &actual[1]) // a part that is not parsed stays 0
	return slices.Compare(actual[:], []int{major, minor}) < 0
}

func (f Facts) checkNomad() Finding { return checkReachable(f.Nomad, "Nomad", "NOMAD_ADDR") }

func (f Facts) checkNomadPermissions() Finding {
	return checkPermissions(f.NomadDenied, "Nomad", "NOMAD_TOKEN")
}

func (f Facts) checkNodes() Finding {
	switch {
	case !f.Nodes.IsFetched:
		return skipWithout("Nomad")
	case f.Nodes.Err != nil:
		return fail("%v",
			f.Nodes.Err).withRemedy(`Run doctor with a token that has node { policy = "read" }; the masters do not need it.`)
	case len(f.Nodes.Value) == 0:
		return fail("no node is ready and eligible").
			withRemedy("Start a Nomad client, or run `nomad node eligibility -enable`.")
	}
	return ok("%d ready and eligible", len(f.Nodes.Value))
}

// checkEachNode returns okFinding if describeProblem is empty for every node. Otherwise it fails, or only warns if
// isAvoided says that Nomad places no workers on such nodes, and there are other nodes.
func (f Facts) checkEachNode(
	okFinding Finding, isAvoided bool, remedy string, describeProblem func(nomad.Node) string,
) Finding {
	nodes := f.Nodes.Value
	problems := joinDescriptions(nodes, func(n nomad.Node) string {
		return formatIf(describeProblem(n) != "", "%s: %s", n.Name, describeProblem(n))
	})
	switch {
	case len(nodes) == 0:
		return skipWithout("a node")
	case problems == "":
		return okFinding
	case isAvoided && slices.ContainsFunc(nodes, func(n nomad.Node) bool { return describeProblem(n) == "" }):
		return warn("%s", problems).withRemedy("%s", remedy)
	}
	return fail("%s", problems).withRemedy("%s", remedy)
}

func (f Facts) checkNodeConsul() Finding {
	clients := map[string]int{}
	for _, n := range f.Nodes.Value {
		clients[n.ConsulAgent]++
	}
	const remedy = "Give each Nomad client a Consul agent of its own, of version 1.7 or later, in consul { address }."
	shared := f.checkEachNode(Finding{}, false, remedy, func(n nomad.Node) string {
		return formatIf(n.ConsulAgent != "" && clients[n.ConsulAgent] > 1,
			"shares the Consul agent %s, so workers' services get deleted", n.ConsulAgent)
	})
	if shared.Status == Fail {
		return shared
	}
	return f.checkEachNode(ok("each node has its own agent, of 1.7 or later"), true, remedy, func(n nomad.Node) string {
		if n.ConsulVersion == "" {
			return "has found no Consul"
		}
		return formatIf(isOlderVersion(n.ConsulVersion, 1, 7), "has Consul %s", n.ConsulVersion)
	})
}

func (f Facts) checkDriver() Finding {
	remedy := "Run the Nomad client as root on Linux with cgroups, and allow exec; or give the masters --driver raw_exec."
	if f.Settings.Driver == "raw_exec" {
		remedy = `Add plugin "raw_exec" { config { enabled = true } } to the Nomad client; or give the masters --driver exec.`
	}
	return f.checkEachNode(ok("%s is healthy on every node", f.Settings.Driver), true, remedy, func(n nomad.Node) string {
		return formatIf(n.DriverProblem != "", "%s: %s", f.Settings.Driver, n.DriverProblem)
	})
}

func (f Facts) checkPlatform() Finding {
	const remedy = "Workers run only on nodes of the masters' platform. Add such nodes, or move the masters."
	platform := f.Settings.Platform
	return f.checkEachNode(ok("every node is %s", platform), true, remedy, func(n nomad.Node) string {
		return formatIf(n.Platform != platform, "is %s, and the masters are %s", n.Platform, platform)
	})
}

func (f Facts) checkConsulDatacenter() Finding {
	const remedy = "Discovery queries only the masters' Consul datacenter. A job that names no datacenters avoids " +
		"these nodes; do not name theirs in a job that applications find through Consul."
	datacenter := f.ConsulDatacenter
	if !datacenter.IsFetched {
		return skipWithout("Consul")
	} else if datacenter.Err != nil {
		return fail("%v", datacenter.Err).withRemedy("See Consul's log.")
	}
	return f.checkEachNode(ok("every node is in %s", datacenter.Value), true, remedy, func(n nomad.Node) string {
		differs := n.ConsulDatacenter != "" && n.ConsulDatacenter != datacenter.Value
		return formatIf(differs, "is in the Consul datacenter %s, not %s", n.ConsulDatacenter, datacenter.Value)
	})
}

func (f Facts) checkNetworkDevices() Finding {
	const remedy = "Nomad can place twice the bandwidth there, and two ExclusiveHost workers. " +
		"Limit the workers on such nodes through cpuCores and memoryMB, or with UniqueHost."
	finding := f.checkEachNode(ok("every node offers one"), true, remedy, func(n nomad.Node) string {
		devices := strings.Join(n.NetworkDevices, " and ")
		return formatIf(len(n.NetworkDevices) > 1, "offers the bandwidth of %s separately", devices)
	})
	if finding.Status == Fail {
		finding.Status = Warn // workers still run
	}
	return finding
}

func (f Facts) checkNetwork() Finding {
	if f.Settings.Secured {
		return ok("workers have TLS, and may get any address")
	}
	return f.checkEachNode(ok("workers get loopback addresses"), false,
		`Give the masters a --security-dir, or set client { network_interface = "lo" } in Nomad.`, func(n nomad.Node) string {
			ip, err := netip.ParseAddr(n.IP)
			return formatIf(err != nil || !ip.IsLoopback(), "gives workers the address %q, and they listen on loopback only",
				n.IP)
		})
}

func (f Facts) checkBandwidth() Finding {
	plan := f.Overbooking.Value
	guessed := joinDescriptions(f.Nodes.Value, func(n nomad.Node) string {
		return formatIf(n.MBits == nomadDefaultMBits, "%s", n.Name)
	})
	switch {
	case !f.Overbooking.IsFetched:
		return skipWithout("a node, and Nomad's permissions")
	case f.Overbooking.Err != nil:
		return fail("%v", f.Overbooking.Err).
			withRemedy("Nomad refuses the shape of Mantid's jobs; use a version named in docs/operating.md.")
	case plan.Placed:
		return fail("Nomad would place workers that need more bandwidth than its nodes have, so networkMbps does not count").
			withRemedy("Use a version of Nomad named in docs/operating.md, or keep nodes from filling through " +
				"cpuCores and memoryMB.")
	case !slices.ContainsFunc(plan.Exhausted, func(dimension string) bool {
		return strings.Contains(dimension, "bandwidth")
	}):
		return warn("cannot tell whether it counts, since Nomad would refuse the workers for another reason%s",
			formatIf(len(plan.Exhausted) > 0, ": %s", strings.Join(plan.Exhausted, ", "))).
			withRemedy("Fix the other checks, or make room, and run doctor again.")
	case guessed != "":
		return warn("it counts, but these nodes offer %d Mbit/s, which is Nomad's guess and holds 7 default workers: %s",
			nomadDefaultMBits, guessed).
			withRemedy("Set client { network_speed } in Nomad, unless that is their real speed.")
	}
	return ok("Nomad refuses workers beyond a node's bandwidth")
}

func (f Facts) checkArtifactURL() Finding {
	const remedy = "Give every master --artifact-url with a name for them all, such as a balancer's."
	url, peers := f.Settings.ArtifactURL, f.Masters.Value
	outdatedNodes := joinDescriptions(f.Nodes.Value, func(n nomad.Node) string {
		return formatIf(isOlderVersion(n.Version, 1, 11), "%s has %s", n.Name, n.Version)
	})
	namedPeerIndex := slices.IndexFunc(peers, func(p api.PeerHealth) bool {
		return strings.HasSuffix(url, "://"+p.HTTPAddr)
	})
	switch {
	case len(f.Nodes.Value) == 0:
		return skipWithout("a node")
	case outdatedNodes != "":
		return fail("workers learn where their binary and their masters are through the secret block of Nomad 1.11, but %s",
			outdatedNodes).withRemedy("Upgrade Nomad.")
	case len(peers) > 1 && url == "":
		return warn("there are %d masters and no --artifact-url, so a worker that is placed as the leader dies starts "+
			"late, and none starts without a leader", len(peers)).withRemedy(remedy)
	case len(peers) > 1 && namedPeerIndex >= 0:
		return warn("--artifact-url names only %s, so no worker starts while that is down", peers[namedPeerIndex].NodeID).
			withRemedy(remedy)
	case url == "":
		return ok("workers fetch their binary from the leader")
	}
	return ok("workers fetch their binary from %s", url)
}

func (f Facts) checkTrialWorkers() Finding {
	outcomes := f.Trial.Value
	failures := joinDescriptions(slices.Sorted(maps.Keys(outcomes)), func(node string) string {
		return formatIf(outcomes[node] != "", "%s: %s", node, outcomes[node])
	})
	switch {
	case !f.Trial.IsFetched:
		return skipWithout("a master, a node, Nomad's permissions, and --trial")
	case f.Trial.Err != nil:
		return fail("%v", f.Trial.Err).withRemedy("See Nomad's log.")
	case len(outcomes) == 0:
		return fail("Nomad placed a trial worker on no node").withRemedy("Fix the other checks, or make room for 64 MB.")
	case failures != "":
		return fail("a trial worker failed on %s", failures).
			withRemedy("From each node, the artifact URL and the masters' addresses must answer. " +
				"A client's chroot_env must include the CA roots and resolver files; see docs/operating.md.")
	}
	return ok("on %d of %d nodes, a trial worker fetched its binary, listened, reached a master, "+
		"and found CA roots and a resolver", len(outcomes), len(f.Nodes.Value))
}
