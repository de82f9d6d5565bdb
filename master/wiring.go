package master

import (
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth/expiry"
	"github.com/mantid-io/mantid/master/admission"
	"github.com/mantid-io/mantid/master/artifacts"
	"github.com/mantid-io/mantid/master/audit"
	"github.com/mantid-io/mantid/master/httpapi"
	"github.com/mantid-io/mantid/master/internal/loop"
	"github.com/mantid-io/mantid/master/internal/peerapi"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/master/leader"
	"github.com/mantid-io/mantid/master/membership"
	"github.com/mantid-io/mantid/master/security"
)

// components holds the parts of a running master.
type components struct {
	api        *httpapi.Server
	membership *membership.Manager
	// loops run until the context that they are given ends.
	loops []func(context.Context)
}

// newComponents builds the parts of a master. self is a client of the master's own API.
func newComponents(cfg *Config, self *api.Client, peers *peerapi.Client) components {
	metrics := newMetricsRegistry(cfg)
	runner := loop.NewRunner(cfg.Log, metrics)
	securityConfig := cfg.buildSecurityConfig()
	manager := newMembershipManager(cfg, peers)
	writer := replica.NewWriter(cfg.Store, manager.GetPeerHealth, cfg.Log)
	tokens := security.NewTokenCache(securityConfig, peers)
	sealer := security.NewSealer(securityConfig, writer)
	issuer := security.NewIssuer(securityConfig)
	replicator := artifacts.NewReplicator(cfg.Artifacts, cfg.Store, peers, cfg.Log)
	pruner := artifacts.Pruner{
		Local: cfg.Artifacts, Raft: cfg.Store, Observe: cfg.Scheduler.Observe, Retention: cfg.Retention, Log: cfg.Log,
	}
	caches := new(leader.Caches)
	controller := admission.NewController(admission.Config{
		Store: cfg.Store, Writer: writer, Sealer: sealer, Artifacts: replicator, Binary: cfg.Artifacts.Builtin(),
		Plugins: cfg.Plugins, CheckBuiltin: cfg.CheckBuiltin, GetHighestJobNumber: caches.Observed.GetHighestJobNumber,
		Log: cfg.Log,
	})
	leaderLoops := leader.New(leader.Config{
		Store: cfg.Store, Writer: writer, Scheduler: cfg.Scheduler, Registry: cfg.Registry, Admission: controller,
		SealStoredSecrets: sealer.SealStoredSecrets,
		GetLaunchVersion:  func() string { return fmt.Sprint(cfg.ListAddresses(), issuer.GetCertificateVersion()) },
		Plugins:           cfg.Plugins, Caches: caches, Retention: cfg.Retention, HeartbeatTimeout: cfg.HeartbeatTimeout,
		Loops: runner, Metrics: metrics, Log: cfg.Log,
	})
	server := httpapi.NewServer(httpapi.Config{
		Store: cfg.Store, Writer: writer, Scheduler: cfg.Scheduler, Caches: caches, Admission: controller,
		Membership: manager, Artifacts: replicator, GrantArtifact: cfg.GrantArtifact,
		Tokens: tokens, Sealer: sealer, Issuer: issuer, Audit: newAuditRecorder(cfg, runner),
		Auth: cfg.Auth, Self: self, Peers: peers, Console: cfg.Console,
		HeartbeatTimeout: cfg.HeartbeatTimeout, Metrics: metrics, Log: cfg.Log,
	})

	loops := []func(context.Context){
		leaderLoops.Run, tokens.Run, pruner.Run,
		func(ctx context.Context) { replicator.Run(ctx, runner) },
	}
	if cfg.Registry != nil {
		loops = append(loops, func(ctx context.Context) { cfg.Registry.Announce(ctx, cfg.Store.Self()) })
	}
	if cfg.Connections != nil {
		registerConnectionMetrics(metrics, cfg.Connections)
		loops = append(loops, func(ctx context.Context) { logDroppedConnections(ctx, cfg.Connections, cfg.Log) })
	}
	return components{api: server, membership: manager, loops: loops}
}

func newMetricsRegistry(cfg *Config) *prometheus.Registry {
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(
		replica.NewCollector(cfg.Store),
		expiry.Collector(cfg.Auth),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return metrics
}

func newMembershipManager(cfg *Config, peers *peerapi.Client) *membership.Manager {
	membershipConfig := membership.Config{
		Store: cfg.Store, Peers: peers, Join: cfg.Join, BootstrapExpect: cfg.BootstrapExpect,
		Binary: cfg.Artifacts.Builtin(), Settings: cfg.Settings, GrantArtifact: cfg.GrantArtifact, Log: cfg.Log,
	}
	if cfg.Registry != nil {
		membershipConfig.ListMasters = cfg.Registry.Masters
	}
	return membership.NewManager(membershipConfig)
}

func newAuditRecorder(cfg *Config, runner *loop.Runner) *audit.Recorder {
	return audit.NewRecorder(audit.RecorderConfig{
		Log:    cfg.Audit,
		NodeID: cfg.Store.Self().NodeID,
		OnFailure: func(entry api.AuditEntry, err error) {
			runner.CountFailure("write the audit log")
			cfg.Log.Error("cannot write the audit log",
				"error", err, "who", entry.Who, "action", entry.Action, "query", entry.Query)
		},
	})
}
