package wire

import (
	"context"

	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/httpjson"
)

const (
	// PublishersPath is where a worker lists its publishers, as the JSON of []api.Publisher.
	PublishersPath = "/mantid/publishers"
	// SubscriptionsPath is where a worker lists the fingerprints of its subscriptions, for its peers.
	SubscriptionsPath = "/mantid/subscriptions"
	// ClientsPath is where it lists those of its subscriptions and its publishers.
	ClientsPath = "/mantid/clients"

	// maxErrorBodyBytes bounds the part of a response body that an error quotes.
	maxErrorBodyBytes = 500
)

// FetchJSON gets path from the worker at addr, on a connection of its own, and decodes up to maxBytes of the response.
func FetchJSON[T any](ctx context.Context, credentials auth.Config, addr, path string, maxBytes int64) (T, error) {
	client := credentials.Client()
	defer client.CloseIdleConnections()
	return httpjson.Do[T](ctx, client, httpjson.Request{URL: credentials.URL(addr) + path, MaxResponseBytes: maxBytes})
}
