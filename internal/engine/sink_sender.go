package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// sendTimeout bounds one attempt. A batch gets maxAttemptCount of them, with pauses that double from firstRetryDelay.
	sendTimeout     = 10 * time.Second
	maxAttemptCount = 6
	firstRetryDelay = 250 * time.Millisecond
	// maxRejectionStreak is how many rows a sink may reject in succession before it counts as broken.
	maxRejectionStreak = 1000
	// maxRetryAfter bounds the pause that a sink can ask for.
	maxRetryAfter = 5 * time.Minute
)

// sinkSender delivers batches to a sink, with retries. It belongs to the goroutine of a [sinkQueue], but any goroutine
// may access its atomic fields.
type sinkSender struct {
	sink         Sink
	runtime      Runtime
	meter        *meter
	isReplayable bool

	// rejectionStreak counts the rows rejected, other than for their size, since one was accepted.
	rejectionStreak int
	// retryTime is the end of the pause that the sink asked for.
	retryTime time.Time
	// isQueueFull is set from when a row does not fit in the queue until a batch leaves it.
	isQueueFull atomic.Bool
	// isThrottled is set from when the sink asks for a pause until the queue is empty.
	isThrottled atomic.Bool
	// stallStartTime is the start of the first attempt since the last success, or nil.
	stallStartTime atomic.Pointer[time.Time]
}

// stallDuration returns for how long the sink has been called without a success.
func (s *sinkSender) stallDuration() time.Duration {
	if startTime := s.stallStartTime.Load(); startTime != nil {
		return s.runtime.Since(*startTime)
	}
	return 0
}

// droppedRow is a row that the sink did not get, and why.
type droppedRow struct {
	index int // in its batch
	cause error
}

// deliverBatch sends a batch, and returns the rows that it drops. A replayable job drops only those that the sink
// rejects: at any other failure, deliverBatch stops and returns the error.
func (s *sinkSender) deliverBatch(ctx context.Context, batch []Output) ([]droppedRow, error) {
	if !s.isReplayable {
		// A few rows of each batch still go alone, or one bad row in each would keep the sink broken.
		const probeRowCount = 10
		s.rejectionStreak = min(s.rejectionStreak, maxRejectionStreak-probeRowCount)
	}
	indexes := make([]int, len(batch))
	for i := range indexes {
		indexes[i] = i
	}
	return s.deliverRows(ctx, batch, indexes)
}

// deliverRows sends the rows of batch that have the given indexes. If the sink rejects them, it bisects them to isolate
// the rows at fault.
func (s *sinkSender) deliverRows(ctx context.Context, batch []Output, indexes []int) (dropped []droppedRow, _ error) {
	if len(indexes) == 0 {
		return nil, nil
	}
	rows := make([]Output, len(indexes))
	for i, index := range indexes {
		rows[i] = batch[index]
	}
	err := s.sendWithRetries(ctx, rows)
	rejection, isRejected := errors.AsType[Rejected](err)
	remaining := indexes
	if isRejected && rejection.Undelivered != nil {
		remaining = nil
		for i, index := range indexes {
			if slices.Contains(rejection.Undelivered, i) {
				remaining = append(remaining, index)
			}
		}
	}
	if err == nil || len(remaining) < len(indexes) {
		s.rejectionStreak = 0
	}
	if err == nil {
		return nil, nil
	}
	if isRejected && !rejection.IsTooLarge && s.rejectionStreak >= maxRejectionStreak {
		isRejected = false
		err = fmt.Errorf("the sink has rejected %d results in succession: %w", s.rejectionStreak, err)
	}
	switch {
	case isRejected && len(indexes) > 1:
		middle := len(remaining) / 2
		dropped, err = s.deliverRows(ctx, batch, remaining[:middle])
		if err != nil {
			return nil, err
		}
		laterDropped, err := s.deliverRows(ctx, batch, remaining[middle:])
		return append(dropped, laterDropped...), err
	case isRejected && !rejection.IsTooLarge:
		s.rejectionStreak++
	case !isRejected && s.isReplayable:
		return nil, err
	}
	for _, index := range remaining {
		dropped = append(dropped, droppedRow{index, err})
	}
	return dropped, nil
}

// isFinal reports whether sending the same batch again would fail again.
func isFinal(err error) bool {
	_, isPermanent := errors.AsType[Permanent](err)
	_, isRejected := errors.AsType[Rejected](err)
	return isPermanent || isRejected
}

// sendWithRetries makes up to maxAttemptCount attempts. One that is answered with [RetryAfter] counts only while the
// queue is full, and never in a replayable job, since a replay would only call the sink sooner than it asked.
func (s *sinkSender) sendWithRetries(ctx context.Context, batch []Output) error {
	defer s.meter.setSinkProblem("")
	for attempt := 1; ; {
		err := s.send(ctx, batch)
		isCounted := !s.runtime.Now().Before(s.retryTime) || !s.isReplayable && s.isQueueFull.Load()
		if err == nil || isFinal(err) || isCounted && attempt == maxAttemptCount {
			return err
		}
		s.meter.setSinkProblem(fmt.Sprint("the sink is being retried: ", err))
		if !sleep(ctx, s.runtime, firstRetryDelay<<(attempt-1)) {
			return err
		}
		if isCounted {
			attempt++
		}
	}
}

// send makes one attempt, once the pause that the sink asked for is over.
func (s *sinkSender) send(ctx context.Context, batch []Output) (err error) {
	now := s.runtime.Now()
	s.stallStartTime.CompareAndSwap(nil, &now)
	if !sleep(ctx, s.runtime, s.retryTime.Sub(now)) {
		return ctx.Err()
	}
	ctx, cancel := s.runtime.WithTimeout(ctx, sendTimeout)
	defer cancel()
	defer func() {
		if recovered := recover(); recovered != nil {
			err = Rejected{Err: errors.New(NewPanicLoss(recovered).Detail)}
		}
		if request, ok := errors.AsType[RetryAfter](err); ok {
			s.retryTime = s.runtime.Now().Add(min(request.Delay, maxRetryAfter))
			s.isThrottled.Store(true)
		}
		if err == nil {
			s.stallStartTime.Store(nil)
		}
	}()
	return s.sink.Send(ctx, batch)
}
