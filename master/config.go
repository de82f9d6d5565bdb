package master

import (
	"log/slog"
	"net"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/authority"
	"github.com/mantid-io/mantid/internal/connlimit"
	"github.com/mantid-io/mantid/master/artifacts"
	"github.com/mantid-io/mantid/master/audit"
	"github.com/mantid-io/mantid/master/httpapi"
	"github.com/mantid-io/mantid/master/membership"
	"github.com/mantid-io/mantid/master/security"
	"github.com/mantid-io/mantid/plugins/host"
	"github.com/mantid-io/mantid/raftstore"
)

// The defaults of a [Config].
const (
	DefaultRetention        = 7 * 24 * time.Hour
	DefaultHeartbeatTimeout = 30 * time.Second
)

// Config holds a master's settings and dependencies. The caller closes Store after [Serve].
type Config struct {
	Store     *raftstore.Store
	Artifacts *artifacts.Store
	Scheduler Scheduler
	Registry  Registry   // nil if there is none
	Plugins   *host.Host // nil if there are none
	// CheckBuiltin validates a built-in job, and returns notes for its status.
	CheckBuiltin func(artifact string, parameters []api.Pair, stageCount int) (notes []string, err error)
	// Settings are only reported, for `mantid doctor` to compare.
	Settings api.Settings
	// Join holds the HTTP addresses of other masters. If it is empty, Registry is asked.
	Join []string
	// BootstrapExpect is the number of masters without state that bootstrap an installation together. With 0, a master
	// bootstraps one only if Join is empty and no master that Registry lists could have state.
	BootstrapExpect int
	// Retention is how long ended jobs and unused artifacts are kept. 0 is [DefaultRetention].
	Retention time.Duration
	// HeartbeatTimeout is how long a worker may send no report before it is replaced. 0 is [DefaultHeartbeatTimeout].
	HeartbeatTimeout time.Duration
	// Material returns the content of the security directory that Auth's certificates are from. It is nil if there is
	// no such directory.
	Material func() *authority.Material
	Auth     auth.Config
	// Java, unless nil, is where Mantis's Java publisher finds workers with no TLS or token. It also opens those
	// workers' plain ports. The caller closes it.
	Java net.Listener
	// Connections, unless nil, is what limits the listeners. The master only reports its counts.
	Connections *connlimit.Limiter
	Console     httpapi.Console // nil serves no console
	Audit       *audit.Log      // nil records nothing
	Log         *slog.Logger
}

// ListAddresses returns the masters' HOST:PORTs, sorted, for a [Scheduler] to give to workers.
func (c *Config) ListAddresses() []string { return membership.ListAddresses(c.Store) }

// IssueCredential returns a new [workerapi.EnvCredential] for a live job. A [Scheduler] must give it only to that
// job's workers.
func (c *Config) IssueCredential(jobID string) (string, error) {
	credential, err := security.NewIssuer(c.buildSecurityConfig()).IssueCredential(jobID)
	if err != nil {
		return "", err
	}
	credential.Java = c.Java != nil
	return credential.Encode(), nil
}

// GrantArtifact returns the grant with which a [Scheduler] can download the artifact of SHA-256 sum without a token.
func (c *Config) GrantArtifact(sum string) string { return c.buildSecurityConfig().GrantArtifact(sum) }

func (c *Config) buildSecurityConfig() security.Config {
	getMaterial := c.Material
	if getMaterial == nil {
		empty := new(authority.Material)
		getMaterial = func() *authority.Material { return empty }
	}
	return security.Config{Store: c.Store, IsSecure: c.Auth.Secure(), GetMaterial: getMaterial}
}
