package chaos

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/job"
)

// Row is what the job in ./numbers gives. One with no Value is a marker.
type Row struct {
	job.Row[[]int]
	ID string `json:"@id"`
}

// Ledger sets one job's rows against the events that were published, which are
// numbered from 0. Times are Unix milliseconds. The zero value is empty.
type Ledger struct {
	events  []entry
	rows    map[string][]Row // by id
	partial map[job.Span]bool
	marked  map[job.Span]bool
	// hasUnflaggedRow holds the windows of the rows that are not partial.
	hasUnflaggedRow map[job.Span]bool
	// latest is the highest number counted, plus one.
	latest int
	wrong  error
}

type entry struct {
	published int64
	row       string // the id of the one that counted it
}

// Publish notes the next event.
func (l *Ledger) Publish(at int64) { l.events = append(l.events, entry{published: at}) }

// Published returns the number of the next event.
func (l *Ledger) Published() int { return len(l.events) }

// Reached reports whether event n, or a later one, has been counted.
func (l *Ledger) Reached(n int) bool { return l.latest > n }

// Add takes a row. An exact repeat is a sink's retry, which receivers drop by its id.
func (l *Ledger) Add(r Row) {
	if l.rows == nil {
		l.rows, l.partial, l.marked = map[string][]Row{}, map[job.Span]bool{}, map[job.Span]bool{}
		l.hasUnflaggedRow = map[job.Span]bool{}
	}
	l.partial[r.Window] = l.partial[r.Window] || r.Partial
	l.hasUnflaggedRow[r.Window] = l.hasUnflaggedRow[r.Window] || !r.Partial
	if len(r.Value) == 0 {
		l.marked[r.Window] = true
		return
	}
	if slices.ContainsFunc(l.rows[r.ID], func(old Row) bool { return slices.Equal(old.Value, r.Value) }) {
		return
	}
	l.rows[r.ID] = append(l.rows[r.ID], r)
	for _, n := range r.Value {
		switch {
		case n < 0 || n >= len(l.events):
			l.wrong = cmp.Or(l.wrong, fmt.Errorf("row %s counts event %d, which was never published", r.ID, n))
		case l.events[n].row != "":
			l.wrong = cmp.Or(l.wrong, fmt.Errorf("event %d is counted twice, in rows %s and %s", n, l.events[n].row, r.ID))
		default:
			l.events[n].row, l.latest = r.ID, max(l.latest, n+1)
		}
	}
}

// Err returns the first event that was counted twice or made up. No later row can mend that.
func (l *Ledger) Err() error { return l.wrong }

// CompleteAfter returns the number of the first event that was published after
// the start of a window that has rows, none partial, and began at t or later.
func (l *Ledger) CompleteAfter(t int64) (n int, ok bool) {
	var start int64
	for w, partial := range l.partial {
		if !partial && w.Start >= t && (!ok || w.Start < start) {
			start, ok = w.Start, true
		}
	}
	n, _ = slices.BinarySearchFunc(l.events, start, func(e entry, t int64) int { return cmp.Compare(e.published, t) })
	return n, ok
}

// FindMarker returns a window that began at t or later and has a marker beside an unflagged row, as a failure leaves them.
// Any other marker may only stand in for the rows of a worker that had none in a partial window.
func (l *Ledger) FindMarker(t int64) (job.Span, bool) {
	for w := range l.marked {
		if w.Start >= t && l.hasUnflaggedRow[w] {
			return w, true
		}
	}
	return job.Span{}, false
}

// Balance says what became of some events.
type Balance struct {
	Sent, Missing int
	// Explained are the missing events that fall in a partial window.
	Explained int
	// First is the first that is missing, and Unexplained the first that does not.
	First, Unexplained Missed
}

// Missed is an event that no row counts.
type Missed struct {
	Number    int
	Published int64
}

// Balance looks at the events from one number up to another.
//
// A missing event never got its window, which goes by the time that a worker
// would have stamped on it. That is at most [wire.StallMillis] after it was
// published, or else a stall is reported. So one of those windows must be partial.
func (l *Ledger) Balance(from, to int) Balance {
	var partial []job.Span
	for w, is := range l.partial {
		if is && from < to && w.End > l.events[from].published {
			partial = append(partial, w)
		}
	}
	b := Balance{Sent: to - from}
	for i, e := range l.events[from:to] {
		if e.row != "" {
			continue
		}
		if b.Missing++; b.Missing == 1 {
			b.First = Missed{from + i, e.published}
		}
		if slices.ContainsFunc(partial,
			func(w job.Span) bool { return w.End > e.published && w.Start <= e.published+wire.StallMillis }) {
			b.Explained++
		} else if b.Missing-b.Explained == 1 {
			b.Unexplained = Missed{from + i, e.published}
		}
	}
	return b
}

// CheckSplitWindows returns an error if two rows give parts of one key's window, and nothing says that the window is partial.
func (l *Ledger) CheckSplitWindows() error {
	for id, rows := range l.rows {
		if len(rows) > 1 && !l.partial[rows[0].Window] {
			return fmt.Errorf("row %s was given %d times with different events, each time as whole", id, len(rows))
		}
	}
	return nil
}
