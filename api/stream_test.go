package api

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestStream_TriesEveryMasterDuringAFailover(t *testing.T) {
	var c *Client
	failing := startServer(t, func(http.ResponseWriter, *http.Request) {
		c.preferred.Store(1) // as another call that fails here does
		panic(http.ErrAbortHandler)
	})
	c = newTestClient(t, failing,
		startServer(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "a line") }))
	var log strings.Builder
	if err := c.Logs(t.Context(), LogRequest{JobID: "A-1"}, &log); err != nil || log.String() != "a line" {
		t.Errorf("got %q, %v", &log, err)
	}
}

func TestStream_HasADeadlineOnlyAtItsStart(t *testing.T) {
	for name, tc := range map[string]struct {
		reply, expected string
		duration        time.Duration
	}{
		"no reply":         {"", "no answer within 30s", streamOpenTimeout},
		"half a refusal":   {"HTTP/1.1 404 Not Found\r\nContent-Length: 9\r\n\r\n", "answered 404", streamOpenTimeout},
		"a stream at rest": {"HTTP/1.1 200 OK\r\n\r\n", "deadline exceeded", time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				near, far := net.Pipe()
				go func() {
					_, _ = http.ReadRequest(bufio.NewReader(far))
					_, _ = io.WriteString(far, tc.reply)
					_, _ = io.Copy(io.Discard, far) // until the client hangs up
				}()
				c := newTestClient(t, DefaultAddr)
				c.http.Transport = &http.Transport{
					DialContext: func(context.Context, string, string) (net.Conn, error) { return near, nil },
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				startTime := time.Now()
				err := c.Logs(ctx, LogRequest{JobID: "A-1"}, io.Discard)
				span := time.Since(startTime)
				if err == nil || errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), tc.expected) ||
					span != tc.duration {
					t.Errorf("got %v after %v, expected %q after %v", err, span, tc.expected, tc.duration)
				}
			})
		})
	}
}
