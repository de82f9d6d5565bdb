// Package auth is the one place where Mantid listens and dials, so that the
// rule "loopback, or TLS and a credential" cannot be forgotten by a caller. It
// also says who a caller is, and what that one may do.
//
// People and applications authenticate with tokens. Masters and workers do
// so with certificates, which name a [Caller] and not an address.
package auth

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"
)

const (
	dialTimeout   = 2 * time.Second
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
)

// The variables from which a client takes its credentials.
const (
	EnvToken = "MANTID_TOKEN"
	EnvCA    = "MANTID_CA_CERT"
)

// Config is how a process authenticates itself and its peers.
// The zero value speaks plain TCP, listens on loopback only, and trusts whoever is there.
type Config struct {
	// Token is sent with every request.
	Token string
	// Certificates returns the current certificates. Unless it is nil, listeners and dials use TLS.
	Certificates func() *Certificates
	// Plain lets a listener without TLS have any address, and [Config.Guard] admit any peer.
	Plain bool
	// WrapListener, unless nil, applies below TLS, so that a cap on connections counts handshakes too.
	WrapListener func(net.Listener) net.Listener

	// DialTCP, unless nil, replaces the operating system's network. The loopback and TLS rules still apply.
	DialTCP DialFunc

	peer           peerPolicy
	applicationTLS *tls.Config // replaces Certificates, for an application's server
	onBehalf, from string
}

// DialFunc opens a byte stream to a HOST:PORT.
type DialFunc func(ctx context.Context, addr string) (net.Conn, error)

// ForClient returns the settings of a program that is neither a master nor a
// worker. ca is a PEM file's path, or its text. An empty argument is read from the environment.
func ForClient(token, ca string) (c Config, err error) {
	readSetting := func(given, variable string) string {
		if given == "" {
			given = os.Getenv(variable)
		}
		return strings.Trim(given, " \t\r\n\ufeff") // which a file may have added
	}
	c.Token = readSetting(token, EnvToken)
	if strings.ContainsFunc(c.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return c, fmt.Errorf("%s has a space or a special character, so it is no token", EnvToken)
	}
	ca = readSetting(ca, EnvCA)
	if ca == "" {
		return c, nil
	}
	if strings.Contains(ca, "-----BEGIN") {
		var certs *Certificates
		certs, err = ParseAuthorities([]byte(ca))
		c.Certificates = func() *Certificates { return certs }
	} else {
		parse := func(files [][]byte) (*Certificates, error) { return ParseAuthorities(files[0]) }
		c.Certificates, err = NewReloader(parse, nil, ca)
	}
	if err != nil {
		return c, fmt.Errorf("%s: %w; give the ca.pem that `mantid operator init` made", EnvCA, err)
	}
	return c, nil
}

// ForApplication returns the settings with which a job dials an application's own server.
func ForApplication(token string, secured *tls.Config) Config {
	return Config{Token: token, applicationTLS: secured}
}

// Secure reports whether c uses TLS.
func (c Config) Secure() bool { return c.Certificates != nil || c.applicationTLS != nil }

// ToWorker returns a copy of c that accepts only a worker of the job jobID as the peer of a dial. If c has a token,
// the job must also be built in, since a job's own code could reuse the token.
func (c Config) ToWorker(jobID string) Config {
	c.peer.isWorker = true
	c.peer.jobID = jobID
	c.peer.requiresBuiltin = c.Token != ""
	return c
}

// RequireArtifact returns a copy of c for which [Config.ToWorker] also requires that the worker's certificate names
// the built-in artifact.
func (c Config) RequireArtifact(artifact string) Config {
	c.peer.artifact = artifact
	return c
}

// OnBehalfOf returns c, which is a master's, for requests that have only a caller's rights. from is its [ClientAddr].
func (c Config) OnBehalfOf(caller Caller, from string) Config {
	c.onBehalf, c.from = caller.URL().String(), from
	return c
}

// Listen opens a TCP listener. Without a certificate, addr must be a loopback address.
func (c Config) Listen(addr string) (net.Listener, error) { return c.listen(addr, false) }

// ListenForMasters is like Listen, but with certificates it admits only masters.
func (c Config) ListenForMasters(addr string) (net.Listener, error) { return c.listen(addr, true) }

func (c Config) listen(addr string, mastersOnly bool) (net.Listener, error) {
	host, _, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, fmt.Errorf("listen on %q: write the address as HOST:PORT: %w", addr, err)
	}
	if c.Secure() && (c.Certificates == nil || c.Certificates().Own == nil) {
		return nil, fmt.Errorf("listen on %s: this process has no certificate", addr)
	} else if !c.Secure() && !c.Plain && !isLoopback(host) {
		return nil, fmt.Errorf("listen on %s: without TLS and tokens only loopback is allowed; "+
			"use 127.0.0.1, or run `mantid operator init`", addr)
	}
	l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", addr)
	if err != nil {
		return nil, err
	}
	if c.WrapListener != nil {
		l = c.WrapListener(l)
	}
	if !c.Secure() {
		return l, nil
	}
	getConfig := func(*tls.ClientHelloInfo) (*tls.Config, error) {
		return c.Certificates().newServerConfig(mastersOnly), nil
	}
	return tls.NewListener(socketListener{l}, &tls.Config{GetConfigForClient: getConfig}), nil
}

func (c Config) dialTCP(ctx context.Context, addr string) (net.Conn, error) {
	if c.DialTCP != nil {
		return c.DialTCP(ctx, addr)
	}
	dialer := net.Dialer{Timeout: dialTimeout}
	return dialer.DialContext(ctx, "tcp", addr)
}

// Dial connects to a HOST:PORT, with a timeout of two seconds. Without TLS the
// peer cannot be verified, so it must be on this machine.
func (c Config) Dial(ctx context.Context, addr string) (net.Conn, error) {
	host, _, _ := net.SplitHostPort(addr) // the dialer reports a bad one
	if !c.Secure() && !isLoopback(host) {
		return nil, UnverifiedPeerError{fmt.Errorf("%s is not on this machine, and cannot be verified without TLS: "+
			"set %s, or for an application, the parameter servers.tls", addr, EnvCA)}
	} else if !c.Secure() {
		return c.dialTCP(ctx, addr)
	}
	config := c.applicationTLS.Clone()
	if config == nil {
		config = c.Certificates().newClientConfig(c.peer)
	} else if config.ServerName == "" {
		config.ServerName = host
	}
	conn, err := c.dialTCP(ctx, addr)
	if err != nil {
		return nil, err
	}
	// The handshake has the same timeout as the dial.
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	tlsConn := tls.Client(&socket{Conn: conn}, config)
	err = tlsConn.HandshakeContext(ctx)
	if err == nil {
		return tlsConn, nil
	}
	conn.Close()
	if _, isPlaintext := errors.AsType[tls.RecordHeaderError](err); isPlaintext {
		err = UnverifiedPeerError{fmt.Errorf("%s does not speak TLS; for a Mantid without it, such as `mantid dev`, unset %s",
			addr, EnvCA)}
	}
	return nil, explainTLSError(err)
}

// UnverifiedPeerError is the error of a dial that a retry will not fix, since the peer is not to be trusted.
type UnverifiedPeerError struct{ error }

func explainTLSError(err error) error {
	if _, isPlaintext := errors.AsType[tls.RecordHeaderError](err); isPlaintext {
		return UnverifiedPeerError{errors.New("it does not speak TLS; " +
			"for a Mantid without it, such as `mantid dev`, write the address without https://")}
	}
	if failure, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return UnverifiedPeerError{fmt.Errorf("its certificate is not trusted (%w); "+
			"check the clocks, and that %s is this installation's ca.pem", failure.Err, EnvCA)}
	}
	return err
}

// URL returns the base URL of the server at a HOST:PORT.
func (c Config) URL(addr string) string {
	if c.Secure() {
		return "https://" + addr
	}
	return "http://" + addr
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}
