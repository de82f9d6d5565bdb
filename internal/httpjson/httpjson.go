// Package httpjson sends one HTTP request and decodes its JSON response. It does not retry: for the masters' API, with
// failover between masters, use api.Client.
package httpjson

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
)

// maxErrorBodyBytes bounds [StatusError.Body].
const maxErrorBodyBytes = 64 << 10

// Request describes a call to [Do].
type Request struct {
	// Method is GET if empty.
	Method string
	URL    string
	Header http.Header
	// Body is sent as JSON, unless Method is GET.
	Body any
	// MaxResponseBytes bounds the response body. Decoding a longer one fails.
	MaxResponseBytes int64
}

// StatusError is a response whose status is not 200.
type StatusError struct {
	URL        string
	StatusCode int
	// Status is the status line, such as "404 Not Found".
	Status string
	Body   []byte
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("%s: %s: %.500s", e.URL, e.Status, bytes.TrimSpace(e.Body))
}

// Do sends a request with client, and decodes the response body. A status other than 200 is a [*StatusError].
// The deadline is that of ctx or client.
func Do[T any](ctx context.Context, client *http.Client, request Request) (result T, err error) {
	httpRequest, err := request.build(ctx)
	if err != nil {
		return result, err
	}
	response, err := client.Do(httpRequest)
	if err != nil {
		return result, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBodyBytes)) // the status suffices without a body
		return result, &StatusError{URL: request.URL, StatusCode: response.StatusCode, Status: response.Status, Body: body}
	}
	err = json.NewDecoder(io.LimitReader(response.Body, request.MaxResponseBytes)).Decode(&result)
	if err != nil {
		return result, fmt.Errorf("decode the response of %s: %w", request.URL, err)
	}
	return result, nil
}

func (r Request) build(ctx context.Context) (*http.Request, error) {
	method := cmp.Or(r.Method, http.MethodGet)
	header := http.Header{}
	maps.Copy(header, r.Header)
	var body io.Reader
	if method != http.MethodGet {
		encoded, err := json.Marshal(r.Body)
		if err != nil {
			return nil, fmt.Errorf("encode the request to %s: %w", r.URL, err)
		}
		body = bytes.NewReader(encoded)
		header.Set("Content-Type", "application/json")
	}
	request, err := http.NewRequestWithContext(ctx, method, r.URL, body)
	if err != nil {
		return nil, err
	}
	request.Header = header
	return request, nil
}
