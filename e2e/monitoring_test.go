//go:build integration

package e2e

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	consulapi "github.com/hashicorp/consul/api"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/discovery"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/publish"
	"github.com/mantid-io/mantid/publish/promstats"
)

// Nothing has gone wrong in this installation. A counter that appeared only with its first failure would hide that one
// from rate().
func TestMonitoring_UsesOnlyExportedMetrics(t *testing.T) {
	t.Parallel()
	dev, security := testcluster.StartSecureDev(t, "--plugin-dir", testcluster.PluginDir(t))
	as := security.As(
		dev.WithToken(api.TokenRequest{Name: "prometheus", Role: api.RolePublish, Apps: []string{"none"}}).Token())
	peers := map[string]auth.Config{dev.Addr: as}
	for _, job := range []api.Job{dev.WaitWorkers(api.DefaultSourceCluster, 1), dev.RunJob("builtin:mql", "--name", "All", "-p", "query=select *")} {
		peers[fmt.Sprintf("%s:%d", job.Workers[0].Host, job.Workers[0].MetricsPort)] = as.ToWorker(job.Metadata.JobID)
	}

	p, err := publish.New(publish.Config{App: "shop", Discovery: dev.Client, Token: dev.Token(), CACert: dev.CA()})
	testcluster.Must(t, err)
	defer p.Close(t.Context())
	registry, page := prometheus.NewRegistry(), httptest.NewRecorder()
	registry.MustRegister(promstats.New(p))
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/", nil))
	for addr, as := range peers {
		resp, err := as.Client().Get(as.URL(addr) + "/metrics")
		testcluster.Must(t, err)
		_, err = io.Copy(page, resp.Body)
		resp.Body.Close()
		testcluster.Must(t, err)
	}

	// A name, and the value of a label if one is asked for.
	selector := regexp.MustCompile(`(mantid_\w+)(?:\{[^}]*?(\w+="[^"]+")\})?`)
	for _, file := range []string{"alerts.yml", "dashboard.json"} {
		text := strings.ReplaceAll(string(testcluster.Read(t, filepath.Join(testcluster.Root(), "monitoring", file))), `\"`,
			`"`)
		named := selector.FindAllStringSubmatch(text, -1)
		if len(named) < 10 {
			t.Errorf("%s names only %d metrics", file, len(named))
		}
		for _, m := range named {
			if !regexp.MustCompile(`(?m)^` + m[1] + `\b.*` + regexp.QuoteMeta(m[2])).Match(page.Body.Bytes()) {
				t.Errorf("%s names %s, which nothing exports", file, m[0])
			}
		}
	}
}

// checkPrometheusDiscovery makes the requests of Prometheus's consul_sd_configs, with the shipped policy.
func checkPrometheusDiscovery(t *testing.T, agents *testcluster.Guarded) {
	query := &consulapi.QueryOptions{Token: agents.ConsulToken(testcluster.Policy(t, "consul-prometheus"))}
	_, err := agents.Consul.API.Raw().Query("/v1/agent/self", &struct{}{}, query)
	testcluster.Must(t, err)
	for _, service := range []string{discovery.MasterService, discovery.ServiceName(api.DefaultSourceCluster)} {
		testcluster.WaitUntil(t, "the token to find "+service, func() error {
			services, _, listErr := agents.Consul.API.Catalog().Services(query)
			entries, _, healthErr := agents.Consul.API.Health().Service(service, "", false, query)
			_, listed := services[service]
			found := testcluster.Expect(listed && len(entries) > 0, "it finds %v and %d instances", services, len(entries))
			return cmp.Or(listErr, healthErr, found)
		})
	}
}
