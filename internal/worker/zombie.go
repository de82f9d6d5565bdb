package worker

import (
	"context"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// finalIntakeTimeout outlasts the first retry of a connection, as on a node that has just reconnected.
const finalIntakeTimeout = 2 * time.Second

// IntakeReporter is a [Service] that consumes a share of its job's input. That input is lost if the worker is a zombie:
// one that the masters have replaced without its knowledge.
type IntakeReporter interface {
	// IntakeSpans returns the periods in which the service has consumed events, oldest first.
	IntakeSpans() []wire.Span
}

func (w *worker) getIntakeSpans() []wire.Span {
	if reporter, ok := w.getService().(IntakeReporter); ok {
		return reporter.IntakeSpans()
	}
	return nil
}

// sendFinalIntake sends the masters the intake spans of a worker that exits without having drained. A node that
// reconnects may stop a zombie before that has learned of its replacement.
func (w *worker) sendFinalIntake(ctx context.Context) {
	w.mu.Lock()
	client, isUnnecessary := w.client, w.recordedPhase == api.PhaseDrained || w.hasJobEnded
	w.mu.Unlock()
	registration := w.buildRegistration()
	if isUnnecessary || len(registration.IntakeSpans) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finalIntakeTimeout)
	defer cancel()
	_, _ = workerapi.NewClient(client).Register(ctx, registration) // the masters record a zombie's spans, and refuse it
}
