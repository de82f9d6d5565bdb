//go:build integration

package chaos

import (
	"log/slog"
	"strconv"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/consul"
	"github.com/mantid-io/mantid/internal/discovery"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/publish"
)

// Every master, client and publisher is made here, so that settings such as credentials have one place.

// snapshotEntries is low, so that masters take snapshots all the time and a follower is soon too far behind for the
// log.
const snapshotEntries = 64

func (r *fixture) startMaster(m *master) {
	m.Process = m.host.Start(r.t, m.name, []string{"NOMAD_ADDR=" + m.relay.url, "CONSUL_HTTP_ADDR=" + r.Consul.Addr},
		r.build, "server", "--node-id", m.name, "--data-dir", m.dir, "--http", m.addr, "--raft", m.raftAddr,
		"--bootstrap-expect", strconv.Itoa(masterCount), "--driver", "raw_exec", "--security-dir", r.security.Dir,
		"--snapshot-entries", strconv.Itoa(snapshotEntries))
}

func (r *fixture) newClient(masters ...*master) *api.Client {
	return r.newClientAs(r.security.Admin, masters...)
}

func (r *fixture) newClientAs(token string, masters ...*master) *api.Client {
	var addrs []string
	for _, m := range masters {
		addrs = append(addrs, m.addr)
	}
	client, err := api.NewClient(api.ClientConfig{Addrs: addrs, Token: token, CACert: r.security.CA})
	r.must(err)
	r.t.Cleanup(client.Close)
	return client
}

// newPublishers returns one that finds workers through the masters, and one that finds them in Consul.
func (r *fixture) newPublishers() (publishers []*publish.Publisher) {
	inConsul, err := consul.New(consul.Config{Addr: r.Consul.Addr, Installation: discovery.DefaultInstallation})
	testcluster.Must(r.t, err)
	// Unlike the first admin's, this token is in the replicated state.
	token, _, err := r.client.CreateToken(r.ctx(),
		api.TokenRequest{Name: "numbers", Role: api.RolePublish, Apps: []string{"numbers"}})
	r.must(err)
	for i, directory := range []api.Discovery{r.newClientAs(token, r.masters...), inConsul} {
		// The budget would shed events whenever the race detector or a busy machine slows this process.
		p, err := publish.New(publish.Config{
			App:       "numbers",
			Instance:  strconv.Itoa(i),
			Discovery: directory,
			Token:     token,
			CACert:    r.security.CA,
			Budget:    publish.NoBudget,
			Log:       slog.New(slog.DiscardHandler),
		})
		r.must(err)
		publishers = append(publishers, p)
	}
	return publishers
}
