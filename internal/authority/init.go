package authority

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mantid-io/mantid/internal/auth"
)

// What [Init] makes in its directory.
const (
	// MasterDir is the security directory, which every master needs a copy of.
	MasterDir  = "master"
	ConfigFile = "server.hcl"
	CAFile     = caFile
	TokenFile  = "admin.token"
)

// Options say what [Init] makes.
type Options struct {
	// Hosts are the names and addresses by which programs other than Mantid's own will call the masters.
	Hosts []string
	// CACert and CAKey are the PEM files of the operator's own authority, or empty.
	CACert, CAKey string
	Masters       int
}

var hostName = regexp.MustCompile(`^(\*\.)?[A-Za-z0-9_]([A-Za-z0-9_.-]*[A-Za-z0-9])?$`)

// Init makes a directory with all that a secure installation needs. It overwrites nothing.
//
// Under the operator's own authority it makes one of Mantid's, so that the
// first's key stays off the masters and nothing else that it signs counts.
// The notes are what the operator must know about that authority.
func Init(dir string, opts Options, now time.Time) (notes []string, err error) {
	issuerText, isOperatorKey, err := newIssuer(opts, now)
	if err == nil {
		err = writeInstallation(dir, issuerText, opts, now)
	}
	if err != nil || opts.CACert == "" {
		return nil, err
	}
	if isOperatorKey {
		notes = append(notes, opts.CACert+" may have no CA under it, so it signs for Mantid itself, "+
			"and the masters hold its key")
	}
	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, MasterDir, masterFile), filepath.Join(dir, MasterDir, masterFile))
	if err != nil {
		return nil, err
	}
	if expiry := pair.Leaf.NotAfter; expiry.Sub(now) < masterLifetime-day {
		notes = append(notes, fmt.Sprintf("%s ends on %s, and Mantid stops then unless its CA has been replaced", opts.CACert,
			expiry.Format(time.DateOnly)))
	}
	// As a browser would, from the top of the operator's chain.
	browser := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: now}
	browser.Intermediates.AppendCertsFromPEM(encodeChain(pair.Certificate))
	browser.Roots.AppendCertsFromPEM(encodeChain(pair.Certificate[len(pair.Certificate)-1:]))
	if _, err := pair.Leaf.Verify(browser); err != nil {
		notes = append(notes, fmt.Sprintf("a browser that trusts only your CA will refuse the masters (%v); have it trust %s",
			err, CAFile))
	}
	return notes, nil
}

func writeInstallation(dir string, issuerText []byte, opts Options, now time.Time) error {
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return fmt.Errorf("%s is not empty, and an installation's keys must not be overwritten; "+
			"choose another directory, or use `mantid operator renew`", dir)
	}
	issuer, err := parseIssuer(issuerText, issuerText)
	if err != nil {
		return err
	}
	ca := encodeChain(issuer.pair.Certificate[:1])
	if err := issuer.verifyIssuance(ca, now); err != nil {
		return fmt.Errorf("%s: %w", opts.CACert, err)
	}
	master, err := issuer.issueMaster(opts.Hosts, now)
	if err != nil {
		return err
	}
	masterDir, err := filepath.Abs(filepath.Join(dir, MasterDir))
	if err != nil {
		return err
	}
	var key Key
	_, _ = rand.Read(key[:]) // it never fails
	token := auth.NewSecret()
	config := fmt.Sprintf(`# Settings for "mantid server --config". Add each master's own here, or as flags:
#   node-id = "m1"
#   http    = "10.0.0.1:8100"
#   raft    = "10.0.0.1:8110"
security-dir     = %s
data-dir         = "/var/lib/mantid"
bootstrap-expect = %d
`, strings.NewReplacer("${", "$${", "%{", "%%{").Replace(strconv.Quote(masterDir)), opts.Masters)
	return errors.Join(
		os.MkdirAll(dir, 0o755), os.Mkdir(masterDir, 0o700),
		replaceFile(masterDir, caFile, ca, 0o644), replaceFile(masterDir, issuerFile, issuerText, 0o600),
		replaceFile(masterDir, masterFile, master, 0o600),
		replaceFile(masterDir, keyFile, []byte(hex.EncodeToString(key[:])+"\n"), 0o600),
		replaceFile(masterDir, adminFile, []byte(auth.Hash(token)+"\n"), 0o600),
		replaceFile(dir, CAFile, ca, 0o644), replaceFile(dir, TokenFile, []byte(token+"\n"), 0o600),
		replaceFile(dir, ConfigFile, []byte(config), 0o644),
	)
}

// newIssuer returns the PEM chain and key of the authority that masters will sign with.
func newIssuer(opts Options, now time.Time) (_ []byte, isOperatorKey bool, _ error) {
	var parent Issuer
	if (opts.CACert == "") != (opts.CAKey == "") {
		return nil, false, errors.New("--ca-cert and --ca-key go together")
	} else if opts.CACert != "" {
		chain, chainErr := auth.ReadText(opts.CACert)
		key, err := auth.ReadText(opts.CAKey)
		err = errors.Join(chainErr, err)
		if err != nil {
			return nil, false, err
		}
		parent, err = parseIssuer(chain, key)
		if err != nil {
			return nil, false, fmt.Errorf("%s and %s: %w; give an authority's PEM certificate, and its key unencrypted",
				opts.CACert, opts.CAKey, err)
		}
		if parent.pair.Leaf.MaxPathLenZero { // it may have no authority under it
			key, err = encodeKey(parent.pair.PrivateKey)
			return append(encodeChain(parent.pair.Certificate), key...), true, err
		}
	}
	chain, key, err := parent.issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Mantid CA " + rand.Text()[:8]}, IsCA: true, MaxPathLenZero: true,
		KeyUsage: x509.KeyUsageCertSign,
	}, authorityLifetime, now)
	return append(chain, key...), false, err
}

func (i Issuer) issueMaster(hosts []string, now time.Time) ([]byte, error) {
	for _, host := range hosts {
		if net.ParseIP(host) == nil && (len(host) > 253 || !hostName.MatchString(host)) {
			return nil, fmt.Errorf("--host %q: give a DNS name or an IP address, with no scheme or port", host)
		}
	}
	hosts = slices.Concat([]string{auth.MasterName, "mantid.service.consul", "localhost", "127.0.0.1", "::1"}, hosts)
	slices.Sort(hosts)
	chain, key, err := i.issue(newLeafTemplate(auth.Caller{Role: auth.Master}, slices.Compact(hosts)...), masterLifetime,
		now)
	return append(chain, key...), err
}
