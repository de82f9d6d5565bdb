package worker

import (
	"fmt"

	"github.com/mantid-io/mantid/internal/workerapi"
)

// applyAssignment makes assignment the current one. The first starts the service. It is never called concurrently.
func (w *worker) applyAssignment(assignment workerapi.Assignment) {
	w.assignMu.Lock()
	defer w.assignMu.Unlock()
	w.mu.Lock()
	previous, mayStart := w.assignment, !w.isDraining && w.registration.Failure == ""
	w.assignment = assignment
	w.mu.Unlock()
	defer w.changed.Notify()
	isChanged := assignment.Epoch != previous.Epoch || assignment.Number != previous.Number
	if isChanged || w.isCacheStale {
		err := w.Env.storeAssignment(assignment)
		w.isCacheStale = err != nil
		if w.isCacheStale && isChanged {
			w.Log.Warn("cannot cache the assignment, so a restart will need a master; will try again", "error", err)
		}
	}
	if !isChanged {
		return
	}
	w.epochGauge.Set(float64(assignment.Epoch))
	assignment, secretsErr := w.Env.resolveSecrets(assignment)
	if w.service != nil {
		w.service.Assign(assignment)
	}
	if isClosed(w.surplus) {
		return
	}
	if assignment.Index >= assignment.StageWorkers {
		close(w.surplus)
	} else if w.service == nil && mayStart {
		err := secretsErr
		if err == nil {
			err = w.startService(assignment)
		}
		if err != nil {
			w.failJob(err)
		}
	}
}

func (w *worker) startService(assignment workerapi.Assignment) error {
	service, err := w.Start(assignment, w)
	if err != nil {
		return err
	}
	if err := w.registry.Register(service); err != nil {
		return err
	}
	applyMemoryLimit(service)
	w.service = service
	close(w.started)
	w.Log.Info("serving", "addr", w.getRegistration().Addr, "artifact", assignment.Artifact)
	return nil
}

// failJob reports to the masters that the job can never run.
func (w *worker) failJob(cause error) {
	w.Log.Error("the job cannot start", "error", cause)
	w.updateRegistration(func(r *workerapi.Registration) {
		r.Failure = fmt.Sprintf("%.2000s", w.redactor.Replace(cause.Error()))
	})
}
