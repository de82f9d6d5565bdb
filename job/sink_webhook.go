package job

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/mantid-io/mantid/internal/auth"
)

type webhook struct {
	url    string
	client *http.Client
}

// Webhook posts results to a URL, as a JSON array of up to 1,000 at least ten times a second, through the proxy that
// the worker's environment names. A batch that gets no answer, a 408, a 429 or a 5xx is tried six times, and
// Retry-After is obeyed. One that gets a 400, a 413 or a 422 is split until the results at fault are found. The webhook
// gets a marker for each window of which a result is dropped. With an empty address, as from a parameter that was not
// given, it is [SSE].
func Webhook(j *Job, address string) Sink {
	u, err := url.Parse(address)
	if address != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		j.Errorf("the webhook's address must be an http or https URL")
	}
	if address == "" {
		return SSE()
	}
	return webhook{address, auth.NewExternalClient()}
}

func (w webhook) Send(ctx context.Context, batch []Output) error {
	body := []byte{'['}
	for _, out := range batch {
		body = append(append(body, out.JSON...), ',')
	}
	body[len(body)-1] = ']'
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return PermanentError{Err: err}
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := w.client.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("webhook: %w", failure.Err) // the URL may hold a secret
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 64<<10) // so that the connection is reused
	return classifyResponse(resp, time.Now())
}

// classifyResponse returns nil for a success, and otherwise the error that says what to do with the batch.
func classifyResponse(resp *http.Response, now time.Time) error {
	status := resp.StatusCode
	err := fmt.Errorf("the webhook answered %d", status)
	switch {
	case status/100 == 2:
		return nil
	case status >= 500 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests:
		if delay := parseRetryAfter(resp.Header.Get("Retry-After"), now); delay > 0 {
			return RetryAfterError{Err: fmt.Errorf("%w, with a Retry-After of %v", err, delay), Delay: delay}
		}
		return err
	case status == http.StatusBadRequest || status == http.StatusUnprocessableEntity:
		return RejectedError{Err: err}
	case status == http.StatusRequestEntityTooLarge:
		return RejectedError{Err: err, IsTooLarge: true}
	}
	return PermanentError{Err: err}
}

// parseRetryAfter takes seconds or an HTTP date, and returns 0 for anything else.
func parseRetryAfter(value string, now time.Time) time.Duration {
	if date, err := http.ParseTime(value); err == nil {
		return max(date.Sub(now), 0)
	}
	seconds, _ := strconv.ParseUint(value, 10, 32) // it returns the maximum on overflow
	return time.Duration(seconds) * time.Second
}

func (w webhook) Close() { w.client.CloseIdleConnections() }
