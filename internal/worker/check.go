package worker

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// Check does what a worker must before it can register: it opens its port, and connects to a master.
// It also checks what a job needs to reach other services: CA roots and name resolution.
// It has no credential, and so serves and sends nothing.
func Check(ctx context.Context, env Env, secured bool) error {
	l, err := auth.Config{Plain: secured}.Listen(env.Listen)
	if err != nil {
		return err
	}
	defer l.Close()
	trialHost := os.Getenv(workerapi.EnvTrialHost)
	return errors.Join(checkMasters(ctx, env.Masters), checkCARoots(), checkResolver(ctx, trialHost))
}

func checkMasters(ctx context.Context, addrs []string) (failures error) {
	for _, addr := range addrs {
		conn, err := (&net.Dialer{Timeout: 2 * time.Second}).DialContext(ctx, "tcp", addr)
		if err == nil {
			return conn.Close()
		}
		failures = errors.Join(failures, err)
	}
	return failures
}

func checkCARoots() error {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return fmt.Errorf("load the system's CA roots: %w", err)
	}
	if roots.Equal(x509.NewCertPool()) {
		return errors.New("the task has no CA roots, so HTTPS webhooks and Kafka over TLS fail")
	}
	return nil
}

// checkResolver reads the resolver's files, and resolves host unless it is empty.
func checkResolver(ctx context.Context, host string) error {
	for _, path := range []string{"/etc/resolv.conf", "/etc/hosts"} {
		if _, err := os.ReadFile(path); err != nil {
			return fmt.Errorf("the task cannot resolve host names: %w", err)
		}
	}
	if host == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if _, err := net.DefaultResolver.LookupHost(ctx, host); err != nil {
		return fmt.Errorf("the task cannot resolve host names: %w", err)
	}
	return nil
}
