package builtin

import (
	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

// readerMode is what a [readerOperator] emits.
type readerMode uint8

const (
	allEvents readerMode = iota
	partialResults
	leadingEvents
)

// readerOperator is the first operator, and pre-aggregates. It flushes its state at each watermark, and sooner if that
// reaches a sixteenth of the memory limit.
type readerOperator struct {
	engine.Stateless
	out        engine.Emitter
	matcher    *mql.Matcher // nil if publishers have masked and matched the events
	mode       readerMode
	buckets    int
	ev         *mql.Evaluator
	flushBytes int
	key        []byte
	// reportedRefusals is the evaluator's Refused count at the last report, and maxTime is the greatest time read.
	reportedRefusals, maxTime int64
}

func newReaderOperator(p mqlPlan, out engine.Emitter, mode readerMode, buckets int) *readerOperator {
	r := &readerOperator{out: out, mode: mode, buckets: buckets, flushBytes: p.maxBytes / 16}
	if p.mask != nil {
		r.matcher = mql.NewIndex([]*mql.Query{p.query}).NewMatcher(p.mask, nil)
	}
	r.ev = p.newEvaluator(nil, mode == leadingEvents, func(event []byte) {
		out.Emit(&engine.Record{Time: r.ev.RowInfo().End - 1, Data: event})
	})
	return r
}

func (r *readerOperator) Process(record *engine.Record) {
	if r.ev.UsedBytes() >= r.flushBytes {
		r.flush()
	}
	if pane := record.Pane; pane != nil {
		if err := r.ev.MergePane(pane.Chunk, pane.Time); err != nil {
			r.out.RecordLoss(wire.Loss{Reason: wire.InvalidEvent, Count: pane.Events, Detail: err.Error(), To: pane.Time})
		}
		r.maxTime = max(r.maxTime, pane.Time)
		return
	}
	if r.matcher != nil {
		matched, err := r.matcher.Match(record.Data, record.Time)
		if err != nil {
			r.out.RecordLoss(newInvalidEventLoss(err))
		}
		r.matcher.TakeSkipped(func(_ int, field string, eventCount int64) {
			r.out.RecordLoss(wire.SkippedLoss(field, eventCount))
		})
		record.Data = r.matcher.Project(matched)
		if record.Data == nil {
			return
		}
	}
	r.maxTime = max(r.maxTime, record.Time)
	if r.mode == allEvents {
		r.key = append(r.key[:0], record.Stream...) // the next operator selects a join's side by key
		record.Key = r.key
		r.out.Emit(record)
	} else if err := r.ev.Add("", record.Data, record.Time); err != nil {
		r.out.RecordLoss(newInvalidEventLoss(err))
	}
}

func (r *readerOperator) Advance(int64) {
	if refused := r.ev.Counts().Refused; refused > r.reportedRefusals {
		r.out.RecordLoss(wire.Loss{Reason: wire.OverLimit, Count: refused - r.reportedRefusals, To: r.maxTime})
		r.reportedRefusals = refused
	}
	r.flush()
}

func (r *readerOperator) flush() {
	switch r.mode {
	case leadingEvents:
		r.ev.Flush()
	case partialResults:
		// The plan uses this mode only for mergeable queries, for which there is no error.
		_ = r.ev.TakePartials(r.buckets, func(bucket int, end int64, chunk []byte) {
			r.out.Emit(&engine.Record{Time: end - 1, Group: bucket, Data: chunk})
		})
	}
}
