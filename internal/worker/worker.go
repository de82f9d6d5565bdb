// Package worker is the runtime of a worker process. It registers with the
// masters, starts the [Service] that its assignment names, serves it on one
// port beside /healthz and /metrics, and drains it when told to stop.
//
// A running worker continues without a master. A publish Source Job's worker can
// even restart without one, from the assignment cached in its allocation.
package worker

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/auth/expiry"
	"github.com/mantid-io/mantid/internal/capability"
	"github.com/mantid-io/mantid/internal/redact"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// restartError is the cause of an exit whose purpose is a restart.
type restartError struct{ error }

func (e restartError) Unwrap() error { return e.error }

// ExitStatus returns the exit status for err, which may be from [Run].
func ExitStatus(err error) int {
	if _, isRestart := errors.AsType[restartError](err); isRestart {
		return workerapi.ExitRestart
	}
	return 1
}

// Config holds the dependencies of a worker.
type Config struct {
	Env Env
	// Start is called once, with the first assignment. An error fails the job.
	Start func(workerapi.Assignment, Host) (Service, error)
	// Stdin is read if Env.HasParentPipe is set. The read may outlast [Run].
	Stdin io.Reader
	Log   *slog.Logger
}

// worker implements [Host].
type worker struct {
	Config
	masterSession
	registry                    *prometheus.Registry
	registeredGauge, epochGauge prometheus.Gauge
	auth                        auth.Config
	access                      accessCache
	audits                      auditQueue
	redactor                    *strings.Replacer
	abort                       context.CancelCauseFunc

	// assignMu is held while an assignment is applied, which may start the service.
	assignMu sync.Mutex
	service  Service
	started  chan struct{} // closed once service is set
	// isCacheStale is set if the current assignment could not be cached.
	isCacheStale bool
	// surplus is closed once the worker's index is not below its stage's desired count.
	surplus chan struct{}
	// jobEnded is closed once the masters have answered a report with the end of the job.
	jobEnded chan struct{}
}

// Run serves until ctx is canceled or the parent process asks it to stop, drains, and returns nil. It returns an error
// if the port cannot be opened, or the service aborts.
func Run(ctx context.Context, cfg Config) error {
	w := newWorker(cfg)
	if err := w.configureTLS(); err != nil {
		return err
	}
	listener, err := w.auth.Listen(cfg.Env.Listen)
	if err != nil {
		return err
	}
	w.registration = cfg.Env.newRegistration(listener.Addr().String())
	w.registry.MustRegister(expiry.Collector(w.auth))
	customListener, err := w.listenCustom()
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	// processCtx outlasts stopCtx, so that the worker stays connected to the masters while it drains.
	processCtx, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	w.abort = abort
	stopCtx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if cfg.Env.HasParentPipe {
		go func() {
			if _, err := io.ReadFull(cfg.Stdin, make([]byte, 1)); err != nil {
				stop(errOrphaned)
			}
			stop(nil)
		}()
	}
	server := w.auth.Server(w.withAuthorization(w.newHandler(stopCtx.Done())))
	var wg sync.WaitGroup
	wg.Go(func() { abort(server.Serve(listener)) })
	if customListener != nil {
		wg.Go(func() { w.serveCustom(processCtx, customListener) })
	}
	cached, isCached := cfg.Env.loadAssignment()
	if isCached && capability.Get(cached.Artifact).StartsFromCachedAssignment && cached.Index < cached.StageWorkers {
		w.applyAssignment(cached)
	}
	wg.Go(func() { w.followMasters(processCtx) })
	wg.Go(func() { w.sendReports(processCtx) })

	w.runUntilExit(stopCtx, processCtx)
	err = context.Cause(processCtx)
	w.sendFinalIntake(processCtx)
	abort(nil)
	_ = server.Close() // Serve has reported any failure of the listener
	wg.Wait()
	return err
}

func newWorker(cfg Config) *worker {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)
	w := &worker{
		Config: cfg, registry: registry, redactor: redact.NewReplacer(cfg.Env.Credential.Secrets),
		started: make(chan struct{}), surplus: make(chan struct{}), jobEnded: make(chan struct{}),
		registeredGauge: factory.NewGauge(prometheus.GaugeOpts{
			Name: "mantid_worker_registered", Help: "1 while the masters know this process.",
		}),
		epochGauge: factory.NewGauge(prometheus.GaugeOpts{
			Name: "mantid_worker_assignment_epoch", Help: "Epoch of the assignment in force.",
		}),
	}
	w.access = accessCache{env: cfg.Env, log: cfg.Log, getClient: w.getClient}
	w.audits = auditQueue{log: cfg.Log, droppedCounter: factory.NewCounter(prometheus.CounterOpts{
		Name: "mantid_worker_audit_dropped_total",
		Help: "Entries that did not reach the audit log, since no master took them.",
	})}
	return w
}

// configureTLS gives the worker its job's certificate, if the job has one.
func (w *worker) configureTLS() error {
	if w.Env.Credential.Own == "" {
		return nil
	}
	w.auth = auth.Config{Certificates: w.access.certificates.Load}
	return w.access.load()
}

func (w *worker) Abort(err error)            { w.abort(restartError{err}) }
func (w *worker) Credentials() auth.Config   { return w.auth }
func (w *worker) Audit(entry api.AuditEntry) { w.audits.add(entry) }
