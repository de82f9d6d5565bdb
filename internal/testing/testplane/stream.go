package testplane

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
)

// Stream is a response of server-sent events. Nothing is read until it is asked for.
type Stream struct {
	*http.Response
	t     testing.TB
	lines *bufio.Scanner
	// Comments holds the comment lines that ReadUntil has skipped.
	Comments []string
}

// Open makes a request, with parameters and their values, and returns when the headers have come.
func Open(t testing.TB, address string, params ...string) *Stream {
	t.Helper()
	values := url.Values{}
	for pair := range slices.Chunk(params, 2) {
		values.Set(pair[0], pair[1])
	}
	req, err := http.NewRequestWithContext(Context(t), http.MethodGet, address+"?"+values.Encode(), nil)
	if err != nil {
		t.Fatal(err)
	}
	req.Close = true
	s := &Stream{t: t}
	client := http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) { return dial(ctx, addr) },
	}}
	s.Response, err = client.Do(req) //nolint:bodyclose // closed by the cleanup
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	s.lines = bufio.NewScanner(s.Body)
	s.lines.Buffer(nil, 4<<20)
	// What remains when the connection breaks, as at the test's end, is not a line.
	s.lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		return bufio.ScanLines(data, atEOF && s.lines.Err() == nil)
	})
	return s
}

// Close closes the connection.
func (s *Stream) Close() { s.Body.Close() }

// Line returns the next line that is neither blank nor a keep-alive, or false at the end.
func (s *Stream) Line() (string, bool) {
	for s.lines.Scan() {
		if line := s.lines.Text(); line != "" && line != ":" {
			return line, true
		}
	}
	return "", false
}

// ReadUntil returns the payloads of the next messages, until done accepts them or the stream ends.
func (s *Stream) ReadUntil(done func(payloads []string) bool) (payloads []string) {
	for !done(payloads) {
		line, ok := s.Line()
		if !ok {
			break
		}
		if payload, ok := strings.CutPrefix(line, "data: "); ok {
			payloads = append(payloads, payload)
		} else {
			s.Comments = append(s.Comments, line)
		}
	}
	return payloads
}

// Rest returns the payloads up to the end of the stream.
func (s *Stream) Rest() []string { return s.ReadUntil(func([]string) bool { return false }) }

// Expect fails the test unless the next messages are these.
func (s *Stream) Expect(expected ...string) {
	s.t.Helper()
	got := s.ReadUntil(func(got []string) bool { return len(got) == len(expected) })
	if !slices.Equal(got, expected) {
		s.t.Fatalf("got %.300q (and %q), expected %.300q", got, s.Comments, expected)
	}
}
