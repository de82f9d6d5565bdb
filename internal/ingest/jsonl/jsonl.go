// Package jsonl reads JSON events as people save them, and accounts for the lines that cannot be used.
//
// An input is JSON lines, arrays of objects, objects that span lines, or any mix of these, and may be gzipped.
package jsonl

import (
	"context"
	"errors"
	"fmt"
	"io"
)

// maxReports is how many bad lines are named before they are only counted.
const maxReports = 10

var (
	// ErrStop is what a visit returns to end the reading without an error.
	ErrStop = errors.New("stop reading")
	// ErrNoEvents is wrapped by the error for an input that has only bad lines.
	ErrNoEvents = errors.New("no valid event")
	// ErrTruncated is wrapped by the error for gzip data that ends too soon. The events before that have been visited.
	ErrTruncated = errors.New("the compressed data is truncated")
)

// Reader reads one input.
type Reader struct {
	// Name is the input's name in messages.
	Name string
	// Live is for input that may block. A line that is a complete object, and is indented no further than an
	// unfinished object before it, is then an event at once. Otherwise the following lines decide what it is.
	Live bool
	// Notice takes a message about a bad line.
	Notice func(text string)
	// Reject, if set, is called with the cause of every bad line.
	Reject func(cause error)
	// ReportGap, if set, is called after Reject if the bad text may stand for several events: it is the rest of a
	// line of several objects, or an array that is never closed.
	ReportGap func(cause error)
	// BeforeRead, if set, is called before each read, which may block, with the
	// bytes read so far. An error ends the reading.
	BeforeRead func(offset int64) error
}

// Counts is the events that were used, and the lines or objects that were not.
type Counts struct{ Good, Bad int64 }

// Read calls visit with each event, on one line and valid during the call. visit must validate the JSON, and have no
// effect if it is invalid: to save a pass, it gets every line that starts with "{" and ends with "}". An error from
// visit marks the event as bad, and the rest go on.
//
// Read fails if there were lines and all were bad. With Live, it returns when ctx ends even if in blocks.
func (r Reader) Read(ctx context.Context, in io.Reader, visit func(event []byte) error) (Counts, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	text, err := r.openText(ctx, in)
	if err != nil {
		return Counts{}, fmt.Errorf("%s: %w", r.Name, err)
	}
	s := newSplitter(r, text, visit)
	if err := s.run(); err != nil && !errors.Is(err, ErrStop) {
		return s.counts, fmt.Errorf("%s: %w", r.Name, err)
	}
	counts := s.counts
	if counts.Bad > 0 && counts.Good == 0 {
		return counts, fmt.Errorf("%s: %w: none of its %d lines could be used", r.Name, ErrNoEvents, counts.Bad)
	}
	if counts.Bad > 0 {
		r.Notice(fmt.Sprintf("%s: left out %d of %d lines", r.Name, counts.Bad, counts.Good+counts.Bad))
	}
	return counts, nil
}
