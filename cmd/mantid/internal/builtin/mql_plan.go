package builtin

import (
	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/mql"
)

// mqlPlan splits a query into operators that together emit the same rows as one evaluator.
type mqlPlan struct {
	query    *mql.Query
	shape    mql.Shape
	maxBytes int
	budget   *memoryBudget
	// maxRowBytes is the largest row that every sink of the job takes.
	maxRowBytes int
	// mask is set if no publisher has masked and matched the events.
	mask *mql.Mask
}

// buildOperators returns the plan's operators, and a note if the query limits the job's scaling.
func (p mqlPlan) buildOperators() (operators []engine.OperatorSpec, note string) {
	var (
		readEvents          = p.newReaderSpec(allEvents, 1)
		aggregateToOne      = p.newReaderSpec(partialResults, 1)
		aggregateByKeyGroup = p.newReaderSpec(partialResults, engine.KeyGroups)
		evaluateOnOneWorker = p.newWindowSpec(windowOptions{route: engine.Single})
		mergeOnOneWorker    = p.newWindowSpec(windowOptions{route: engine.Single, takesPartials: true})
	)
	s := p.shape
	isRanked := s.Ordered || s.Limited
	switch {
	case s.Sequential && s.Mergeable:
		return []engine.OperatorSpec{aggregateToOne, mergeOnOneWorker},
			"anomaly must see every row, so one worker of the last stage gives them all"
	case s.Sequential:
		return []engine.OperatorSpec{readEvents, evaluateOnOneWorker},
			"count windows, anomaly and join must see every event, so one worker of the last stage runs them"
	case s.Summary && !s.Grouped:
		return []engine.OperatorSpec{aggregateToOne, mergeOnOneWorker}, ""
	case s.Summary:
		merge := p.newWindowSpec(windowOptions{route: engine.ByGroup, takesPartials: true, emitsCandidates: isRanked})
		if isRanked {
			return []engine.OperatorSpec{aggregateByKeyGroup, merge, mergeOnOneWorker}, ""
		}
		return []engine.OperatorSpec{aggregateByKeyGroup, merge}, ""
	case s.Ordered && s.Limited && s.Size == s.Slide:
		return []engine.OperatorSpec{p.newReaderSpec(leadingEvents, 1), evaluateOnOneWorker}, ""
	case isRanked:
		return []engine.OperatorSpec{readEvents, evaluateOnOneWorker},
			"order by and limit here must see every row, so one worker of the last stage gives them all"
	}
	return []engine.OperatorSpec{readEvents, p.newWindowSpec(windowOptions{route: engine.Spread})}, ""
}

func (p mqlPlan) newReaderSpec(mode readerMode, bucketCount int) engine.OperatorSpec {
	return engine.OperatorSpec{Open: func(out engine.Emitter) engine.Operator {
		return newReaderOperator(p, out, mode, bucketCount)
	}}
}

func (p mqlPlan) newWindowSpec(options windowOptions) engine.OperatorSpec {
	return engine.OperatorSpec{Route: options.route, Open: func(out engine.Emitter) engine.Operator {
		return &windowOperator{
			mqlPlan: p, windowOptions: options, out: out, share: budgetShare{budget: p.budget},
			watermark: engine.NoTime, lostUntil: engine.NoTime, emittedBefore: engine.NoTime,
		}
	}}
}

func (p mqlPlan) newEvaluator(share *mql.Evaluator, emitsCandidates bool, emit func([]byte)) *mql.Evaluator {
	opts := mql.Options{
		Live: true, MaxBytes: p.maxBytes, MaxRowBytes: p.maxRowBytes, Share: share, Candidates: emitsCandidates,
		Markers: share != nil, // only a key group's evaluator closes windows
	}
	ev, _ := mql.NewEvaluator(p.query, opts, func(row []byte) error { // the query has passed CheckLive
		emit(row)
		return nil
	})
	return ev
}
