package consul

import (
	"context"
	"errors"
	"time"
)

// Datacenter returns the agent's datacenter, which is the one that all queries go to. It needs no
// token. The first answer is cached, so later calls succeed while Consul is down.
func (c *Client) Datacenter(ctx context.Context) (string, error) {
	if cached := c.datacenter.Load(); cached != nil {
		return *cached, nil
	}
	var nearestFirst []string
	_, err := c.consul.Raw().Query("/v1/catalog/datacenters", &nearestFirst, newQueryOptions(ctx))
	if err == nil && len(nearestFirst) == 0 {
		err = errors.New("the list is empty")
	}
	if err != nil {
		return "", c.wrapError("list the datacenters", err)
	}
	c.datacenter.Store(&nearestFirst[0])
	return nearestFirst[0], nil
}

// prefetchDatacenter fills the cache, for the jobs that are launched while Consul is down.
func (c *Client) prefetchDatacenter(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, _ = c.Datacenter(ctx) // the next announcement tries again
}

// GetWorkerDatacenter returns the datacenter in which workers must run to be discovered. It returns "" if
// Consul has never answered, since an outage of Consul must not prevent launches.
func (c *Client) GetWorkerDatacenter(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	datacenter, err := c.Datacenter(ctx)
	if err != nil {
		c.log.Warn("the Consul datacenter is unknown, so the job is not constrained to it", "error", err)
	}
	return datacenter
}
