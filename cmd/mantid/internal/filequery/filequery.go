// Package filequery runs queries over files of JSON events.
package filequery

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/mantid-io/mantid/internal/humanize"
	"github.com/mantid-io/mantid/internal/ingest/jsonl"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

// Input is a file or a pipe of events.
type Input struct {
	Name string
	// Open is called when the inputs before this one have been read.
	Open func() (io.ReadCloser, error)
	// Live is [jsonl.Reader.Live].
	Live bool
}

// Files is a list of inputs, which are read in order as one stream, and the destination of the results.
type Files struct {
	Inputs []Input
	Out    io.Writer
	// TimeZone, if set, applies to event times that have no UTC offset.
	TimeZone *time.Location
	// Notice receives warnings and hints for the user.
	Notice func(text string)
	// Progress, if set, is called before each read with the number of bytes read from all inputs.
	Progress func(offset int64)
}

// read passes each event to visit, with the current time, and flushes out whenever an input might block. It calls onGap
// when an unknown number of events is lost. Neither a gap nor an input with only invalid lines stops the reading: if
// there are events, that error is returned as incomplete.
func (f Files) read(
	ctx context.Context, out jsonl.Writer, visit func([]byte, int64) error, onGap func(),
) (incomplete, err error) {
	var now, baseOffset, offset, eventCount int64
	var isClockStale, isStopped bool
	beforeRead := func(inputOffset int64) error {
		isClockStale, offset = true, baseOffset+inputOffset
		if f.Progress != nil {
			f.Progress(offset)
		}
		return out.Flush()
	}
	visitWithClock := func(event []byte) error {
		if isClockStale {
			now, isClockStale = time.Now().UnixMilli(), false
		}
		err := visit(event, now)
		isStopped = errors.Is(err, jsonl.ErrStop)
		return err
	}
	var firstGap error
	reader := jsonl.Reader{Notice: f.Notice, BeforeRead: beforeRead, ReportGap: func(cause error) {
		if firstGap == nil {
			firstGap = fmt.Errorf("%w, so the result is incomplete: correct the input", cause)
			onGap()
		}
	}}
	for _, input := range f.Inputs {
		counts, err := input.read(ctx, reader, visitWithClock)
		switch {
		case errors.Is(err, jsonl.ErrTruncated):
			reader.ReportGap(err)
		case errors.Is(err, jsonl.ErrNoEvents):
			incomplete = errors.Join(incomplete, err)
		case err != nil:
			return nil, err
		}
		baseOffset = offset
		eventCount += counts.Good
		if isStopped {
			break
		}
	}
	if eventCount == 0 {
		return nil, cmp.Or(incomplete, firstGap)
	}
	return errors.Join(incomplete, firstGap), nil
}

func (input Input) read(ctx context.Context, reader jsonl.Reader, visit func([]byte) error) (jsonl.Counts, error) {
	in, err := input.Open()
	if err != nil {
		return jsonl.Counts{}, err
	}
	defer in.Close()
	reader.Name, reader.Live = input.Name, input.Live
	return reader.Read(ctx, in, visit)
}

// WriteRows writes a query's rows. After writing them, it returns an error if they lack valid events.
func (f Files) WriteRows(ctx context.Context, q *mql.Query, opts mql.Options) error {
	streams := q.Streams()
	if q.Joins() && len(streams) > 1 && opts.StreamField == "" {
		return errors.New("a join must know each event's stream: name the field that holds it with --stream-field")
	}
	out := jsonl.NewWriter(f.Out)
	ev, err := mql.NewEvaluator(q, opts, out.Row)
	if err != nil {
		return err
	}
	if f.TimeZone != nil {
		ev.SetTimeZone(f.TimeZone)
	}
	hints := newHintCollector(q, ev)
	ev.ObserveInferredUnits(newTimeUnitWarning(opts.TimeField, f.TimeZone != nil, time.Now(), f.Notice).checkNumber)
	timeWarning := newTimeFieldWarning(q, opts.TimeField, f.Notice)
	incomplete, err := f.read(ctx, out, func(event []byte, now int64) error {
		if err := ev.Add(streams[0], event, now); err != nil {
			return err
		}
		if timeWarning.isPending {
			timeWarning.addEvent(event)
		}
		if ev.Done() {
			return jsonl.ErrStop
		}
		return nil
	}, func() { ev.MarkIncomplete(math.MinInt64, math.MaxInt64) })
	hasSeenAllEvents := !ev.Done()
	if err == nil {
		err = ev.Close()
	}
	if err = cmp.Or(err, out.Flush()); err != nil {
		return err
	}
	timeWarning.flush()
	if hasSeenAllEvents {
		for _, note := range hints.explain() {
			f.Notice(note)
		}
	}
	switch counts := ev.Counts(); {
	case counts.Late > 0 && q.Joins():
		return fmt.Errorf("%s came too late to be joined, so rows are incomplete: "+
			"sort the input by time, or raise --lateness", humanize.Count(counts.Late, "event"))
	case counts.Late > 0:
		return fmt.Errorf("%s came after the window had closed, so rows are incomplete: sort the input by time, "+
			"or raise --lateness", humanize.Count(counts.Late, "event"))
	case counts.Refused > 0:
		return fmt.Errorf("%s did not fit in %d groups a window and %d MiB, so rows are partial: narrow the query, "+
			"or raise --max-groups or --max-memory",
			humanize.Count(counts.Refused, "event"),
			cmp.Or(opts.MaxGroups, mql.DefaultMaxGroups), cmp.Or(opts.MaxBytes, mql.DefaultMaxBytes)>>20)
	}
	return incomplete
}

// WriteEdgeEvents writes the events that a publisher would send for the queries. If ids has an entry for each query,
// every line also lists the ids of the queries that matched.
func (f Files) WriteEdgeEvents(ctx context.Context, queries []*mql.Query, ids []json.RawMessage, mask *mql.Mask) error {
	matcher, out := mql.NewIndex(queries).NewMatcher(mask, nil), jsonl.NewWriter(f.Out)
	if slices.ContainsFunc(queries, func(q *mql.Query) bool { return q.TimeUses().RateSample }) {
		f.Notice("with --edge, " + rateSampleEffect)
	}
	var line []byte
	incomplete, err := f.read(ctx, out, func(event []byte, now int64) error {
		matched, err := matcher.Match(event, now)
		if len(matched) == 0 {
			return err
		}
		sent := matcher.Project(matched)
		if sent != nil && ids != nil {
			line = append(line[:0], `{"matched":[`...)
			for _, i := range matched {
				line = append(append(line, ids[i]...), ',')
			}
			line = append(append(append(line[:len(line)-1], `],"event":`...), sent...), '}')
			sent = line
		}
		if sent != nil && out.Row(sent) != nil {
			return jsonl.ErrStop
		}
		return nil
	}, func() {})
	matcher.TakeSkipped(func(_ int, field string, eventCount int64) {
		f.Notice(wire.SkippedLoss(field, eventCount).String())
	})
	return cmp.Or(err, out.Flush(), incomplete)
}

// ReadQueries reads lines of {"id", "query"}. Any bad line is an error.
func (input Input) ReadQueries(ctx context.Context, notice func(string)) ([]*mql.Query, []json.RawMessage, error) {
	var queries []*mql.Query
	var ids []json.RawMessage
	counts, err := input.read(ctx, jsonl.Reader{Notice: notice}, func(line []byte) error {
		var entry struct {
			ID    json.RawMessage `json:"id"`
			Query string          `json:"query"`
		}
		line = bytes.ToValidUTF8(line, []byte("\ufffd")) // the id is printed as it is
		if err := json.Unmarshal(line, &entry); err != nil || entry.ID == nil || entry.Query == "" {
			return errors.New(`expected {"id": "NAME", "query": "MQL"}`)
		}
		if slices.ContainsFunc(ids, func(id json.RawMessage) bool { return string(id) == string(entry.ID) }) {
			return fmt.Errorf("id %s is used twice", entry.ID)
		}
		q, err := mql.Parse(entry.Query)
		if err != nil {
			return err
		}
		for _, warning := range q.Warnings() {
			notice(fmt.Sprintf("query %s: %s", entry.ID, warning))
		}
		queries, ids = append(queries, q), append(ids, entry.ID)
		if len(queries) > wire.MaxSubscriptions {
			return jsonl.ErrStop
		}
		return nil
	})
	switch {
	case err != nil:
	case len(queries) > wire.MaxSubscriptions:
		err = fmt.Errorf("%s: it has over %d queries, the limit for a stream", input.Name, wire.MaxSubscriptions)
	case counts.Bad > 0:
		err = fmt.Errorf("%s: correct the queries named above", input.Name)
	case counts.Good == 0:
		err = fmt.Errorf("%s: it holds no query", input.Name)
	}
	return queries, ids, err
}
