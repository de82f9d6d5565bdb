package summary

import (
	"errors"
	"math"

	"github.com/mantid-io/mantid/internal/varint"
	"github.com/mantid-io/mantid/internal/window"
	"github.com/mantid-io/mantid/mql/internal/eventtime"
	"github.com/mantid-io/mantid/mql/internal/state"
)

// A partial result is sent in chunks, between publishers and workers of any version. A chunk is:
//
//   - a format byte;
//   - the start of the last window, as a float; the number of columns; and 1 if that window is partial, or else 0;
//   - in paneFormat only, the header's FirstStart and PartialThrough, as floats;
//   - any number of groups, each a key, an event count and the state of each accumulator.
const windowFormat, paneFormat = 1, 2

// ChunkBytes is the size at which a sender ends a chunk.
const ChunkBytes = 32 << 10

// ErrCorrupt is the error for a chunk that cannot be decoded.
var ErrCorrupt = errors.New("decode partial result: the data is truncated, invalid or from another query")

// Header identifies the windows that the groups of a chunk belong to.
type Header struct {
	window.Range
	// PartialThrough marks the windows that start at or before it as partial. It may be [window.NoTime].
	PartialThrough int64
}

// NewWindowHeader returns the header of the one window that begins at start.
func NewWindowHeader(start int64, isPartial bool) Header {
	header := Header{FirstStart: start, LastStart: start, PartialThrough: window.NoTime}
	if isPartial {
		header.PartialThrough = start
	}
	return header
}

// AppendHeader begins a chunk.
func (s *Summarizer) AppendHeader(dst []byte, header Header) []byte {
	format, partialFlag := byte(windowFormat), 0
	if header.FirstStart != header.LastStart {
		format = paneFormat
	}
	if header.PartialThrough >= header.LastStart {
		partialFlag = 1
	}
	dst = varint.AppendFloat(append(dst, format), float64(header.LastStart))
	dst = varint.AppendCount(varint.AppendCount(dst, len(s.constructors)), partialFlag)
	if format == paneFormat {
		dst = varint.AppendFloat(dst, float64(header.FirstStart))
		dst = varint.AppendFloat(dst, float64(max(header.PartialThrough, header.FirstStart-1)))
	}
	return dst
}

// AppendGroup appends a group to a chunk.
func (t *Table) AppendGroup(dst []byte, group int) []byte {
	dst = varint.AppendCount(varint.AppendBytes(dst, []byte(t.keys[group])), t.eventCounts[group])
	for _, cell := range t.Cells(group) {
		dst = cell.AppendState(dst)
	}
	return dst
}

// DecodeHeader returns the header of chunk, and a decoder of its groups. windowSize is that of the query's windows.
func (s *Summarizer) DecodeHeader(chunk []byte, windowSize int64) (Header, varint.Decoder, error) {
	if len(chunk) == 0 || chunk[0] != windowFormat && chunk[0] != paneFormat {
		return Header{}, varint.Decoder{}, errors.New("partial result is in a format that this version does not read")
	}
	d := varint.NewDecoder(chunk[1:])
	start, columnCount, isPartial := decodeTime(&d), d.ReadCount(), d.ReadCount() != 0
	header := NewWindowHeader(start, false)
	if chunk[0] == paneFormat {
		header.FirstStart, header.PartialThrough = decodeTime(&d), decodeTime(&d)
		if span := start - header.FirstStart; span <= 0 || span >= windowSize {
			d.Fail()
		}
	}
	if isPartial {
		header.PartialThrough = start
	}
	if d.Failed() || columnCount != int64(len(s.constructors)) {
		return Header{}, varint.Decoder{}, ErrCorrupt
	}
	return header, d, nil
}

// decodeTime reads Unix milliseconds that were written as a float.
func decodeTime(d *varint.Decoder) int64 {
	millis := d.ReadFloat()
	if math.IsNaN(millis) || math.Abs(millis) > eventtime.MaxMillis {
		d.Fail()
		return 0
	}
	return int64(millis)
}

// MergeGroups adds the groups that d holds. If it returns an error, it has added only some of them.
func (t *Table) MergeGroups(d varint.Decoder) error {
	for d.Len() > 0 {
		account := &t.Account
		cells, ok := t.openGroup(d.ReadBytes(), d.ReadCount())
		if !ok { // decode the group into cells that are discarded
			account, cells = &state.Account{Pool: &state.Pool{}}, t.appendCells(nil)
		}
		for _, cell := range cells {
			cell.MergeState(account, &d)
		}
	}
	if d.Failed() {
		return ErrCorrupt
	}
	return nil
}

// CountEvents returns the number of events in the groups that d holds.
func (s *Summarizer) CountEvents(d varint.Decoder) int64 {
	zeroLimits := &state.Pool{}
	_ = s.NewTable(zeroLimits).MergeGroups(d) // the groups before an error still count
	return zeroLimits.RefusedCount
}
