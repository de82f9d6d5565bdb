package engine

import (
	"slices"
	"sync"

	"github.com/mantid-io/mantid/internal/wire"
)

const maxIntakeSpans = 32

// intakeLog records the periods in which a worker of the first stage consumed events. If the worker turns out to have
// been a zombie, the job marks the windows of those periods.
type intakeLog struct {
	mu    sync.Mutex
	spans []wire.Span
}

// add appends a span that ends no earlier than the previous ones. Past maxIntakeSpans, the oldest two are merged.
func (l *intakeLog) add(span wire.Span) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if last := len(l.spans) - 1; last >= 0 && span.From <= l.spans[last].To+wire.StallMillis {
		l.spans[last] = l.spans[last].Union(span)
		return
	}
	l.spans = append(l.spans, span)
	if len(l.spans) > maxIntakeSpans {
		l.spans[1] = l.spans[1].Union(l.spans[0])
		l.spans = slices.Delete(l.spans, 0, 1)
	}
}

// getInFlightSpan returns the possible times of the events that are in flight to a worker at now, and of those that
// will be sent to it before its upstream detects that it has stopped.
func getInFlightSpan(now int64) wire.Span {
	const detectionMillis = 500
	return wire.Span{From: now - wire.StallMillis, To: now + detectionMillis}
}

// IntakeSpans implements [worker.IntakeReporter].
func (s *Service) IntakeSpans() []wire.Span {
	r := s.currentRun()
	if r.pipeline.Source.IsReplayable || !r.isSourceRunning.Load() {
		return nil
	}
	r.intake.mu.Lock()
	defer r.intake.mu.Unlock()
	spans := slices.Clone(r.intake.spans)
	select {
	case <-r.sourceDone:
	default:
		spans = append(spans, getInFlightSpan(r.nowMillis()))
	}
	return spans
}
