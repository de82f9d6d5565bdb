// Package testpipe runs a real HTTP server over in-memory pipes, so that a test in a synctest bubble can check
// deadlines of many minutes.
package testpipe

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mantid-io/mantid/internal/auth"
)

// Server is an HTTP server whose connections buffer no bytes.
type Server struct {
	// Closed receives a value each time that the server closes a connection.
	Closed   chan struct{}
	listener listener
}

type listener struct {
	conns chan net.Conn
	close func()
}

func (l listener) Addr() net.Addr { return &net.TCPAddr{} }

func (l listener) Close() error {
	l.close()
	return nil
}

func (l listener) Accept() (net.Conn, error) {
	if conn, ok := <-l.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

// Serve serves handler, with the timeouts of Mantid's servers, until the test ends.
func Serve(t *testing.T, handler http.Handler) *Server {
	conns := make(chan net.Conn)
	s := &Server{Closed: make(chan struct{}, 100), listener: listener{conns, sync.OnceFunc(func() { close(conns) })}}
	server := auth.Config{}.Server(handler)
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			s.Closed <- struct{}{}
		}
	}
	go func() { _ = server.Serve(s.listener) }()
	t.Cleanup(func() {
		server.Close()
		time.Sleep(time.Hour) // so that every sleeping goroutine ends
	})
	return s
}

// Dial opens a connection to the server.
func (s *Server) Dial() net.Conn {
	client, server := net.Pipe()
	s.listener.conns <- server
	return client
}

// SendRequest sends a request line, additional headers and the start of a JSON body on a new connection.
func (s *Server) SendRequest(line, headers, body string) net.Conn {
	conn := s.Dial()
	go fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n%s\r\n%s", line, headers,
		body)
	synctest.Wait()
	return conn
}

// ReadResponse waits up to an hour for the response on conn.
func ReadResponse(t *testing.T, conn net.Conn) (status int, body string) {
	t.Helper()
	_ = conn.SetReadDeadline(time.Now().Add(time.Hour))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	content, _ := io.ReadAll(response.Body) // an error response may end with its connection
	return response.StatusCode, string(content)
}
