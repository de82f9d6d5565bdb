// Package join implements MQL's interval join, as a symmetric hash join.
package join

import (
	"errors"
	"slices"

	"github.com/mantid-io/mantid/internal/window"
	"github.com/mantid-io/mantid/mql/internal/fieldpath"
	"github.com/mantid-io/mantid/mql/internal/mask"
	"github.com/mantid-io/mantid/mql/internal/state"
	"github.com/mantid-io/mantid/mql/internal/syntax"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// Downstream is the part of the query that follows the joins.
type Downstream struct {
	// Add takes a joined event.
	Add func(event []byte, eventTime int64) error
	// MarkIncomplete takes an interval, including both ends, in which joined events may be missing.
	MarkIncomplete func(from, to int64)
	// Done reports whether further events would be ignored.
	Done func() bool
}

// Joiner pairs each event with the events on the other side that have the same key and are within the join's interval,
// whichever arrives first. The output of each join is the left side of the next.
type Joiner struct {
	leftStreams []string
	stages      []stage
	pool        *state.Pool
	downstream  Downstream
	// maxSpan is the most by which the time of a joined event can exceed that of one of its parts.
	maxSpan       int64
	watermark     int64
	lateCount     int64
	unquoted, key []byte
}

// stage is the state of one join clause.
type stage struct {
	syntax.Join
	sides [2]buffer
	// partners and joined are reused for each event.
	partners []timedEvent
	joined   []byte
	// keyKinds and hasPaired are for [Joiner.ExplainEmpty].
	keyKinds  [2]value.KindSet
	hasPaired bool
}

const leftSide, rightSide = 0, 1

func (s *stage) getKey(side int) fieldpath.Path {
	if side == leftSide {
		return s.LeftKey
	}
	return s.RightKey
}

// New returns the joiner of q, which charges pool.
func New(q *syntax.Query, pool *state.Pool, downstream Downstream) *Joiner {
	j := &Joiner{leftStreams: q.From, pool: pool, downstream: downstream, watermark: window.NoTime}
	for _, clause := range q.Joins {
		j.stages = append(j.stages, stage{Join: clause})
		j.maxSpan += clause.Interval
	}
	return j
}

// LateCount returns the number of events that arrived behind the watermark.
func (j *Joiner) LateCount() int64 { return j.lateCount }

// HasPaired reports whether any event has passed through all the joins.
func (j *Joiner) HasPaired() bool { return j.stages[len(j.stages)-1].hasPaired }

// ReadsOnRight reports whether stream is on the right side of some join.
func (j *Joiner) ReadsOnRight(stream string) bool {
	for i := range j.stages {
		if slices.Contains(j.stages[i].Streams, stream) {
			return true
		}
	}
	return false
}

// Add joins an event on every side that reads stream, but not on the left if skipsLeft is set. [Downstream.Add] must
// not change data.
func (j *Joiner) Add(stream string, data value.Value, eventTime int64, skipsLeft bool) (err error) {
	if eventTime < j.watermark {
		j.lateCount++
		// Every open window ends after eventTime. An unbounded start lets consecutive losses merge into one interval.
		j.downstream.MarkIncomplete(window.NoTime, eventTime+j.maxSpan)
		return nil
	}
	for i := range j.stages {
		if slices.Contains(j.stages[i].Streams, stream) {
			err = errors.Join(err, j.addToSide(i, rightSide, timedEvent{data, eventTime}))
		}
	}
	if !skipsLeft && slices.Contains(j.leftStreams, stream) {
		err = errors.Join(err, j.addToSide(0, leftSide, timedEvent{data, eventTime}))
	}
	return err
}

// addToSide buffers event on one side of a stage, and passes each pair that it completes to the next stage.
func (j *Joiner) addToSide(stageIndex, side int, event timedEvent) (err error) {
	if stageIndex == len(j.stages) {
		return j.downstream.Add(event.data, event.time)
	}
	s := &j.stages[stageIndex]
	path := s.getKey(side)
	steps := path.Steps
	if path.Segments != nil {
		steps = path.Segments
	}
	keyValue := fieldpath.Follow(event.data, steps, &j.unquoted)
	if keyValue == nil {
		return nil
	}
	if j.pool.MayBeMasked && mask.HasMaskedPart(keyValue) {
		j.pool.RecordMaskedField(path.Name())
		j.downstream.MarkIncomplete(event.time, event.time+j.maxSpan)
		return nil
	}
	s.keyKinds[side] |= 1 << keyValue.Kind()
	j.key = keyValue.AppendCanonical(j.key[:0], &j.unquoted)
	key := hashKey(j.key)
	// Half the memory is reserved for the windows of the joined events.
	if j.pool.UsedBytes < j.pool.MaxBytes/2 && j.pool.Reserve(entryBytes+len(j.key)+len(event.data)) {
		s.sides[side].add(key, event)
	} else {
		j.pool.RefusedCount++
		j.downstream.MarkIncomplete(event.time, event.time+j.maxSpan)
	}
	s.partners = s.sides[1-side].findEvents(s.partners, key, event.time-s.Interval, event.time+s.Interval)
	for _, other := range s.partners {
		if j.downstream.Done() {
			break
		}
		s.hasPaired = true
		var pair [2]value.Value
		pair[side], pair[1-side] = event.data, other.data
		s.joined = j.mergeFields(s.joined[:0], pair[leftSide], pair[rightSide])
		joined := timedEvent{s.joined, max(event.time, other.time)}
		if failure := j.addToSide(stageIndex+1, leftSide, joined); failure != nil {
			err = failure
		}
	}
	return err
}

// mergeFields appends an object with the non-null members of left, and the other members of right.
func (j *Joiner) mergeFields(out []byte, left, right value.Value) value.Value {
	out, isInLeft := append(out, '{'), map[string]bool{}
	for c := left.Children(); c.Next(); {
		if c.Value != nil {
			out = append(value.AppendKey(out, c.Key), c.Value...)
			isInLeft[string(c.Key.Unquote(&j.unquoted))] = true
		}
	}
	for c := right.Children(); c.Next(); {
		if !isInLeft[string(c.Key.Unquote(&j.unquoted))] {
			out = c.Value.AppendJSON(value.AppendKey(out, c.Key))
		}
	}
	return append(out, '}')
}

// AdvanceWatermark evicts the events that no event from watermark on can be joined with.
func (j *Joiner) AdvanceWatermark(watermark int64) {
	if watermark <= j.watermark {
		return
	}
	j.watermark = watermark
	for i := range j.stages {
		s := &j.stages[i]
		for side := range s.sides {
			j.pool.Reserve(-s.sides[side].evictBefore(watermark - s.Interval))
		}
	}
}
