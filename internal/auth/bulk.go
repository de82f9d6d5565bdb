package auth

import (
	"crypto/tls"
	"net"
	"sync"
)

// TLS makes a system call for each record of 16 KiB, and under load those cost
// more than the cipher. So a socket beneath TLS coalesces records, in buffers that it holds only while busy.
const bulkBytes = 160 << 10

var bulkBuffers = sync.Pool{New: func() any { return new([bulkBytes]byte) }}

// socket is the connection beneath TLS.
type socket struct {
	net.Conn

	// readAhead is what has been read into readBuffer, and not yet returned. isBusy is set if the last read filled a large
	// buffer.
	readBuffer *[bulkBytes]byte
	readAhead  []byte
	isBusy     bool

	mu sync.Mutex
	// pendingWrites is nil unless writes are being coalesced.
	pendingWrites []byte
}

type socketListener struct{ net.Listener }

func (l socketListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &socket{Conn: conn}, nil
}

func (s *socket) Read(p []byte) (n int, err error) {
	if s.readBuffer == nil && !s.isBusy {
		n, err = s.Conn.Read(p)
		s.isBusy = n == len(p) && n >= 8<<10
		return n, err
	}
	if s.readBuffer == nil {
		s.readBuffer = bulkBuffers.Get().(*[bulkBytes]byte)
		n, err = s.Conn.Read(s.readBuffer[:])
		s.readAhead, s.isBusy = s.readBuffer[:n], n >= 8<<10
	}
	n = copy(p, s.readAhead)
	s.readAhead = s.readAhead[n:]
	if len(s.readAhead) == 0 {
		bulkBuffers.Put(s.readBuffer)
		s.readBuffer, s.readAhead = nil, nil
	}
	return n, err // TCP gives bytes or an error, never both
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pendingWrites == nil {
		return s.Conn.Write(p)
	}
	if len(s.pendingWrites)+len(p) > cap(s.pendingWrites) {
		if _, err := s.Conn.Write(s.pendingWrites); err != nil {
			return 0, err
		}
		s.pendingWrites = s.pendingWrites[:0]
	}
	s.pendingWrites = append(s.pendingWrites, p...)
	return len(p), nil
}

// NewBulkConn returns a connection from [Config.Dial] or [Config.Listen] for large
// writes, of which there may be one at a time. It sends no TLS close_notify, so Close never
// waits for the peer.
func NewBulkConn(conn net.Conn) net.Conn {
	if tlsConn, ok := conn.(*tls.Conn); ok {
		if underlying, ok := tlsConn.NetConn().(*socket); ok {
			return bulkConn{tlsConn, underlying}
		}
	}
	return conn
}

type bulkConn struct {
	net.Conn
	socket *socket
}

func (b bulkConn) Close() error { return b.socket.Close() }

func (b bulkConn) Write(p []byte) (int, error) {
	if len(p) <= 16<<10 {
		return b.Conn.Write(p)
	}
	s, buffer := b.socket, bulkBuffers.Get().(*[bulkBytes]byte)
	defer bulkBuffers.Put(buffer)
	s.mu.Lock()
	s.pendingWrites = buffer[:0]
	s.mu.Unlock()
	n, err := b.Conn.Write(p)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		_, err = s.Conn.Write(s.pendingWrites)
	}
	s.pendingWrites = nil
	return n, err
}
