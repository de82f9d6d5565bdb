//go:build integration

package consul

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"

	consulapi "github.com/hashicorp/consul/api"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/discovery"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// waitForResult returns the first answer of a blocking query that ok accepts. It fails
// if the query is not woken well before its own time is up.
func waitForResult[T any](
	t *testing.T, index uint64, query func(context.Context, uint64) (T, uint64, error), ok func(T) bool,
) uint64 {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), api.MaxWait/2)
	defer cancel()
	for {
		value, next, err := query(ctx, index)
		if err != nil || next == 0 {
			t.Fatalf("got %v at index %d: %v", value, next, err)
		}
		index = next
		if ok(value) {
			return index
		}
	}
}

func TestClient_WorksWithARealAgent(t *testing.T) {
	agent := testcluster.StartConsul(t)
	t.Setenv("CONSUL_HTTP_ADDR", agent.Addr)
	t.Setenv("MANTID_INSTALLATION", "")
	c, err := New(Config{})
	testcluster.Must(t, err)

	t.Run("workers", func(t *testing.T) {
		register := func(id, installation, cluster, status string) {
			testcluster.Must(t, agent.API.Agent().ServiceRegister(&consulapi.AgentServiceRegistration{
				ID: id, Name: discovery.ServiceName(cluster), Address: "127.0.0.1", Port: 9,
				Meta: map[string]string{
					discovery.MetaInstallation: installation, discovery.MetaCluster: cluster, discovery.MetaJobID: id,
					discovery.MetaStage: "1", discovery.MetaLast: "true",
				},
				Check: &consulapi.AgentServiceCheck{CheckID: id, TTL: "1h", Status: status},
			}))
		}
		workers := func(ctx context.Context, index uint64) ([]api.Endpoint, uint64, error) {
			return c.Workers(ctx, "Shop", index)
		}
		are := func(expected ...api.Endpoint) func([]api.Endpoint) bool {
			return func(got []api.Endpoint) bool { return slices.Equal(got, expected) }
		}
		index := waitForResult(t, 0, workers, are())
		register("failing", "mantid", "Shop", consulapi.HealthCritical)
		register("same-service-name", "mantid", "shop", consulapi.HealthPassing)
		register("other-installation", "blue", "Shop", consulapi.HealthPassing)
		register("Shop-1", "mantid", "Shop", consulapi.HealthPassing)
		index = waitForResult(t, index, workers,
			are(api.Endpoint{Addr: "127.0.0.1:9", Cluster: "Shop", JobID: "Shop-1", Stage: 1, Last: true}))
		testcluster.Must(t, agent.API.Agent().UpdateTTL("Shop-1", "", consulapi.HealthCritical))
		waitForResult(t, index, workers, are())
	})

	t.Run("datacenter", func(t *testing.T) {
		if datacenter := c.GetWorkerDatacenter(t.Context()); datacenter != "dc1" {
			t.Errorf("the datacenter is %q, expected dc1", datacenter)
		}
	})

	t.Run("any service", func(t *testing.T) {
		register := func(port int, status string) {
			testcluster.Must(t, agent.API.Agent().ServiceRegister(&consulapi.AgentServiceRegistration{
				ID: strconv.Itoa(port), Name: "edge", Port: port, Check: &consulapi.AgentServiceCheck{TTL: "1h", Status: status},
			}))
		}
		index := waitForResult(t, 0, c.Service("edge"), func(addrs []string) bool { return len(addrs) == 0 })
		register(7, consulapi.HealthCritical)
		register(9, consulapi.HealthPassing)
		register(8, consulapi.HealthPassing)
		waitForResult(t, index, c.Service("edge"), func(addrs []string) bool {
			return slices.Equal(addrs, []string{"127.0.0.1:8", "127.0.0.1:9"})
		})
	})

	t.Run("stream map", func(t *testing.T) {
		to := func(cluster string) api.StreamMap {
			return api.StreamMap{Mappings: map[string]map[string]string{"app": {"s": cluster}}}
		}
		is := func(cluster string) func(api.StreamMap) bool {
			return func(m api.StreamMap) bool { return m.Cluster("app", "s") == cluster }
		}
		leading := func(context.Context) error { return nil }
		index := waitForResult(t, 0, c.StreamMap, is(api.DefaultSourceCluster))
		testcluster.Must(t, c.MirrorStreamMap(t.Context(), to("A"), leading))
		index = waitForResult(t, index, c.StreamMap, is("A"))
		for why, confirm := range map[string]func(context.Context) error{
			"deposed":   func(context.Context) error { return errors.New("deposed") },
			"overtaken": func(ctx context.Context) error { return c.MirrorStreamMap(ctx, to("B"), leading) },
		} {
			if c.MirrorStreamMap(t.Context(), to("Stale"), confirm) == nil {
				t.Errorf("a leader that was %s wrote its map", why)
			}
		}
		waitForResult(t, index, c.StreamMap, is("B"))
	})

	t.Run("masters", func(t *testing.T) {
		listed := func(c *Client, expected ...string) {
			t.Helper()
			testcluster.WaitUntil(t, "the list of masters", func() error {
				got, err := c.Masters(t.Context())
				return cmp.Or(err, testcluster.Expect(slices.Equal(got, expected), "it is %v, expected %v", got, expected))
			})
		}
		addr := testcluster.FreeAddr(t)
		ctx, cancel := context.WithCancel(t.Context())
		var announcer sync.WaitGroup
		defer announcer.Wait()
		defer cancel()
		announcer.Go(func() { c.Announce(ctx, api.Peer{NodeID: "m1", HTTPAddr: addr}) })
		listed(c, addr)
		blue, err := New(Config{Installation: "blue"})
		testcluster.Must(t, err)
		listed(blue)

		testcluster.Must(t, agent.API.Agent().ServiceDeregister("mantid-mantid-m1"))
		testcluster.WaitUntil(t, "the master to list itself again", func() error {
			_, _, err := agent.API.Agent().Service("mantid-mantid-m1", nil)
			return err
		})
		cancel()
		listed(c)
	})
}
