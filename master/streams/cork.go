package streams

import (
	"bufio"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/mantid-io/mantid/internal/wire"
)

// cork buffers the frames of a WebSocket, as TCP_CORK does. The library would make a system call for each frame.
type cork struct {
	conn net.Conn

	mu       sync.Mutex
	isCorked bool
	pending  []byte // at most the frames of one write of messages
}

func (c *cork) Write(frames []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending = append(c.pending, frames...)
	return len(frames), c.flushUnlessCorked()
}

// setCorked starts to buffer frames, or flushes them.
func (c *cork) setCorked(held bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isCorked = held
	return c.flushUnlessCorked()
}

func (c *cork) flushUnlessCorked() error {
	if c.isCorked || len(c.pending) == 0 {
		return nil
	}
	_ = c.conn.SetWriteDeadline(time.Now().Add(wire.WriteTimeout)) // the write reports a closed connection
	_, err := c.conn.Write(c.pending)
	c.pending = c.pending[:0]
	return err
}

// corkHijacker routes the writes of a hijacked connection through a cork.
type corkHijacker struct {
	http.ResponseWriter
	cork *cork
}

func (c corkHijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(c.ResponseWriter).Hijack()
	if err == nil {
		c.cork.conn = conn
		buffers.Writer.Reset(c.cork)
	}
	return conn, buffers, err
}
