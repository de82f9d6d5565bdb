package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/authority"
	"github.com/mantid-io/mantid/internal/connlimit"
	"github.com/mantid-io/mantid/master"
	"github.com/mantid-io/mantid/master/artifacts"
	"github.com/mantid-io/mantid/raftstore"
)

// Tuning holds the settings that `mantid dev` and `mantid server` share. [master.Config] explains the periods.
type Tuning struct {
	PluginDir                   string
	Retention, HeartbeatTimeout time.Duration
	// SecurityDir is from `mantid operator init`. Without it everything is on loopback, and open.
	SecurityDir string
	// JavaAddr, unless empty, is where Mantis's Java publisher is served with no TLS or token.
	JavaAddr string
	// MaxConnections caps the API's connections. 0 is [master.DefaultMaxConnections].
	MaxConnections int
}

// apply gives a master its periods, and the content of its security directory if it has one. The caller closes m.Java.
func (t Tuning) apply(m *master.Config) (err error) {
	m.Retention, m.HeartbeatTimeout = t.Retention, t.HeartbeatTimeout
	if t.MaxConnections < 0 {
		return wrapFlagError("max-connections", fmt.Errorf("is %d; give a positive number", t.MaxConnections))
	}
	m.Connections = connlimit.New(cmp.Or(t.MaxConnections, master.DefaultMaxConnections))
	m.Auth.WrapListener = m.Connections.Wrap
	if t.SecurityDir == "" && t.JavaAddr != "" {
		return wrapFlagError("insecure-java",
			errors.New("is for masters with a --security-dir; without one, Java publishers on this machine are served already"))
	} else if t.SecurityDir == "" {
		return nil
	}
	material, err := authority.Open(t.SecurityDir, m.Log)
	m.Material, m.Auth.Certificates = material, func() *auth.Certificates { return material().Certificates }
	if err != nil || t.JavaAddr == "" {
		return wrapFlagError("security-dir", err)
	}
	m.Log.Warn("anyone who reaches a Source Job's second port can read its queries and send it events", "flag",
		"--insecure-java")
	m.Java, err = auth.Config{Plain: true, WrapListener: m.Connections.Wrap}.Listen(t.JavaAddr)
	return wrapFlagError("insecure-java", err)
}

func listen(with auth.Config, addr string) (net.Listener, error) {
	l, err := with.Listen(addr)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is already in use, perhaps by another mantid; stop that program, or choose another "+
			"address with --http", addr)
	}
	return l, err
}

// openState gives cfg its replica, which locks the data directory, and then its
// artifacts. The caller closes cfg.Store.
func openState(cfg *master.Config, l net.Listener, replica raftstore.Config, files artifacts.Config) (err error) {
	if files.Binary, err = os.Executable(); err != nil {
		return err
	}
	replica.HTTPAddr, replica.Auth, replica.Log = l.Addr().String(), cfg.Auth, cfg.Log
	if cfg.Store, err = raftstore.Open(replica); err != nil {
		return err
	}
	if cfg.Artifacts, err = artifacts.Open(files); err != nil {
		return errors.Join(fmt.Errorf("keep this binary for workers: %w", err), cfg.Store.Close())
	}
	cfg.Log.Info("master started", "node", replica.NodeID, "http", replica.HTTPAddr, "raft", cfg.Store.Self().RaftAddr)
	return nil
}
