package wire

import (
	"encoding/binary"

	"github.com/mantid-io/mantid/internal/varint"
)

// MaxRecordBytes bounds one record, or one chunk of a key's state.
const MaxRecordBytes = 16 << 20

// Record is an event or a row, with its time, key and metadata.
type Record struct {
	Time  int64 // Unix milliseconds
	Group int   // of Key
	Key   []byte
	// Metadata and ID are set on what comes from a window. ID is the same if the row is ever emitted again.
	Metadata RowMetadata
	ID       []byte
	Data     []byte
	// Stream and Pane pass only from a source to the first operator, and are not encoded. Stream names the event's
	// stream. Pane is a publisher's partial aggregate, in place of Data.
	Stream string
	Pane   *Pane
}

// Size returns the bytes that the record carries.
func (r *Record) Size() int { return len(r.Key) + len(r.ID) + len(r.Data) }

// RecordWriter builds a frame of records: the sequence number of the first and
// then, for each, the change of time, the group (doubled, plus one if metadata and
// an id follow), the key and the data. The zero value is ready.
type RecordWriter struct {
	frame       []byte
	recordCount int
	time        int64
}

// Add appends a record.
func (w *RecordWriter) Add(r *Record) {
	b := w.frame
	if len(b) == 0 {
		b = append(b, make([]byte, headerBytes+8)...)
	}
	b = binary.AppendUvarint(b, uint64(r.Time-w.time)<<1^uint64((r.Time-w.time)>>63))
	if len(r.ID) == 0 && r.Metadata == (RowMetadata{}) {
		b = binary.AppendUvarint(b, uint64(2*r.Group))
	} else {
		b = binary.AppendUvarint(b, uint64(2*r.Group+1))
		b = varint.AppendBytes(appendMetadata(b, r.Metadata), r.ID)
	}
	w.frame, w.time = varint.AppendBytes(varint.AppendBytes(b, r.Key), r.Data), r.Time
	w.recordCount++
}

// appendMetadata leaves out m.Marker, since markers travel between stages in a [ControlMessage].
func appendMetadata(dst []byte, m RowMetadata) []byte {
	dst = binary.AppendUvarint(dst, uint64(m.Window.From))
	dst = binary.AppendUvarint(dst, uint64(m.Window.To))
	if m.Partial {
		return append(dst, 1)
	}
	return append(dst, 0)
}

func cutMetadata(b []byte) (_ RowMetadata, rest []byte) {
	from, rest, _ := varint.Cut(b)
	to, rest, _ := varint.Cut(rest)
	partial, rest, _ := varint.Cut(rest)
	return RowMetadata{Window: Span{From: int64(from), To: int64(to)}, Partial: partial != 0}, rest
}

// RecordCount returns how many have been added.
func (w *RecordWriter) RecordCount() int { return w.recordCount }

// Len returns the size of the frame.
func (w *RecordWriter) Len() int { return len(w.frame) }

// Frame completes the frame, which must have a record, and returns it, valid until Reset.
func (w *RecordWriter) Frame(seq uint64) []byte { return finishFrame(w.frame, KindRecords, seq) }

// Reset empties the writer.
func (w *RecordWriter) Reset() {
	if cap(w.frame) > 4*BatchBytes {
		w.frame = nil
	}
	*w = RecordWriter{frame: w.frame[:0]}
}

// RecordReader reads the records of one connection, in order.
type RecordReader struct {
	Received uint64
	record   Record
}

// Read calls visit with each record of a frame, valid during the call.
func (rr *RecordReader) Read(payload []byte, groupCount int, visit func(*Record)) error {
	if len(payload) < 8 || binary.LittleEndian.Uint64(payload) != rr.Received {
		return errSequence
	}
	r, time := &rr.record, int64(0)
	for rest := payload[8:]; len(rest) > 0; rr.Received++ {
		var timeDelta, group uint64
		var ok bool
		timeDelta, rest, _ = varint.Cut(rest)
		group, rest, _ = varint.Cut(rest)
		r.Metadata, r.ID = RowMetadata{}, nil
		if group%2 == 1 {
			r.Metadata, rest = cutMetadata(rest)
			r.ID, rest, _ = varint.CutBytes(rest)
		}
		r.Key, rest, _ = varint.CutBytes(rest)
		r.Data, rest, ok = varint.CutBytes(rest)
		if !ok || group/2 >= uint64(groupCount) {
			return errBadBatch
		}
		time += int64(timeDelta>>1) ^ -int64(timeDelta&1)
		r.Time, r.Group = time, int(group/2)
		visit(r)
	}
	return nil
}
