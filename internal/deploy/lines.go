package deploy

import (
	"bytes"
	"io"
	"strconv"
	"sync"
	"unicode"
	"unicode/utf8"
)

// maxLineBytes is where a longer line is broken.
const maxLineBytes = 64 << 10

// sharedOutput takes whole lines from several goroutines, and keeps its first failure.
type sharedOutput struct {
	mu  sync.Mutex
	w   io.Writer
	err error
}

func (o *sharedOutput) write(line []byte) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err == nil {
		_, o.err = o.w.Write(line)
	}
	return o.err
}

func (o *sharedOutput) getError() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.err
}

// lineWriter splits one log into lines, and escapes the characters that a terminal would interpret.
type lineWriter struct {
	out     *sharedOutput
	prefix  string
	pending []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		w.pending = append(w.pending, piece...)
		if piece[len(piece)-1] != '\n' && len(w.pending) < maxLineBytes {
			continue
		} else if err := w.flush(); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// flush ends the pending line, if there is one.
func (w *lineWriter) flush() error {
	if len(w.pending) == 0 {
		return nil
	}
	line, text := []byte(w.prefix), bytes.TrimSuffix(bytes.TrimSuffix(w.pending, []byte("\n")), []byte("\r"))
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if r == '\t' || unicode.IsGraphic(r) && r != utf8.RuneError {
			line = append(line, text[:size]...)
		} else {
			quoted := strconv.Quote(string(text[:size]))
			line = append(line, quoted[1:len(quoted)-1]...)
		}
		text = text[size:]
	}
	w.pending = w.pending[:0]
	return w.out.write(append(line, '\n'))
}
