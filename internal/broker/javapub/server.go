// Package javapub is a Source Job worker's port for Mantis's Java publisher,
// which polls it for queries and posts the events that match.
//
// The library sends no Host header, which net/http's server refuses before any
// handler runs. So this package owns the connections, and net/http parses them.
package javapub

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/backoff"
	"github.com/mantid-io/mantid/internal/broker"
)

// Limits bounds the resources that clients may use.
type Limits struct {
	// Connections is how many are served at once. More wait to be accepted.
	Connections int
	HeaderBytes int
	// BodyBytes bounds one post, both compressed and inflated.
	BodyBytes int
	// PendingBytes bounds all the posts that are being received or wait for a decoder.
	PendingBytes int
	// RequestTimeout bounds the time from a request's first byte to its last, and the time for its response.
	RequestTimeout time.Duration
	// IdleTimeout bounds the time between requests.
	IdleTimeout time.Duration
}

// DefaultLimits allows for the library's 512 KiB batches after escaping, and lets the library be the side that closes
// an idle connection.
func DefaultLimits() Limits {
	return Limits{
		Connections: 20_000, HeaderBytes: 16 << 10, BodyBytes: 8 << 20, PendingBytes: 64 << 20,
		RequestTimeout: 10 * time.Second, IdleTimeout: 330 * time.Second,
	}
}

// Server serves the port.
type Server struct {
	polling      *broker.Polling
	limits       Limits
	handler      http.Handler
	pendingBytes *semaphore.Weighted
	// A post takes one of idleDecoders only once its body is complete, so a slow client delays no other.
	idleDecoders chan *decoder
}

// New returns a server for b that accepts the requests that credentials would on any other port.
func New(b *broker.Broker, credentials auth.Config, limits Limits) *Server {
	const maxDecoders = 4
	s := &Server{
		polling: b.Polling(), limits: limits, pendingBytes: semaphore.NewWeighted(int64(limits.PendingBytes)),
		idleDecoders: make(chan *decoder, min(runtime.GOMAXPROCS(0), maxDecoders)),
	}
	for range cap(s.idleDecoders) {
		s.idleDecoders <- newDecoder(b.NewPostReceiver())
	}
	s.handler = credentials.Guard(http.HandlerFunc(s.route))
	return s
}

// Serve serves l until ctx ends, when it returns nil, or until l fails. By then it has closed l and every connection,
// and has delivered each post that it had read completely.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	wg.Go(func() {
		<-ctx.Done()
		_ = l.Close() // its owner may have closed it
	})
	connectionSlots := semaphore.NewWeighted(int64(s.limits.Connections))
	var retry backoff.Backoff
	for connectionSlots.Acquire(ctx, 1) == nil {
		conn, err := l.Accept()
		switch {
		case err == nil:
			retry = backoff.Backoff{}
			wg.Go(func() {
				defer connectionSlots.Release(1)
				s.serveConn(ctx, conn)
			})
		case ctx.Err() != nil:
		case errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE):
			connectionSlots.Release(1)
			retry.Wait(ctx)
		default:
			return fmt.Errorf("accept Java publishers on %s: %w", l.Addr(), err)
		}
	}
	return nil
}

// route selects by method alone: like Mantis, it accepts any path.
func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	switch r.Method {
	case http.MethodGet:
		s.servePoll(w, r)
	case http.MethodPost:
		s.servePost(w, r)
	default:
		w.Header().Set("Allow", "GET, POST")
		const message = "this port is for Mantis's Java publisher: GET subscriptions, or POST events"
		http.Error(w, message, http.StatusMethodNotAllowed)
	}
}
