package javapub

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strings"
	"time"
)

// lingerTimeout is how long a client has to read its last response before the connection closes.
const lingerTimeout = 500 * time.Millisecond

// serveConn answers a connection's requests in order, so they may be pipelined.
func (s *Server) serveConn(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	limited := &io.LimitedReader{R: conn}
	reader := bufio.NewReader(limited)
	for {
		limited.N = int64(s.limits.HeaderBytes)
		_ = conn.SetDeadline(time.Now().Add(s.limits.IdleTimeout)) // if conn has closed, the read fails
		if _, err := reader.Peek(1); err != nil {
			return
		}
		_ = conn.SetDeadline(time.Now().Add(s.limits.RequestTimeout))
		w := &bufferedResponse{header: http.Header{}}
		keepAlive := false
		r, err := http.ReadRequest(reader)
		switch {
		case err == nil:
			limited.N = math.MaxInt64 // the handler bounds the body
			keepAlive = s.serveRequest(w, r, conn)
		case limited.N == 0:
			message := fmt.Sprintf("the headers are over the limit of %d bytes", s.limits.HeaderBytes)
			http.Error(w, message, http.StatusRequestHeaderFieldsTooLarge)
		default:
			http.Error(w, fmt.Sprintf("the request is not valid HTTP/1.1: %.200s", err), http.StatusBadRequest)
		}
		_ = conn.SetDeadline(time.Now().Add(s.limits.RequestTimeout))
		if err := w.send(conn, keepAlive); err != nil {
			return
		}
		if !keepAlive {
			closeWriteAndDrain(conn)
			return
		}
	}
}

// serveRequest reports whether the next request can be read from conn.
func (s *Server) serveRequest(w *bufferedResponse, r *http.Request, conn net.Conn) (keepAlive bool) {
	r.RemoteAddr = conn.RemoteAddr().String()
	// The library sends no Host header, and an Origin that no browser would.
	r.Host = cmp.Or(r.Host, "localhost")
	if r.Header.Get("Origin") == "localhost" {
		r.Header.Del("Origin")
	}
	if strings.EqualFold(r.Header.Get("Expect"), "100-continue") {
		_, _ = io.WriteString(conn, "HTTP/1.1 100 Continue\r\n\r\n") // the response would fail too
	}
	body := &trackedBody{ReadCloser: r.Body, isAtEOF: r.Body == http.NoBody}
	r.Body = body
	s.handler.ServeHTTP(w, r)
	return body.isAtEOF && !r.Close && r.Method != http.MethodHead
}

// closeWriteAndDrain lets the client read its response. Closing with unread input would reset the connection instead.
func closeWriteAndDrain(conn net.Conn) {
	halfCloser, ok := conn.(interface{ CloseWrite() error })
	if !ok || halfCloser.CloseWrite() != nil {
		return
	}
	_ = conn.SetReadDeadline(time.Now().Add(lingerTimeout))
	_, _ = io.Copy(io.Discard, conn)
}

// trackedBody records whether a request's body was read to its end.
type trackedBody struct {
	io.ReadCloser
	isAtEOF bool
}

func (b *trackedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.isAtEOF = b.isAtEOF || err == io.EOF
	return n, err
}

// bufferedResponse is an [http.ResponseWriter] that keeps the response in memory until it is sent.
type bufferedResponse struct {
	bytes.Buffer
	status int
	header http.Header
}

func (w *bufferedResponse) Header() http.Header    { return w.header }
func (w *bufferedResponse) WriteHeader(status int) { w.status = status }

func (w *bufferedResponse) send(conn net.Conn, keepAlive bool) error {
	response := http.Response{
		ProtoMajor: 1, ProtoMinor: 1, StatusCode: cmp.Or(w.status, http.StatusOK), Header: w.header, Close: !keepAlive,
		ContentLength: int64(w.Len()), Body: io.NopCloser(w),
	}
	var encoded bytes.Buffer
	if err := response.Write(&encoded); err != nil {
		return err
	}
	_, err := encoded.WriteTo(conn)
	return err
}
