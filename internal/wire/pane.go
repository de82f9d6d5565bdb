package wire

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/mantid-io/mantid/internal/varint"
)

// Pane is a chunk of a publisher's partial aggregate. Its frame holds the first three fields as varints, and then
// Chunk.
type Pane struct {
	Handle Handle // from a publisher
	// Time is the pane's last millisecond, on the worker's clock.
	Time int64
	// Events is how many events the pane aggregates. It is 0 in all but the first chunk.
	Events int64
	Chunk  []byte
}

// EncodeFrame returns p as a KindPane frame.
func (p Pane) EncodeFrame() []byte {
	header := binary.AppendUvarint(nil, uint64(p.Handle))
	header = binary.AppendUvarint(header, uint64(p.Time))
	header = binary.AppendUvarint(header, uint64(p.Events))
	return AppendFrame(nil, KindPane, slices.Concat(header, p.Chunk))
}

// MaxFrameBytes bounds the size of p's frame, whatever its time.
func (p Pane) MaxFrameBytes() int { return headerBytes + 3*binary.MaxVarintLen64 + len(p.Chunk) }

// ReadPane reads a frame's payload, which the result then points into.
func ReadPane(payload []byte) (Pane, error) {
	handle, rest, _ := varint.Cut(payload)
	time, rest, _ := varint.Cut(rest)
	events, rest, ok := varint.Cut(rest)
	if !ok || max(time, events) > 1<<48 {
		return Pane{}, fmt.Errorf("decode pane of %d bytes: the header is truncated or out of range", len(payload))
	}
	return Pane{Handle(handle), int64(time), int64(events), rest}, nil
}
