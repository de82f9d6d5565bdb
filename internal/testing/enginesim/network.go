package enginesim

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strconv"
	"syscall"
	"time"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/wire"
)

// conn is one end of an in-memory connection. Like TCP, it keeps its own bytes in order, but each write has a delay of
// its own, so the messages of different connections are reordered.
type conn struct {
	worker *Worker
	peer   *conn
	// lastArrivalTime is when the latest write reaches peer.
	lastArrivalTime time.Duration
	isClosed        bool

	received []byte
	hasEOF   bool
	readable chan struct{}
}

// Dial implements [engine.Transport]. An address is a worker's number.
func (w *Worker) Dial(ctx context.Context, addr string, hello wire.Hello) (engine.Conn, error) {
	number, _ := strconv.Atoi(addr)
	target := w.cluster.workers[number-1]
	w.Sleep(w.cluster.drawDelay())
	if target.HasExited || w.HasExited {
		return nil, fmt.Errorf("dial worker %d: %w", number, syscall.ECONNREFUSED)
	}
	client := &conn{worker: w, readable: make(chan struct{}, 1)}
	server := &conn{worker: target, readable: make(chan struct{}, 1), peer: client}
	client.peer = server
	w.conns, target.conns = append(w.conns, client), append(target.conns, server)
	target.Go(func() {
		target.waitForStart()
		target.service.ServeConn(server, hello)
	})
	frame, err := client.read(ctx)
	if err == nil && frame.Kind != wire.KindHelloResponse {
		err = fmt.Errorf("worker %d refused the connection: %s", number, frame.Payload)
	}
	if err != nil {
		client.Close()
		return nil, err
	}
	return client, nil
}

// send has deliver called in the peer's process, after the previous call.
func (c *conn) send(deliver func()) {
	cluster := c.worker.cluster
	now := cluster.scheduler.elapsed
	c.lastArrivalTime = max(c.lastArrivalTime, now+cluster.drawDelay())
	c.peer.worker.after(c.lastArrivalTime-now, func() {
		deliver()
		notify(c.peer.readable)
	})
}

func notify(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

func (c *conn) write(frames []byte) error {
	if c.isClosed {
		return net.ErrClosed
	}
	frames = bytes.Clone(frames)
	c.send(func() {
		c.worker.cluster.recordDelivery(frames)
		c.peer.received = append(c.peer.received, frames...)
	})
	return nil
}

func (c *conn) Write(message wire.Message) error { return c.write(wire.Append(nil, message)) }

func (c *conn) Close() {
	if !c.isClosed {
		c.isClosed = true
		notify(c.readable)
		c.send(func() { c.peer.hasEOF = true })
	}
}

// read returns the next frame. Writes hold only complete frames.
func (c *conn) read(ctx context.Context) (wire.Frame, error) {
	const headerBytes = 5 // the kind and the size
	for {
		switch {
		case c.isClosed:
			return wire.Frame{}, net.ErrClosed
		case len(c.received) > 0:
			end := headerBytes + binary.LittleEndian.Uint32(c.received[1:])
			frame := wire.Frame{Kind: wire.Kind(c.received[0]), Payload: c.received[headerBytes:end]}
			c.received = c.received[end:]
			return frame, nil
		case c.hasEOF:
			return wire.Frame{}, io.EOF
		}
		if err := c.worker.Wait(ctx, c.readable); err != nil {
			return wire.Frame{}, err
		}
	}
}

func (c *conn) Run(ctx context.Context, handler wire.Handler) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer c.Close()
	var readErr, writeErr error
	writerDone := make(chan struct{})
	c.worker.Go(func() {
		defer close(writerDone)
		writeErr = c.runWriter(ctx, handler)
		if writeErr != nil {
			c.Close()
		}
	})
	for frame := (wire.Frame{}); readErr == nil && frame.Kind != wire.KindClose; {
		frame, readErr = c.read(ctx)
		if readErr == nil {
			readErr = handler.Receive(frame)
		}
	}
	if readErr != nil {
		cancel()
	}
	_ = c.worker.Wait(context.Background(), writerDone) // that context is never canceled
	if readErr != nil {
		return readErr
	}
	return writeErr
}

// runWriter ticks, and writes the handler's frames until their queue is closed. It then writes a close frame.
func (c *conn) runWriter(ctx context.Context, handler wire.Handler) error {
	queue := handler.Out.(*wire.Queue)
	defer queue.Close()
	var chunks []*wire.Chunk
	isLast := false
	for !isLast && ctx.Err() == nil {
		period, cancel := c.worker.WithTimeout(ctx, handler.Tick())
		for !isLast && c.worker.Wait(period, queue.Readable()) == nil {
			chunks, isLast = queue.Take(chunks)
			for _, chunk := range chunks {
				_ = c.write(chunk.Bytes) // read fails too
				queue.Release(chunk)
			}
		}
		cancel()
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return c.Write(wire.Close{})
}
