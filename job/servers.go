package job

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"strings"

	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/mql"
)

// ServerList is a blocking query, as in [api.Discovery], for addresses of the
// form HOST:PORT. The Service method of a client from package consul returns one.
type ServerList func(ctx context.Context, after uint64) ([]string, uint64, error)

// Fixed returns a ServerList of constant addresses.
func Fixed(j *Job, addrs ...string) ServerList {
	for _, addr := range addrs {
		if _, _, err := net.SplitHostPort(addr); err != nil {
			j.Errorf("server %q: write it as HOST:PORT", addr)
		}
	}
	return func(ctx context.Context, after uint64) ([]string, uint64, error) {
		if after != 0 {
			<-ctx.Done()
		}
		return addrs, 1, nil
	}
}

// Servers reads the events that match an MQL query directly from applications that mount package publish's Handler. The
// job's first-stage workers divide the servers among them, and a resize moves as few as possible.
//
// It declares the parameters servers.tls, servers.ca and servers.token, which is the token that the applications gave
// their Handler. Without TLS, only servers on loopback are dialed.
func Servers(j *Job, query string, list ServerList) Source {
	parsed, err := mql.Parse(query)
	if err != nil {
		j.Errorf("%w", err)
	}
	var tlsConfig *tls.Config
	if j.Bool("servers.tls", false, "connect to the servers with TLS") {
		tlsConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	ca := j.String("servers.ca", "", "PEM text of the authorities to trust, in place of the system's; it turns TLS on")
	if ca != "" {
		tlsConfig = &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: x509.NewCertPool()}
		if !tlsConfig.RootCAs.AppendCertsFromPEM([]byte(ca)) {
			j.Errorf("parameter servers.ca holds no PEM certificate: give the text of one, not its path")
		}
	}
	token := j.Required("servers.token", "the token that the servers gave their Mantid handler")
	credentials := auth.ForApplication(strings.TrimSpace(token), tlsConfig)
	return newMQLSource(engine.ByClock, func(ctx context.Context, runtime *engine.SourceContext, addsColumns bool) error {
		reader := &serverReader{
			runtime: runtime, credentials: credentials, query: parsed, addsColumns: addsColumns,
			servers: map[string]*serverState{},
		}
		reader.run(ctx, list)
		return nil
	})
}
