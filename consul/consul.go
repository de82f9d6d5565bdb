// Package consul registers masters in Consul, and finds workers and the stream map there. A publisher that has a
// [Client] as its [api.Discovery] keeps finding workers while every master is down.
package consul

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	consulapi "github.com/hashicorp/consul/api"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/discovery"
)

const (
	callTimeout = 5 * time.Second
	// blockingWait, with the jitter of up to 1/16 that Consul adds, stays below the 30 s write timeout of Consul 1.22.4.
	blockingWait = 25 * time.Second
)

// Config says which Consul to ask. The zero value follows the usual CONSUL_*
// variables, which also supply the token and the TLS settings.
type Config struct {
	// Addr is the agent's address. Empty means CONSUL_HTTP_ADDR, or the local agent.
	Addr string
	// Token is the ACL token. Empty means CONSUL_HTTP_TOKEN.
	Token string
	// Installation is the masters' installation id. Empty means
	// MANTID_INSTALLATION, or else [discovery.DefaultInstallation].
	Installation string
	// Secured says that the master which is announced speaks TLS.
	Secured bool
	// Log gets failures of [Client.Announce]. Nil means [slog.Default].
	Log *slog.Logger
}

// Client talks to one Consul agent. It is safe for concurrent use.
type Client struct {
	consul         *consulapi.Client
	addr           string
	url            string // of the agent
	datacenter     atomic.Pointer[string]
	installation   string
	secured        bool
	log            *slog.Logger
	readCheckTimes sync.Map // by service, when the token's read permission was last verified
}

var _ api.Discovery = (*Client)(nil)

// New checks cfg and returns a client. It makes no connection.
func New(cfg Config) (*Client, error) {
	conf := consulapi.DefaultConfig()
	conf.Address, conf.Token = cmp.Or(cfg.Addr, conf.Address), cmp.Or(cfg.Token, conf.Token)
	c := &Client{
		addr:         conf.Address,
		secured:      cfg.Secured,
		installation: cmp.Or(cfg.Installation, os.Getenv("MANTID_INSTALLATION"), discovery.DefaultInstallation),
		log:          cmp.Or(cfg.Log, slog.Default()),
	}
	err := discovery.ValidateInstallation(c.installation)
	if err != nil {
		return nil, err
	}
	if c.consul, err = consulapi.NewClient(conf); err != nil {
		return nil, fmt.Errorf("check the CONSUL_* variables: %w", err)
	}
	c.url = conf.Scheme + "://" + conf.Address // as the client has completed them
	return c, nil
}

func (c *Client) wrapError(what string, err error) error {
	return fmt.Errorf("%s in Consul at %s (set by CONSUL_HTTP_ADDR): %w", what, c.addr, err)
}

func newQueryOptions(ctx context.Context) *consulapi.QueryOptions {
	return new(consulapi.QueryOptions).WithContext(ctx)
}

func newWriteOptions(ctx context.Context) *consulapi.WriteOptions {
	return new(consulapi.WriteOptions).WithContext(ctx)
}

// newBlockingOptions returns the options of a query that waits for an index above after. It allows stale reads, so
// discovery works during Consul's own elections.
func newBlockingOptions(ctx context.Context, after uint64) (*consulapi.QueryOptions, context.CancelFunc) {
	timeout := callTimeout
	if after != 0 {
		timeout += blockingWait
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	options := &consulapi.QueryOptions{WaitIndex: after, WaitTime: blockingWait, AllowStale: true}
	return options.WithContext(ctx), cancel
}

// Workers implements [api.Discovery]. It returns the workers whose health checks pass.
func (c *Client) Workers(ctx context.Context, cluster string, after uint64) ([]api.Endpoint, uint64, error) {
	entries, index, err := c.listHealthyInstances(ctx, discovery.ServiceName(cluster), after)
	if err != nil {
		return nil, 0, c.wrapError("find the workers of "+cluster, err)
	}
	endpoints := []api.Endpoint{}
	for _, entry := range entries {
		meta := entry.Service.Meta
		stage, err := strconv.Atoi(meta[discovery.MetaStage])
		if err == nil && meta[discovery.MetaCluster] == cluster && meta[discovery.MetaInstallation] == c.installation {
			endpoints = append(endpoints, api.Endpoint{
				Addr: getAddress(entry), Cluster: cluster, JobID: meta[discovery.MetaJobID], Stage: stage,
				Last: meta[discovery.MetaLast] == "true",
			})
		}
	}
	slices.SortFunc(endpoints, func(a, b api.Endpoint) int { return strings.Compare(a.Addr, b.Addr) })
	return endpoints, index, nil
}

// Service returns a blocking query, as in [api.Discovery], for the sorted
// HOST:PORT of a service's instances whose checks pass.
func (c *Client) Service(name string) func(ctx context.Context, after uint64) ([]string, uint64, error) {
	return func(ctx context.Context, after uint64) ([]string, uint64, error) {
		entries, index, err := c.listHealthyInstances(ctx, name, after)
		if err != nil {
			return nil, 0, c.wrapError(fmt.Sprintf("find the service %q", name), err)
		}
		addrs := []string{}
		for _, entry := range entries {
			addrs = append(addrs, getAddress(entry))
		}
		slices.Sort(addrs)
		return slices.Compact(addrs), index, nil
	}
}

func (c *Client) listHealthyInstances(
	ctx context.Context, service string, after uint64,
) ([]*consulapi.ServiceEntry, uint64, error) {
	query, cancel := newBlockingOptions(ctx, after)
	defer cancel()
	entries, meta, err := c.consul.Health().Service(service, "", true, query)
	if err == nil && len(entries) == 0 {
		err = c.checkReadPermission(ctx, service)
	}
	if err != nil {
		return nil, 0, err
	}
	return entries, max(meta.LastIndex, 1), nil
}

func getAddress(entry *consulapi.ServiceEntry) string {
	return net.JoinHostPort(cmp.Or(entry.Service.Address, entry.Node.Address), strconv.Itoa(entry.Service.Port))
}

func (c *Client) keyPrefix() string { return "mantid/" + c.installation + "/" }

func (c *Client) streamMapKey() string { return c.keyPrefix() + "stream-map" }

// StreamMap implements [api.Discovery], from the copy that the leader keeps.
func (c *Client) StreamMap(ctx context.Context, after uint64) (api.StreamMap, uint64, error) {
	query, cancel := newBlockingOptions(ctx, after)
	defer cancel()
	var streams api.StreamMap
	pair, meta, err := c.consul.KV().Get(c.streamMapKey(), query)
	if pair != nil {
		err = json.Unmarshal(pair.Value, &streams)
	} else {
		streams = api.DefaultStreamMap()
	}
	if err != nil {
		return api.StreamMap{}, 0, c.wrapError("read the key "+c.streamMapKey(), wrapPermissionError("read on that key", err))
	}
	return streams, max(meta.LastIndex, 1), nil
}
