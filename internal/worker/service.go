package worker

import (
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// Service is the work that a worker does. It receives every request but those for /healthz and /metrics, with the
// server's own ResponseWriter.
type Service interface {
	http.Handler
	prometheus.Collector
	// Assign receives each assignment after the first.
	Assign(workerapi.Assignment)
	// HandleReplacement is called when the masters have evicted this process in favor of another. It reports whether
	// the service has stopped working because of that.
	HandleReplacement() bool
	// Drain transfers or finishes the work in flight, and returns once the service's connections are closed or ctx is
	// canceled. The port is still open. Nil means that nothing was lost.
	Drain(ctx context.Context) error
	// Report is called once a second. The worker adds the process's resource usage.
	Report() api.Report
}

// SignalHandler is a [Service] whose drain may wait for longer than a signalled process has.
type SignalHandler interface {
	// HandleSignal is called, before or during Drain, when the process has been told to stop.
	HandleSignal()
}

// Host is what a worker offers its service.
type Host interface {
	api.Discovery
	// AdvancePhase moves the worker to phase. It returns once the masters have recorded that, and the service has
	// received the resulting assignment.
	AdvancePhase(ctx context.Context, phase api.Phase) error
	// RefreshAssignment returns once the service has an assignment that was requested after the call, or such a request
	// has failed.
	RefreshAssignment(ctx context.Context)
	// Phase returns the latest phase that was requested.
	Phase() api.Phase
	// Abort ends the process without a drain, so that the scheduler restarts it.
	Abort(error)
	// Credentials returns those with which to dial other workers.
	Credentials() auth.Config
	// Audit queues an entry for the masters' audit log.
	Audit(api.AuditEntry)
}
