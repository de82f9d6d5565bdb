package publish

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/mantid-io/mantid/mql"
)

// Result is the outcome of publishing an event. Most callers ignore it.
type Result uint8

// The results.
const (
	// Skipped means that no query reads the stream.
	Skipped Result = iota
	// Queued means that the event will be checked and matched.
	Queued
	// Dropped means that the queue was full, or that a query on the stream has lost its workers.
	Dropped
	// Invalid means that the event is too large, or could not be written as JSON.
	Invalid
)

const (
	maxStreams = 1024
	// In the queue, an event follows a header of its stream's id, of 16 bits, and its length, of 32.
	recordHeaderBytes = 6
)

// The flags of a stream's state.
const (
	// streamActive is [Stream.Active].
	streamActive uint32 = 1 << iota
	// streamInOutage is set while a subscription on the stream is in an [outage].
	streamInOutage
)

// Stream is a named sequence of events. It is safe for concurrent use.
type Stream struct {
	state atomic.Uint32
	p     *Publisher
	name  string
	id    uint16

	// These count the events that were not evaluated, and have not yet been reported to subscribers.
	queueFullCount, invalidCount atomic.Int64
	// startupOverflowCount counts the events that did not fit while the publisher was buffering. They are lost only if
	// a query turns out to read the stream.
	startupOverflowCount atomic.Int64
	// pendingGap is the detail of a loss of unknown size that has not yet been reported, or nil.
	pendingGap atomic.Pointer[string]
}

// Stream returns the stream with a name, which queries give after "from". Keep the result: looking it up costs more
// than publishing to it. Past 1,024 names, or for an empty or overlong one, the stream skips every event and [Stats]
// has the error.
func (p *Publisher) Stream(name string) *Stream {
	stream, err := p.registry.getOrAddStream(p, mql.StreamName(name))
	if err != nil {
		p.counters.recordError(err)
	}
	return stream
}

// Active reports whether any query reads the stream, or may do so because the publisher has just started. Call it
// before building an event that is expensive to build.
func (s *Stream) Active() bool { return s.state.Load()&streamActive != 0 }

// dropIfInOutage counts an event that is not evaluated as lost, if a subscription in an outage might have matched it.
func (s *Stream) dropIfInOutage() Result {
	if s.state.Load()&streamInOutage == 0 {
		return Skipped
	}
	s.p.counters.disconnected.Add(1)
	return Dropped
}

// WaitActive returns once some query reads the stream and every worker has been asked for its subscriptions, or with
// an error when ctx ends.
func (s *Stream) WaitActive(ctx context.Context) error {
	r := s.p.registry
	err := r.waitUntil(ctx, func() bool { return !r.isClosed && r.table.streams[s.name] != nil })
	if err != nil {
		return err
	}
	_ = s.p.WaitReady(ctx) // there is a subscriber, even if some worker is unreachable
	return nil
}

// Reject counts one event that the caller could not publish, such as a line that is not JSON. It is reported to
// subscribers as an invalid event, and [Stats] has the cause. Reject does nothing while no query reads the stream.
func (s *Stream) Reject(cause error) {
	if s.Active() {
		s.countInvalid(cause)
	}
}

// ReportGap tells subscribers that an unknown number of events is missing, as when a log was truncated before it was
// read. They see detail unmasked. It does nothing while no query reads the stream.
func (s *Stream) ReportGap(detail string) {
	if s.Active() {
		s.pendingGap.Store(&detail)
	}
}

// Publish offers one JSON object. It copies the event, so the caller may reuse
// it at once.
func (s *Stream) Publish(event []byte) Result {
	if s.state.Load() == 0 {
		return Skipped
	}
	return s.enqueue(event)
}

func (s *Stream) enqueue(event []byte) Result {
	if !s.Active() {
		return s.dropIfInOutage()
	}
	if len(event) > mql.MaxEventBytes {
		return s.countInvalid(fmt.Errorf("event is %d bytes, over the limit of %d", len(event), mql.MaxEventBytes))
	}
	var header [recordHeaderBytes]byte
	binary.LittleEndian.PutUint16(header[:], s.id)
	binary.LittleEndian.PutUint32(header[2:], uint32(len(event)))
	p, limit := s.p, s.p.cfg.MaxMemory/2
	isQueued := p.queue.Put(limit, header[:], event)
	if !isQueued && p.cfg.Backpressure {
		isQueued = p.queue.WaitToPut(context.Background(), func() bool { return p.queue.Put(limit, header[:], event) })
	}
	if isQueued {
		return Queued
	}
	if !s.Active() {
		return s.dropIfInOutage() // the publisher has just closed, or the last subscription has ended
	}
	if p.registry.isBuffering.Load() {
		s.startupOverflowCount.Add(1)
	} else {
		s.countQueueFull(1)
	}
	return Dropped
}

func (s *Stream) countQueueFull(eventCount int64) {
	s.queueFullCount.Add(eventCount)
	s.p.counters.queueFull.Add(eventCount)
}

func (s *Stream) countInvalid(err error) Result {
	s.invalidCount.Add(1)
	s.p.counters.invalid.Add(1)
	s.p.counters.recordError(fmt.Errorf("stream %s: %w", s.name, err))
	return Invalid
}

// PublishValue offers a map or a struct, as encoding/json writes it. It is
// generic so that, with no subscriber, the event is never boxed and nothing is
// allocated. The caller may change the event as soon as it returns.
func (s *Stream) PublishValue[T any](event T) Result {
	if !s.Active() {
		return s.dropIfInOutage()
	}
	return s.encode(event)
}

type encoder struct {
	buffer bytes.Buffer
	*json.Encoder
}

var encoderPool = sync.Pool{New: func() any {
	e := &encoder{}
	e.Encoder = json.NewEncoder(&e.buffer)
	e.SetEscapeHTML(false)
	return e
}}

func (s *Stream) encode(event any) (result Result) {
	defer func() {
		if panicValue := recover(); panicValue != nil {
			result = s.countInvalid(fmt.Errorf("writing a %T as JSON panicked: %v", event, panicValue))
		}
	}()
	e := encoderPool.Get().(*encoder)
	e.buffer.Reset()
	if err := e.Encode(event); err != nil {
		return s.countInvalid(err)
	}
	result = s.enqueue(bytes.TrimSuffix(e.buffer.Bytes(), []byte("\n")))
	if e.buffer.Cap() <= 2*mql.MaxEventBytes {
		encoderPool.Put(e)
	}
	return result
}
