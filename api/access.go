package api

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/internal/auth"
)

type (
	// Token is the record of a token, which holds its hash and not its text.
	Token = auth.Token
	// Role is what a token's holder may do.
	Role = auth.Role
	// Limits confine a token to the applications, streams and clusters that they name.
	Limits = auth.Limits
)

// The roles of a token. All may find workers and read metrics.
const (
	// RolePublish sends events.
	RolePublish = auth.Publish
	// RoleQuery runs live queries, and reads clusters, jobs, their logs and their output.
	RoleQuery = auth.Query
	// RoleSubmit also changes clusters and jobs.
	RoleSubmit = auth.Submit
	// RoleAdmin has all those rights, and manages tokens, masters and the stream map.
	RoleAdmin = auth.Admin
)

const (
	tokensPath = "/api/v1/tokens"
	// maxLimitBytes keeps a certificate, which repeats a token's limits, small.
	maxLimitBytes = 2000
)

var (
	tokenName = compileLazily(`^[A-Za-z0-9][A-Za-z0-9_.@+-]{0,63}$`)
	tokenHash = compileLazily(`^[0-9a-f]{64}$`)
)

// TokenRequest asks masters to accept a token that the caller has made.
type TokenRequest struct {
	Name string `json:"name"`
	// SHA256 is that of the token's text, which must be random and have at least 32 characters.
	SHA256 string `json:"sha256"`
	Role   Role   `json:"role"`
	Limits
	// ExpiresAt is in Unix milliseconds. With 0 the token does not expire.
	ExpiresAt int64 `json:"expiresAt,omitempty"`
}

// Validate returns a 400 that names the first field at fault, or nil.
func (r *TokenRequest) Validate() error {
	names := slices.Concat(r.Apps, r.Streams, r.Clusters)
	switch {
	case !tokenName().MatchString(r.Name):
		return newFieldError("name", "%.80q is not a token's name; use 1 to 64 letters, digits and _.@+-", r.Name)
	case !tokenHash().MatchString(r.SHA256):
		return newFieldError("sha256", "give the SHA-256 of the token's text, as 64 lower-case hexadecimal digits")
	case !slices.Contains([]Role{RolePublish, RoleQuery, RoleSubmit, RoleAdmin}, r.Role):
		return newFieldError("role", "%.40q is not publish, query, submit or admin", r.Role)
	case r.Role == RoleAdmin && len(names) > 0:
		return newFieldError("role", "an admin can make any token, and so cannot be limited; use submit")
	case r.Role == RolePublish && len(r.Clusters) > 0:
		return newFieldError("clusters", "a publish token is limited by applications and streams")
	case slices.Contains(names, ""):
		return newFieldError("apps, streams or clusters", "a name is empty; write * for all")
	case len(strings.Join(names, "      ")) > maxLimitBytes:
		return newFieldError("apps, streams or clusters",
			"the names are over the limit of %d bytes; one that ends with * stands for many", maxLimitBytes)
	}
	return nil
}

// CreateToken makes a token as req, whose SHA256 it fills in, describes. The
// text that it returns is known nowhere else.
func (c *Client) CreateToken(ctx context.Context, req TokenRequest) (secret string, _ Token, _ error) {
	secret = auth.NewSecret()
	req.SHA256 = auth.Hash(secret)
	token, err := c.call[Token](ctx, http.MethodPost, tokensPath, req)
	return secret, token, err
}

// Tokens returns the records of all tokens, sorted by name, including expired and revoked ones.
func (c *Client) Tokens(ctx context.Context) ([]Token, error) {
	return c.call[[]Token](ctx, http.MethodGet, tokensPath, nil)
}

// RevokeToken ends a token, and the connections made with it.
func (c *Client) RevokeToken(ctx context.Context, name string) error {
	return c.write(ctx, http.MethodDelete, tokensPath+"/"+url.PathEscape(name), nil)
}

// Whoami returns the record of the client's own token.
func (c *Client) Whoami(ctx context.Context) (Token, error) {
	return c.call[Token](ctx, http.MethodGet, "/api/v1/whoami", nil)
}
