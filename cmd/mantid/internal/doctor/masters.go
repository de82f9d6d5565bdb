package doctor

import (
	"slices"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/discovery"
)

func (f Facts) checkMasters() Finding {
	peers := f.Masters.Value
	down := joinDescriptions(peers, func(p api.PeerHealth) string {
		return formatIf(p.Problem != "", "%s does not answer: %s", p.NodeID, p.Problem)
	})
	leader := slices.IndexFunc(peers, func(p api.PeerHealth) bool { return p.Leader })
	voters := len(slices.DeleteFunc(slices.Clone(peers), func(p api.PeerHealth) bool { return !p.Voter }))
	switch {
	case f.Masters.Err != nil:
		return fail("%v", f.Masters.Err).withRemedy("Start the masters with `mantid server`, or name them in MANTID_ADDR.")
	case len(peers) == 0:
		return fail("the master has joined no installation").
			withRemedy("Its log says what it waits for; usually more masters, or --bootstrap-expect.")
	case leader < 0:
		return fail("there is no leader%s", formatIf(down != "", "; %s", down)).
			withRemedy("Start a majority of the masters. If their disks are lost, follow docs/recovery.md.")
	case down != "":
		return warn("%s", down).withRemedy("Start it, or take it out with `mantid operator peers remove NODE`.")
	case voters%2 == 0:
		return warn("%d voters survive no more failures than %d", voters, voters-1).withRemedy("Add a master, or remove one.")
	}
	return ok("%s leads, and %d of %[2]d answer", peers[leader].NodeID, len(peers))
}

func (f Facts) listResponsiveMasters() []api.PeerHealth {
	return slices.DeleteFunc(slices.Clone(f.Masters.Value), func(p api.PeerHealth) bool { return p.Problem != "" })
}

func (f Facts) checkMasterConsistency() Finding {
	peers := f.listResponsiveMasters()
	if len(peers) == 0 {
		return skipWithout("a master")
	}
	first := peers[0]
	if mismatches := joinDescriptions(peers, func(p api.PeerHealth) string {
		settings := p.Settings
		if settings.Platform == "" || first.Settings.Platform == "" { // an older master
			settings.Platform = first.Settings.Platform
		}
		return formatIf(settings != first.Settings, "%s has %+v", p.NodeID, p.Settings)
	}); mismatches != "" {
		return fail("%s has %+v, but %s", first.NodeID, first.Settings, mismatches).
			withRemedy("Give all the same platform, --installation, --driver, --mhz-per-core, --artifact-url " +
				"and --insecure-java, or jobs will depend on who leads.")
	}
	if mismatches := joinDescriptions(peers, func(p api.PeerHealth) string {
		return formatIf(p.Binary != first.Binary, "%s runs %.12s", p.NodeID, p.Binary)
	}); mismatches != "" {
		return warn("%s runs the binary %.12s, but %s", first.NodeID, first.Binary, mismatches).
			withRemedy("Finish the upgrade: an older master exits at a log entry that it does not understand.")
	}
	return ok("one binary, and the same settings")
}

func (f Facts) checkUnknownJobs() Finding {
	switch {
	case !f.UnknownJobs.IsFetched:
		return skipWithout("a leader on Nomad")
	case f.UnknownJobs.Err != nil:
		return fail("%v", f.UnknownJobs.Err).withRemedy("Check NOMAD_ADDR and NOMAD_TOKEN in the masters' own environment.")
	case len(f.UnknownJobs.Value) > 0:
		return warn("Nomad runs jobs that the masters do not know: %s",
			joinDescriptions(f.UnknownJobs.Value, func(j api.UnknownJob) string { return j.JobID })).
			withRemedy("If the masters have lost their data, run `mantid operator snapshot restore` before anything else. " +
				"Otherwise submit successors, and then run `mantid operator unknown stop JOB`.")
	}
	return ok("the leader reaches Nomad, and knows every job")
}

func (f Facts) checkConsul() Finding { return checkReachable(f.Consul, "Consul", "CONSUL_HTTP_ADDR") }

func checkReachable(ping Fact[struct{}], system, variable string) Finding {
	if !ping.IsFetched {
		return skipWithout("`mantid server`")
	} else if ping.Err != nil {
		return fail("%v", ping.Err).withRemedy("Start the %s agent and its servers, or set %s.", system, variable)
	}
	return ok("it has a leader")
}

func (f Facts) checkConsulPermissions() Finding {
	return checkPermissions(f.ConsulDenied, "Consul", "CONSUL_HTTP_TOKEN")
}

func checkPermissions(denied Fact[[]string], system, variable string) Finding {
	switch {
	case !denied.IsFetched:
		return skipWithout(system)
	case denied.Err != nil:
		return fail("%v", denied.Err).withRemedy("See %s's log, and check %s.", system, variable)
	case len(denied.Value) > 0:
		return fail("the token lacks %s", strings.Join(denied.Value, ", ")).
			withRemedy("Add that to the policy of the token in %s, which the masters need too.", variable)
	}
	return ok("the token may do what a master does")
}

func (f Facts) checkMastersInConsul() Finding {
	if !f.ConsulMasters.IsFetched || len(f.listResponsiveMasters()) == 0 {
		return skipWithout("Consul and a master")
	} else if f.ConsulMasters.Err != nil {
		return fail("%v", f.ConsulMasters.Err).withRemedy("See Consul's log, and check CONSUL_HTTP_TOKEN.")
	}
	missing := joinDescriptions(f.listResponsiveMasters(), func(p api.PeerHealth) string {
		return formatIf(!slices.Contains(f.ConsulMasters.Value, p.HTTPAddr), "%s", p.NodeID)
	})
	if missing != "" {
		return fail("a new master would not find these, which Consul does not list: %s", missing).
			withRemedy("Check CONSUL_HTTP_ADDR and CONSUL_HTTP_TOKEN in their environment; their logs have the cause.")
	}
	stale := joinDescriptions(f.ConsulMasters.Value, func(addr string) string {
		return formatIf(!slices.ContainsFunc(f.Masters.Value, func(p api.PeerHealth) bool { return p.HTTPAddr == addr }),
			"%s", addr)
	})
	if stale != "" {
		return warn("Consul lists addresses that are no member's, and a new master will wait for them: %s", stale).
			withRemedy("Stop any master there, or run `consul services deregister -id=%s-%s-NODE` on its machine.",
				discovery.MasterService, f.Settings.Installation)
	}
	return ok("Consul lists every master")
}
