// Package peerapi is the client with which one master calls another.
package peerapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/httpjson"
)

// The routes that only masters may call.
const (
	HelloPath       = "/api/v1/peers/hello"
	JoinPath        = "/api/v1/peers"
	TokensIndexPath = "/api/v1/peers/tokensIndex"
	AuditPath       = "/api/v1/peers/audit"
)

const maxResponseBytes = 64 << 20

// Client sends requests with a master's credentials. Each goes to one master, with no retry.
type Client struct {
	// HTTP is for the requests that [Client.Post] does not cover: forwarded requests and artifacts.
	HTTP        *http.Client
	credentials auth.Config
}

// NewClient returns a client, which the caller must close.
func NewClient(credentials auth.Config) *Client {
	return &Client{HTTP: credentials.Client(), credentials: credentials}
}

// Close releases idle connections.
func (c *Client) Close() { c.HTTP.CloseIdleConnections() }

// BuildURL returns the URL of path on the master at addr, which is a HOST:PORT.
func (c *Client) BuildURL(addr, path string) string { return c.credentials.URL(addr) + path }

// Post sends body as JSON to the master at addr, and decodes the response. An error response wraps an [*api.Error].
func (c *Client) Post[T any](ctx context.Context, addr, path string, body any) (T, error) {
	result, err := httpjson.Do[T](ctx, c.HTTP, httpjson.Request{
		Method: http.MethodPost, URL: c.BuildURL(addr, path), Body: body, MaxResponseBytes: maxResponseBytes,
	})
	if response, ok := errors.AsType[*httpjson.StatusError](err); ok {
		apiErr := &api.Error{Status: response.StatusCode, Message: response.Status}
		_ = json.Unmarshal(response.Body, apiErr) // without a JSON body, the status line is the message
		return result, fmt.Errorf("the master at %s refused: %w", addr, apiErr)
	}
	return result, err
}
