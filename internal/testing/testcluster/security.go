package testcluster

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/authority"
)

// Security is what `mantid operator init` has made for a test.
type Security struct {
	t testing.TB
	// Dir is for --security-dir, and CA for MANTID_CA_CERT.
	Dir, CA string
	Admin   string // the first token
}

// NewSecurity makes one in a temporary directory.
func NewSecurity(t testing.TB) *Security {
	t.Helper()
	dir := t.TempDir()
	_, err := authority.Init(dir, authority.Options{Masters: 1}, time.Now())
	Must(t, err)
	return OpenSecurity(t, dir)
}

// OpenSecurity reads the directory that was given to `mantid operator init`.
func OpenSecurity(t testing.TB, dir string) *Security {
	t.Helper()
	token, err := os.ReadFile(filepath.Join(dir, authority.TokenFile))
	Must(t, err)
	return &Security{
		t,
		filepath.Join(dir, authority.MasterDir),
		filepath.Join(dir, authority.CAFile),
		strings.TrimSpace(string(token)),
	}
}

// Env returns the variables of a client with a token.
func (s *Security) Env(token string) []string {
	return []string{auth.EnvCA + "=" + s.CA, auth.EnvToken + "=" + token}
}

// As returns the credentials of a client with a token, which may be empty.
func (s *Security) As(token string) auth.Config {
	s.t.Helper()
	credentials, err := auth.ForClient("", s.CA)
	Must(s.t, err)
	credentials.Token = token
	return credentials
}

// Material opens the masters' directory.
func (s *Security) Material() func() *authority.Material {
	s.t.Helper()
	material, err := authority.Open(s.Dir, slog.New(slog.NewTextHandler(s.t.Output(), nil)))
	Must(s.t, err)
	return material
}

// AsMaster returns a master's credentials.
func (s *Security) AsMaster() auth.Config {
	material := s.Material()
	return auth.Config{Certificates: func() *auth.Certificates { return material().Certificates }}
}

// AsWorker returns the credentials of a job's workers.
func (s *Security) AsWorker(job auth.Caller) auth.Config {
	s.t.Helper()
	material := s.Material()()
	job.Role = auth.Worker
	chain, key, err := material.Issuer.IssueWorker(job, time.Now())
	Must(s.t, err)
	certificates, err := auth.ParseCertificates(material.CA, append(chain, key...))
	Must(s.t, err)
	return auth.Config{Certificates: func() *auth.Certificates { return certificates }}
}

// StartSecureDev is [StartDev] with TLS and tokens. Its Installation is the first admin's.
func StartSecureDev(t testing.TB, args ...string) (*Dev, *Security) {
	t.Helper()
	s := NewSecurity(t)
	d := StartDev(t, append(args, "--security-dir", s.Dir)...)
	d.Installation = d.With(s.Env(s.Admin)...)
	return d, s
}

// With returns the installation as seen with more variables, such as another token.
func (in *Installation) With(env ...string) *Installation {
	in.t.Helper()
	return Connect(
		in.t,
		strings.Split(lookup(in.Env, "MANTID_ADDR"), ","),
		append(in.Env[1:len(in.Env):len(in.Env)], env...)...)
}

// WithToken creates a token, and returns the installation as its holder sees it.
func (in *Installation) WithToken(req api.TokenRequest) *Installation {
	in.t.Helper()
	secret, _, err := in.Client.CreateToken(context.Background(), req)
	Must(in.t, err)
	return in.With(auth.EnvToken + "=" + secret)
}

// Token returns the one in the installation's Env, or "".
func (in *Installation) Token() string { return lookup(in.Env, auth.EnvToken) }

// CA returns the file in the installation's Env, or "".
func (in *Installation) CA() string { return lookup(in.Env, auth.EnvCA) }

// lookup returns a variable's last value.
func lookup(env []string, name string) (value string) {
	for _, entry := range env {
		if v, ok := strings.CutPrefix(entry, name+"="); ok {
			value = v
		}
	}
	return value
}
