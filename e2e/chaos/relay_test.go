//go:build integration

package chaos

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// relay stands between one master and Nomad. It can lose events, and hold up writes as a network might.
type relay struct {
	url   string
	proxy *httputil.ReverseProxy
	// dropsEvents is set while the event stream stays open and delivers nothing. droppedByteCount counts the bytes lost.
	dropsEvents      atomic.Bool
	droppedByteCount atomic.Int64

	mu      sync.Mutex
	holding []string // parts of the paths of the writes to hold
	held    []*http.Request
	taken   chan struct{} // closed when those are
}

func startRelay(t *testing.T, host *testcluster.Host, nomad string) *relay {
	target, err := url.Parse(nomad)
	testcluster.Must(t, err)
	r := &relay{proxy: httputil.NewSingleHostReverseProxy(target), taken: make(chan struct{})}
	r.proxy.ErrorLog = log.New(io.Discard, "", 0)
	r.proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) } // Nomad is away, so nobody answers
	r.proxy.ModifyResponse = func(resp *http.Response) error {
		if resp.Request.URL.Path == "/v1/event/stream" {
			resp.Body = &lossyStream{Closer: resp.Body, relay: r, lines: bufio.NewReader(resp.Body)}
		}
		return nil
	}
	l, err := auth.Config{}.Listen(fmt.Sprint("127.0.0.1:", host.Ports(t, 1)[0]))
	testcluster.Must(t, err)
	server := &http.Server{Handler: r, ErrorLog: r.proxy.ErrorLog}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(l) }) // it ends with Close
	t.Cleanup(func() {
		server.Close()
		serving.Wait()
	})
	r.url = "http://" + l.Addr().String()
	return r
}

func (r *relay) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	hold := req.Method != http.MethodGet &&
		slices.ContainsFunc(r.holding, func(part string) bool { return strings.Contains(req.URL.Path, part) })
	r.mu.Unlock()
	if !hold {
		r.proxy.ServeHTTP(w, req)
		return
	}
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return
	}
	late := req.Clone(context.Background())
	late.Body = io.NopCloser(bytes.NewReader(body))
	r.mu.Lock()
	r.held = append(r.held, late)
	taken := r.taken
	r.mu.Unlock()
	select {
	case <-req.Context().Done():
	case <-taken:
	}
	panic(http.ErrAbortHandler) // its sender never learns the outcome
}

// hold keeps the writes whose paths have one of some parts from Nomad, even once their sender has given up.
func (r *relay) hold(parts ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.holding = parts
}

func (r *relay) hasHeld() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.held) > 0
}

// releaseHeldWrites stops holding, and returns the held writes. Each reaches Nomad when it is called, and returns with the answer.
func (r *relay) releaseHeldWrites() (late []func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, req := range r.held {
		late = append(late, func() { r.proxy.ServeHTTP(httptest.NewRecorder(), req) })
	}
	close(r.taken)
	r.holding, r.held, r.taken = nil, nil, make(chan struct{})
	return late
}

// lossyStream drops whole lines of the event stream while its relay drops events, so that what is left still parses.
type lossyStream struct {
	io.Closer
	relay *relay
	lines *bufio.Reader
	rest  []byte
}

func (s *lossyStream) Read(p []byte) (int, error) {
	for len(s.rest) == 0 {
		line, err := s.lines.ReadBytes('\n')
		if err != nil {
			return 0, err
		}
		if s.relay.dropsEvents.Load() {
			s.relay.droppedByteCount.Add(int64(len(line)))
		} else {
			s.rest = line
		}
	}
	n := copy(p, s.rest)
	s.rest = s.rest[n:]
	return n, nil
}
