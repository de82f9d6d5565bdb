package render

import (
	"bytes"
	"io"
	"strings"
)

// Rows takes JSON rows, each valid during the call.
type Rows interface {
	Row(row []byte) error
	// Flush is called after each batch of rows.
	Flush() error
}

// NewLineWriter returns a writer that passes each line that it gets to rows.
func NewLineWriter(rows Rows) io.Writer {
	var partialLine []byte
	return writerFunc(func(b []byte) (int, error) {
		for line := range bytes.Lines(b) {
			partialLine = append(partialLine, line...)
			if line[len(line)-1] != '\n' {
				break
			}
			if err := rows.Row(partialLine[:len(partialLine)-1]); err != nil {
				return 0, err
			}
			partialLine = partialLine[:0]
		}
		return len(b), rows.Flush()
	})
}

// lineBuffer is a buffer that writes only when it is flushed.
type lineBuffer struct {
	bytes.Buffer
	out io.Writer
}

func (w *lineBuffer) Flush() error {
	if w.Len() == 0 {
		return nil
	}
	_, err := w.WriteTo(w.out)
	return err
}

// flushIfFull bounds the buffer within a large batch of rows.
func (w *lineBuffer) flushIfFull() error {
	if w.Len() < 64<<10 {
		return nil
	}
	return w.Flush()
}

type escapedJSON struct{ lineBuffer }

// NewJSON returns rows that are written to a terminal as JSON lines.
func NewJSON(out io.Writer) Rows { return &escapedJSON{lineBuffer{out: out}} }

// whitespaceReplacer replaces the control characters that JSON allows outside strings.
var whitespaceReplacer = strings.NewReplacer("\t", " ", "\r", " ", "\n", " ")

func (j *escapedJSON) Row(row []byte) error {
	j.WriteString(Escape(whitespaceReplacer.Replace(string(row))) + "\n")
	return j.flushIfFull()
}
