package consul

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"time"

	consulapi "github.com/hashicorp/consul/api"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/discovery"
)

// announceInterval is how often a master checks its registration, which an agent loses when it restarts.
const announceInterval = 2 * time.Second

// Announce keeps a master registered, with a health check, until ctx ends.
func (c *Client) Announce(ctx context.Context, self api.Peer) {
	host, portText, _ := net.SplitHostPort(self.HTTPAddr) // it is a listener's address
	port, _ := strconv.Atoi(portText)
	service := &consulapi.AgentServiceRegistration{
		ID:      discovery.MasterService + "-" + c.installation + "-" + self.NodeID,
		Name:    discovery.MasterService,
		Address: host,
		Port:    port,
		Tags:    []string{c.installation},
		Meta: map[string]string{
			discovery.MetaInstallation: c.installation, "node_id": self.NodeID, "raft_addr": self.RaftAddr,
		},
		Check: &consulapi.AgentServiceCheck{
			Name: "Master is serving", HTTP: "http://" + self.HTTPAddr + "/healthcheck", Interval: "1s", Timeout: "5s",
			// Until then, an empty master can see that another may have state.
			DeregisterCriticalServiceAfter: "72h",
		},
	}
	if c.secured { // Consul takes no CA certificate for a single check, and the check carries no data
		service.Check.HTTP, service.Check.TLSSkipVerify = "https://"+self.HTTPAddr+"/healthcheck", true
	}
	defer c.deregister(context.WithoutCancel(ctx), service.ID)
	var listed, warned bool
	for {
		err := c.register(ctx, service, listed)
		if err != nil && !warned && ctx.Err() == nil {
			c.log.Warn("new masters cannot find this one; will try again", "error",
				c.wrapError("register", wrapPermissionError(`service "`+discovery.MasterService+`" write`, err)))
		}
		listed, warned = err == nil, err != nil
		if listed {
			c.prefetchDatacenter(ctx)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(announceInterval):
		}
	}
}

func (c *Client) register(ctx context.Context, service *consulapi.AgentServiceRegistration, listed bool) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if listed {
		if _, _, err := c.consul.Agent().Service(service.ID, newQueryOptions(ctx)); err == nil {
			return nil
		}
	}
	return c.consul.Agent().ServiceRegisterOpts(service, consulapi.ServiceRegisterOpts{}.WithContext(ctx))
}

func (c *Client) deregister(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := c.consul.Agent().ServiceDeregisterOpts(id, newQueryOptions(ctx)); err != nil {
		c.log.Warn("this master stays listed, with a failing check", "error", c.wrapError("deregister", err))
	}
}

// Masters returns the HTTP address of each of the installation's masters, healthy or not.
func (c *Client) Masters(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	entries, _, err := c.consul.Health().Service(discovery.MasterService, c.installation, false, newQueryOptions(ctx))
	if err == nil && len(entries) == 0 {
		err = c.checkReadPermission(ctx, discovery.MasterService) // or a master with no state would bootstrap alone
	}
	if err != nil {
		return nil, c.wrapError("find the masters", err)
	}
	var addrs []string
	for _, entry := range entries {
		addrs = append(addrs, getAddress(entry))
	}
	return addrs, nil
}

// MirrorStreamMap stores the map that [Client.StreamMap] returns, if it differs.
// It calls confirm between the read and the check-and-set, so that a deposed
// leader cannot overwrite its successor's map.
func (c *Client) MirrorStreamMap(
	ctx context.Context, streams api.StreamMap, confirm func(context.Context) error,
) error {
	value, err := json.Marshal(streams)
	if err != nil {
		return err
	}
	pair := &consulapi.KVPair{Key: c.streamMapKey(), Value: value}
	stored, _, err := c.consul.KV().Get(pair.Key, newQueryOptions(ctx))
	if err != nil {
		return c.wrapError("read the key "+pair.Key, wrapPermissionError("write on that key", err))
	}
	if stored != nil {
		if bytes.Equal(stored.Value, value) {
			return nil
		}
		pair.ModifyIndex = stored.ModifyIndex
	}
	if err := confirm(ctx); err != nil {
		return err
	}
	written, _, err := c.consul.KV().CAS(pair, newWriteOptions(ctx))
	if err == nil && !written {
		err = fmt.Errorf("check-and-set failed: the key has changed since index %d", pair.ModifyIndex)
	}
	if err != nil {
		return c.wrapError("write the key "+pair.Key, wrapPermissionError("write on that key", err))
	}
	return nil
}
