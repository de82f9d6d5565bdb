package worker

import (
	"context"
	"math/rand/v2"
	"net/http"
	"runtime/metrics"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// sendReports sends the service's report to the leader each second. All workers measure
// on the second, so that their figures add up to one second of the job.
func (w *worker) sendReports(ctx context.Context) {
	select {
	case <-ctx.Done():
		return
	case <-w.started:
	}
	startTime, jitter := time.Now(), rand.N(workerapi.MaxReportJitter)
	for sleep(ctx, time.Until(time.Now().Truncate(time.Second).Add(time.Second))) {
		report := w.service.Report()
		report.UptimeSeconds = time.Since(startTime).Seconds()
		report.Problem = w.redactor.Replace(report.Problem)
		addUsage(&report)
		client, err := w.waitForClient(ctx)
		if err == nil && sleep(ctx, jitter) {
			w.sendReport(ctx, workerapi.NewClient(client), report)
		}
	}
}

// sendReport makes one attempt, since the next report has the same totals. It also syncs the tokens and the audit log.
func (w *worker) sendReport(ctx context.Context, masters workerapi.Client, report api.Report) {
	registration := w.getRegistration()
	accessVersion, err := masters.Report(ctx, registration.JobID, registration.BootID, report)
	if api.StatusOf(err) == http.StatusGone && !isClosed(w.jobEnded) {
		close(w.jobEnded)
	}
	isAccessStale := accessVersion != w.access.version.Load()
	if accessVersion == 0 { // masters that do not know this worker refuse its reports, and may still revoke a token
		isAccessStale = time.Now().Unix()%10 == 0
	}
	if w.auth.Secure() && isAccessStale {
		_ = w.access.refresh(ctx) // the next response prompts a retry
	}
	w.audits.flush(ctx, masters, w.Env.JobID)
}

// sendFinalReport sends the report of a service that has drained, if its job's sink can lack results.
// The masters keep its counts with the job, and take a worker that sends none to have lost an unknown number.
func (w *worker) sendFinalReport(ctx context.Context) {
	service, client := w.getService(), w.getClient()
	if service == nil || client == nil {
		return
	}
	report := service.Report()
	if report.Dropped[string(wire.SinkFailed)] == 0 && !report.HasSink {
		return
	}
	report.IsFinal = true
	report.Problem = w.redactor.Replace(report.Problem)
	ctx, cancel := context.WithTimeout(ctx, finalRequestTimeout)
	defer cancel()
	registration := w.getRegistration()
	// The worker's log has the count too.
	_, _ = workerapi.NewClient(client).Report(ctx, registration.JobID, registration.BootID, report)
}

// sleep reports whether duration passed before ctx was canceled.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}

// addUsage adds the process's resource usage. A figure that the system lacks stays 0.
func addUsage(r *api.Report) {
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) == nil {
		r.CPUSeconds = time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
	}
	memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(memory)
	r.MemoryBytes = int64(memory[0].Value.Uint64() - memory[1].Value.Uint64())
	if self, err := procfs.Self(); err == nil {
		io, _ := self.IO()
		r.BytesRead, r.BytesWritten = int64(io.RChar), int64(io.WChar)
	}
}
