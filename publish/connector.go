package publish

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/discovery"
	"github.com/mantid-io/mantid/internal/wire"
)

// connector keeps a session with every worker of the application's Source Jobs.
type connector struct {
	p           *Publisher
	identity    wire.Publisher
	credentials auth.Config
}

func newConnector(p *Publisher, credentials auth.Config) *connector {
	if dialer, ok := p.cfg.Discovery.(discovery.Dialer); ok {
		credentials.DialTCP = dialer.WorkerDialer()
	}
	return &connector{
		p: p,
		identity: wire.Publisher{
			App: p.cfg.App, Instance: p.cfg.Instance, ID: rand.Text(),
			Aggregates: true, HasExpressions: true, Backpressure: p.cfg.Backpressure,
		},
		// No other job may subscribe, since it could then read every stream.
		credentials: credentials.RequireArtifact(api.PublishSourceArtifact),
	}
}

// run returns when ctx has ended and every session has too.
func (c *connector) run(ctx context.Context) {
	discovery.Follower{
		Discovery: recoveringDiscovery{c.p.cfg.Discovery}, Clusters: c.selectClusters, Connect: c.connect, Changed: c.setView,
	}.Run(ctx)
}

func (c *connector) selectClusters(streamMap api.StreamMap) []string {
	return slices.Compact(slices.Sorted(maps.Values(streamMap.ForApp(c.identity.App))))
}

func (c *connector) setView(view discovery.View) {
	p, app := c.p, c.identity.App
	if view.IsSynced && view.Err == nil {
		p.registry.endBuffering()
	}
	previous := p.registry.swapView(view)
	if !maps.Equal(previous.StreamMap.ForApp(app), view.StreamMap.ForApp(app)) {
		p.requestCompile()
	}
	switch {
	case view.Err != nil && (previous.Err == nil || isAuthFailure(view.Err) && !isAuthFailure(previous.Err)):
		p.cfg.Log.Warn("mantid: new queries may not reach this process; retrying", "error", view.Err)
	case view.Err == nil && previous.Err != nil:
		p.cfg.Log.Debug("mantid: discovery works again")
	}
}

// isAuthFailure reports whether err is a rejection of the token, which a retry will not fix.
func isAuthFailure(err error) bool {
	status := api.StatusOf(err)
	if refusal, ok := errors.AsType[*wire.Refusal](err); ok {
		status = refusal.Status
	}
	return status == http.StatusUnauthorized || status == http.StatusForbidden
}

// connect runs a session with one worker.
func (c *connector) connect(ctx context.Context, worker api.Endpoint, onReady func()) error {
	var conn *wire.Conn
	var response wire.HelloResponse
	err := catchPanic("the handshake", func() (err error) {
		hello := wire.Hello{Cluster: worker.Cluster, JobID: worker.JobID, Publisher: &c.identity}
		conn, response, err = wire.Dial(ctx, c.credentials, worker.Addr, hello)
		return err
	})
	if err != nil {
		return err
	}
	s := newSession(c.p, conn)
	s.cluster = worker.Cluster
	s.workerClock.observe(response.Time, c.p.clock.now())
	c.p.registry.addSession(s)
	err = s.run(ctx, onReady)
	if c.p.registry.hasClosed() {
		<-ctx.Done() // returning would cause another dial
	}
	return err
}
