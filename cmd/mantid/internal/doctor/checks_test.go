package doctor

import (
	"errors"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/nomad"
)

func newFact[T any](value T) Fact[T] { return Fact[T]{IsFetched: true, Value: value} }

func newHealthyFacts() Facts {
	settings := api.Settings{Installation: "mantid", Driver: "exec", ArtifactURL: "http://localhost:80"}
	settings.Platform = "linux/amd64"
	f := Facts{
		Settings: settings, Masters: newFact[[]api.PeerHealth](nil), UnknownJobs: newFact[[]api.UnknownJob](nil),
		Consul: newFact(struct{}{}), ConsulDenied: newFact[[]string](nil), ConsulMasters: newFact[[]string](nil),
		Nomad: newFact(struct{}{}), NomadDenied: newFact[[]string](nil), Nodes: newFact[[]nomad.Node](nil),
		Overbooking: newFact(Overbooking{Exhausted: []string{"network: bandwidth exceeded"}}),
		Trial:       newFact(map[string]string{"n1": "", "n2": ""}),
	}
	f.Jobs = newFact([]api.CompactJob{{JobID: "A-1"}})
	for _, name := range []string{"m1", "m2", "m3"} {
		f.Masters.Value = append(f.Masters.Value, api.PeerHealth{
			NodeID: name, HTTPAddr: name + ":1", Voter: true, Leader: name == "m1", Binary: "b", Settings: settings,
		})
		f.ConsulMasters.Value = append(f.ConsulMasters.Value, name+":1")
	}
	for _, name := range []string{"n1", "n2"} {
		f.Nodes.Value = append(f.Nodes.Value, nomad.Node{
			Name: name, Version: "1.11.3+ent", Platform: settings.Platform,
			ConsulVersion: "1.20.0", ConsulAgent: name, ConsulDatacenter: "dc1",
			IP: "127.0.0.1", MBits: 10_000, NetworkDevices: []string{"lo"},
		})
	}
	f.ConsulDatacenter = newFact("dc1")
	return f
}

func TestRunChecks_EveryCheckCanFail(t *testing.T) {
	for _, finding := range RunChecks(newHealthyFacts()) {
		if finding.Status != OK {
			t.Errorf("with nothing wrong: %+v", finding)
		}
	}
	broken, failed := errors.New("broken"), map[string]bool{}
	for _, c := range []struct {
		check  string
		status Status
		detail string
		edit   func(*Facts)
	}{
		{"masters", Fail, "broken", func(f *Facts) { f.Masters.Err = broken }},
		{"masters", Fail, "joined no", func(f *Facts) { f.Masters.Value = nil }},
		{"masters", Fail, "no leader", func(f *Facts) { f.Masters.Value[0].Leader = false }},
		{"masters", Warn, "m3 does not answer", func(f *Facts) { f.Masters.Value[2].Problem = "refused" }},
		{"masters", Warn, "2 voters", func(f *Facts) { f.Masters.Value[2].Voter = false }},
		{"masters-alike", Fail, "raw_exec", func(f *Facts) { f.Masters.Value[1].Settings.Driver = "raw_exec" }},
		{"masters-alike", Warn, "m2 runs c", func(f *Facts) { f.Masters.Value[1].Binary = "c" }},
		{"unknown-jobs", Fail, "broken", func(f *Facts) { f.UnknownJobs.Err = broken }},
		{"unknown-jobs", Warn, "A-1", func(f *Facts) { f.UnknownJobs.Value = []api.UnknownJob{{JobID: "A-1"}} }},
		{"builtin-jobs", Fail, "broken", func(f *Facts) { f.Jobs.Err = broken }},
		{"builtin-jobs", Warn, "the leader: A-1", func(f *Facts) { f.Jobs.Value[0].MastersBinary = "c" }},
		{"consul", Fail, "broken", func(f *Facts) { f.Consul.Err = broken }},
		{"consul-permissions", Fail, "broken", func(f *Facts) { f.ConsulDenied.Err = broken }},
		{"masters-in-consul", Fail, ": m1", func(f *Facts) { f.ConsulMasters.Value = f.ConsulMasters.Value[1:] }},
		{
			"masters-in-consul", Warn, "old:1", func(f *Facts) {
				f.ConsulMasters.Value = append(f.ConsulMasters.Value, "old:1")
			},
		},
		{"nomad", Fail, "broken", func(f *Facts) { f.Nomad.Err = broken }},
		{"nomad-permissions", Fail, "lacks read-job", func(f *Facts) { f.NomadDenied.Value = []string{"read-job"} }},
		{"nodes", Fail, "no node", func(f *Facts) { f.Nodes.Value = nil }},
		{"node-consul", Warn, "n1: has Consul 1.6.9", func(f *Facts) { f.Nodes.Value[0].ConsulVersion = "1.6.9" }},
		{"node-consul", Fail, "no Consul", func(f *Facts) { f.Nodes.Value = []nomad.Node{{}} }},
		{"node-consul", Fail, "shares", func(f *Facts) { f.Nodes.Value[0].ConsulAgent = "n2" }},
		{"driver", Warn, "n1: exec: not root", func(f *Facts) { f.Nodes.Value[0].DriverProblem = "not root" }},
		{"driver", Fail, "not enabled", func(f *Facts) { f.Nodes.Value = []nomad.Node{{DriverProblem: "not enabled"}} }},
		{"platform", Warn, "n2: is linux/arm64", func(f *Facts) { f.Nodes.Value[1].Platform = "linux/arm64" }},
		{"platform", Fail, "are linux/arm64", func(f *Facts) { f.Settings.Platform = "linux/arm64" }},
		{"masters-alike", Fail, "arm64", func(f *Facts) { f.Masters.Value[1].Settings.Platform = "linux/arm64" }},
		{"masters-alike", OK, "same", func(f *Facts) { f.Masters.Value[0].Settings.Platform = "" }},
		{"masters-alike", OK, "same", func(f *Facts) { f.Masters.Value[1].Settings.Platform = "" }},
		{"consul-datacenter", Warn, "n2: is in", func(f *Facts) { f.Nodes.Value[1].ConsulDatacenter = "dc2" }},
		{"consul-datacenter", Fail, "not dc2", func(f *Facts) { f.ConsulDatacenter.Value = "dc2" }},
		{"network-devices", Warn, "ens5 and eth0", func(f *Facts) {
			f.Nodes.Value = []nomad.Node{{NetworkDevices: []string{"ens5", "eth0"}}}
		}},
		{"network", Fail, "192.0.2.1", func(f *Facts) { f.Nodes.Value[1].IP = "192.0.2.1" }},
		{"bandwidth", Fail, "does not count", func(f *Facts) { f.Overbooking.Value = Overbooking{Placed: true} }},
		{"bandwidth", Warn, "memory", func(f *Facts) { f.Overbooking.Value.Exhausted = []string{"memory"} }},
		{"bandwidth", Warn, "guess", func(f *Facts) { f.Nodes.Value[0].MBits = 1000 }},
		{"artifact-url", Fail, "n1 has 1.9.7", func(f *Facts) {
			f.Settings.ArtifactURL = ""
			f.Nodes.Value[0].Version = "1.9.7"
		}},
		{"artifact-url", OK, "localhost", func(*Facts) {}},
		{"artifact-url", Warn, "3 masters", func(f *Facts) { f.Settings.ArtifactURL = "" }},
		{"artifact-url", OK, "the leader", func(f *Facts) {
			f.Settings.ArtifactURL = ""
			f.Masters.Value = f.Masters.Value[:1]
		}},
		{"artifact-url", Warn, "only m2", func(f *Facts) { f.Settings.ArtifactURL = "http://m2:1" }},
		{"workers", Fail, "n2: refused", func(f *Facts) { f.Trial.Value["n2"] = "refused" }},
		{"workers", Fail, "no node", func(f *Facts) { f.Trial.Value = nil }},
		{"workers", Skipped, "needs", func(f *Facts) { f.Trial.IsFetched = false }},
	} {
		facts := newHealthyFacts()
		c.edit(&facts)
		for _, actual := range RunChecks(facts) {
			if actual.Check != c.check {
				continue
			}
			if actual.Status != c.status || !strings.Contains(actual.Detail, c.detail) ||
				(actual.Remedy != "") != (c.status == Warn || c.status == Fail) {
				t.Errorf("got %+v, expected %s with %q", actual, c.status, c.detail)
			}
			failed[c.check] = failed[c.check] || SummarizeFailures([]Finding{actual}) != nil
		}
	}
	for _, check := range checks {
		if !failed[check.name] && check.name != "network-devices" { // which only warns
			t.Errorf("no case fails %s", check.name)
		}
	}
}

func TestRunChecks_SeparatesJoinedErrors(t *testing.T) {
	facts := newHealthyFacts()
	facts.Trial.Value["n1"] = errors.Join(errors.New("no CA roots"), errors.New("no resolver")).Error()
	findings := RunChecks(facts)
	const expected = "a trial worker failed on n1: no CA roots; no resolver"
	if detail := findings[len(findings)-1].Detail; detail != expected {
		t.Errorf("the detail is %q, expected %q", detail, expected)
	}
}
