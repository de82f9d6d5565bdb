package auth

import (
	"crypto/subtle"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	// onBehalfHeader is how a master names the caller whose request it passes on.
	onBehalfHeader = "X-Mantid-On-Behalf-Of"
	fromHeader     = "X-Mantid-From"
	// Cookie holds a browser's token. Its prefix has the browser keep it to one host, and to TLS.
	Cookie         = "__Host-mantid-token"
	maxHeaderBytes = 128 << 10 // a query of the largest size, URL-encoded, and the rest
)

// The timeouts for one client. A handler of a large transfer or a stream moves the deadlines as it goes.
const (
	// RequestTimeout is the time for a whole request to arrive, also one whose body nobody reads.
	RequestTimeout = 30 * time.Second
	// ReplyTimeout is the time for a whole reply to be taken.
	ReplyTimeout = 2 * time.Minute
)

// Server returns an HTTP server for h that refuses requests made by other
// sites' pages, and drops clients that stall. With
// certificates, a request has no caller, and so no right, until [Authorize] gives it one.
func (c Config) Server(h http.Handler) *http.Server {
	server := &http.Server{
		ReadHeaderTimeout: headerTimeout, ReadTimeout: RequestTimeout, WriteTimeout: ReplyTimeout, IdleTimeout: idleTimeout,
		MaxHeaderBytes: maxHeaderBytes, Handler: c.guard(h),
	}
	if c.Secure() {
		server.ErrorLog = log.New(handshakeErrorFilter{}, "", 0)
	}
	return server
}

// handshakeErrorFilter drops TLS handshake errors, with which anyone could fill the log. The client reports its own.
type handshakeErrorFilter struct{}

func (handshakeErrorFilter) Write(line []byte) (int, error) {
	if !strings.HasPrefix(string(line), "http: TLS handshake error") {
		slog.Error(strings.TrimSpace(string(line)))
	}
	return len(line), nil
}

func (c Config) guard(h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if reason := c.checkOrigin(r); reason != "" {
			http.Error(w, reason, http.StatusForbidden)
			return
		}
		if !c.Secure() {
			r = r.WithContext(WithCaller(r.Context(), Caller{Role: Local}))
		}
		h.ServeHTTP(w, r)
	})
}

// Guard protects a handler without TLS on a server that is not from
// [Config.Server]. Unless c is Plain, it refuses peers that are not on loopback.
func (c Config) Guard(h http.Handler) http.Handler {
	guarded := c.guard(h)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !c.Plain && !isFromLoopback(r) {
			http.Error(w, "without TLS and tokens, only processes on this machine may connect", http.StatusForbidden)
			return
		}
		guarded.ServeHTTP(w, r)
	})
}

func isFromLoopback(r *http.Request) bool {
	peer, _, _ := net.SplitHostPort(r.RemoteAddr) // anything else is not loopback
	return isLoopback(peer) && r.Header.Get("X-Forwarded-For")+r.Header.Get("Forwarded") == ""
}

// RequireToken protects a handler on an application's own server with a shared token.
func RequireToken(token string, h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch presented, _ := readBearerToken(r); {
		case token == "":
			http.Error(w, "this application gave its Mantid handler no token, so nobody may subscribe", http.StatusForbidden)
		case subtle.ConstantTimeCompare([]byte(Hash(presented)), []byte(Hash(token))) != 1:
			http.Error(w, "the token is missing or wrong: give the job this application's, as the parameter servers.token",
				http.StatusUnauthorized)
		default:
			h.ServeHTTP(w, r)
		}
	})
}

// checkOrigin returns why r is refused as coming from another site, whoever its caller is, or "".
func (c Config) checkOrigin(r *http.Request) string {
	// A page whose own name resolves to 127.0.0.1 reaches a loopback port,
	// but it cannot forge the Host header.
	if !c.Secure() && !c.Plain && !isLoopback((&url.URL{Host: r.Host}).Hostname()) {
		return fmt.Sprintf("host %q is refused: without TLS and tokens, call this server as 127.0.0.1 or localhost", r.Host)
	}
	if origin := r.Header.Get("Origin"); origin != "" && origin != c.URL(r.Host) {
		return fmt.Sprintf("origin %q is refused: only this server's own pages may call it", origin)
	}
	// An image or a link on another site sends no Origin, yet could start a query.
	// A link to the console's pages is let through, since none of them changes anything or asks applications.
	isConsolePage := r.URL.Path == "/" || r.URL.Path == "/ui" || strings.HasPrefix(r.URL.Path, "/ui/")
	isLink := r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document" && isConsolePage
	if site := r.Header.Get("Sec-Fetch-Site"); (site == "cross-site" || site == "same-site") && !isLink {
		return "a request made by another site's page is refused"
	}
	return ""
}
