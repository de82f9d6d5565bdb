package wire

import (
	"encoding/binary"
	"errors"

	"github.com/mantid-io/mantid/internal/varint"
)

// A batch's payload is the sequence number of its first event (events count
// from 0 on each connection) and its time, as 64-bit integers; its stream's
// name; and records. A record is a count of handles, the handles, and an
// event. Counts and handles are varints, and each name or event follows its
// length. In a batch to a consumer, the handles are a row's tags: see
// [BatchWriter.AddRow].

// BatchBytes is the size at which a sender ends a batch.
const BatchBytes = 60 << 10

// maxBatchHandles bounds the handles of a batch, each of which costs its reader
// far more than its one byte. A sender ends a batch well before.
const maxBatchHandles = 4 * BatchBytes

// BatchWriter builds a batch's frame. The zero value needs a Reset.
type BatchWriter struct {
	frame      []byte
	eventCount int
}

// Reset begins an empty batch.
func (w *BatchWriter) Reset(stream string) {
	if cap(w.frame) > 4*BatchBytes && len(w.frame) < 2*BatchBytes {
		w.frame = nil // it grew for large events, which have stopped
	}
	w.frame = append(w.frame[:0], make([]byte, headerBytes+16)...)
	w.frame = append(binary.AppendUvarint(w.frame, uint64(len(stream))), stream...)
	w.eventCount = 0
}

// Add appends an event and the subscriptions that it is for.
func (w *BatchWriter) Add(handles []Handle, event []byte) {
	b := binary.AppendUvarint(w.frame, uint64(len(handles)))
	for _, h := range handles {
		b = binary.AppendUvarint(b, uint64(h))
	}
	w.frame = append(binary.AppendUvarint(b, uint64(len(event))), event...)
	w.eventCount++
}

// EventCount returns how many events have been added.
func (w *BatchWriter) EventCount() int { return w.eventCount }

// Len returns the size of the frame.
func (w *BatchWriter) Len() int { return len(w.frame) }

// Frame completes the batch and returns it, valid until the next Reset.
func (w *BatchWriter) Frame(seq uint64, time int64) []byte {
	binary.LittleEndian.PutUint64(w.frame[headerBytes+8:], uint64(time))
	return finishFrame(w.frame, KindBatch, seq)
}

// UnnumberedFrame is Frame for a sender that may still drop the batch. It must pass through [NumberBatches].
func (w *BatchWriter) UnnumberedFrame(time int64) []byte { return w.Frame(uint64(w.eventCount), time) }

// NumberBatches gives the unnumbered batches among frames their sequence numbers, from seq on, and returns the next.
func NumberBatches(frames []byte, seq uint64) uint64 {
	for len(frames) > 0 {
		payload := frames[headerBytes:][:binary.LittleEndian.Uint32(frames[1:])]
		if Kind(frames[0]) == KindBatch {
			eventCount := binary.LittleEndian.Uint64(payload)
			binary.LittleEndian.PutUint64(payload, seq)
			seq += eventCount
		}
		frames = frames[headerBytes+len(payload):]
	}
	return seq
}

// finishFrame fills in a frame's header, and the sequence number that follows it.
func finishFrame(frame []byte, kind Kind, seq uint64) []byte {
	frame[0] = byte(kind)
	binary.LittleEndian.PutUint32(frame[1:], uint32(len(frame)-headerBytes))
	binary.LittleEndian.PutUint64(frame[headerBytes:], seq)
	return frame
}

var (
	errBadBatch = errors.New("decode batch: the frame is truncated or over a limit")
	errSequence = errors.New("decode batch: the sequence number is not the count of events received")
)

// BatchReader reads the batches of one connection, in order.
type BatchReader struct {
	// Received is how many events the connection has carried.
	Received uint64
	// Stream and Time are those of the batch being read.
	Stream  string
	Time    int64
	handles []Handle
}

// Read calls visit for each event of a batch. The handles are valid during the
// call, and the event as long as the payload.
func (r *BatchReader) Read(payload []byte, visit func(handles []Handle, event []byte)) error {
	if len(payload) < 16 {
		return errBadBatch
	}
	if binary.LittleEndian.Uint64(payload) != r.Received {
		return errSequence
	}
	r.Time = int64(binary.LittleEndian.Uint64(payload[8:]))
	stream, rest, ok := varint.CutBytes(payload[16:])
	if string(stream) != r.Stream {
		r.Stream = string(stream)
	}
	for availableHandles := uint64(maxBatchHandles); ok && len(rest) > 0; {
		var count, handle uint64
		var event []byte
		count, rest, ok = varint.Cut(rest)
		if count > min(availableHandles, MaxSubscriptions) {
			return errBadBatch
		}
		availableHandles -= count
		for r.handles = r.handles[:0]; ok && count > 0; count-- {
			handle, rest, ok = varint.Cut(rest)
			r.handles = append(r.handles, Handle(handle))
		}
		event, rest, ok = varint.CutBytes(rest)
		if ok {
			r.Received++
			visit(r.handles, event)
		}
	}
	if !ok {
		return errBadBatch
	}
	return nil
}

// EachHandle visits every handle of every event added.
func (w *BatchWriter) EachHandle(visit func(Handle)) {
	_ = new(BatchReader).Read(w.Frame(0, 0)[headerBytes:], func(handles []Handle, _ []byte) { // Add wrote it
		for _, h := range handles {
			visit(h)
		}
	})
}
