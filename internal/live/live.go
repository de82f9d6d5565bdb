// Package live runs a query against the running system: it subscribes at every Source Job worker that could carry the
// query's streams, and evaluates what arrives.
package live

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/broadcast"
	"github.com/mantid-io/mantid/internal/subscriber"
	"github.com/mantid-io/mantid/internal/window"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

const (
	// discoveryTimeout is how long discovery may take to give its first answer.
	discoveryTimeout = 5 * time.Second
	// drainTimeout is how long workers have, at the end, to deliver their remaining events.
	drainTimeout = 3 * time.Second
)

var errFinished = errors.New("the query has finished")

// Output receives a query's rows. Its methods and the callbacks of [Config] are never called concurrently.
type Output interface {
	// Row receives one line of JSON, valid during the call. Blocking here makes the query a slow consumer: its events
	// are dropped and reported, and no other query is delayed.
	Row(row []byte) error
	// Flush is called after each batch of rows.
	Flush() error
}

// Config is a live query and where to run it.
type Config struct {
	Discovery api.Discovery
	Auth      auth.Config
	Query     *mql.Query
	// App and Instance, unless empty, limit the query to publishers with those names.
	App, Instance string
	// Duration, if set, ends the query this long after it has subscribed.
	Duration time.Duration
	// MaxGroups and MaxBytes bound the state of open windows; see [mql.Options].
	MaxGroups, MaxBytes int
	// Notice receives a message for the user.
	Notice func(text string)
	// Subscribed, if set, is called once publishers are matching the query. hasPublishers says whether any publisher
	// that the query targets is connected.
	Subscribed func(hasPublishers bool)
	// Status, if set, is called with the totals twice a second from then on, and at the end.
	Status func(api.Completeness)
	// EventsOnly keeps publishers from aggregating, so that percentiles are as exact as [mql] computes them.
	EventsOnly bool
}

// Summary is the counts of a query.
type Summary struct {
	Events, Rows int64
	// Lost counts the events known to be missed, and Gaps the losses of unknown size.
	Lost, Gaps   int64
	Completeness api.Completeness
}

// execution is a running query. It implements [subscriber.Output].
type execution struct {
	cfg Config
	// stop ends the query after a drain, and abort at once.
	stop       context.CancelFunc
	abort      context.CancelCauseFunc
	changed    broadcast.Signal
	subscriber *subscriber.Subscriber

	mu         sync.Mutex
	out        Output
	evaluator  *mql.Evaluator
	status     subscriber.Status
	isDraining bool
	summary    Summary
	notices    lossNotices
	// closedWindows is nil unless the query has time windows.
	closedWindows *closedWindows
	// passesMetadata is set if the query has no window of its own. Each row then gets eventMetadata, that of its event.
	passesMetadata bool
	eventMetadata  wire.RowMetadata
}

// Run evaluates a query until ctx ends, its duration passes or it reaches its limit. It then drains the events that
// publishers had sent, and emits the rows of the open windows, flagged as partial.
func Run(ctx context.Context, cfg Config, out Output) (Summary, error) {
	shape := cfg.Query.Shape()
	e := &execution{cfg: cfg, out: out, passesMetadata: shape.Size == 0 && shape.Count == 0}
	if shape.Size > 0 {
		e.closedWindows = newClosedWindows(window.Spec{Size: shape.Size, Slide: shape.Slide})
	}
	var err error
	options := mql.Options{Live: true, Markers: true, MaxGroups: cfg.MaxGroups, MaxBytes: cfg.MaxBytes}
	e.evaluator, err = mql.NewEvaluator(cfg.Query, options, e.emitRow)
	if err != nil {
		return Summary{}, err
	}
	for _, warning := range cfg.Query.Warnings() {
		cfg.Notice(warning)
	}
	// The connections outlive ctx by the duration of the drain.
	connectionCtx, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	e.abort = abort
	ctx, e.stop = context.WithCancel(ctx)
	defer e.stop()
	defer context.AfterFunc(connectionCtx, e.stop)()
	e.subscriber = subscriber.New(subscriber.Config{
		Discovery: cfg.Discovery, Auth: cfg.Auth,
		Clusters: func(m api.StreamMap) []string { return m.Clusters(cfg.App, cfg.Query.Streams()) },
		Subscription: wire.Subscription{
			ClientID: rand.Text(), Query: cfg.Query.String(), App: cfg.App, Instance: cfg.Instance,
			Panes: cfg.Query.CanPreAggregate() && !cfg.EventsOnly,
		},
	}, e)
	var wg sync.WaitGroup
	wg.Go(func() { e.subscriber.Run(connectionCtx) })
	wg.Go(func() { e.reportPeriodically(connectionCtx) })

	e.waitForEnd(ctx)
	e.update(func() { e.isDraining = true })
	drainCtx, cancel := context.WithTimeout(connectionCtx, drainTimeout)
	defer cancel()
	_ = e.subscriber.Drain(drainCtx) // a connection that is then aborted reports its own gap
	abort(errFinished)
	wg.Wait()
	return e.finish(context.Cause(connectionCtx))
}

// waitForEnd returns when ctx ends, the query's duration has passed, or discovery has timed out.
func (e *execution) waitForEnd(ctx context.Context) {
	discoveryCtx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	err := e.changed.Wait(discoveryCtx, func() bool {
		e.mu.Lock()
		defer e.mu.Unlock()
		return e.status.IsSynced || e.summary.Events > 0
	})
	if err != nil && ctx.Err() == nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.abort(cmp.Or(e.status.Err, errors.New("discovery does not answer: check MANTID_ADDR, or CONSUL_HTTP_ADDR")))
		return
	}
	var durationElapsed <-chan time.Time
	if e.cfg.Duration > 0 {
		durationElapsed = time.After(e.cfg.Duration)
	}
	select {
	case <-ctx.Done():
	case <-durationElapsed:
	}
}

// update calls change under e.mu, and flushes the rows that it emitted.
func (e *execution) update(change func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change()
	if err := e.out.Flush(); err != nil {
		e.abort(err)
	} else if e.evaluator.Done() {
		e.stop()
	}
}

func (e *execution) emitRow(row []byte) error {
	info := e.evaluator.RowInfo()
	if !info.Marker {
		e.summary.Rows++
	}
	if info.Timed && info.Partial {
		e.closedWindows.recordPartial(wire.Span{From: info.Start, To: info.End})
	}
	if e.eventMetadata != (wire.RowMetadata{}) {
		row = wire.AppendRow(nil, row, e.eventMetadata)
	}
	return e.out.Row(row)
}

// writeMarker writes a marker that does not come from the evaluator.
func (e *execution) writeMarker(marker []byte) {
	if err := e.out.Row(marker); err != nil {
		e.abort(err)
	}
}

func (e *execution) SetStartTime(startTime int64) {
	e.update(func() {
		e.evaluator.SetStartTime(startTime)
		if e.closedWindows != nil {
			e.closedWindows.startTime = startTime
		}
	})
}

func (e *execution) MarkIncomplete(from, to int64) {
	e.update(func() {
		e.evaluator.MarkIncomplete(from, to)
		e.evaluator.MarkClosedCountWindows(from)
	})
}

func (e *execution) AdvanceWatermark(watermark int64) {
	e.update(func() {
		e.evaluator.AdvanceWatermark(watermark)
		if e.closedWindows != nil {
			e.closedWindows.watermark = max(e.closedWindows.watermark, watermark)
		}
	})
}

func (e *execution) Loss(loss wire.Loss) { e.update(func() { e.recordLoss(loss) }) }

func (e *execution) Batch(read func(visit func(*subscriber.Event))) {
	e.update(func() { read(e.addEvent) })
}

// addEvent evaluates one event. A row computed from a job's partial row is partial too, and a marker is not an event.
func (e *execution) addEvent(event *subscriber.Event) {
	e.summary.Events++
	if e.passesMetadata {
		e.eventMetadata = event.Metadata
	}
	var err error
	switch {
	case !event.Metadata.Partial:
		err = e.evaluator.Add(event.Stream, event.Data, event.Time)
	case !event.Metadata.Marker:
		err = e.evaluator.AddPartial(event.Stream, event.Data, event.Time)
	case e.closedWindows == nil: // a count window may be empty, and then has no row to flag
		e.writeMarker(event.Data)
	}
	if event.Metadata.Partial {
		e.evaluator.MarkIncomplete(event.Time, event.Time)
	}
	if err != nil {
		e.recordLoss(wire.Loss{Reason: wire.InvalidEvent, Count: 1, From: event.Time, To: event.Time})
	}
}

func (e *execution) Pane(pane wire.Pane) {
	e.update(func() {
		e.summary.Events += pane.Events
		if err := e.evaluator.MergePane(pane.Chunk, pane.Time); err != nil {
			e.recordLoss(wire.Loss{Reason: wire.InvalidEvent, Count: pane.Events, From: pane.Time, To: pane.Time})
		}
	})
}

func (e *execution) Changed(status subscriber.Status) {
	e.mu.Lock()
	defer e.mu.Unlock()
	defer e.changed.Notify()
	previous := e.status
	e.status = status
	if status.Refusal != nil {
		e.abort(status.Refusal)
	}
	if status.IsSynced && len(status.Clusters) == 0 {
		e.abort(fmt.Errorf("the stream map gives no Source Job for %v: check the stream's and application's names",
			e.cfg.Query.Streams()))
	}
	if status.IsSynced && status.Err != nil && (previous.Err == nil || !previous.IsSynced) && !e.isDraining {
		e.cfg.Notice(fmt.Sprintf("%v; retrying", status.Err))
	}
	if status.Subscribed && !previous.Subscribed && e.cfg.Subscribed != nil {
		e.cfg.Subscribed(!status.HasNoPublishers)
	}
}

// recordLoss requires e.mu.
func (e *execution) recordLoss(loss wire.Loss) {
	if e.evaluator.Done() {
		return
	}
	e.summary.Lost += loss.Count
	if loss.Count == 0 {
		e.summary.Gaps++
	}
	e.notices.pending.Add(loss)
	e.evaluator.MarkIncomplete(loss.From, loss.To)
	e.evaluator.MarkClosedCountWindows(loss.From)
	if e.closedWindows != nil {
		for _, span := range e.closedWindows.takeUnflagged(loss.From, loss.To) {
			e.writeMarker(wire.AppendMarker(nil, span))
		}
	}
}

// hasStarted reports whether some worker has served the query.
func (e *execution) hasStarted() bool { return e.status.Subscribed || e.summary.Events > 0 }

// finish closes the open windows. cause is why the connections ended.
func (e *execution) finish(cause error) (Summary, error) {
	if errors.Is(cause, errFinished) {
		cause = nil
	}
	if cause == nil && !e.hasStarted() && !e.evaluator.Done() {
		cause = fmt.Errorf("the query never ran: %w", cmp.Or(e.status.Err, errors.New("it ended before a worker answered")))
	}
	if cause != nil && !e.hasStarted() {
		e.evaluator.SkipWindowsBefore(math.MaxInt64 / 2) // a query that never ran returns only its error, and no rows
	}
	e.evaluator.MarkIncomplete(math.MinInt64, math.MaxInt64)
	err := e.evaluator.Close()
	e.reportLosses()
	e.reportStatus()
	return e.summary, cmp.Or(cause, err, e.out.Flush())
}
