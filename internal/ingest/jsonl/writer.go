package jsonl

import (
	"bufio"
	"io"
)

// Writer buffers JSON lines until Flush.
type Writer struct{ *bufio.Writer }

// NewWriter returns a writer to w.
func NewWriter(w io.Writer) Writer { return Writer{bufio.NewWriterSize(w, 128<<10)} }

// Row writes one line.
func (w Writer) Row(row []byte) error {
	_, _ = w.Write(row) // an error stays, and the next write returns it
	return w.WriteByte('\n')
}
