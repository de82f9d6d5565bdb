package connlimit

import (
	"net"
	"testing"
)

// fakeConn is a connection from a host.
type fakeConn struct {
	net.Conn
	host     byte
	isClosed bool
}

func (c *fakeConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, c.host)} }

func (c *fakeConn) Close() error {
	c.isClosed = true
	return nil
}

// fakeListener accepts what is queued, and then fails.
type fakeListener struct {
	net.Listener
	queued []*fakeConn
}

func (l *fakeListener) Accept() (net.Conn, error) {
	if len(l.queued) == 0 {
		return nil, net.ErrClosed
	}
	next := l.queued[0]
	l.queued = l.queued[1:]
	return next, nil
}

func TestListener_AdmitsOtherHostsWhileOneFillsTheCap(t *testing.T) {
	limiter, inner := New(10), &fakeListener{}
	l := limiter.Wrap(inner)
	var dialed []*fakeConn
	var accepted []net.Conn
	connect := func(host byte, count int) {
		for range count {
			c := &fakeConn{host: host}
			dialed, inner.queued = append(dialed, c), append(inner.queued, c)
			if conn, err := l.Accept(); err == nil {
				accepted = append(accepted, conn)
			}
		}
	}
	connect(1, 50)
	connect(2, 3)
	connect(1, 50)

	openCounts := map[byte]int{}
	for _, c := range dialed {
		if !c.isClosed {
			openCounts[c.host]++
		}
	}
	if openCounts[1] != 7 || openCounts[2] != 3 || limiter.OpenCount() != 10 || limiter.ClosedCount() != 93 {
		t.Errorf("open: %v, counted as %d; closed: %d", openCounts, limiter.OpenCount(), limiter.ClosedCount())
	}
	for _, conn := range accepted {
		conn.Close() // for an evicted one, a second time
	}
	if limiter.OpenCount() != 0 || len(limiter.byHost) != 0 {
		t.Errorf("after all have closed, %d are counted, in %d hosts", limiter.OpenCount(), len(limiter.byHost))
	}
}
