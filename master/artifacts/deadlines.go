package artifacts

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/mantid-io/mantid/api"
)

// StallTimeout is how long the other end of a large transfer may send or read nothing. Without it, a few hung
// connections would hold every transfer slot for [api.ArtifactTimeout].
const StallTimeout = 30 * time.Second

var (
	errStalled         = fmt.Errorf("no data arrived for %v", StallTimeout)
	errTransferTimeout = fmt.Errorf("the transfer took over %v", api.ArtifactTimeout)
)

// getStallDeadline returns the deadline of the next read or write of a transfer that must end by endTime.
func getStallDeadline(endTime time.Time) time.Time {
	return time.Now().Add(min(StallTimeout, time.Until(endTime)))
}

// sendRequest returns the response if its status is 2xx. The caller closes its body.
func sendRequest(ctx context.Context, client *http.Client, method, url string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		response.Body.Close()
		return nil, errors.New(response.Status)
	}
	return response, nil
}

// startDownload sends a GET. The call, or a read of the response body, fails if the server stalls or the download
// takes over [api.ArtifactTimeout] in total.
func startDownload(ctx context.Context, client *http.Client, url string) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	body := &downloadBody{endTime: time.Now().Add(api.ArtifactTimeout), cancel: cancel}
	body.stallTimer = time.AfterFunc(StallTimeout, func() {
		if time.Now().Before(body.endTime) {
			cancel(errStalled)
		} else {
			cancel(errTransferTimeout)
		}
	})
	response, err := sendRequest(ctx, client, http.MethodGet, url, nil)
	if err != nil {
		body.stallTimer.Stop()
		cancel(nil)
		return nil, err
	}
	body.ReadCloser = response.Body
	response.Body = body
	return response, nil
}

type downloadBody struct {
	io.ReadCloser
	endTime    time.Time
	stallTimer *time.Timer
	cancel     context.CancelCauseFunc
}

func (b *downloadBody) Read(p []byte) (int, error) {
	b.stallTimer.Reset(time.Until(getStallDeadline(b.endTime)))
	return b.ReadCloser.Read(p)
}

func (b *downloadBody) Close() error {
	b.stallTimer.Stop()
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}

// WithReadTimeout returns a copy of r whose body fails if the client stalls, or takes over timeout in total.
func WithReadTimeout(w http.ResponseWriter, r *http.Request, timeout time.Duration) *http.Request {
	r = r.WithContext(r.Context()) // net/http keeps using the body of the original request
	r.Body = &uploadBody{
		ReadCloser: r.Body,
		controller: http.NewResponseController(w),
		endTime:    time.Now().Add(timeout),
		isDone:     r.Body == http.NoBody,
	}
	return r
}

type uploadBody struct {
	io.ReadCloser
	controller *http.ResponseController
	endTime    time.Time
	// isDone stops the renewal of the deadline. After the body, a read deadline would cancel the request itself.
	isDone bool
}

func (b *uploadBody) Read(p []byte) (int, error) {
	if !b.isDone {
		_ = b.controller.SetReadDeadline(getStallDeadline(b.endTime)) // every writer of net/http supports it
	}
	n, err := b.ReadCloser.Read(p)
	b.isDone = b.isDone || err != nil
	return n, err
}

// WithWriteTimeout returns a writer that fails if the client stalls, or takes over timeout in total.
func WithWriteTimeout(w http.ResponseWriter, timeout time.Duration) http.ResponseWriter {
	return deadlineWriter{w, time.Now().Add(timeout)}
}

type deadlineWriter struct {
	http.ResponseWriter
	endTime time.Time
}

func (w deadlineWriter) Write(p []byte) (int, error) {
	// Every writer of net/http supports deadlines.
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(getStallDeadline(w.endTime))
	return w.ResponseWriter.Write(p)
}
