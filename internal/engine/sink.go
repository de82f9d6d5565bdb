package engine

import (
	"context"
	"time"
)

// Output is one result in the form that a [Sink] receives.
type Output struct {
	// ID identifies a window's row by cluster, window and key. It is empty for any other result.
	ID string
	// Key is the row's key, if it has one.
	Key string
	// JSON is one object on one line. It has the ID under "@id".
	JSON []byte
}

// Sink sends results out of the job. Send is called from one goroutine, concurrently with the job's other code.
type Sink interface {
	// Send returns nil once batch is delivered. After an error it is retried with the same batch, unless the error is
	// [Permanent] or [Rejected].
	Send(ctx context.Context, batch []Output) error
	Close()
}

// Permanent wraps an error of a [Sink] that a retry would not fix.
type Permanent struct{ Err error }

func (p Permanent) Error() string { return p.Err.Error() }

// Rejected wraps an error of a [Sink] that refuses a batch for the content or size of its rows. The batch is bisected
// and sent again, and a row that is rejected on its own is dropped, counted and marked.
type Rejected struct {
	Err error
	// Undelivered holds the indexes of the rows that were not delivered. Nil means all.
	Undelivered []int
	// IsTooLarge is set if the cause is size, and so not a fault of the receiver that would affect every row.
	IsTooLarge bool
}

func (r Rejected) Error() string { return r.Err.Error() }

// RetryAfter wraps an error of a [Sink] that is not to be called again for Delay, or for five minutes if that is less.
type RetryAfter struct {
	Err   error
	Delay time.Duration
}

func (r RetryAfter) Error() string { return r.Err.Error() }
