package consul

import (
	"cmp"
	"context"
	"net/url"
	"time"
)

// ServicePage returns the URL of a service in Consul's UI, or "" while Consul's datacenter is unknown. base is the UI's
// base URL, or empty for the agent's address.
func (c *Client) ServicePage(ctx context.Context, base, service string) string {
	ctx, cancel := context.WithTimeout(ctx, time.Second/2)
	defer cancel()
	datacenter, err := c.Datacenter(ctx)
	if err != nil {
		return ""
	}
	return cmp.Or(base, c.url) + "/ui/" + url.PathEscape(datacenter) + "/services/" + service
}
