package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A master that is paused or partitioned closes no connection, and some calls legitimately block for a long time. So a
// client with several addresses probes the health of a master that has not responded for one of these delays.
const (
	callProbeDelay, queryProbeDelay = time.Second, 3 * time.Second
	probeTimeout                    = 2 * time.Second
)

var errUnresponsive = errors.New("health check failed")

// lastSeenTimes holds when each master last responded, by base URL. The zero value is ready to use.
type lastSeenTimes struct {
	mu    sync.Mutex
	times map[string]time.Time
}

func (h *lastSeenTimes) record(base string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.times == nil {
		h.times = map[string]time.Time{}
	}
	h.times[base] = time.Now()
}

func (h *lastSeenTimes) getElapsed(base string) time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	return time.Since(h.times[base])
}

// attempt is one exchange with one master, which it cancels if that master becomes unresponsive. After a failure, later
// calls start with the next master.
func (c *Client) attempt(ctx context.Context, base string, req request, out any) (http.Header, error) {
	var connected atomic.Bool
	var wg sync.WaitGroup
	defer wg.Wait()
	watched, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if len(c.baseURLs) > 1 {
		wg.Go(func() { cancel(c.monitorLiveness(watched, base, req)) })
	}
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	header, err := c.exchange(httptrace.WithClientTrace(watched, trace), base, req, out)
	if isDefinitive(err) {
		c.lastSeen.record(base)
		return header, err
	}
	if at := slices.Index(c.baseURLs, base); !errors.Is(ctx.Err(), context.Canceled) {
		c.preferred.CompareAndSwap(int64(at), int64((at+1)%len(c.baseURLs)))
	}
	// net/http dials again when a reused connection breaks. So after a failed dial, the request may still have been sent
	// once.
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" && connected.Load() {
		return nil, fmt.Errorf("the master at %s went away during the call", base)
	}
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return nil, fmt.Errorf("%w; the master does not answer, so see its log", err)
	}
	return nil, err
}

// monitorLiveness returns an error that wraps [errUnresponsive] once a health probe fails, or nil when ctx ends.
func (c *Client) monitorLiveness(ctx context.Context, base string, req request) error {
	probeDelay, timeout := callProbeDelay, probeTimeout
	if req.file != nil {
		timeout = attemptTimeout // the probe shares bandwidth with the upload
	} else if req.wait == MaxWait {
		probeDelay = queryProbeDelay
	}
	for wait := probeDelay; ; wait = probeDelay - c.lastSeen.getElapsed(base) {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		}
		if c.lastSeen.getElapsed(base) >= probeDelay && !c.probeHealth(ctx, base, timeout) {
			return fmt.Errorf("master %s: %w or timed out after %v", base, errUnresponsive, timeout)
		}
	}
}

func (c *Client) probeHealth(ctx context.Context, base string, timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, base+"/healthcheck", nil)
	if err != nil {
		return false
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 1<<10) // so that the connection is used again
	c.lastSeen.record(base)
	return true
}
