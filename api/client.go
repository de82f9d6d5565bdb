package api

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mantid-io/mantid/internal/auth"
)

const (
	// DefaultAddr is where a master listens unless told otherwise.
	DefaultAddr = "127.0.0.1:8100"

	// IdempotencyHeader carries a write's idempotency key. Masters apply a request once for each key, and give a repeat
	// the same response.
	IdempotencyHeader = "Idempotency-Key"
	// IndexHeader carries the index of the answer to a blocking query.
	IndexHeader = "X-Mantid-Index"
	// MaxWait is the longest a master holds a blocking query.
	MaxWait = 30 * time.Second
)

// ClientConfig says which masters a [Client] calls.
type ClientConfig struct {
	// Addrs are masters of one installation, as HOST:PORT or a URL.
	// Empty means MANTID_ADDR (comma-separated), or else [DefaultAddr].
	Addrs []string
	// Token is sent with every request. Empty means MANTID_TOKEN.
	Token string
	// CACert is the path or the text of the installation's ca.pem. With it, an
	// address with no scheme means https. Empty means MANTID_CA_CERT.
	CACert string
}

// Client calls the masters' HTTP API, and has a method for each route. It is safe for concurrent use.
//
// A call fails over to the next address when a master fails, and retries through an election for up to 15 seconds. A
// write is applied at most once, however often it is sent. When no address accepts a connection, the call fails at
// once. A response that is not 2xx is an [*Error].
type Client struct {
	baseURLs  []string
	http      *http.Client
	preferred atomic.Int64 // position in bases of the master to try first
	lastSeen  lastSeenTimes
}

// NewClient checks cfg and returns a client. It makes no connection.
func NewClient(cfg ClientConfig) (*Client, error) {
	credentials, err := auth.ForClient(cfg.Token, cfg.CACert)
	if err != nil {
		return nil, err
	}
	return NewClientAs(credentials, cfg.Addrs...)
}

// NewClientAs is [NewClient] for Mantid's own processes, which may have a
// certificate. Its credentials are of an internal type: other programs use NewClient.
func NewClientAs(credentials auth.Config, addrs ...string) (*Client, error) {

	what := "master address"
	if len(addrs) == 0 {
		what, addrs = "MANTID_ADDR", strings.Split(cmp.Or(strings.TrimSpace(os.Getenv("MANTID_ADDR")), DefaultAddr), ",")
	}
	c := &Client{http: credentials.Client()}
	for _, addr := range addrs {
		base, err := BaseURL(addr)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", what, err)
		}
		if !strings.Contains(addr, "://") {
			base = credentials.URL(strings.TrimPrefix(base, "http://"))
		}
		c.baseURLs = append(c.baseURLs, base)
	}
	return c, nil
}

// As returns a client with other credentials on the same connections, for Mantid's own processes. It needs no Close.
func (c *Client) As(credentials auth.Config) *Client {
	return &Client{baseURLs: c.baseURLs, http: credentials.ShareTransport(c.http)}
}

// BaseURL turns HOST:PORT, or an http or https URL with no path, into a URL
// that a path can be appended to.
func BaseURL(addr string) (string, error) {
	full := strings.TrimSuffix(strings.TrimSpace(addr), "/")
	if !strings.Contains(full, "://") {
		full = "http://" + full
	}
	u, err := url.Parse(full)
	if err != nil || u.Hostname() == "" || full != "http://"+u.Host && full != "https://"+u.Host {
		return "", fmt.Errorf("%q is not an address; write it as http://HOST:PORT", addr)
	}
	return full, nil
}

// Close releases idle connections. Calls in progress are not affected.
func (c *Client) Close() { c.http.CloseIdleConnections() }
