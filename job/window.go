package job

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/mantid-io/mantid/internal/varint"
)

const (
	// maxKeys bounds the keys of one window in one worker, and maxCells the accumulators of all its windows.
	maxKeys, maxCells = 1_000_000, 8_000_000
	// chunkBytes is the size at which a chunk of transferred state ends.
	chunkBytes = 32 << 10
)

// windowOperator is the part that time windows and count windows have in common.
type windowOperator[T, A any] struct {
	stateless
	Aggregator[T, A]
	stage *stage
	rows  *Stream[Row[A]]
	codec codec[A]
	// lostUntil is the latest time at which input may be missing.
	lostUntil int64
	buf       []byte
}

// stateEntry is one accumulator in a chunk of transferred state. It is encoded as the two fields of header, the key and
// the accumulator. Every number, including the lengths of the last two, is a signed varint.
type stateEntry[A any] struct {
	// header is a pane's first start and the distance to its last, or a count window's count and first time.
	header      [2]int64
	key         string
	accumulator A
}

// appendEntry appends entry to chunk. If that fills chunk, it passes chunk to emit and returns it emptied.
func (o *windowOperator[T, A]) appendEntry(chunk []byte, entry stateEntry[A], emit func([]byte)) []byte {
	state, err := o.codec.encode(&o.buf, entry.accumulator)
	if err != nil {
		o.stage.dropInvalid("handing over a partial result", err)
		return chunk
	}
	chunk = binary.AppendVarint(binary.AppendVarint(chunk, entry.header[0]), entry.header[1])
	chunk = append(binary.AppendVarint(chunk, int64(len(entry.key))), entry.key...)
	chunk = append(binary.AppendVarint(chunk, int64(len(state))), state...)
	if len(chunk) < chunkBytes {
		return chunk
	}
	emit(chunk)
	return chunk[:0]
}

// decodeEntries calls visit with each entry of chunk, up to the first that is invalid.
func (o *windowOperator[T, A]) decodeEntries(chunk []byte, visit func(stateEntry[A])) error {
	for d := varint.NewDecoder(chunk); d.Len() > 0; {
		offset := len(chunk) - d.Len()
		header := [2]int64{d.ReadInt(), d.ReadInt()}
		key := d.ReadRaw(d.ReadInt())
		state := d.ReadRaw(d.ReadInt())
		if d.Failed() {
			return fmt.Errorf("decode window state: truncated entry at offset %d", offset)
		}
		accumulator, err := o.codec.decode(slices.Clone(state)) // the accumulator may retain its bytes
		if err != nil {
			return err
		}
		visit(stateEntry[A]{header, string(key), accumulator})
	}
	return nil
}
