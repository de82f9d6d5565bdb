package worker

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/backoff"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// outageLogDelay is how long the masters may be unreachable before that is logged.
const outageLogDelay = 2 * time.Second

// followMasters keeps this process registered and its assignment current, until ctx is canceled. An outage of the
// masters never stops the service.
func (w *worker) followMasters(ctx context.Context) {
	var masters masterList
	defer masters.close()
	var retry backoff.Backoff
	var outageDuration time.Duration
	lastSeen, isOutageLogged := time.Now(), false
	onResponse := func() {
		lastSeen, isOutageLogged, retry = time.Now(), false, backoff.Backoff{}
		w.registeredGauge.Set(1)
		w.isConnected.Store(true)
	}
	for {
		version := w.getVersion()
		client, err := masters.resolveClient(ctx, w.auth, w.Env, outageDuration)
		if err == nil {
			err = w.registerAndWatch(ctx, client, onResponse)
		}
		if err == nil {
			outageDuration = 0
			continue
		}
		if ctx.Err() != nil {
			return
		}
		w.registeredGauge.Set(0)
		w.isConnected.Store(false)
		w.handleRefusal(err)
		w.update(func() { w.attemptedVersion = max(w.attemptedVersion, version) })
		if !retry.Wait(ctx) {
			return
		}
		outageDuration = time.Since(lastSeen)
		if !isOutageLogged && outageDuration > outageLogDelay && !w.isEnding() {
			isOutageLogged = true
			w.Log.Warn("not registered with the masters; will keep trying", "error", err)
		}
	}
}

// registerAndWatch registers, and then applies each assignment until a request fails. It returns nil when the
// registration changes.
func (w *worker) registerAndWatch(ctx context.Context, client *api.Client, onResponse func()) error {
	watchCtx, cancelWatch := context.WithCancel(ctx)
	defer cancelWatch()
	w.mu.Lock()
	w.client, w.cancelWatch = client, cancelWatch
	version := w.version
	w.mu.Unlock()
	masters, registration := workerapi.NewClient(client), w.buildRegistration()
	assignment, err := masters.Register(ctx, registration)
	if err != nil {
		return err
	}
	onResponse()
	if w.auth.Secure() && w.access.version.Load() == 0 {
		_ = w.access.refresh(ctx) // the response to each report prompts a retry
	}
	w.applyAssignment(assignment)
	w.update(func() {
		w.registration.IsRepeat, w.recordedPhase, w.attemptedVersion = true, registration.Phase, version
	})
	for {
		assignment, _, err = masters.Assignment(watchCtx, registration.JobID, registration.BootID, assignment.Epoch)
		if watchCtx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			return err
		}
		onResponse()
		w.applyAssignment(assignment)
	}
}

// buildRegistration returns the registration to send now.
func (w *worker) buildRegistration() workerapi.Registration {
	intakeSpans := w.getIntakeSpans()
	w.mu.Lock()
	defer w.mu.Unlock()
	registration := w.registration
	if registration.IsRepeat {
		registration.IntakeSpans = intakeSpans
		registration.Retained = workerapi.RetainedAssignment{
			Number: w.assignment.Number, Failures: int(w.assignment.Failures), Members: len(w.assignment.Members),
		}
	}
	return registration
}

// handleRefusal acts on err if it says that the job has ended, or that this process has been replaced. A 404 may come
// from masters that have lost their state, and stops nothing.
func (w *worker) handleRefusal(err error) {
	refusal, isRefusal := errors.AsType[*api.Error](err)
	switch {
	case !isRefusal:
	case refusal.Status == http.StatusGone:
		w.update(func() { w.hasJobEnded = true })
	case refusal.Status == http.StatusConflict && w.getRegistration().IsRepeat && w.service != nil:
		if w.service.HandleReplacement() {
			w.updateRegistration(func(r *workerapi.Registration) { r.Phase = api.PhaseStarting })
		}
	}
}
