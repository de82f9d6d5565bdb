// Package security holds a master's security state: the token cache, the workers' certificates, and the encryption of
// secret parameters. The rules for each route are in package httpapi.
package security

import (
	"net/http"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/authority"
	"github.com/mantid-io/mantid/raftstore"
)

// ErrUnsecured is the error of an operation that needs a security directory, on a master that has none.
var ErrUnsecured = api.Errorf(http.StatusConflict,
	"these masters have no --security-dir, and so check no tokens; see `mantid operator init`")

// Config holds the dependencies that this package's types share.
type Config struct {
	Store *raftstore.Store
	// IsSecure is set if the master has a security directory.
	IsSecure bool
	// GetMaterial returns the current content of the security directory, or the zero value if there is none.
	GetMaterial func() *authority.Material
}

// GrantArtifact returns the grant with which the artifact of SHA-256 sum can be downloaded without a token.
func (c Config) GrantArtifact(sum string) string { return c.GetMaterial().Key.Grant(sum) }
