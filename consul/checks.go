package consul

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	consulapi "github.com/hashicorp/consul/api"

	"github.com/mantid-io/mantid/internal/discovery"
)

// Ping returns nil if Consul answers and has a leader. It needs no token.
func (c *Client) Ping(ctx context.Context) error {
	leader, err := c.consul.Status().LeaderWithQueryOptions(newQueryOptions(ctx))
	if err == nil && leader == "" {
		err = errors.New("the Consul servers have no leader")
	}
	if err != nil {
		return c.wrapError("find the leader", err)
	}
	return nil
}

// Denied returns the ACL rules that a master needs and the token lacks. It
// registers a service and writes a key, which nothing reads, and removes both.
func (c *Client) Denied(ctx context.Context) (denied []string, err error) {
	query, write := newQueryOptions(ctx), newWriteOptions(ctx)
	try := func(rule string, failure error) {
		if isForbidden(failure) {
			denied = append(denied, rule)
		} else if failure != nil {
			err = errors.Join(err, c.wrapError("try "+rule, failure))
		}
	}

	// With no tag, it is no installation's master.
	service := &consulapi.AgentServiceRegistration{
		ID: discovery.MasterService + "-doctor-" + rand.Text(), Name: discovery.MasterService,
	}
	failure := c.consul.Agent().ServiceRegisterOpts(service, consulapi.ServiceRegisterOpts{}.WithContext(ctx))
	if failure == nil {
		failure = c.consul.Agent().ServiceDeregisterOpts(service.ID, query)
	}
	try(fmt.Sprintf("service %q write", discovery.MasterService), failure)

	prefix := c.keyPrefix()
	if _, failure = c.consul.KV().Put(&consulapi.KVPair{Key: prefix + "doctor"}, write); failure == nil {
		_, failure = c.consul.KV().Delete(prefix+"doctor", write)
	}
	try(fmt.Sprintf("key_prefix %q write", prefix), failure)

	try(`node_prefix "" read`, c.readNodes(ctx))
	return denied, err
}
