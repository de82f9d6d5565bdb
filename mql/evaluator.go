package mql

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/mantid-io/mantid/mql/internal/eventtime"
	"github.com/mantid-io/mantid/mql/internal/expr"
	"github.com/mantid-io/mantid/mql/internal/join"
	"github.com/mantid-io/mantid/mql/internal/output"
	"github.com/mantid-io/mantid/mql/internal/plan"
	"github.com/mantid-io/mantid/mql/internal/projection"
	"github.com/mantid-io/mantid/mql/internal/scan"
	"github.com/mantid-io/mantid/mql/internal/state"
	"github.com/mantid-io/mantid/mql/internal/summary"
	"github.com/mantid-io/mantid/mql/internal/windowing"
)

// Evaluator runs one query over events, and emits its rows.
//
// An event passes through the joiner, the filter, the windows and the writer, in that order.
type Evaluator struct {
	query   *plan.Query
	options Options
	env     *expr.Env
	pool    *state.Pool

	getTime, getStream expr.Getter // nil unless options name the field
	timeParser         eventtime.Parser

	joiner    *join.Joiner // nil without a join
	joinInput joinInput
	accept    expr.Predicate // nil if a Matcher has filtered the events
	// summarizer is set for a summary, and formatter for any other query.
	summarizer *summary.Summarizer
	formatter  *output.EventFormatter
	windows    *windowing.Operator
	writer     *output.Writer

	// input is reused for each event.
	input windowing.Input
	// isPassThrough is set if events become rows unchanged. A Matcher has validated them.
	isPassThrough bool

	unseenFields []unseenField
	// observation and observeInput are set by [Evaluator.Observe].
	observation  *Observation
	observeInput func(*expr.Env)
}

// NewEvaluator returns an evaluator that passes each row, which is one line of JSON, to emit. The row is valid only
// during the call. An error from emit ends the evaluation, and [Evaluator.Close] returns it.
func NewEvaluator(query *Query, options Options, emit func(row []byte) error) (*Evaluator, error) {
	if options.Live {
		if err := query.CheckLive(); err != nil {
			return nil, err
		}
	}
	q := query.plan
	ev := &Evaluator{query: q, options: options, pool: options.newPool(q)}
	ev.timeParser.Unit = options.TimeUnit
	tree, err := ev.compile(emit)
	if err != nil {
		return nil, err
	}
	if other := options.Share; other != nil && other.query == q && other.options.compilesLike(options) {
		ev.env = other.env // the trees are identical, and its buffers are most of an idle evaluator's memory
	} else {
		ev.env = expr.NewEnv(tree, nil)
	}
	ev.env.MayBeMasked = options.Live
	ev.isPassThrough = options.Live && q.SelectsAll && len(tree.Nodes) == 1 && !q.HasJoin() && !q.HasWindow()
	ev.windows = windowing.NewOperator(windowing.Config{
		Query: q, Pool: ev.pool, Env: ev.env, Summarizer: ev.summarizer, Writer: ev.writer,
		HasEventTime: options.Live || ev.getTime != nil, IsInTimeOrder: options.Live,
		EmitsCandidates: options.Candidates, EmitsMarkers: options.Markers,
	})
	if q.HasJoin() {
		ev.joiner = join.New(&q.Query, ev.pool,
			join.Downstream{Add: ev.processJoined, MarkIncomplete: ev.MarkIncomplete, Done: ev.Done})
	}
	return ev, nil
}

// compile compiles every expression that ev evaluates, and returns the frozen tree of their paths.
func (ev *Evaluator) compile(emit func(row []byte) error) (tree *scan.Tree, err error) {
	q, c := ev.query, expr.NewCompiler()
	tree = c.Tree
	// The select list comes first, because the keys of a row follow the order of the tree.
	if q.IsSummary {
		ev.summarizer = summary.NewSummarizer(c, q)
	} else {
		ev.formatter = output.NewEventFormatter(c, q)
	}
	if ev.getTime, err = compileFieldOption(tree, "time field", ev.options.TimeField); err != nil {
		return nil, err
	}
	if ev.getStream, err = compileFieldOption(tree, "stream field", ev.options.StreamField); err != nil {
		return nil, err
	}
	if !ev.options.Live || q.HasJoin() {
		ev.accept = c.CompileFilter(&q.Query, q.Where, q.Sample)
	}
	ev.writer = output.NewWriter(c, q, ev.pool, ev.options.Candidates, emit)
	if !ev.options.Live {
		for _, field := range q.Referenced.Expected {
			ev.unseenFields = append(ev.unseenFields, newUnseenField(tree, field))
		}
	}
	if q.HasJoin() {
		ev.joinInput.compile(c, q, ev.options.Live)
	}
	tree.Freeze()
	if ev.joinInput.projector != nil {
		ev.joinInput.builder = projection.NewBuilder(tree)
	}
	if ev.formatter != nil {
		ev.formatter.Freeze(tree)
	}
	return tree, nil
}

// SetTimeZone sets the zone of the times in [Options.TimeField] that have no UTC offset, which are otherwise errors.
// Call it before the first Add.
func (ev *Evaluator) SetTimeZone(zone *time.Location) { ev.timeParser.Zone = zone }

// Add processes one event. stream matters only to a join. now is the current time, and for a live evaluator also the
// event's time. An error concerns only this event, which is dropped.
func (ev *Evaluator) Add(stream string, event []byte, now int64) error {
	env := ev.env
	if ev.Done() {
		return nil
	}
	if ev.isPassThrough && bytes.IndexByte(event, '\n') < 0 && bytes.IndexByte(event, '\r') < 0 {
		ev.windows.EmitUnchanged(event)
		return nil
	}
	if err := env.Load(event); err != nil {
		return err
	}
	var eventTime int64
	if ev.options.Live {
		eventTime = now
	} else if ev.getTime != nil {
		var err error
		if eventTime, err = ev.timeParser.Parse(ev.getTime(env), &env.Key); err != nil {
			return fmt.Errorf("time field %s %w", ev.options.TimeField, err)
		}
		now = eventTime
		defer ev.deriveWatermark(eventTime)
	}
	env.Now = now
	if ev.getStream != nil {
		stream = StreamName(string(ev.getStream(env).Text(&env.Key)))
		isRead := ev.query.ReadsStream(stream)
		ev.observation.addStream(stream, isRead)
		if !isRead {
			return nil
		}
	}
	if len(ev.unseenFields) > 0 {
		ev.unseenFields = slices.DeleteFunc(ev.unseenFields, func(f unseenField) bool { return f.get(env) != nil })
	}
	if ev.observeInput != nil {
		ev.observeInput(env)
	}
	if ev.joiner != nil {
		return ev.joinInput.add(ev.joiner, env, stream, eventTime)
	}
	ev.process(eventTime)
	return nil
}

// AddPartial is Add for a partial row of another query. The windows that contain it become partial too.
func (ev *Evaluator) AddPartial(stream string, row []byte, now int64) error {
	ev.input.IsPartial = ev.query.HasWindow()
	defer func() { ev.input.IsPartial = false }()
	return ev.Add(stream, row, now)
}

func (ev *Evaluator) processJoined(event []byte, eventTime int64) error {
	if err := ev.env.Load(event); err != nil {
		return err
	}
	ev.process(eventTime)
	return nil
}

// process filters the current event, and adds it to its windows.
func (ev *Evaluator) process(eventTime int64) {
	env, input := ev.env, &ev.input
	env.EventTime = eventTime
	if !ev.options.Live && ev.windows.IsTimed() {
		ev.windows.CoverTime(eventTime)
	}
	if ev.accept != nil && !ev.accept(env) {
		if env.MaskedSampleKey != "" {
			ev.pool.RecordMaskedField(env.MaskedSampleKey)
			ev.MarkIncomplete(eventTime, eventTime)
			env.MaskedSampleKey = ""
		}
		ev.refuseIfOverLimit(eventTime)
		return
	}
	input.Time = eventTime
	switch {
	case ev.summarizer != nil:
		input.GroupKey = ev.summarizer.GroupKey.Append(input.GroupKey[:0], env)
	case ev.options.Candidates:
		input.Row = env.Data
	default:
		input.Row = ev.formatter.FormatRow(ev.writer, env)
	}
	if !ev.refuseIfOverLimit(eventTime) {
		ev.windows.Add(input)
	}
}

// refuseIfOverLimit reports whether a result for the current event was too large, and then counts the event as refused.
func (ev *Evaluator) refuseIfOverLimit(eventTime int64) bool {
	if ev.env.IsOverLimit {
		ev.pool.RefusedCount++
		ev.MarkIncomplete(eventTime, eventTime)
	}
	return ev.env.IsOverLimit
}

// Done reports whether further events would be ignored, because the query has reached its limit or has failed.
func (ev *Evaluator) Done() bool { return ev.writer.Done() }

// Counts is the numbers of events that an [Evaluator] has dropped.
type Counts struct {
	// Late events arrived after their window had closed, or too late to be joined.
	Late int64
	// Refused events, or values of them, exceeded MaxGroups, MaxBytes, MaxRowBytes or the limit on a result.
	Refused int64
}

// Counts returns the numbers of events dropped so far.
func (ev *Evaluator) Counts() Counts {
	counts := Counts{Late: ev.windows.LateCount(), Refused: ev.pool.RefusedCount}
	if ev.joiner != nil {
		counts.Late += ev.joiner.LateCount()
	}
	return counts
}

// RowInfo describes an emitted row.
type RowInfo struct {
	// Timed is set if the row belongs to the time window from Start to End.
	Timed      bool
	Start, End int64
	// Partial is set if the row may lack events.
	Partial bool
	// Marker is set for a row that is not a result: see [Options.Markers].
	Marker bool
	// Group is a binary key that is the same for the rows of one group.
	Group string
	// StateBytes is the part of [Evaluator.UsedBytes] that is released once the window has emitted its rows.
	StateBytes int
}

// RowInfo describes the current row, during a call of emit.
func (ev *Evaluator) RowInfo() RowInfo { return RowInfo(ev.writer.RowInfo) }

// Close ends the input, and emits the rows of the open windows. If the evaluation has failed, it returns the cause.
func (ev *Evaluator) Close() error {
	ev.windows.CloseAll()
	return ev.writer.Err()
}
