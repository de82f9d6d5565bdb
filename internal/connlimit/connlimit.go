// Package connlimit caps the connections that listeners hold open, and shares the cap fairly between client hosts.
package connlimit

import (
	"net"
	"sync"
	"sync/atomic"
)

// Limiter is one cap, for any number of listeners. At the cap, a new connection takes the place of one from the host
// that has the most, so a client that leaks connections cannot lock the others out. That client's own are refused.
type Limiter struct {
	maxCount    int
	closedCount atomic.Int64

	mu     sync.Mutex
	count  int
	byHost map[string]map[*conn]struct{}
}

// New returns a limiter of maxCount connections.
func New(maxCount int) *Limiter {
	return &Limiter{maxCount: maxCount, byHost: map[string]map[*conn]struct{}{}}
}

// Wrap returns l, held to the cap.
func (lim *Limiter) Wrap(l net.Listener) net.Listener { return listener{l, lim} }

// OpenCount returns the number of open connections.
func (lim *Limiter) OpenCount() int {
	lim.mu.Lock()
	defer lim.mu.Unlock()
	return lim.count
}

// ClosedCount returns how many connections have been refused or evicted at the cap.
func (lim *Limiter) ClosedCount() int64 { return lim.closedCount.Load() }

// add records c. If that passes the cap, it removes and returns the connection to close, which may be c.
func (lim *Limiter) add(c *conn) (victim *conn) {
	lim.mu.Lock()
	defer lim.mu.Unlock()
	if lim.byHost[c.host] == nil {
		lim.byHost[c.host] = map[*conn]struct{}{}
	}
	lim.byHost[c.host][c] = struct{}{}
	lim.count++
	if lim.count <= lim.maxCount {
		return nil
	}
	victim = c
	for _, conns := range lim.byHost {
		if len(conns) > len(lim.byHost[victim.host]) {
			for victim = range conns {
				break
			}
		}
	}
	lim.removeLocked(victim)
	return victim
}

func (lim *Limiter) removeLocked(c *conn) {
	conns := lim.byHost[c.host]
	if _, isOpen := conns[c]; !isOpen {
		return
	}
	delete(conns, c)
	lim.count--
	if len(conns) == 0 {
		delete(lim.byHost, c.host)
	}
}

type listener struct {
	net.Listener
	limiter *Limiter
}

func (l listener) Accept() (net.Conn, error) {
	for {
		accepted, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		host, _, _ := net.SplitHostPort(accepted.RemoteAddr().String()) // addresses with no host share one
		c := &conn{Conn: accepted, limiter: l.limiter, host: host}
		victim := l.limiter.add(c)
		if victim != nil {
			l.limiter.closedCount.Add(1)
			victim.Close()
		}
		if victim != c {
			return c, nil
		}
	}
}

type conn struct {
	net.Conn
	limiter *Limiter
	host    string
}

func (c *conn) Close() error {
	c.limiter.mu.Lock()
	c.limiter.removeLocked(c)
	c.limiter.mu.Unlock()
	return c.Conn.Close()
}

// CloseWrite lets net/http deliver its refusal of a request whose body is unread.
func (c *conn) CloseWrite() error {
	if tcp, isTCP := c.Conn.(*net.TCPConn); isTCP {
		return tcp.CloseWrite()
	}
	return nil
}
