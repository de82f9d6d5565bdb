package wire

import (
	"encoding/binary"
	"fmt"

	"github.com/mantid-io/mantid/internal/varint"
)

// StatsDelta is what a publisher has done for one subscription since its previous
// delta. A frame of [KindStatsDeltas] holds any number, as varints in the order of
// the fields, since a worker may get a million a second.
type StatsDelta struct {
	Handle                                Handle
	Evaluated, Matched, SampledOut, Empty int64
	Bytes, CPUMicros                      int64
	// Found has a set of types for each of the query's fields, or is empty if they are as before.
	Found []byte
}

func (d *StatsDelta) counts() [6]*int64 {
	return [...]*int64{&d.Evaluated, &d.Matched, &d.SampledOut, &d.Empty, &d.Bytes, &d.CPUMicros}
}

// Add adds a later delta, or another publisher's.
func (d *StatsDelta) Add(other *StatsDelta) {
	for i, n := range other.counts() {
		*d.counts()[i] += *n
	}
	d.Found = append(d.Found, make([]byte, max(len(other.Found)-len(d.Found), 0))...)
	for i, kinds := range other.Found {
		d.Found[i] |= kinds
	}
}

// Append appends the delta to a frame's payload.
func (d *StatsDelta) Append(dst []byte) []byte {
	dst = binary.AppendUvarint(dst, uint64(d.Handle))
	for _, n := range d.counts() {
		dst = binary.AppendUvarint(dst, uint64(*n))
	}
	return varint.AppendBytes(dst, d.Found)
}

// ReadStatsDeltas visits the deltas of a frame. Each is valid during the call.
func ReadStatsDeltas(payload []byte, visit func(*StatsDelta)) error {
	const maxFound, maxCount = 64, 1 << 48
	var d StatsDelta
	for len(payload) > 0 {
		n, rest, _ := varint.Cut(payload)
		d.Handle = Handle(n)
		for _, count := range d.counts() {
			n, rest, _ = varint.Cut(rest)
			*count = int64(min(n, maxCount))
		}
		var ok bool
		d.Found, payload, ok = varint.CutBytes(rest)
		if !ok || len(d.Found) > maxFound {
			return fmt.Errorf("decode stats delta of handle %d: it is truncated or has over %d fields", d.Handle, maxFound)
		}
		visit(&d)
	}
	return nil
}
