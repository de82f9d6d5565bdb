package auth

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"
)

// The DNS names in every master's and worker's certificate, for programs that must check one.
const (
	MasterName = "master.mantid"
	WorkerName = "worker.mantid"
)

// Certificates are what a process trusts and presents. They are immutable.
type Certificates struct {
	// CA is the PEM text of the authorities.
	CA          []byte
	Authorities []*x509.Certificate
	// Own is nil in a client. Self is whom it names.
	Own  *tls.Certificate
	Self Caller

	roots *x509.CertPool
}

// ParseAuthorities reads a client's PEM text. It is separate so that applications link no code for private keys.
func ParseAuthorities(ca []byte) (*Certificates, error) {
	c := &Certificates{roots: x509.NewCertPool()}
	for block, rest := pem.Decode(ca); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		authority, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("an authority's certificate is damaged: %w", err)
		}
		c.roots.AddCert(authority)
		c.Authorities, c.CA = append(c.Authorities, authority), append(c.CA, pem.EncodeToMemory(block)...)
	}
	if len(c.Authorities) == 0 {
		return nil, errors.New("there is no PEM certificate of an authority, in ASCII or UTF-8")
	}
	return c, nil
}

// ParseCertificates reads PEM text. own is a chain and its key, or nil.
func ParseCertificates(ca, own []byte) (*Certificates, error) {
	c, err := ParseAuthorities(ca)
	if err != nil || own == nil {
		return c, err
	}
	pair, err := tls.X509KeyPair(own, own)
	if err != nil {
		return nil, err
	}
	c.Own = &pair
	c.Self, err = parseCertificateCaller(pair.Leaf)
	return c, err
}

// Check says why peers that trust the same authorities would refuse the process's own certificate.
func (c *Certificates) Check(now time.Time) error {
	_, err := c.Own.Leaf.Verify(x509.VerifyOptions{Roots: c.roots, CurrentTime: now})
	return err
}

// Expiries returns when the process's own certificate expires, and when the last of the authorities does.
func (c *Certificates) Expiries() (own, authority time.Time) {
	byExpiry := func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }
	return c.Own.Leaf.NotAfter, slices.MaxFunc(c.Authorities, byExpiry).NotAfter
}

func (c *Certificates) newServerConfig(mastersOnly bool) *tls.Config {
	config := &tls.Config{
		Certificates: []tls.Certificate{*c.Own}, ClientCAs: c.roots, ClientAuth: tls.VerifyClientCertIfGiven,
		MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
	}
	if mastersOnly {
		config.ClientAuth = tls.RequireAndVerifyClientCert
		config.VerifyConnection = peerPolicy{isWorker: false}.verifyConnection
	}
	return config
}

func (c *Certificates) newClientConfig(peer peerPolicy) *tls.Config {
	config := &tls.Config{
		RootCAs: c.roots, ServerName: MasterName, VerifyConnection: peer.verifyConnection,
		MinVersion: tls.VersionTLS13, DynamicRecordSizingDisabled: true,
	}
	if peer.isWorker {
		config.ServerName = WorkerName
	}
	if c.Own != nil {
		config.Certificates = []tls.Certificate{*c.Own}
	}
	return config
}

// peerPolicy is the identity that the certificate of a connection's peer must have.
type peerPolicy struct {
	// isWorker requires a worker of the job jobID. Otherwise the peer must be a master.
	isWorker bool
	jobID    string
	// requiresBuiltin requires that the worker runs a built-in artifact. artifact, unless empty, says which.
	requiresBuiltin bool
	artifact        string
}

// verifyConnection implements [tls.Config.VerifyConnection].
func (p peerPolicy) verifyConnection(state tls.ConnectionState) error {
	peer, err := getVerifiedCaller(&state)
	if err == nil {
		err = p.checkIdentity(peer)
	}
	if err != nil {
		return UnverifiedPeerError{err}
	}
	return nil
}

func (p peerPolicy) checkIdentity(peer Caller) error {
	switch {
	case !p.isWorker && peer.Role != Master:
		return fmt.Errorf("its certificate is that of %s, not of a master", peer)
	case !p.isWorker:
		return nil
	case peer.Role != Worker || peer.Name != p.jobID:
		return fmt.Errorf("its certificate is that of %s, not of job %s", peer, p.jobID)
	case p.artifact != "" && peer.Builtin != p.artifact:
		return fmt.Errorf("%s does not run %s, and so is not trusted as a Source Job", peer, p.artifact)
	case p.requiresBuiltin && peer.Builtin == "":
		return fmt.Errorf("%s runs code of its own, which is shown no token; "+
			"read it through the masters, as `mantid job tail` does", peer)
	}
	return nil
}

// getVerifiedCaller returns whom the peer's verified certificate names.
func getVerifiedCaller(state *tls.ConnectionState) (Caller, error) {
	if state == nil || len(state.VerifiedChains) == 0 {
		return Caller{}, errors.New("the peer presented no certificate")
	}
	return parseCertificateCaller(state.VerifiedChains[0][0])
}

func parseCertificateCaller(cert *x509.Certificate) (Caller, error) {
	for _, uri := range cert.URIs {
		if caller, err := parseCaller(uri); err == nil && (caller.Role == Master || caller.Role == Worker) {
			return caller, nil
		}
	}
	return Caller{}, fmt.Errorf("the certificate of %.100q names no Mantid master or worker", cert.Subject.CommonName)
}
