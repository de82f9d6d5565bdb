package api

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

// streamOpenTimeout is longer than a master waits for a job's workers to answer.
const streamOpenTimeout = 30 * time.Second

// readStream gives read the reply of the first master that answers.
func (c *Client) readStream(ctx context.Context, path string, read func(io.Reader) error) error {
	var failure error
	first := int(c.preferred.Load())
	for i := range c.baseURLs {
		answered, err := c.streamFrom(ctx, c.baseURLs[(first+i)%len(c.baseURLs)], path, streamOpenTimeout, read)
		if answered {
			return err
		}
		failure = err
	}
	return fmt.Errorf("connect to a master: %w", failure)
}

// streamFrom passes one master's response body to read. timeout bounds the wait for the header, or for the whole of an
// error response.
func (c *Client) streamFrom(
	ctx context.Context, base, path string, timeout time.Duration, read func(io.Reader) error,
) (answered bool, _ error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(timeout, func() { cancel(fmt.Errorf("no answer within %v; see that master's log", timeout)) })
	defer timer.Stop()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, base+path, nil)
	if err != nil {
		return false, err
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return false, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return true, readError(base, resp)
	}
	timer.Stop()
	return true, read(resp.Body)
}
