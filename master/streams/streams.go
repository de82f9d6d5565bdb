// Package streams serves the master's long-lived responses: live queries, the merged output of a job, updates of a
// job's state, and workers' logs. Any master can serve them, leader or not.
package streams

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
)

// A master also holds the Raft log, so what it does for readers is capped.
const (
	maxQueries      = 16
	maxQueryBytes   = 32 << 20 // of open windows, for each query
	maxConnections  = 256      // to jobs' output
	maxStateStreams = 4096     // of state and logs
)

// Config connects a Gateway to its master.
type Config struct {
	Discovery api.Discovery
	Auth      auth.Config
	Log       *slog.Logger
	// GetStatus returns the HTTP status of an error, or 0 if it has none.
	GetStatus func(error) int
	// WriteError writes the API's error response.
	WriteError func(w http.ResponseWriter, r *http.Request, status int, err error)
}

// Gateway relays between HTTP clients and workers.
type Gateway struct {
	cfg                                Config
	queries, connections, stateStreams chan struct{}
}

// New returns a gateway. Its streams end with their requests' contexts.
func New(cfg Config) *Gateway {
	return &Gateway{cfg, make(chan struct{}, maxQueries), make(chan struct{}, maxConnections),
		make(chan struct{}, maxStateStreams)}
}

// getCallerCredentials returns credentials with only the rights of the caller in ctx, which the workers authorize.
func (g *Gateway) getCallerCredentials(ctx context.Context) auth.Config {
	return g.cfg.Auth.OnBehalfOf(auth.CallerOf(ctx), "")
}

// writeMappedError responds with the status of err or, if that has none, with defaultStatus.
func (g *Gateway) writeMappedError(w http.ResponseWriter, r *http.Request, err error, defaultStatus int) {
	g.cfg.WriteError(w, r, cmp.Or(g.cfg.GetStatus(err), defaultStatus), err)
}

// WithStreamLimit limits the number of concurrent streams of state and logs.
func (g *Gateway) WithStreamLimit(h http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if release, ok := g.acquireSlot(w, r, g.stateStreams, "streams of state and logs"); ok {
			defer release()
			defer abortAfter(r.Context(), w)()
			h(w, r)
		}
	}
}

// acquireSlot takes one of slots until the request's handler calls release, or refuses the request.
func (g *Gateway) acquireSlot(w http.ResponseWriter, r *http.Request, slots chan struct{}, what string) (release func(),
	ok bool) {
	select {
	case slots <- struct{}{}:
		return func() { <-slots }, true
	default:
		g.cfg.WriteError(w, r, http.StatusTooManyRequests,
			fmt.Errorf("this master is serving %d %s, the limit: use another, or connect to the workers", cap(slots), what))
		return nil, false
	}
}

// abortAfter makes a write to a client that has stopped reading fail soon
// after ctx ends. The handler must call stop before it returns.
func abortAfter(ctx context.Context, w http.ResponseWriter) (stop func()) {
	done := make(chan struct{})
	cancel := context.AfterFunc(ctx, func() {
		defer close(done)
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(5 * time.Second))
	})
	return func() {
		if !cancel() {
			<-done
		}
	}
}
