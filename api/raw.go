package api

import (
	"context"
	"net/http"
)

// RawClient calls routes that [Client] has no method for, with the same masters, credentials and retries.
type RawClient struct{ client *Client }

// Raw returns the raw form of c.
func (c *Client) Raw() RawClient { return RawClient{c} }

// Call sends body as JSON, unless it is nil, and decodes the reply.
func (r RawClient) Call[T any](ctx context.Context, method, path string, body any) (T, error) {
	return r.client.call[T](ctx, method, path, body)
}

// CallOnce is [RawClient.Call] with one attempt of at most a second, at the master that last answered.
func (r RawClient) CallOnce[T any](ctx context.Context, method, path string, body any) (T, http.Header, error) {
	var value T
	req := request{method: method, path: path}
	if body != nil {
		var err error
		req.body, err = encodeBody(body)
		if err != nil {
			return value, nil, err
		}
	}
	header, err := r.client.sendOnce(ctx, req, &value)
	return value, header, err
}

// Watch is a blocking query, as in [Discovery].
func (r RawClient) Watch[T any](ctx context.Context, path string, after uint64) (T, uint64, error) {
	return r.client.watch[T](ctx, path, after)
}
