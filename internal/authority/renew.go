package authority

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/mantid-io/mantid/internal/auth"
)

// Renew gives a security directory a new masters' certificate, for its earlier hosts and some more.
func Renew(dir string, hosts []string, now time.Time) error {
	text, err := auth.ReadText(filepath.Join(dir, issuerFile))
	if err != nil {
		return fmt.Errorf("%w; give the masters' --security-dir", err)
	}
	issuer, err := parseIssuer(text, text)
	if err != nil {
		return fmt.Errorf("%s: %w", issuerFile, err)
	}
	old, _ := auth.ReadText(filepath.Join(dir, masterFile)) // one that is lost has no hosts to keep
	if previous, err := auth.ParseAuthorities(old); err == nil {
		hosts = slices.Concat(hosts, previous.Authorities[0].DNSNames)
		for _, ip := range previous.Authorities[0].IPAddresses {
			hosts = append(hosts, ip.String())
		}
	}
	master, err := issuer.issueMaster(hosts, now)
	if err != nil {
		return err
	}
	return replaceFile(dir, masterFile, master, 0o600)
}

// ResetAdmin gives a security directory a new first admin token, and returns it.
func ResetAdmin(dir string) (string, error) {
	if _, err := os.Stat(filepath.Join(dir, issuerFile)); err != nil {
		return "", fmt.Errorf("%w; give the masters' --security-dir", err)
	}
	token := auth.NewSecret()
	return token, replaceFile(dir, adminFile, []byte(auth.Hash(token)+"\n"), 0o600)
}
