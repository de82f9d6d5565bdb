package job

import (
	"fmt"
	"strconv"

	"github.com/mantid-io/mantid/internal/engine"
)

// Stream is the sequence of values at one point of a job. Only one operation can consume it.
type Stream[T any] struct {
	job   *Job
	stage *stage
	push  func(T)
}

// setDownstream sets the function that consumes the stream's values.
func (s *Stream[T]) setDownstream(push func(T)) {
	if s.push != nil {
		s.job.Errorf("a stream of %T is used twice: a job is one chain, so use FlatMap or a second job", *new(T))
	}
	s.push = push
}

func (s *Stream[T]) derive[U any]() *Stream[U] { return &Stream[U]{job: s.job, stage: s.stage} }

// beginStage adds a stage, and returns the stream of its decoded records.
func (j *Job) beginStage[T any](route engine.Route, c codec[T]) *Stream[T] {
	s := &Stream[T]{job: j, stage: j.newStage(route)}
	s.stage.read = func(r *engine.Record) {
		value, err := c.decode(r.Data)
		if err != nil {
			s.stage.dropInvalid(fmt.Sprintf("reading a %T", value), err)
			return
		}
		s.push(value)
	}
	return s
}

// From begins a job. Events are decoded as by encoding/json, unless T is string
// or []byte, which get the event as it is; a []byte is valid only during a call.
func (j *Job) From[T any](source Source) *Stream[T] {
	if len(j.stages) > 0 {
		j.Errorf("the job has two sources: give job.Targets several, or use a second job")
	}
	j.source = source
	if source.openWithColumns != nil {
		j.source.open = source.openWithColumns
	}
	return j.beginStage(engine.Spread, eventCodec[T]())
}

// Map replaces each value by f's result.
func (s *Stream[T]) Map[U any](f func(T) U) *Stream[U] {
	next := s.derive[U]()
	s.setDownstream(func(value T) { next.push(f(value)) })
	return next
}

// Filter keeps the values that keep accepts. If it removes a partial window's rows, the sink gets a marker instead.
func (s *Stream[T]) Filter(keep func(T) bool) *Stream[T] {
	next := s.derive[T]()
	s.setDownstream(func(value T) {
		if keep(value) {
			next.push(value)
		} else {
			s.stage.recordFiltered()
		}
	})
	return next
}

// FlatMap replaces each value by all of f's results.
func (s *Stream[T]) FlatMap[U any](f func(T) []U) *Stream[U] {
	next := s.derive[U]()
	s.setDownstream(func(value T) {
		current := &s.stage.current
		id := current.ID[:len(current.ID):len(current.ID)]
		results := f(value)
		if len(results) == 0 {
			s.stage.recordFiltered()
		}
		for i, result := range results {
			if len(id) > 0 {
				current.ID = strconv.AppendInt(append(id, '/'), int64(i), 10)
			}
			s.stage.callWithRecover(next.push, result)
		}
	})
	return next
}

// repartition ends the stage of s, and begins the next. If key is nil, values go to any worker.
func (s *Stream[T]) repartition(route engine.Route, key func(T) string) *Stream[T] {
	c, from := stateCodec[T](s.job), s.stage
	var r engine.Record
	s.setDownstream(func(value T) {
		r.Time, r.Metadata, r.ID = from.current.Time, from.current.Metadata, from.current.ID
		r.Key = r.Key[:0]
		if key != nil {
			r.Key = append(r.Key, key(value)...)
			r.Group = engine.GroupOf(r.Key)
		} else {
			r.Key = append(r.Key, from.current.Key...)
		}
		var err error
		if r.Data, err = c.encode(&from.buf, value); err != nil {
			from.dropInvalid(fmt.Sprintf("sending a %T", value), err)
			return
		}
		from.out.Emit(&r)
	})
	return s.job.beginStage(route, c)
}

// Shuffle begins a new stage, and sends each value to any of its workers that has capacity. Values cross stages as
// JSON, so T's fields must be exported.
func (s *Stream[T]) Shuffle() *Stream[T] { return s.repartition(engine.Spread, nil) }

// Keyed is the first stream of a stage in which each key belongs to one worker.
type Keyed[T any] struct{ *Stream[T] }

// KeyBy begins a new stage, and sends each value to the worker that owns its
// key. Values cross stages as JSON, so T's fields must be exported.
func (s *Stream[T]) KeyBy(key func(T) string) Keyed[T] {
	return Keyed[T]{s.repartition(engine.ByGroup, key)}
}

// OnKeysChanged registers f to be called at the start, and whenever the set of keys that this worker owns changes. It
// is for code that keeps its own state for each key; an aggregate's state is transferred automatically.
func (k Keyed[T]) OnKeysChanged(f func(owns func(key string) bool)) Keyed[T] {
	k.stage.keyListeners = append(k.stage.keyListeners, f)
	return k
}

// To ends a job. Each value becomes one JSON object; any other JSON is wrapped
// as {"value": …}. Whatever the sink, results are also served over SSE.
func (s *Stream[T]) To(sink Sink) {
	c, last := resultCodec[T](), s.stage
	s.job.setSink(sink)
	var r engine.Record
	_, isRow := any(*new(T)).(partialRow)
	s.setDownstream(func(value T) {
		var err error
		r = last.current
		if r.Data, err = c.encode(&last.buf, value); err != nil {
			last.dropInvalid(fmt.Sprintf("writing a %T", value), err)
			return
		}
		if isRow && r.Data[0] == '{' && any(value).(partialRow).isPartial() { // the job's code may have set the flag
			r.Metadata.Partial = true
		}
		last.out.Emit(&r)
	})
}
