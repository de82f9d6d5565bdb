package consul

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	consulapi "github.com/hashicorp/consul/api"
)

// readCheckTTL is how long a verified read permission is cached, since listing the nodes is costly.
const readCheckTTL = time.Minute

func isForbidden(err error) bool {
	reply, ok := errors.AsType[consulapi.StatusError](err)
	return ok && reply.Code == http.StatusForbidden
}

// wrapPermissionError adds the missing ACL rule to a 403, and returns any other err unchanged.
func wrapPermissionError(rule string, err error) error {
	if isForbidden(err) {
		return fmt.Errorf("the token in CONSUL_HTTP_TOKEN lacks %s (see jobspecs/acl): %w", rule, err)
	}
	return err
}

// checkReadPermission returns an error if the token may not read service. Consul answers such a read with an empty
// list, and not with a 403.
func (c *Client) checkReadPermission(ctx context.Context, service string) error {
	if at, ok := c.readCheckTimes.Load(service); ok && time.Since(at.(time.Time)) < readCheckTTL {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// This endpoint does return a 403. Any other result is only about the agent's own instances.
	_, err := c.consul.Raw().Query("/v1/agent/health/service/name/"+service, new([]struct{}), newQueryOptions(ctx))
	if isForbidden(err) {
		return wrapPermissionError(fmt.Sprintf("service %q read", service), err)
	}
	if err := c.readNodes(ctx); err != nil {
		return wrapPermissionError(`node_prefix "" read`, err)
	}
	c.readCheckTimes.Store(service, time.Now())
	return nil
}

// readNodes returns a 403 if no node is visible, since Consul always has at least one.
func (c *Client) readNodes(ctx context.Context) error {
	nodes, _, err := c.consul.Catalog().Nodes((&consulapi.QueryOptions{AllowStale: true}).WithContext(ctx))
	if err == nil && len(nodes) == 0 {
		return consulapi.StatusError{Code: http.StatusForbidden, Body: "no node is visible"}
	}
	return err
}
