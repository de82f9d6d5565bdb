package api

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/backoff"
)

const (
	attemptTimeout       = 7 * time.Second  // longer than a master waits for a leader
	retryWindow          = 15 * time.Second // several elections
	singleAttemptTimeout = time.Second
)

// request is one call, which may be sent several times.
type request struct {
	method, path string
	body         []byte
	file         *io.SectionReader // sent instead of body
	key          string            // for IdempotencyHeader; empty on reads
	wait         time.Duration     // how long a master may hold it
	limit        replyLimit
}

// watch is a blocking query, as in [Discovery].
func (c *Client) watch[T any](ctx context.Context, path string, after uint64) (T, uint64, error) {
	req := request{method: http.MethodGet, path: path, limit: watchLimit}
	if after != 0 {
		req.path, req.wait = path+"?index="+strconv.FormatUint(after, 10), MaxWait
	}
	var value T
	startTime := time.Now()
	header, err := c.send(ctx, req, &value)
	if err != nil {
		return value, 0, err
	}
	index, err := strconv.ParseUint(header.Get(IndexHeader), 10, 64)
	if err != nil {
		return value, 0, fmt.Errorf("GET %s: the reply has no %s header; check that the address is a Mantid master",
			path, IndexHeader)
	}
	// only a master with no leader responds early, and another may have one
	if index == after && time.Since(startTime) < MaxWait {
		at := c.preferred.Load()
		c.preferred.CompareAndSwap(at, (at+1)%int64(len(c.baseURLs)))
	}
	return value, index, nil
}

// call sends body, unless it is nil, as JSON, and decodes the reply, if any.
func (c *Client) call[T any](ctx context.Context, method, path string, body any) (T, error) {
	return c.callWithWait[T](ctx, 0, method, path, body)
}

// callWithWait is call for a request that a master may hold for up to wait.
func (c *Client) callWithWait[T any](
	ctx context.Context, wait time.Duration, method, path string, body any,
) (value T, err error) {
	req := request{method: method, path: path, wait: wait}
	if method != http.MethodGet {
		req.key = rand.Text()
	}
	if body != nil {
		if req.body, err = encodeBody(body); err != nil {
			return value, err
		}
	}
	_, err = c.send(ctx, req, &value)
	return value, err
}

// encodeBody encodes body as JSON. It rejects invalid UTF-8, since a job must get its parameters unchanged, or not run.
func encodeBody(body any) ([]byte, error) {
	data, err := jsonv2.Marshal(body, json.DefaultOptionsV1(), json.ReportErrorsWithLegacySemantics(false),
		jsontext.AllowInvalidUTF8(false))
	// data ends where it failed, and so with the parameter's name
	if text, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return nil, newFieldError("the request", "%v after %#q; convert the text, or encode it as base64",
			text.Err, data[max(len(data)-60, 0):])
	} else if err != nil {
		return nil, newFieldError("the request", "%v", err)
	}
	return data, nil
}

// write is a call whose reply has no body.
func (c *Client) write(ctx context.Context, method, path string, body any) error {
	_, err := c.call[struct{}](ctx, method, path, body)
	return err
}

// send tries the masters in turn until one gives a definitive response.
func (c *Client) send(ctx context.Context, req request, out any) (http.Header, error) {
	var retry backoff.Backoff
	var deadline time.Time
	var last error // of a master that took the connection
	for {
		var unreachable, untrusted error
		reached := false
		first := int(c.preferred.Load())
		for i := range c.baseURLs {
			at := (first + i) % len(c.baseURLs)
			header, err := c.attempt(ctx, c.baseURLs[at], req, out)
			if isDefinitive(err) {
				c.preferred.Store(int64(at))
				return header, err
			}
			if refused, ok := errors.AsType[auth.UnverifiedPeerError](err); ok {
				untrusted = fmt.Errorf("%s: %w", c.baseURLs[at], refused)
			} else if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
				unreachable = op
			} else {
				reached, last = true, err
			}
			if ctx.Err() != nil {
				return nil, req.wrapError(ctx.Err(), last != nil)
			}
		}
		if !reached && untrusted != nil {
			return nil, req.wrapError(untrusted, last != nil)
		} else if !reached {
			advice := "check that the masters run, and MANTID_ADDR"
			if c.baseURLs[0] == "http://"+DefaultAddr {
				advice = "start one with `mantid dev`, or set MANTID_ADDR"
			}
			return nil, req.wrapError(
				fmt.Errorf("no master answers at %s (%w); %s", strings.Join(c.baseURLs, ", "), unreachable, advice), last != nil)
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(retryWindow)
		}
		if time.Now().After(deadline) || !retry.Wait(ctx) {
			return nil, req.wrapError(errors.Join(last, ctx.Err()), true)
		}
	}
}

// isDefinitive reports whether err, the result of an attempt, would be the same at any other master.
func isDefinitive(err error) bool {
	status := StatusOf(err)
	return err == nil || status != 0 && status != http.StatusServiceUnavailable
}

// sendOnce makes one attempt, with a short timeout, at the master that last responded.
func (c *Client) sendOnce(ctx context.Context, req request, out any) (http.Header, error) {
	ctx, cancel := context.WithTimeout(ctx, singleAttemptTimeout)
	defer cancel()
	return c.attempt(ctx, c.baseURLs[c.preferred.Load()], req, out)
}

// wrapError adds a warning to err if r is a write that was sent, and so may have been applied.
func (r request) wrapError(err error, sent bool) error {
	if sent && r.key != "" {
		return fmt.Errorf("%w; the change may have been made, so check before repeating it", err)
	}
	return err
}

// exchange sends a request once, and decodes the reply into out.
func (c *Client) exchange(ctx context.Context, base string, req request, out any) (http.Header, error) {
	ctx, cancel := context.WithTimeout(ctx, req.wait+attemptTimeout)
	defer cancel()
	r, err := http.NewRequestWithContext(ctx, req.method, base+req.path, bytes.NewReader(req.body))
	if err != nil {
		return nil, err
	}
	if req.body != nil {
		r.Header.Set("Content-Type", "application/json")
	}
	if req.file != nil && req.file.Size() > 0 {
		r.Header.Set("Content-Type", "application/octet-stream")
		r.Body = io.NopCloser(io.NewSectionReader(req.file, 0, req.file.Size()))
		r.GetBody = nil
		r.ContentLength = req.file.Size()
	}
	if req.key != "" {
		r.Header.Set(IdempotencyHeader, req.key)
	}
	resp, err := c.http.Do(r)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return nil, readError(base, resp)
	}
	body, err := req.limit.read(base, resp)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusNoContent && resp.StatusCode != http.StatusAccepted {
		if err := json.Unmarshal(body, out); err != nil {
			return nil, Errorf(http.StatusBadGateway, "the reply of %s is not understood (%v); check that it is a Mantid master",
				base, err)
		}
	}
	return resp.Header, nil
}
