package wire

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/mantid-io/mantid/internal/auth"
)

// WriteTimeout is how long a peer may read no bytes before its connection is closed.
const WriteTimeout = 2 * time.Minute

// Conn is an upgraded connection.
type Conn struct {
	conn net.Conn
	// buf[from:to] has been received and not yet returned.
	buf      []byte
	from, to int
	limit    uint32
}

// newConn starts with the bytes that the HTTP reader has buffered.
func newConn(conn net.Conn, httpReader *bufio.Reader) *Conn {
	c := &Conn{conn: auth.NewBulkConn(conn), limit: maxFrameBytes, buf: make([]byte, max(4<<10, httpReader.Buffered()))}
	buffered, _ := httpReader.Peek(httpReader.Buffered())
	c.to = copy(c.buf, buffered)
	return c
}

// Write sends one message at once. It is for the handshake, before [Conn.Run].
func (c *Conn) Write(m Message) error { return c.write(Append(nil, m), false) }

func (c *Conn) write(b []byte, _ bool) error {
	if err := c.conn.SetWriteDeadline(time.Now().Add(WriteTimeout)); err != nil {
		return err
	}
	_, err := c.conn.Write(b)
	return err
}

// AllowRecords raises the limit on frames to what the largest record needs.
func (c *Conn) AllowRecords() { c.limit = MaxRecordBytes + maxFrameBytes }

// Close closes the connection.
func (c *Conn) Close() { c.conn.Close() }

// read returns the next frame. The buffer grows only as bytes arrive, so an
// idle connection is cheap and a corrupt length costs nothing.
func (c *Conn) read() (Frame, error) {
	const maxReadAheadBytes = 256 << 10
	for {
		buffered, frameBytes := c.buf[c.from:c.to], headerBytes
		if len(buffered) >= headerBytes {
			size := binary.LittleEndian.Uint32(buffered[1:])
			if size > c.limit {
				return Frame{}, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, c.limit)
			}
			frameBytes += int(size)
			if len(buffered) >= frameBytes {
				c.from += frameBytes
				return Frame{Kind(buffered[0]), buffered[headerBytes:frameBytes]}, nil
			}
		}
		if isFull := c.to == len(c.buf); isFull && len(c.buf) < max(frameBytes, maxReadAheadBytes) {
			c.buf = make([]byte, 2*len(c.buf))
		}
		c.from, c.to = 0, copy(c.buf, buffered)
		if err := c.conn.SetReadDeadline(time.Now().Add(IdleTimeout)); err != nil {
			return Frame{}, err
		}
		n, err := c.conn.Read(c.buf[c.to:])
		c.to += n
		if n == 0 && err != nil {
			return Frame{}, err
		}
	}
}

// ClosedByPeer reports whether an error of [Conn.Run] came from the peer's machine, as it does when a process ends.
// After any other, such as a timeout, the peer may be alive.
func ClosedByPeer(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// FrameSource is a source of frames, such as a [Queue].
type FrameSource interface {
	// Pump passes frames to write until the source is closed and empty, write fails or ctx ends.
	Pump(ctx context.Context, write func(frames []byte, more bool) error) error
}

// Handler is the behavior of one side of a running connection.
type Handler struct {
	// Out holds the frames to send. Closing it sends [Close] after them.
	Out FrameSource
	// Receive is called with each frame, up to and including Close. An error ends the connection.
	Receive func(Frame) error
	// Tick puts a [Heartbeat] in Out, and returns the delay until the next tick.
	Tick func() time.Duration
}

// Run serves the connection until both sides have sent [Close], which is the only way for it to return nil, or until
// the connection fails or ctx ends. It closes the connection and h.Out.
func (c *Conn) Run(ctx context.Context, h Handler) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer c.Close()
	context.AfterFunc(ctx, c.Close)

	var ticker, writer sync.WaitGroup
	ticker.Go(func() { runTicks(ctx, h.Tick) })
	var writeErr error
	writer.Go(func() {
		writeErr = c.writeFrames(ctx, h.Out)
		if writeErr != nil {
			cancel(writeErr)
		}
	})
	readErr := c.readFrames(h.Receive)
	if readErr != nil {
		cancel(readErr)
	}
	writer.Wait()
	firstErr := context.Cause(ctx)
	cancel(nil)
	ticker.Wait()
	if readErr == nil && writeErr == nil {
		return nil
	}
	return firstErr
}

func runTicks(ctx context.Context, tick func() time.Duration) {
	timer := time.NewTimer(tick())
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
			timer.Reset(tick())
		case <-ctx.Done():
			return
		}
	}
}

// writeFrames writes the frames of out, and then Close.
func (c *Conn) writeFrames(ctx context.Context, out FrameSource) error {
	if err := out.Pump(ctx, c.write); err != nil {
		return err
	}
	return c.Write(Close{})
}

// readFrames passes frames to receive, up to and including Close.
func (c *Conn) readFrames(receive func(Frame) error) error {
	for {
		f, err := c.read()
		if err == nil {
			err = receive(f)
		}
		if err != nil || f.Kind == KindClose {
			return err
		}
	}
}
