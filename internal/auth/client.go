package auth

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
)

// Sign adds c's credential to a request's headers.
func (c Config) Sign(h http.Header) {
	if c.onBehalf != "" {
		h.Set(onBehalfHeader, c.onBehalf)
		h.Set(fromHeader, c.from)
	}
	if c.Token != "" {
		h.Set("Authorization", "Bearer "+c.Token)
	}
}

// Client returns an HTTP client that signs its requests, follows no redirect
// and ignores proxy variables. It has no overall timeout, since replies may be
// streams: give each request a context with a deadline.
//
// With no certificates, it verifies an https server by its address and the system's authorities.
func (c Config) Client() *http.Client {
	transport := &http.Transport{
		DialContext:         func(ctx context.Context, _, addr string) (net.Conn, error) { return c.dialTCP(ctx, addr) },
		TLSHandshakeTimeout: headerTimeout,
		MaxIdleConnsPerHost: 16,
		IdleConnTimeout:     idleTimeout / 2,
	}
	if c.Secure() {
		transport.DialTLSContext = func(ctx context.Context, _, addr string) (net.Conn, error) { return c.Dial(ctx, addr) }
	}
	return &http.Client{
		Transport:     signingTransport{c, transport},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// NewExternalClient is [Config.Client] for a server outside the installation. It has no credential, and obeys
// HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
func NewExternalClient() *http.Client {
	client := Config{}.Client()
	client.Transport.(signingTransport).Proxy = http.ProxyFromEnvironment
	return client
}

// ShareTransport returns a client that signs as c does, on the connections of one from [Config.Client].
func (c Config) ShareTransport(client *http.Client) *http.Client {
	shared := *client
	shared.Transport = signingTransport{c, client.Transport.(signingTransport).Transport}
	return &shared
}

type signingTransport struct {
	config Config
	*http.Transport
}

func (s signingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	r, err := s.config.signRequest(r)
	if err != nil {
		return nil, err
	}
	resp, err := s.Transport.RoundTrip(r)
	return resp, explainTLSError(err)
}

// signRequest returns a copy of r with c's credential.
func (c Config) signRequest(r *http.Request) (*http.Request, error) {
	if c.Token != "" && r.URL.Scheme == "http" && !isLoopback(r.URL.Hostname()) {
		return nil, UnverifiedPeerError{fmt.Errorf("the token would travel in the clear: use https, and set %s", EnvCA)}
	}
	r = r.Clone(r.Context())
	c.Sign(r.Header)
	return r, nil
}

// IsTLSRequiredResponse reports whether a reply's body is that of a TLS server to a plain request.
func IsTLSRequiredResponse(body []byte) bool {
	return bytes.HasPrefix(body, []byte("Client sent an HTTP request to an HTTPS server"))
}
