package broker

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/klauspost/compress/snappy"

	"github.com/mantid-io/mantid/internal/marker"
	"github.com/mantid-io/mantid/internal/wire"
)

// format is the encoding of a consumer's events. The zero value is the wire protocol.
type format struct {
	isSSE bool
	// isCompressed packs several events into one SSE message, each followed by delimiter.
	isCompressed bool
	delimiter    []byte
}

// encoder builds a batch of events in one consumer's format.
type encoder struct {
	format
	eventCount int
	windows    wire.WindowSet // of the events that are a job's rows

	batch wire.BatchWriter
	text  []byte // for SSE
	// compressedBlock is text after compression, and compressedMessage is that block as an SSE message.
	compressedBlock, compressedMessage []byte
}

func (e *encoder) reset(f format, stream string) {
	e.format = f
	e.eventCount = 0
	e.windows = e.windows[:0]
	e.text = e.text[:0]
	e.compressedMessage = e.compressedMessage[:0]
	e.batch.Reset(stream)
}

// add skips a nil event, and returns false for one that would break the framing of an SSE message. metadata is that
// of a job's row, or else zero.
func (e *encoder) add(event []byte, metadata wire.RowMetadata) bool {
	if event == nil {
		return true
	}
	event = wire.ToValidUTF8(event) // this worker does not parse the events of a query that needs no projection
	if e.isSSE && !metadata.Partial {
		event = marker.Escape(event)
	}
	switch {
	case !e.isSSE:
		e.batch.AddRow(metadata, event)
	case bytes.IndexByte(event, '\n') >= 0 || bytes.IndexByte(event, '\r') >= 0:
		return false
	case !e.isCompressed:
		e.text = wire.AppendData(e.text, event)
	case !e.addDelimited(event):
		return false
	}
	e.eventCount++
	e.windows.Add(metadata.Window)
	return true
}

// addDelimited returns false if event contains the delimiter, and that cannot be escaped.
func (e *encoder) addDelimited(event []byte) bool {
	// JSON has these characters only inside strings, where an escape means the same.
	const escapable = "!#$%&'()*;<=>?@^_`|~"
	if first := e.delimiter[:1]; strings.Contains(escapable, string(first)) && bytes.Contains(event, e.delimiter) {
		event = bytes.ReplaceAll(event, first, fmt.Appendf(nil, `\u%04x`, first[0]))
	}
	start := len(e.text)
	e.text = append(append(e.text, event...), e.delimiter...)
	if bytes.Index(e.text[start:], e.delimiter) < len(event) {
		e.text = e.text[:start]
		return false
	}
	return true
}

func (e *encoder) size() int { return len(e.text) + e.batch.Len() }

// encode returns the added events, valid until the next reset. On the wire protocol they are stamped with time.
func (e *encoder) encode(time int64) []byte {
	switch {
	case !e.isSSE:
		return e.batch.UnnumberedFrame(time)
	case !e.isCompressed:
		return e.text
	case len(e.compressedMessage) == 0:
		e.compress()
	}
	return e.compressedMessage
}

func (e *encoder) compress() {
	e.compressedBlock = snappy.Encode(e.compressedBlock[:cap(e.compressedBlock)], e.text)
	e.compressedMessage = append(e.compressedMessage[:0], "data: "...)
	e.compressedMessage = base64.StdEncoding.AppendEncode(e.compressedMessage, e.compressedBlock)
	e.compressedMessage = append(e.compressedMessage, "\n\n"...)
	// Mantis's clients would discard this message as a ping. A block begins with its length, which a space changes.
	if bytes.HasPrefix(e.compressedMessage, []byte("data: ping")) {
		e.text = slices.Insert(e.text, 1, ' ')
		e.compress()
	}
}
