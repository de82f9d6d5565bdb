// Package doctor detects misconfigurations that would make an installation fail silently.
//
// [CollectFacts] gathers [Facts], and [RunChecks], which does no I/O, turns them into findings.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/consul"
	"github.com/mantid-io/mantid/nomad"
)

const (
	callTimeout = 10 * time.Second
	// trialTimeout leaves time for Nomad to copy its default chroot.
	trialTimeout = 45 * time.Second
)

// Config is the input of [CollectFacts]. The NOMAD_* and CONSUL_* environment variables locate Nomad and Consul.
type Config struct {
	Masters *api.Client
	// Settings are used if no master reports its own.
	Settings api.Settings
	// TrialArgs are the arguments that make mantid run a worker's startup checks and exit. With TLS, "secured" is
	// appended. Nil starts no trial.
	TrialArgs []string
	// TrialHost, unless empty, is a host name that each trial worker resolves.
	TrialHost string
}

// Fact is the result of one remote call. The zero value means that the call was skipped after an earlier failure.
type Fact[T any] struct {
	IsFetched bool
	Value     T
	Err       error
}

// HasValue reports whether the call was made and succeeded.
func (a Fact[T]) HasValue() bool { return a.IsFetched && a.Err == nil }

// Overbooking is Nomad's plan for workers that need more bandwidth than it has.
type Overbooking struct {
	Placed    bool
	Exhausted []string
}

// Facts are the input of the checks.
type Facts struct {
	// Settings.Platform is this binary's, unless a master reports its own.
	Settings api.Settings

	Masters     Fact[[]api.PeerHealth]
	UnknownJobs Fact[[]api.UnknownJob]
	// Jobs lists the live jobs.
	Jobs Fact[[]api.CompactJob]

	Consul       Fact[struct{}]
	ConsulDenied Fact[[]string]
	// ConsulDatacenter is the one that discovery queries.
	ConsulDatacenter Fact[string]
	// ConsulMasters are the addresses of the masters in Consul.
	ConsulMasters Fact[[]string]

	Nomad       Fact[struct{}]
	NomadDenied Fact[[]string]
	Nodes       Fact[[]nomad.Node]
	Overbooking Fact[Overbooking]
	// Trial maps each node to the reason why a worker cannot start there, or to "".
	Trial Fact[map[string]string]
}

func fetchFact[T any](ctx context.Context, timeout time.Duration, call func(context.Context) (T, error)) Fact[T] {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	value, err := call(ctx)
	return Fact[T]{true, value, err}
}

func ping(ctx context.Context, call func(context.Context) error) Fact[struct{}] {
	return fetchFact(ctx, callTimeout, func(ctx context.Context) (struct{}, error) { return struct{}{}, call(ctx) })
}

// CollectFacts queries the masters, Consul and Nomad. It fails only for invalid settings or a canceled ctx.
func CollectFacts(ctx context.Context, cfg Config) (Facts, error) {
	if strings.ContainsAny(cfg.TrialHost, "$/: ") { // Nomad would expand ${...}
		return Facts{}, fmt.Errorf("--resolve is %q; give a host name, with no scheme or port", cfg.TrialHost)
	}
	f := Facts{Settings: cfg.Settings, Masters: fetchFact(ctx, callTimeout, cfg.Masters.Peers)}
	var referenceMaster api.PeerHealth // the leader, or else any master that answers
	for _, p := range f.Masters.Value {
		if p.Problem == "" && !referenceMaster.Leader {
			referenceMaster, f.Settings = p, p.Settings
		}
	}
	if referenceMaster.Leader {
		f.Jobs = fetchFact(ctx, callTimeout, func(ctx context.Context) ([]api.CompactJob, error) {
			return cfg.Masters.CompactJobs(ctx, api.JobFilter{})
		})
	}
	if referenceMaster.NodeID != "" && f.Settings.Driver == "" {
		return f, nil // `mantid dev` needs neither Nomad nor Consul
	}
	nomadConfig := nomad.Config{
		Installation: f.Settings.Installation, Driver: f.Settings.Driver, MHzPerCore: f.Settings.MHzPerCore,
		ArtifactURL: f.Settings.ArtifactURL,
	}
	nomadConfig.Platform = f.Settings.Platform
	if referenceMaster.NodeID != "" {
		nomadConfig.SelfURL = "http://" + referenceMaster.HTTPAddr
		nomadConfig.Masters = func() []string { return []string{referenceMaster.HTTPAddr} }
	}
	nomadConfig.Secured = f.Settings.Secured
	if nomadConfig.Secured {
		nomadConfig.SelfURL = "https://" + referenceMaster.HTTPAddr
		nomadConfig.Grant = func(string) string { return referenceMaster.BinaryGrant }
		if cfg.TrialArgs != nil {
			cfg.TrialArgs = append(slices.Clip(cfg.TrialArgs), "secured")
		}
	}
	scheduler, err := nomad.New(nomadConfig)
	if err != nil {
		return f, err
	}
	defer scheduler.Close()
	f.Settings = scheduler.Settings()
	registry, err := consul.New(consul.Config{Installation: f.Settings.Installation})
	if err != nil {
		return f, err
	}
	f.Consul = ping(ctx, registry.Ping)
	if f.Consul.HasValue() {
		f.ConsulDenied = fetchFact(ctx, callTimeout, registry.Denied)
		f.ConsulDatacenter = fetchFact(ctx, callTimeout, registry.Datacenter)
		f.ConsulMasters = fetchFact(ctx, callTimeout, registry.Masters)
	}
	if referenceMaster.Leader {
		f.UnknownJobs = fetchFact(ctx, callTimeout, cfg.Masters.UnknownJobs)
	}
	f.Nomad = ping(ctx, scheduler.Inspector().Ping)
	if f.Nomad.HasValue() {
		f.collectNomadFacts(ctx, scheduler.Inspector(), referenceMaster.Binary, cfg)
	}
	return f, ctx.Err()
}

func (f *Facts) collectNomadFacts(ctx context.Context, inspector nomad.Inspector, binary string, cfg Config) {
	f.NomadDenied = fetchFact(ctx, callTimeout, inspector.ListDeniedCapabilities)
	f.Nodes = fetchFact(ctx, callTimeout, inspector.ListNodes)
	nodes := f.Nodes.Value
	if len(nodes) == 0 || len(f.NomadDenied.Value) > 0 {
		return
	}
	f.Overbooking = fetchFact(ctx, callTimeout, func(ctx context.Context) (o Overbooking, err error) {
		// Each worker fits the fastest node, and no two fit any node, so Nomad refuses one only if it sums bandwidth.
		fastest := slices.MaxFunc(nodes, func(a, b nomad.Node) int { return cmp.Compare(a.MBits, b.MBits) })
		o.Exhausted, o.Placed, err = inspector.PlanOverbooking(ctx, len(nodes)+1, fastest.MBits/2+1)
		return o, err
	})
	if binary != "" && cfg.TrialArgs != nil {
		f.Trial = fetchFact(ctx, trialTimeout, func(ctx context.Context) (map[string]string, error) {
			return inspector.RunTrial(ctx, binary, cfg.TrialHost, cfg.TrialArgs...)
		})
	}
}
