package worker

import (
	"io"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// startTimeout is how long a request waits for a service that is about to
// start, so that an early health check does not fail.
const startTimeout = time.Second

func (w *worker) newHandler(stopping <-chan struct{}) http.Handler {
	metrics := promhttp.HandlerFor(w.registry, promhttp.HandlerOpts{})
	return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/metrics" {
			metrics.ServeHTTP(rw, r)
			return
		}
		select {
		case <-w.started:
		case <-time.After(startTimeout):
			const message = "this worker is waiting for its first assignment from a master"
			http.Error(rw, message, http.StatusServiceUnavailable)
			return
		}
		if r.URL.Path != "/healthz" {
			w.service.ServeHTTP(rw, r)
			return
		}
		select {
		case <-stopping:
		case <-w.surplus:
		case <-w.jobEnded:
		default:
			_, _ = io.WriteString(rw, "OK\n")
			return
		}
		http.Error(rw, "this worker is draining", http.StatusServiceUnavailable)
	})
}
