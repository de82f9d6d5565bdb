// Package httpapi is a master's HTTP API: its routes, middleware, handlers and views, and the mapping from errors to
// status codes.
//
// Any master takes any request. It serves streams, artifacts and its own status itself, and forwards the other
// requests to the leader. routes.go lists every route with its access rule.
package httpapi

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gorilla/mux"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/master/admission"
	"github.com/mantid-io/mantid/master/artifacts"
	"github.com/mantid-io/mantid/master/audit"
	"github.com/mantid-io/mantid/master/internal/peerapi"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/master/leader"
	"github.com/mantid-io/mantid/master/membership"
	"github.com/mantid-io/mantid/master/security"
	"github.com/mantid-io/mantid/master/streams"
	"github.com/mantid-io/mantid/raftstore"
)

// Scheduler is the part of master.Scheduler that requests call. That interface documents each method.
type Scheduler interface {
	Observe(ctx context.Context) (map[string]scheduler.ObservedJob, error)
	Capacity(ctx context.Context) (api.Capacity, error)
	Plan(ctx context.Context, spec scheduler.JobSpec) (api.Placement, error)
	Stop(ctx context.Context, jobID string) error
	streams.LogReader
}

// Config holds the components behind the API. Each group of handlers gets only those that it needs.
type Config struct {
	Store      *raftstore.Store
	Writer     *replica.Writer
	Scheduler  Scheduler
	Caches     *leader.Caches
	Admission  *admission.Controller
	Membership *membership.Manager
	Artifacts  *artifacts.Replicator
	// GrantArtifact returns the grant with which an artifact can be downloaded without a token.
	GrantArtifact func(sum string) string
	Tokens        *security.TokenCache
	Sealer        *security.Sealer
	Issuer        security.Issuer
	Audit         *audit.Recorder
	Auth          auth.Config
	// Self calls this master's own API, and so reaches the leader as any client does.
	Self  *api.Client
	Peers *peerapi.Client
	// Console is nil if the master serves no web console.
	Console          Console
	HeartbeatTimeout time.Duration
	// Metrics is served at /metrics, and gets the request counter.
	Metrics *prometheus.Registry
	Log     *slog.Logger
}

// Server builds the handlers of a master's listeners.
type Server struct {
	routes       []route
	authorizer   *authorizer
	responder    *responder
	console      Console
	requestCount *prometheus.CounterVec
}

// NewServer registers the request counter with cfg.Metrics.
func NewServer(cfg Config) *Server {
	responses := &responder{store: cfg.Store, log: cfg.Log}
	return &Server{
		routes: buildRoutes(cfg, responses),
		authorizer: &authorizer{
			store: cfg.Store, tokens: cfg.Tokens, recorder: cfg.Audit, responder: responses, console: cfg.Console,
		},
		responder: responses,
		console:   cfg.Console,
		requestCount: promauto.With(cfg.Metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "mantid_master_requests_total", Help: "HTTP requests answered.",
		}, []string{"route", "method", "code"}),
	}
}

// NewHandler returns the whole API, with access control.
func (s *Server) NewHandler() http.Handler { return s.newRouter(s.routes, s.authorizer.authorize) }

// NewJavaHandler returns the two routes that Mantis's Java publisher calls, open to every client.
func (s *Server) NewJavaHandler() http.Handler {
	routes := slices.DeleteFunc(slices.Clone(s.routes), func(rt route) bool {
		return rt.method != get || rt.path != streamMapPath && rt.path != javaDiscoveryPath
	})
	return s.newRouter(routes, func(rt route) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			r.Header.Del(forwardedHeader)
			rt.handler(w, r.WithContext(auth.WithCaller(r.Context(), auth.Caller{Role: auth.Master})))
		}
	})
}

func (s *Server) newRouter(routes []route, middleware func(route) http.HandlerFunc) http.Handler {
	router := mux.NewRouter().SkipClean(true)
	for _, rt := range routes {
		counter := s.requestCount.MustCurryWith(prometheus.Labels{"route": rt.path})
		router.MatcherFunc(newAffixMatcher(rt.path)).Path(rt.path).Methods(rt.method).
			Handler(promhttp.InstrumentHandlerCounter(counter, middleware(rt)))
	}
	// mux forgets a match of the path once a later route's affix matcher agrees, so it cannot tell a 405 from a 404.
	router.NotFoundHandler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.serveUnmatched(w, r, router)
	})
	router.MethodNotAllowedHandler = router.NotFoundHandler
	return router
}

func (s *Server) serveUnmatched(w http.ResponseWriter, r *http.Request, router *mux.Router) {
	for _, method := range []string{get, post, put, del} {
		var match mux.RouteMatch
		candidate := r.Clone(r.Context())
		candidate.Method = method
		if router.Match(candidate, &match) && match.MatchErr == nil {
			w.Header().Add("Allow", method)
		}
	}
	switch path, isKnownPath := r.URL.Path, w.Header().Get("Allow") != ""; {
	case isKnownPath && r.Method == http.MethodOptions: // no other origin is allowed, so a preflight gets no CORS header
	case isKnownPath:
		s.responder.writeError(w, r, http.StatusMethodNotAllowed, fmt.Errorf("%q does not take %s", path, r.Method))
	case s.console != nil && s.console.OwnsPath(path):
		s.console.WriteError(w, r, http.StatusNotFound, fmt.Errorf("there is no page at %.200s", path))
	default:
		s.responder.writeError(w, r, http.StatusNotFound, fmt.Errorf("there is no route %q; the API is under %s", path, v1))
	}
}

// newAffixMatcher rules out most routes by the literal prefix and suffix of a path pattern. Without it, mux would try
// each route's regular expression, which costs more than handling a worker's report.
func newAffixMatcher(pattern string) mux.MatcherFunc {
	prefix, _, _ := strings.Cut(pattern, "{")
	suffix := pattern[strings.LastIndex(pattern, "}")+1:]
	return func(r *http.Request, _ *mux.RouteMatch) bool {
		return strings.HasSuffix(r.URL.Path, suffix) && strings.HasPrefix(r.URL.Path, prefix)
	}
}
