package raftstore

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/url"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
)

const handshakeTimeout = 5 * time.Second

// encodeAddress encodes all of p in a Raft address. The leader's heartbeat carries that address, so even a follower
// with no log yet knows where to forward requests.
func encodeAddress(p api.Peer) raft.ServerAddress {
	u := url.URL{
		Scheme: "raft", User: url.User(p.RaftID), Host: p.RaftAddr,
		RawQuery: url.Values{"node": {p.NodeID}, "http": {p.HTTPAddr}}.Encode(),
	}
	return raft.ServerAddress(u.String())
}

// decodeAddress is the inverse of encodeAddress. It returns the zero Peer for an invalid address.
func decodeAddress(addr raft.ServerAddress) api.Peer {
	u, err := url.Parse(string(addr))
	if err != nil {
		return api.Peer{}
	}
	return api.Peer{
		NodeID: u.Query().Get("node"), RaftID: u.User.Username(), HTTPAddr: u.Query().Get("http"), RaftAddr: u.Host,
	}
}

// streamLayer carries Raft's traffic. A dialer first sends the Raft id that it expects, so a master whose disk was
// wiped cannot vote or acknowledge under its former id, although it listens on the same port.
type streamLayer struct {
	net.Listener
	auth auth.Config
	self api.Peer
}

func formatHandshake(raftID string) string { return "mantid raft " + raftID + "\n" }

func (s streamLayer) Dial(addr raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	peer := decodeAddress(addr)
	conn, err := s.auth.Dial(ctx, peer.RaftAddr)
	if err != nil {
		return nil, err
	}
	_ = conn.SetWriteDeadline(time.Now().Add(timeout)) // Raft sets its own before each call
	if _, err := io.WriteString(conn, formatHandshake(peer.RaftID)); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func (s streamLayer) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &handshakeConn{Conn: conn, expected: formatHandshake(s.self.RaftID)}, nil
}

func (s streamLayer) Addr() net.Addr { return raftAddr(encodeAddress(s.self)) }

type raftAddr string

func (raftAddr) Network() string  { return "tcp" }
func (a raftAddr) String() string { return string(a) }

// handshakeConn checks the handshake at the first Read, so that a slow dialer does not block Accept.
type handshakeConn struct {
	net.Conn
	expected string // empty once it has arrived
}

func (c *handshakeConn) Read(p []byte) (int, error) {
	if c.expected != "" {
		got := make([]byte, len(c.expected))
		_ = c.SetReadDeadline(time.Now().Add(handshakeTimeout)) // on a closed connection the read fails too
		if _, err := io.ReadFull(c.Conn, got); err != nil {
			return 0, err
		}
		if string(got) != c.expected {
			return 0, fmt.Errorf("raft handshake from %s: got %q, expected %q; it is calling another master, or is not a master",
				c.RemoteAddr(), got, c.expected)
		}
		_ = c.SetReadDeadline(time.Time{})
		c.expected = ""
	}
	return c.Conn.Read(p)
}

// newTransport disables pipelining. Raft stops reading a pipeline's responses at the first rejection, and the next send
// then blocks indefinitely: that follower gets no more entries, and the leader cannot shut down.
func newTransport(stream raft.StreamLayer, log hclog.Logger) *raft.NetworkTransport {
	return raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: stream, MaxPool: maxPooledConnections, MaxRPCsInFlight: 1, Timeout: rpcTimeout, Logger: log,
	})
}
