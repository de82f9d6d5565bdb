// Package ingest publishes JSON lines, for programs that cannot embed package publish.
package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/mantid-io/mantid/internal/humanize"
	"github.com/mantid-io/mantid/internal/ingest/jsonl"
	"github.com/mantid-io/mantid/mql"
	"github.com/mantid-io/mantid/publish"
)

const (
	// readyTimeout is how long the input is held while the workers are found.
	readyTimeout = 3 * time.Second
	closeTimeout = 10 * time.Second
)

// Config configures [Run].
type Config struct {
	Publisher publish.Config
	Stream    string
	// Wait, if set, holds the input until a query reads the stream, and fails after this long.
	Wait time.Duration
	// Rate, if set, is the maximum number of events a second.
	Rate float64
	// Name is the input's name in messages.
	Name string
	// Notice receives a message for the user. Two goroutines may call it at once.
	Notice func(text string)
}

// Input is what [Run] publishes: Log if that is set, and otherwise Reader.
type Input struct {
	Reader io.Reader
	// IsPipe is set if Reader may block, and does not keep what is left unread.
	IsPipe bool
	Log    *RotatedLog
}

// run is one call of [Run].
type run struct {
	Config
	publisher *publish.Publisher
	stream    *publish.Stream

	lines        jsonl.Counts
	skippedCount int64
	// Gaps are also reported by the goroutine that reads the input.
	gapCount, certainGapCount atomic.Int64
}

// Run publishes in until it ends, flushes, and gives notice of the counts. When ctx ends, it first reads what a pipe
// or a log already holds. It goes on while Mantid is unreachable, so as never to break the pipe of the program that
// writes to it, and fails at the end if events were lost.
func Run(ctx context.Context, cfg Config, in Input) error {
	p, err := publish.New(cfg.Publisher)
	if err != nil {
		return err
	}
	r := &run{Config: cfg, publisher: p, stream: p.Stream(cmp.Or(cfg.Stream, publish.DefaultStream))}
	closeInput := func() {}
	err = cmp.Or(p.Stats().LastError, r.waitForSubscriptions(ctx, in))
	if err == nil {
		closeInput, err = r.publishInput(ctx, in)
	}
	var discoveryErr error
	if r.lines.Good+r.lines.Bad+r.gapCount.Load() > 0 { // a short pipe may have ended before any worker answered
		discoveryErr = r.waitUntilReady(context.WithoutCancel(ctx))
	}
	discoveryErr = cmp.Or(p.Stats().DiscoveryError, discoveryErr)

	closeCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	_ = p.Close(closeCtx) // what that loses is in the counts
	closeInput()
	return r.summarize(err, discoveryErr)
}

func (r *run) summarize(readErr, discoveryErr error) error {
	s := r.publisher.Stats()
	lostCount := s.Lost() - min(s.Invalid, r.lines.Bad) // bad lines have their own count
	unreadCount := r.skippedCount + s.Unread
	if readErr == nil || r.lines.Good > 0 {
		text := fmt.Sprintf("read %s: %d with no subscriber, %d matched, %d delivered, %s aggregated, "+
			"%d dropped, %d unconfirmed; %s", humanize.Count(r.lines.Good, "event"), unreadCount, s.Matched, s.Delivered,
			humanize.Count(s.Aggregated, "match"), lostCount-s.Unconfirmed, s.Unconfirmed,
			humanize.Count(r.lines.Bad, "bad line"))
		if gapCount := r.gapCount.Load(); gapCount > 0 {
			text += "; " + humanize.Quantity(gapCount, "gap") + " of unknown size in the input"
		}
		r.Notice(text)
	}
	switch {
	case readErr != nil:
		return readErr
	case s.Unconfirmed > 0 && lostCount > s.Unconfirmed:
		// An event can be dropped for one query and unconfirmed for another, so the sum would overstate the loss.
		return errors.New("the dropped events did not reach a worker, and the unconfirmed ones may not have")
	case lostCount > 0:
		return fmt.Errorf("%s may not have reached a worker", humanize.Count(lostCount, "event"))
	case r.certainGapCount.Load() > 0:
		return fmt.Errorf("part of %s could not be read, so an unknown number of events is lost", r.Name)
	case s.LateConnections > 0 && unreadCount > 0:
		return fmt.Errorf("a query was running before a worker was reached, and may have missed up to %s",
			humanize.Count(unreadCount, "event"))
	case discoveryErr != nil && s.Delivered+s.Aggregated == 0:
		return fmt.Errorf("no event was sent: %w", discoveryErr)
	}
	return nil
}

func (r *run) waitForSubscriptions(ctx context.Context, in Input) error {
	if r.Wait == 0 {
		// A live pipe is never held up: the publisher buffers its first events. A log can wait on disk.
		if r.Publisher.Backpressure || in.Log != nil {
			_ = r.waitUntilReady(ctx) // the publisher's log says what is wrong
		}
		return nil
	}
	waitCtx, cancel := context.WithTimeout(ctx, r.Wait)
	defer cancel()
	if r.stream.WaitActive(waitCtx) == nil {
		return nil
	}
	advice := errors.New("start a query on this stream and application first")
	cause := cmp.Or(ctx.Err(), r.publisher.Stats().DiscoveryError, advice)
	return fmt.Errorf("no subscription came in %v, and nothing was published: %w", r.Wait, cause)
}

func (r *run) waitUntilReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	return r.publisher.WaitReady(ctx)
}

// publishInput also returns what to call once the publisher has flushed.
func (r *run) publishInput(ctx context.Context, in Input) (closeInput func(), err error) {
	drainCtx, endDrain := context.WithCancel(context.WithoutCancel(ctx))
	defer endDrain()
	drainTimeout := pipeDrainTimeout
	if in.Log != nil {
		drainTimeout = logDrainTimeout
	}
	defer context.AfterFunc(ctx, func() { time.AfterFunc(drainTimeout, endDrain) })()
	switch {
	case in.Log != nil:
		log := &logReader{RotatedLog: *in.Log, ctx: ctx, drainDone: drainCtx.Done()}
		log.notice, log.reportGap, log.hasSubscriber = r.Notice, r.reportGap, r.stream.Active
		if err := log.start(); err != nil {
			return func() {}, err
		}
		return log.close, r.publishEvents(drainCtx, log, true)
	case in.IsPipe:
		return func() {}, r.publishEvents(drainCtx, &pipeReader{pipe: in.Reader, drainDone: drainCtx.Done()}, true)
	}
	return func() {}, r.publishEvents(ctx, fileReader{ctx, in.Reader}, false)
}

// publishEvents reads in to its end. ctx ends only the waits that keep the rate.
func (r *run) publishEvents(ctx context.Context, in io.Reader, isLive bool) (err error) {
	// Lines are checked here as well as in the publisher, which cannot know their numbers.
	checker := mql.NewIndex(nil).NewMatcher(nil, nil)
	limiter := rate.NewLimiter(rate.Limit(r.Rate), int(min(r.Rate/100, 1e6))+1)
	reader := jsonl.Reader{Name: r.Name, Live: isLive, Notice: r.Notice, Reject: r.stream.Reject}
	reader.ReportGap = func(error) { // the reader has given notice of the line
		r.recordGap(gap{detail: "invalid JSON hides an unknown number of events", isCertain: true})
	}
	isStopped := false
	r.lines, err = reader.Read(context.WithoutCancel(ctx), in, func(event []byte) error {
		if err := checker.Load(event); err != nil {
			return err
		}
		if r.Rate > 0 && limiter.Wait(ctx) != nil {
			isStopped = true
			return jsonl.ErrStop
		}
		if r.stream.Publish(event) == publish.Skipped {
			r.skippedCount++
		}
		return nil
	})
	if isStopped {
		r.lines.Good-- // the last event is part of the gap
	}
	if isStopped || errors.Is(err, errInterrupted) {
		r.reportGap(gap{detail: "the publisher was stopped before the end of its input"})
		return nil
	}
	if err != nil && !errors.Is(err, jsonl.ErrNoEvents) {
		r.reportGap(gap{detail: "the publisher could not read the rest of its input"})
	}
	return err
}

func (r *run) reportGap(g gap) {
	r.Notice(r.Name + ": " + g.detail)
	r.recordGap(g)
}

// recordGap counts g and reports it to the subscribers.
func (r *run) recordGap(g gap) {
	r.gapCount.Add(1)
	if g.isCertain {
		r.certainGapCount.Add(1)
	}
	r.stream.ReportGap(g.detail)
}
