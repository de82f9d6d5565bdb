package authority

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/url"
	"time"

	"github.com/mantid-io/mantid/internal/auth"
)

const (
	day = 24 * time.Hour
	// workerLifetime is how long jobs can make new connections with every master down.
	workerLifetime = 30 * day
	// masterLifetime is within the 825 days that Apple's browsers accept.
	masterLifetime    = 730 * day
	authorityLifetime = 3650 * day
	// clockSkewAllowance allows for clocks that differ.
	clockSkewAllowance = time.Hour
)

// Issuer is a certificate authority, with its key and the chain above it.
type Issuer struct{ pair tls.Certificate }

// sign returns the PEM chain of a new certificate, which does not outlive the issuer. The zero Issuer has it sign
// itself with selfSigner.
func (i Issuer) sign(
	cert *x509.Certificate, key crypto.PublicKey, selfSigner crypto.Signer, lifetime time.Duration, now time.Time,
) ([]byte, error) {
	cert.NotBefore, cert.NotAfter, cert.BasicConstraintsValid = now.Add(-clockSkewAllowance), now.Add(lifetime), true
	parent, signer := cert, crypto.PrivateKey(selfSigner)
	if i.pair.Leaf != nil {
		parent, signer = i.pair.Leaf, i.pair.PrivateKey
		if parent.NotAfter.Before(cert.NotAfter) {
			cert.NotAfter = parent.NotAfter
		}
	}
	if !cert.NotAfter.After(now) {
		return nil, fmt.Errorf("the authority expired on %s", parent.NotAfter.Format(time.DateOnly))
	}
	der, err := x509.CreateCertificate(rand.Reader, cert, parent, key, signer)
	return encodeChain(append([][]byte{der}, i.pair.Certificate...)), err
}

func encodeChain(chain [][]byte) (text []byte) {
	for _, der := range chain {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return text
}

func encodeKey(key crypto.PrivateKey) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}

// issue is sign for a new key.
func (i Issuer) issue(cert *x509.Certificate, lifetime time.Duration, now time.Time) (chain, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	chain, err = i.sign(cert, private.Public(), private, lifetime, now)
	if err == nil {
		key, err = encodeKey(private)
	}
	return chain, key, err
}

func newLeafTemplate(subject auth.Caller, hosts ...string) *x509.Certificate {
	cert := &x509.Certificate{
		Subject: pkix.Name{CommonName: fmt.Sprintf("Mantid %.50s", subject)}, URIs: []*url.URL{subject.URL()},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			cert.IPAddresses = append(cert.IPAddresses, ip)
		} else {
			cert.DNSNames = append(cert.DNSNames, host)
		}
	}
	return cert
}

// IssueWorker returns a new key for a job's workers and its certificate's chain, as PEM text.
func (i Issuer) IssueWorker(job auth.Caller, now time.Time) (chain, key []byte, err error) {
	return i.issue(newLeafTemplate(job, auth.WorkerName), workerLifetime, now)
}

// Renew is IssueWorker for the key that a worker has already.
func (i Issuer) Renew(job auth.Caller, key crypto.PublicKey, now time.Time) (chain []byte, err error) {
	return i.sign(newLeafTemplate(job, auth.WorkerName), key, nil, workerLifetime, now)
}

// verifyIssuance issues a certificate, and checks it against some authorities.
func (i Issuer) verifyIssuance(ca []byte, now time.Time) error {
	chain, key, err := i.IssueWorker(auth.Caller{Role: auth.Worker, Name: "trial"}, now)
	if err != nil {
		return err
	}
	certs, err := auth.ParseCertificates(ca, append(chain, key...))
	if err == nil {
		err = certs.Check(now)
	}
	if err != nil {
		return fmt.Errorf("what it signs would be refused: %w", err)
	}
	return nil
}
