package ingest

import (
	"context"
	"errors"
	"io"
	"time"
)

// errInterrupted ends an input that a signal stopped before its end.
var errInterrupted = errors.New("interrupted before the end of the input")

const (
	// pipeDrainTimeout is how long a pipe is still read after a signal. Its writer has often got the same signal,
	// and prints its last lines.
	pipeDrainTimeout = time.Second
	// logDrainTimeout is the most that is then spent on reaching the end of a log.
	logDrainTimeout = 3 * time.Second
	// idleTimeout is how long an input must have nothing new to count as drained. It outlasts the 100 ms for which
	// Nomad buffers a task's output.
	idleTimeout = 300 * time.Millisecond
)

// gap is a loss of an unknown number of lines.
type gap struct {
	detail string
	// isCertain is false if there may have been no line to lose.
	isCertain bool
}

// fileReader stops at a signal, since a file keeps what is unread.
type fileReader struct {
	ctx  context.Context
	file io.Reader
}

func (r fileReader) Read(p []byte) (int, error) {
	if r.ctx.Err() != nil {
		return 0, errInterrupted
	}
	return r.file.Read(p)
}

// pipeReader reads on after a signal, until the pipe ends or drainDone is closed. It then ends with io.EOF if the pipe
// is empty, and otherwise with errInterrupted, after one more read.
type pipeReader struct {
	pipe      io.Reader
	drainDone <-chan struct{}
	// block is the destination of reads of pipe, one of which may outlive the last Read.
	block []byte
	err   error
}

func (r *pipeReader) Read(p []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	if len(r.block) < len(p) {
		r.block = make([]byte, len(p))
	}
	var n int
	var err error
	readDone := make(chan struct{})
	go func() {
		defer close(readDone)
		n, err = r.pipe.Read(r.block[:len(p)])
	}()
	select {
	case <-readDone:
	case <-r.drainDone:
		select {
		case <-readDone:
			r.err = errInterrupted
		case <-time.After(idleTimeout):
			r.err = io.EOF
			return 0, r.err
		}
	}
	return copy(p, r.block[:n]), err
}
