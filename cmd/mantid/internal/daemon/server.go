// Package daemon puts the long-running processes together: a master on Nomad
// and Consul, the all-in-one development master, and a worker.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/cmd/mantid/internal/builtin"
	"github.com/mantid-io/mantid/consul"
	"github.com/mantid-io/mantid/internal/discovery"
	"github.com/mantid-io/mantid/master"
	"github.com/mantid-io/mantid/master/artifacts"
	"github.com/mantid-io/mantid/master/audit"
	"github.com/mantid-io/mantid/master/console"
	"github.com/mantid-io/mantid/nomad"
	"github.com/mantid-io/mantid/plugins/host"
	"github.com/mantid-io/mantid/raftstore"
)

var nodeID = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)

// ServerConfig holds the settings of `mantid server`.
type ServerConfig struct {
	NodeID   string
	DataDir  string
	HTTPAddr string
	RaftAddr string
	Tuning
	Join            []string
	BootstrapExpect int
	SnapshotEntries uint64
	// Nomad's Installation applies to Consul too. Its SelfURL is filled in.
	Nomad nomad.Config
	// NomadUI and ConsulUI are where browsers find those systems' pages, unless that is at their APIs' addresses.
	NomadUI, ConsulUI string
	Log               *slog.Logger
}

// FlagError is an error in the value of one of the flags of `mantid server`.
type FlagError struct {
	Flag string // without its dashes
	Err  error
}

func (e *FlagError) Error() string { return fmt.Sprintf("--%s: %v", e.Flag, e.Err) }
func (e *FlagError) Unwrap() error { return e.Err }

// wrapFlagError returns err as a [FlagError], or nil if err is nil.
func wrapFlagError(flag string, err error) error {
	if err == nil {
		return nil
	}
	return &FlagError{flag, err}
}

func (c ServerConfig) validate() error {
	switch {
	case !nodeID.MatchString(c.NodeID):
		return wrapFlagError("node-id",
			fmt.Errorf("is %q; name this master with 1 to 64 letters, digits, dots, hyphens and underscores", c.NodeID))
	case c.DataDir == "":
		return errors.New("--data-dir is required; to try Mantid without one, use `mantid dev`")
	case c.Retention != 0 && c.Retention < time.Second:
		return wrapFlagError("retention", fmt.Errorf("is %v; give at least 1s", c.Retention))
	case c.HeartbeatTimeout != 0 && c.HeartbeatTimeout < time.Second:
		return wrapFlagError("heartbeat-timeout", fmt.Errorf("is %v; give at least 1s", c.HeartbeatTimeout))
	case c.BootstrapExpect < 0:
		return wrapFlagError("bootstrap-expect",
			fmt.Errorf("is %d; give the number of masters, usually 1 or 3", c.BootstrapExpect))
	}
	if _, _, err := net.SplitHostPort(c.RaftAddr); err != nil {
		return wrapFlagError("raft", fmt.Errorf("is %q; give it as HOST:PORT", c.RaftAddr))
	}
	for flag, addr := range map[string]string{"http": c.HTTPAddr, "raft": c.RaftAddr} {
		if host, _, err := net.SplitHostPort(addr); err == nil && c.SecurityDir != "" &&
			(host == "" || net.ParseIP(host).IsUnspecified()) {
			return wrapFlagError(flag,
				fmt.Errorf("is %q, which masters and workers would be told to call; give this machine's own address", addr))
		}
	}
	for flag, base := range map[string]string{"nomad-ui": c.NomadUI, "consul-ui": c.ConsulUI} {
		if base != "" && !strings.HasPrefix(base, "http://") && !strings.HasPrefix(base, "https://") {
			return wrapFlagError(flag, fmt.Errorf("is %q; give a URL such as https://HOST:PORT", base))
		}
	}
	// Each setting is tried alone, to learn which is at fault.
	try := func(cfg nomad.Config) error {
		_, err := nomad.New(cfg) // it makes no connection
		return err
	}
	return cmp.Or(
		try(nomad.Config{}),
		wrapFlagError("driver", try(nomad.Config{Driver: c.Nomad.Driver})),
		wrapFlagError("mhz-per-core", try(nomad.Config{MHzPerCore: c.Nomad.MHzPerCore})),
		wrapFlagError("artifact-url", try(nomad.Config{ArtifactURL: c.Nomad.ArtifactURL})),
		wrapFlagError("installation", try(nomad.Config{Installation: c.Nomad.Installation})),
	)
}

// Server runs a master on Nomad and Consul until ctx ends, or the master is removed.
func Server(ctx context.Context, cfg ServerConfig) error {
	if err := cfg.validate(); err != nil {
		return err
	}
	var join []string
	for _, addr := range cfg.Join {
		base, err := api.BaseURL(addr)
		if err != nil {
			return wrapFlagError("join", err)
		}
		_, hostPort, _ := strings.Cut(base, "://")
		join = append(join, hostPort)
	}
	m := master.Config{CheckBuiltin: builtin.Check, Join: join, BootstrapExpect: cfg.BootstrapExpect, Log: cfg.Log}
	if err := cfg.apply(&m); err != nil {
		return err
	}
	if m.Java != nil {
		defer m.Java.Close()
	}
	l, err := listen(m.Auth, cfg.HTTPAddr)
	if err != nil {
		return wrapFlagError("http", err)
	}
	defer l.Close()
	cfg.Nomad.SelfURL, cfg.Nomad.Secured, cfg.Nomad.Credential = m.Auth.URL(l.Addr().String()), m.Auth.Secure(),
		m.IssueCredential
	cfg.Nomad.Masters = m.ListAddresses
	cfg.Nomad.Grant = m.GrantArtifact
	cfg.Nomad.Installation = cmp.Or(cfg.Nomad.Installation, discovery.DefaultInstallation)
	registry, err := consul.New(consul.Config{Installation: cfg.Nomad.Installation, Secured: m.Auth.Secure(),
		Log: cfg.Log})
	if err != nil {
		return err
	}
	cfg.Nomad.ConsulDatacenter = registry.GetWorkerDatacenter
	scheduler, err := nomad.New(cfg.Nomad)
	if err != nil {
		return err
	}
	defer scheduler.Close()
	m.Scheduler, m.Registry, m.Settings, m.Audit = scheduler, registry, scheduler.Settings(),
		audit.Open(filepath.Join(cfg.DataDir, "audit"))
	defer m.Audit.Close()
	m.Settings.Java = m.Java != nil
	m.Console = console.New(console.Links{
		Allocation: func(id string) string { return scheduler.AllocationPage(strings.TrimSuffix(cfg.NomadUI, "/"), id) },
		Service: func(ctx context.Context, name string) string {
			return registry.ServicePage(ctx, strings.TrimSuffix(cfg.ConsulUI, "/"), name)
		},
	})
	if m.Plugins, err = host.New(cfg.PluginDir, cfg.Log); err != nil {
		return wrapFlagError("plugin-dir", err)
	}
	defer m.Plugins.Close()
	replica := raftstore.Config{NodeID: cfg.NodeID, RaftAddr: cfg.RaftAddr, Dir: cfg.DataDir,
		SnapshotEntries: cfg.SnapshotEntries}
	files := artifacts.Config{Dir: filepath.Join(cfg.DataDir, "artifacts"), StaticOnly: cfg.Nomad.Driver != "raw_exec"}
	if err := openState(&m, l, replica, files); err != nil {
		return err
	}
	scheduler.Fence(m.Store.Confirm)
	return errors.Join(master.Serve(ctx, l, m), m.Store.Close())
}
