package testplane

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/broadcast"
)

// memoryBufferBytes is how much an in-memory connection buffers in each direction before a write blocks.
const memoryBufferBytes = 64 << 10

var (
	// memoryHost is the host of every in-memory listener. It is a loopback address, so that package auth allows it.
	memoryHost      = netip.MustParseAddr("127.255.0.1")
	lastMemoryPort  atomic.Uint32
	memoryListeners sync.Map // of *memoryListener, by netip.AddrPort
	fakeClockTests  sync.Map // keyed by testing.TB
)

// Credentials is an [auth.Config] without TLS that reaches this package's servers, on loopback or in memory.
var Credentials = auth.Config{DialTCP: dial}

// RunWithFakeClock runs test in a [synctest] bubble, where waits take no real time. The servers that this package
// starts for it are in memory, since a goroutine that waits for a socket would stop the fake clock.
func RunWithFakeClock(t *testing.T, test func(t *testing.T)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		fakeClockTests.Store(testing.TB(t), true)
		t.Cleanup(func() {
			fakeClockTests.Delete(testing.TB(t))
			time.Sleep(time.Minute) // lets pending timeouts expire; a goroutine that outlasts this fails the test
		})
		test(t)
	})
}

func listen(t testing.TB) net.Listener {
	if _, hasFakeClock := fakeClockTests.Load(t); hasFakeClock {
		l := &memoryListener{
			addr:     netip.AddrPortFrom(memoryHost, uint16(lastMemoryPort.Add(1))),
			incoming: make(chan net.Conn, 128), closed: make(chan struct{}),
		}
		memoryListeners.Store(l.addr, l)
		return l
	}
	l, err := auth.Config{}.Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func dial(ctx context.Context, addr string) (net.Conn, error) {
	addrPort, err := netip.ParseAddrPort(addr)
	if err != nil || addrPort.Addr() != memoryHost {
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}
	found, ok := memoryListeners.Load(addrPort)
	if !ok {
		return nil, syscall.ECONNREFUSED
	}
	toServer, toClient := &memoryPipe{}, &memoryPipe{}
	select {
	case found.(*memoryListener).incoming <- &memoryConn{addr: addrPort, in: toServer, out: toClient}:
		return &memoryConn{addr: addrPort, in: toClient, out: toServer}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

type memoryListener struct {
	addr     netip.AddrPort
	incoming chan net.Conn
	closed   chan struct{}
}

func (l *memoryListener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.addr) }

func (l *memoryListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.incoming:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *memoryListener) Close() error {
	if _, wasOpen := memoryListeners.LoadAndDelete(l.addr); wasOpen {
		close(l.closed)
	}
	return nil
}

// memoryPipe is one direction of a connection. Unlike [net.Pipe] it has a buffer, as TCP does.
type memoryPipe struct {
	changed        broadcast.Signal
	mu             sync.Mutex
	buffer         bytes.Buffer
	reader, writer pipeEnd
}

type pipeEnd struct {
	deadline time.Time
	isClosed bool
}

func (p *memoryPipe) update(change func()) {
	p.mu.Lock()
	change()
	p.mu.Unlock()
	p.changed.Notify()
}

// waitUntil calls try, under p.mu, until it returns true, or end is closed or reaches its deadline.
func (p *memoryPipe) waitUntil(end *pipeEnd, try func() bool) error {
	for {
		changed := p.changed.Next()
		p.mu.Lock()
		state := *end
		isExpired := !state.deadline.IsZero() && !time.Now().Before(state.deadline)
		isDone := !state.isClosed && !isExpired && try()
		p.mu.Unlock()
		switch {
		case isDone:
			p.changed.Notify()
			return nil
		case state.isClosed:
			return net.ErrClosed
		case isExpired:
			return os.ErrDeadlineExceeded
		case state.deadline.IsZero():
			<-changed
			continue
		}
		select {
		case <-changed:
		case <-time.After(time.Until(state.deadline)):
		}
	}
}

type memoryConn struct {
	addr    netip.AddrPort
	in, out *memoryPipe
}

func (c *memoryConn) Read(p []byte) (n int, err error) {
	waitErr := c.in.waitUntil(&c.in.reader, func() bool {
		n, err = c.in.buffer.Read(p)
		return err != io.EOF || c.in.writer.isClosed //nolint:errorlint // a Buffer returns it unwrapped
	})
	if waitErr != nil {
		return 0, waitErr
	}
	return n, err
}

func (c *memoryConn) Write(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		waitErr := c.out.waitUntil(&c.out.writer, func() bool {
			if c.out.reader.isClosed {
				err = syscall.EPIPE
				return true
			}
			byteCount := min(len(p)-n, memoryBufferBytes-c.out.buffer.Len())
			c.out.buffer.Write(p[n : n+byteCount])
			n += byteCount
			return byteCount > 0
		})
		if waitErr != nil {
			return n, waitErr
		}
	}
	return n, err
}

func (c *memoryConn) Close() error {
	c.in.update(func() { c.in.reader.isClosed = true })
	c.out.update(func() { c.out.writer.isClosed = true })
	return nil
}

func (c *memoryConn) SetReadDeadline(deadline time.Time) error {
	c.in.update(func() { c.in.reader.deadline = deadline })
	return nil
}

func (c *memoryConn) SetWriteDeadline(deadline time.Time) error {
	c.out.update(func() { c.out.writer.deadline = deadline })
	return nil
}

func (c *memoryConn) SetDeadline(deadline time.Time) error {
	_ = c.SetReadDeadline(deadline) // it cannot fail
	return c.SetWriteDeadline(deadline)
}

func (c *memoryConn) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(c.addr) }
func (c *memoryConn) RemoteAddr() net.Addr { return c.LocalAddr() }
