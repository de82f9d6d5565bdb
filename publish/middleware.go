package publish

import (
	"cmp"
	"net"
	"net/http"
	"time"
)

// Request is the event that [Stream.Middleware] publishes. It leaves out the
// query string and the other headers, which often hold secrets.
type Request struct {
	Time      int64   `json:"ts"` // when it started, in Unix milliseconds
	Method    string  `json:"method"`
	Host      string  `json:"host"`
	Path      string  `json:"path"`
	Route     string  `json:"route,omitempty"` // the [http.ServeMux] pattern that matched
	Status    int     `json:"status"`
	LatencyMs float64 `json:"latencyMs"`
	BytesIn   int64   `json:"bytesIn"` // the declared length, or 0
	BytesOut  int64   `json:"bytesOut"`
	ClientIP  string  `json:"clientIp"` // the connection's peer
	UserAgent string  `json:"userAgent,omitempty"`
	// Panicked is set, with status 500, if the handler did not return. The panic propagates.
	Panicked bool `json:"panicked,omitempty"`
}

// Middleware publishes a [Request] for each request that next serves. While no
// query reads the stream, it only calls next.
func (s *Stream) Middleware(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !s.Active() {
			next.ServeHTTP(w, r)
			return
		}
		startTime := time.Now()
		clientIP, _, _ := net.SplitHostPort(r.RemoteAddr)
		event := Request{
			Time: startTime.UnixMilli(), Method: r.Method, Host: r.Host, Path: r.URL.Path,
			BytesIn: max(r.ContentLength, 0), ClientIP: clientIP, UserAgent: r.UserAgent(),
			Status: http.StatusInternalServerError, Panicked: true, // unless next returns
		}
		defer func() {
			event.Route = r.Pattern
			event.LatencyMs = float64(time.Since(startTime).Microseconds()) / 1000
			s.PublishValue(&event)
		}()
		recorder := &responseRecorder{ResponseWriter: w}
		next.ServeHTTP(recorder.withOptionalInterfaces(), r)
		event.Status = cmp.Or(recorder.status, http.StatusOK)
		event.BytesOut = recorder.writtenBytes
		event.Panicked = false
	})
}
