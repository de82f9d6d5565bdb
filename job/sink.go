package job

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mantid-io/mantid/internal/engine"
)

// Sink sends a job's results to another system. Each worker of the last stage has an instance of its own.
//
// The job's declare function creates the sink, and must have no side effect, so a sink connects in its first Send.
type Sink interface {
	// Send delivers a batch, and returns nil once the receiver has all of it. It is called from one goroutine, which
	// runs concurrently with the job's other functions. ctx times out after 10 s.
	//
	// After an error, Send is called again with the same batch, for six attempts in all. Return a [PermanentError],
	// a [RejectedError] or a [RetryAfterError], wrapped or not, to change that. A panic counts as a RejectedError.
	Send(ctx context.Context, batch []Output) error
	// Close releases the sink's resources after the last Send. It is also called if there was none.
	Close()
}

// Output is one result or marker, as a [Sink] receives it.
type Output struct {
	// ID identifies a time window's row or marker, and is the same if that is sent again. It is empty for other rows.
	ID string
	// Key is the row's key, if it has one.
	Key string
	// JSON is one object on one line. It has the ID under "@id".
	JSON []byte
}

// PermanentError is an error of [Sink.Send] that a retry would not fix, such as a refused credential. A job with a
// replayable source then replays; any other job drops and counts the batch.
type PermanentError struct{ Err error }

func (e PermanentError) Error() string { return describeCause(e.Err, "the sink failed permanently") }
func (e PermanentError) Unwrap() error { return e.Err }

// RejectedError is an error of [Sink.Send] that the content or size of some rows causes. The batch is split and sent
// again, and a row that is rejected on its own is dropped and counted as sink_failed. Its window gets a marker.
type RejectedError struct {
	Err error
	// Undelivered holds the indexes in the batch of the rows that the receiver does not have. If it is empty, or
	// an index is out of range, all rows count as undelivered.
	Undelivered []int
	// IsTooLarge says that the cause is size. Such rejections are never taken as a sign of a broken receiver.
	IsTooLarge bool
}

func (e RejectedError) Error() string { return describeCause(e.Err, "the sink rejected the rows") }
func (e RejectedError) Unwrap() error { return e.Err }

// RetryAfterError is an error of [Sink.Send] that delays the next call by Delay, up to five minutes.
type RetryAfterError struct {
	Err   error
	Delay time.Duration
}

func (e RetryAfterError) Error() string { return describeCause(e.Err, "the sink asked for a retry") }
func (e RetryAfterError) Unwrap() error { return e.Err }

func describeCause(cause error, fallback string) string {
	if cause == nil {
		return fallback
	}
	return cause.Error()
}

// SSE is the sink of a job whose results only its subscribers read.
func SSE() Sink { return nil }

func (j *Job) setSink(sink Sink) {
	j.hasSink = true
	if sink != nil {
		j.pipeline.Sink = sinkAdapter{sink}
	}
}

// sinkAdapter implements [engine.Sink] with a [Sink].
type sinkAdapter struct{ sink Sink }

func (a sinkAdapter) Close() { a.sink.Close() }

func (a sinkAdapter) Send(ctx context.Context, batch []engine.Output) error {
	outputs := make([]Output, len(batch))
	for i, output := range batch {
		outputs[i] = Output(output)
	}
	err := a.sink.Send(ctx, outputs)
	if rejected, ok := errors.AsType[RejectedError](err); ok {
		isOutOfRange := func(index int) bool { return index < 0 || index >= len(batch) }
		if len(rejected.Undelivered) == 0 || slices.ContainsFunc(rejected.Undelivered, isOutOfRange) {
			rejected.Undelivered = nil // otherwise the rejected rows would count as delivered
		}
		return engine.Rejected{Err: err, Undelivered: rejected.Undelivered, IsTooLarge: rejected.IsTooLarge}
	}
	if _, ok := errors.AsType[PermanentError](err); ok {
		return engine.Permanent{Err: err}
	}
	if retry, ok := errors.AsType[RetryAfterError](err); ok {
		return engine.RetryAfter{Err: err, Delay: retry.Delay}
	}
	return err
}
