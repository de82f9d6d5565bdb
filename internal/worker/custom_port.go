package worker

import (
	"context"
	"fmt"
	"net"

	"github.com/mantid-io/mantid/internal/auth"
)

// CustomServer is a [Service] that also serves the worker's second port, which
// clients know as customPort.
type CustomServer interface {
	// ServeCustom returns once ctx is canceled or the service has drained, and its
	// connections are closed. An error ends the process.
	ServeCustom(ctx context.Context, l net.Listener, credentials auth.Config) error
}

func (w *worker) customAuth() auth.Config { return auth.Config{Plain: w.Env.Credential.Java} }

// listenCustom opens the second port, if the scheduler gave one, and adds it to the
// registration. It has neither TLS nor tokens, so in a secured installation the operator
// must have enabled it.
func (w *worker) listenCustom() (net.Listener, error) {
	if w.Env.CustomListen == "" || w.auth.Secure() && !w.Env.Credential.Java {
		return nil, nil
	}
	l, err := w.customAuth().Listen(w.Env.CustomListen)
	if err != nil {
		return nil, fmt.Errorf("open the port for Java publishers: %w", err)
	}
	w.registration.CustomPort = l.Addr().(*net.TCPAddr).Port
	return l, nil
}

func (w *worker) serveCustom(ctx context.Context, l net.Listener) {
	defer l.Close()
	select {
	case <-ctx.Done():
		return
	case <-w.started:
	}
	if server, ok := w.service.(CustomServer); ok {
		if err := server.ServeCustom(ctx, l, w.customAuth()); err != nil {
			w.abort(err)
		}
	}
}
