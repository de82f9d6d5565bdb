package job

import (
	"time"

	"github.com/mantid-io/mantid/internal/engine"
)

// Aggregator folds values of T into an accumulator of type A, which starts as its zero value. When a stage is resized,
// accumulators are sent to their new worker as JSON and merged, so the result must not depend on the order of the
// values.
//
// If A has no pointer, slice, map or interface in it, sliding windows add each value once and merge the accumulators.
// Otherwise Add is called for each window.
type Aggregator[T, A any] struct {
	// Add returns the accumulator with one more value added.
	Add func(A, T) A
	// Merge returns the combination of two accumulators.
	Merge func(A, A) A
}

// Count counts values.
func Count[T any]() Aggregator[T, int64] {
	return Aggregator[T, int64]{func(n int64, _ T) int64 { return n + 1 }, func(a, b int64) int64 { return a + b }}
}

// Sum adds up a number taken from each value.
func Sum[T any, N int | int64 | float64](of func(T) N) Aggregator[T, N] {
	return Aggregator[T, N]{func(sum N, value T) N { return sum + of(value) }, func(a, b N) N { return a + b }}
}

// Window says how [Keyed.Aggregate] assigns values to windows.
type Window struct{ size, slide, count int64 }

// Tumbling returns non-overlapping time windows that start at multiples of size since the Unix epoch.
func Tumbling(size time.Duration) Window { return Sliding(size, size) }

// Sliding returns time windows of the given size that start at each multiple of every.
func Sliding(size, every time.Duration) Window {
	return Window{size: size.Milliseconds(), slide: every.Milliseconds()}
}

// Every returns count windows of n values of a key.
func Every(n int) Window { return Window{count: int64(n)} }

// Span is a time window, in Unix milliseconds. It includes Start but not End.
type Span struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

// Row is an aggregate's result for one key and window.
type Row[A any] struct {
	Key    string `json:"key"`
	Value  A      `json:"value"`
	Window Span   `json:"@window,omitzero"`
	// Partial is set if the window may lack values.
	Partial bool `json:"@partial,omitempty"`
}

// partialRow is implemented by every [Row].
type partialRow interface{ isPartial() bool }

func (r Row[A]) isPartial() bool { return r.Partial }

// Aggregate emits a row for each key and window that has a value.
func (k Keyed[T]) Aggregate[A any](window Window, agg Aggregator[T, A]) *Stream[Row[A]] {
	rows := k.derive[Row[A]]()
	base := windowOperator[T, A]{
		Aggregator: agg, stage: k.stage, rows: rows, codec: stateCodec[A](k.job), lostUntil: engine.NoTime,
	}
	switch {
	case agg.Add == nil || agg.Merge == nil:
		k.job.Errorf("an aggregator needs both Add and Merge")
	case window.count > 0:
		w := &countWindows[T, A]{windowOperator: base, size: window.count}
		k.stage.Operator, k.job.pipeline.HasCountWindows = w, true
		k.setDownstream(w.add)
	case window.size < 1 || window.slide < 1 || window.size > 600*window.slide:
		k.job.Errorf("a window must be at least 1ms or one value long, and at most 600 may overlap")
	default:
		w := newTimeWindows(base, window)
		k.stage.Operator, k.stage.hasTimeWindows = w, true
		k.job.pipeline.Windows = engine.Windows{Size: window.size, Slide: window.slide}
		k.setDownstream(w.add)
	}
	return rows
}
