package engine

import (
	"context"
	"net/http"

	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/worker"
)

// Transport connects a worker to the others of its job. The other end passes its connection to [Service.ServeConn].
type Transport interface {
	// Dial returns a connection once the worker at addr has accepted hello. The error wraps syscall.ECONNREFUSED if
	// no process listens there.
	Dial(ctx context.Context, addr string, hello wire.Hello) (Conn, error)
}

// Conn is an ordered, reliable connection between two workers, with the contracts of [wire.Conn]. The Out of each
// handler that the engine passes to Run is a [*wire.Queue].
type Conn interface {
	Write(wire.Message) error
	Run(context.Context, wire.Handler) error
	Close()
}

// tcpTransport dials with the credentials of its host.
type tcpTransport struct{ host worker.Host }

func (t tcpTransport) Dial(ctx context.Context, addr string, hello wire.Hello) (Conn, error) {
	conn, _, err := wire.Dial(ctx, t.host.Credentials(), addr, hello)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// serveUpgrade is the receiving end of [tcpTransport.Dial].
func (s *Service) serveUpgrade(w http.ResponseWriter, request *http.Request) {
	conn, hello, err := wire.Accept(w, request)
	if err != nil {
		return
	}
	conn.AllowRecords()
	s.ServeConn(conn, hello)
}
