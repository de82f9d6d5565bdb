package api

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
)

var (
	secretName  = regexp.MustCompile(`(?i)(password|passwd|secret|token|api[_.-]?key)$`)
	webhookName = regexp.MustCompile(`(?i)webhook([_.-]?ur[li])?$`)
	// urlStart also matches a nested scheme, such as jdbc:postgresql://.
	urlStart = regexp.MustCompile(`(?i)^\s*[a-z][a-z0-9+.:-]*://`)
	// urlUserinfo matches a user, who may be a token, and also a password with an unescaped "/", "?" or "#".
	urlUserinfo = regexp.MustCompile(`://([^/?#@]+|[^/?#@:\[]*:\d*[^\d/?#@,][^@]*)@`)
	// urlSecretParameter matches a query parameter, with a value, whose name says that it is secret.
	urlSecretParameter = regexp.MustCompile(
		`(?i)[?&;#]([^=&;#]*(password|passwd|pwd|secret|token|key|signature|credentials?|authorization|jwt)` +
			`|pass|sig|auth|code)=[^&;#]`)
)

// IsSecret reports whether a parameter is marked secret, has a name that says so, or is a URL that grants access:
// a webhook's, or one with a user or a secret query parameter.
func (p Pair) IsSecret() bool {
	if p.Secret || secretName.MatchString(p.Name) || p.Value != "" && webhookName.MatchString(p.Name) {
		return true
	}
	return urlStart.MatchString(p.Value) && (urlUserinfo.MatchString(p.Value) || urlSecretParameter.MatchString(p.Value))
}

// SealRequest is some parameters of a cluster, which need not exist.
type SealRequest struct {
	Name       string `json:"name"`
	Parameters []Pair `json:"parameters"`
}

// Validate returns a 400 that names the first field at fault, or nil.
func (r *SealRequest) Validate() error {
	return cmp.Or(ValidateClusterName("name", r.Name), validatePairs("parameters", r.Parameters))
}

// Seal returns a cluster's parameters as the masters would store them, and changes nothing.
func (c *Client) Seal(ctx context.Context, cluster string, parameters []Pair) ([]Pair, error) {
	return c.call[[]Pair](ctx, http.MethodPost, clusterPath(cluster)+"/actions/seal", SealRequest{cluster, parameters})
}
