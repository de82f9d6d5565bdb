// Package authority makes and holds the secrets that all of an installation's
// masters share: the CA that issues certificates, and the key behind secret
// parameters and artifacts' grants.
package authority

import (
	"cmp"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/mantid-io/mantid/internal/auth"
)

// The files of a security directory.
const (
	caFile     = "ca.pem"       // the authorities that are trusted
	issuerFile = "issuer.pem"   // the one that signs, with its key
	masterFile = "master.pem"   // the masters' certificate, with its key
	keyFile    = "secret.key"   // see [Key]
	adminFile  = "admin.sha256" // the hash of the first admin token
)

// FirstTokenName is that of the admin token that [Init] makes.
const FirstTokenName = "first-admin"

// Material is the content of a security directory. It is immutable.
type Material struct {
	*auth.Certificates
	Issuer Issuer
	Key    Key
	// FirstAdminToken is valid without being in the masters' state, unless that has it as revoked.
	FirstAdminToken auth.Token
	// Version changes with the content of any file.
	Version string
}

// Open reads a security directory. The function that it returns gives the
// directory's content of at most a second ago, or the last that was valid.
func Open(dir string, log *slog.Logger) (func() *Material, error) {
	var paths []string
	for _, name := range []string{caFile, issuerFile, masterFile, keyFile, adminFile} {
		paths = append(paths, filepath.Join(dir, name))
	}
	for _, private := range paths[1:4] {
		if info, err := os.Stat(private); err == nil && info.Mode().Perm()&0o007 != 0 {
			return nil, fmt.Errorf("%s holds a key, and is open to every user; run chmod o= on it, and consider it known",
				private)
		}
	}
	var first *Material
	current, err := auth.NewReloader(func(files [][]byte) (*Material, error) {
		m, err := parseMaterial(files, time.Now())
		first = cmp.Or(first, m)
		if err == nil && m.Key != first.Key {
			return nil, fmt.Errorf("%s has changed, "+
				"which would end every secret parameter and running jobs' access to their artifacts; put the old one back", keyFile)
		}
		return m, err
	}, func(err error) {
		if err != nil {
			log.Error("the security directory has changed and is not sound; its earlier content stays in force", "dir", dir,
				"error", err)
		} else {
			log.Info("reloaded the security directory", "dir", dir)
		}
	}, paths...)
	if errors.Is(err, os.ErrNotExist) {
		missing, _, _ := strings.Cut(err.Error(), "\n")
		err = fmt.Errorf("%s; give the directory named master that `mantid operator init` made", missing)
	}
	return current, err
}

func parseMaterial(files [][]byte, now time.Time) (m *Material, err error) {
	ca, issuer, master := files[0], files[1], files[2]
	key := strings.TrimSpace(string(files[3]))
	admin := strings.Fields(string(files[4]))
	m = &Material{Version: auth.Hash(fmt.Sprintf("%q", files))[:16]}
	if _, err := auth.ParseAuthorities(ca); err != nil {
		return nil, fmt.Errorf("%s: %w", caFile, err)
	}
	m.Certificates, err = auth.ParseCertificates(ca, master)
	if err == nil {
		err = m.Check(now)
	}
	if err == nil && m.Self.Role != auth.Master {
		err = fmt.Errorf("it is the certificate of %s", m.Self)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; `mantid operator renew` makes a new one", masterFile, err)
	}
	m.Issuer, err = parseIssuer(issuer, issuer)
	if err == nil {
		err = m.Issuer.verifyIssuance(ca, now)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", issuerFile, err)
	}
	raw, err := hex.DecodeString(key)
	if err != nil || copy(m.Key[:], raw) != len(m.Key) || len(raw) != len(m.Key) || m.Key == (Key{}) {
		return nil, fmt.Errorf("%s: it is not a key of 64 hexadecimal digits; copy it from another master", keyFile)
	}
	if len(admin) == 0 || len(admin[0]) != 64 || strings.Trim(strings.ToLower(admin[0]), "0123456789abcdef") != "" {
		return nil, fmt.Errorf("%s: it is not a SHA-256 in hexadecimal; "+
			"`mantid operator renew --admin-token` makes a new one", adminFile)
	}
	m.FirstAdminToken = auth.Token{Name: FirstTokenName, SHA256: strings.ToLower(admin[0]), Role: auth.Admin}
	return m, nil
}

func parseIssuer(chain, key []byte) (Issuer, error) {
	pair, err := tls.X509KeyPair(chain, key)
	if err == nil && !pair.Leaf.IsCA {
		err = errors.New("its first certificate is not an authority's")
	}
	return Issuer{pair}, err
}
