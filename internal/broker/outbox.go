package broker

import (
	"context"
	"io"
	"math"
	"sync"
	"time"

	"github.com/mantid-io/mantid/internal/broadcast"
	"github.com/mantid-io/mantid/internal/wire"
)

// segmentOverhead is what a segment occupies besides its chunk.
const segmentOverhead = 256

// outbox is the send queue of one consumer. Only events take memory in proportion to the backlog: control messages are
// kept as values, which merge while the consumer is not reading. Its pool bounds it, and may evict from it.
type outbox struct {
	pool *outboxPool
	// onEvict is called, under mu, with events that were queued and are now lost. disconnect ends a blocked write.
	onEvict    func(contents)
	disconnect func()
	readable   chan struct{}
	freed      broadcast.Signal

	mu       sync.Mutex
	segments []segment
	// pending follows the last segment. It is written once flushDue is set, or before the next events.
	pending  controlMessages
	flushDue bool
	closed   bool
	// heldBytes includes writingBytes, those of the segment that the writer took at writeStart.
	heldBytes, writingBytes int
	writeStart              time.Time
}

// segment is some control messages, and the events that follow them.
type segment struct {
	control  controlMessages
	chunk    *wire.Chunk // nil if there are no events
	contents contents
}

func (s *segment) size() int {
	if s.chunk == nil {
		return segmentOverhead
	}
	return segmentOverhead + cap(s.chunk.Bytes)
}

// contents describes encoded events, so that their loss can be reported.
type contents struct {
	// aggregatedCount is the part of eventCount that is in panes.
	eventCount, aggregatedCount int64
	earliestTime                int64
	windows                     wire.WindowSet // of a job's rows
}

func (c *contents) add(other contents) {
	c.eventCount += other.eventCount
	c.aggregatedCount += other.aggregatedCount
	c.earliestTime = min(c.earliestTime, other.earliestTime)
	c.windows.AddAll(other.windows)
}

// controlMessages are written in the order of the fields, so that a loss precedes any later watermark.
type controlMessages struct {
	losses    wire.Losses
	markers   wire.WindowSet
	ready     *wire.Ready
	heartbeat *wire.Heartbeat
	// firstHeartbeatTime is the time of the first heartbeat that heartbeat supersedes.
	firstHeartbeatTime int64
	slotTaken          bool
}

func (m *controlMessages) isEmpty() bool {
	return len(m.losses) == 0 && len(m.markers) == 0 && m.ready == nil && m.heartbeat == nil && !m.slotTaken
}

// merge adds the messages that come after m's.
func (m *controlMessages) merge(later controlMessages) {
	for _, loss := range later.losses {
		m.losses.Add(loss)
	}
	m.markers.AddAll(later.markers)
	if later.ready != nil {
		m.ready = later.ready
	}
	if later.heartbeat != nil {
		m.setHeartbeat(*later.heartbeat)
	}
	m.slotTaken = m.slotTaken || later.slotTaken
}

func (m *controlMessages) setHeartbeat(heartbeat wire.Heartbeat) {
	if m.heartbeat == nil {
		m.firstHeartbeatTime = heartbeat.Time
	}
	m.heartbeat = &heartbeat
}

// addDrop records events that were dropped for a slow consumer, up to the time now.
func (m *controlMessages) addDrop(dropped contents, now int64) {
	m.losses.Add(newSlowConsumerLoss(dropped, now))
	m.markers.AddAll(dropped.windows)
}

func newSlowConsumerLoss(dropped contents, now int64) wire.Loss {
	from := min(dropped.earliestTime, now)
	return wire.Loss{Reason: wire.ConsumerSlow, Count: dropped.eventCount, Matched: true, From: from, To: now}
}

// put queues events if size bytes are available, which is at least what encode returns. It calls encode under the
// lock, so that the times that it stamps stay in order with those of control messages.
func (o *outbox) put(size int, encode func() ([]byte, contents)) bool {
	ok, shortage := o.tryPut(size, encode)
	if !ok && shortage != nil {
		o.pool.reclaim(*shortage)
		ok, _ = o.tryPut(size, encode)
	}
	return ok
}

func (o *outbox) tryPut(size int, encode func() ([]byte, contents)) (ok bool, shortage *reservation) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return false, nil
	}
	if !o.pending.isEmpty() || o.tailAvailableBytes() < size {
		capacity := wire.ChunkCapacity(max(size, min(4*size, o.pool.maxChunkBytes())))
		request := o.newReservation(capacity + segmentOverhead)
		if o.heldBytes > 0 && o.heldBytes+request.bytes > o.pool.consumerLimit {
			return false, nil
		}
		if !o.pool.reserve(request) {
			return false, new(request)
		}
		o.appendSegment(wire.NewChunk(capacity))
	}
	data, added := encode()
	tail := &o.segments[len(o.segments)-1]
	tail.chunk.Bytes = append(tail.chunk.Bytes, data...)
	tail.contents.add(added)
	o.wakeWriter()
	return true, nil
}

func (o *outbox) tailAvailableBytes() int {
	if len(o.segments) == 0 || o.segments[len(o.segments)-1].chunk == nil {
		return 0
	}
	tail := o.segments[len(o.segments)-1].chunk.Bytes
	return cap(tail) - len(tail)
}

// appendSegment begins a segment, whose memory is reserved, with the pending control messages.
func (o *outbox) appendSegment(chunk *wire.Chunk) {
	s := segment{control: o.pending, chunk: chunk, contents: contents{earliestTime: math.MaxInt64}}
	o.segments = append(o.segments, s)
	o.heldBytes += s.size()
	o.pending = controlMessages{}
}

func (o *outbox) newReservation(bytes int) reservation {
	isStalled := o.isStalled() && o.heldBytes+bytes > o.pool.guaranteedBytes()
	return reservation{bytes: bytes, heldBytes: o.heldBytes, isStalled: isStalled}
}

// blockedFor returns how long the current write has taken, or 0 between writes. The caller holds mu.
func (o *outbox) blockedFor() time.Duration {
	if o.writeStart.IsZero() {
		return 0
	}
	return o.pool.now().Sub(o.writeStart)
}

func (o *outbox) isStalled() bool { return o.blockedFor() >= stallThreshold }

// isFull reports that the consumer is not reading and would be refused more, so events need not be encoded for it.
func (o *outbox) isFull() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	request := o.newReservation(o.pool.maxChunkBytes())
	return request.isStalled && (o.heldBytes+request.bytes > o.pool.consumerLimit || !o.pool.canReserve(request))
}

// writeDuration is blockedFor for a caller that does not hold mu.
func (o *outbox) writeDuration() time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.blockedFor()
}

// update changes the pending control messages, under the lock.
func (o *outbox) update(change func(*controlMessages)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change(&o.pending)
}

// flush is update, and has the writer send the pending control messages without waiting for events.
func (o *outbox) flush(change func(*controlMessages)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change(&o.pending)
	// A consumer treats a long step between heartbeats as a stall of the worker, so only short steps are merged.
	heartbeat := o.pending.heartbeat
	isLongStep := heartbeat != nil && heartbeat.Time-o.pending.firstHeartbeatTime > wire.StallMillis/2
	if isLongStep && !o.closed && o.pool.reserve(o.newReservation(segmentOverhead)) {
		o.appendSegment(nil)
	}
	o.flushDue = true
	o.wakeWriter()
}

// close refuses further events. What is queued can still be taken.
func (o *outbox) close() {
	o.mu.Lock()
	o.closed = true
	o.mu.Unlock()
	o.wakeWriter()
	o.freed.Notify()
}

func (o *outbox) isClosed() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.closed
}

func (o *outbox) wakeWriter() {
	select {
	case o.readable <- struct{}{}:
	default:
	}
}

// take waits for the next segment, and reports whether another is queued behind it. It returns io.EOF with the last
// one. The one writer must pass each segment to release before it takes the next.
func (o *outbox) take(ctx context.Context) (s segment, more bool, err error) {
	for ctx.Err() == nil {
		if s, more, ok, err := o.tryTake(); ok {
			return s, more, err
		}
		select {
		case <-o.readable:
		case <-ctx.Done():
		}
	}
	return segment{}, false, ctx.Err()
}

func (o *outbox) tryTake() (s segment, more, ok bool, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case len(o.segments) > 0:
		s = o.segments[0]
		o.segments[0] = segment{}
		o.segments = o.segments[1:]
		o.writingBytes = s.size()
	case o.flushDue || o.closed:
		s.control = o.pending
		o.pending, o.flushDue = controlMessages{}, false
		if o.closed {
			err = io.EOF
		}
	default:
		return s, false, false, nil
	}
	o.writeStart = o.pool.now()
	return s, len(o.segments) > 0 && o.segments[0].chunk != nil, true, err
}

// release frees a segment that was taken.
func (o *outbox) release(s segment) {
	if s.chunk != nil {
		s.chunk.Free()
	}
	o.mu.Lock()
	o.releaseWriting()
	o.writeStart = time.Time{}
	o.mu.Unlock()
	o.freed.Notify()
}

func (o *outbox) releaseWriting() {
	o.pool.release(o.writingBytes)
	o.heldBytes -= o.writingBytes
	o.writingBytes = 0
}

// evictTo drops the newest segments until the outbox holds at most limit bytes, or only the one being written. Their
// events become a loss, and their control messages are kept. The caller holds mu.
func (o *outbox) evictTo(limit int, now int64) {
	for o.heldBytes > limit && len(o.segments) > 0 {
		last := len(o.segments) - 1
		s := o.segments[last]
		o.segments[last] = segment{}
		o.segments = o.segments[:last]
		o.heldBytes -= s.size()
		o.pool.release(s.size())
		if s.chunk != nil {
			s.chunk.Free()
			s.control.addDrop(s.contents, now)
			o.onEvict(s.contents)
		}
		s.control.merge(o.pending)
		o.pending = s.control
	}
}

// discard frees everything, once the connection has ended.
func (o *outbox) discard() {
	o.close()
	o.pool.remove(o)
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, s := range o.segments {
		o.pool.release(s.size())
		o.heldBytes -= s.size()
		if s.chunk != nil {
			s.chunk.Free()
		}
	}
	o.segments = nil
}
