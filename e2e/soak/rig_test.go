//go:build integration

package soak

import (
	"context"
	"net/http"
	"os/exec"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/publish"
)

const sourceWorkers = 2

// fixture is the installation under soak. Every process and client starts in this
// file, so that addresses and credentials are given in one place.
type fixture struct {
	*testcluster.Cluster
	binary string
	source api.Job
	// watched are the processes that live through the whole run.
	watched []group
}

// group is processes that are measured as one. The masters are a group, since
// an election moves the leader's work from one to another.
type group struct {
	name    string
	members []member
}

type member struct {
	pid int
	// auth reaches the /metrics at addr.
	auth auth.Config
	addr string
}

func startFixture(t *testing.T) *fixture {
	app := testcluster.Build(t, "./e2e/soak/app")
	// Ended jobs are kept on purpose, for a week by default.
	r := &fixture{
		Cluster: testcluster.StartCluster(t,
			testcluster.Options{Masters: 3, Secured: true, ServerArgs: []string{"--retention", "5s"}}),
		binary: testcluster.Binary(t),
	}
	r.source = r.CreateSource(api.DefaultSourceCluster, sourceWorkers)
	admin := r.Security.As(r.Token())
	masters, workers := group{name: "3 masters"}, group{name: "2 Source Job workers"}
	for _, m := range r.Masters {
		masters.members = append(masters.members, member{pid: m.PID(), auth: admin, addr: m.Addr})
	}
	endpoints, _, err := r.Client.Workers(t.Context(), api.DefaultSourceCluster, 0)
	testcluster.Must(t, err)
	for i, w := range r.source.Workers {
		// Only sums are used, so the two lists need not be in one order.
		workers.members = append(workers.members,
			member{pid: r.WorkerPID(w), auth: admin.ToWorker(w.JobID), addr: endpoints[i].Addr})
	}
	addr := testcluster.FreeAddr(t)
	steady := member{pid: testcluster.Start(t, "application", r.Env, app, addr).PID(), addr: addr}
	r.watched = []group{masters, workers, {"publisher", []member{steady}}}
	return r
}

// newPublisher returns a publisher in the test's own process.
func (r *fixture) newPublisher(app string) (*publish.Publisher, error) {
	return publish.New(publish.Config{App: app, Discovery: r.Client, Token: r.Token(), CACert: r.CA()})
}

// command returns a mantid command that gets kill -9 when ctx ends.
func (r *fixture) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, r.binary, args...)
	cmd.Env = r.Env
	return cmd
}

// fetchMetrics asks for a process's /fetchMetrics, on a connection that ends with the reply.
func (m member) fetchMetrics(ctx context.Context) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, m.auth.URL(m.addr)+"/metrics", nil)
	if err != nil {
		return nil, err
	}
	req.Close = true
	return m.auth.Client().Do(req)
}
