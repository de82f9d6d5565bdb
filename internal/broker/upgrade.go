package broker

import (
	"context"
	"net/http"
	"sync"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/wire"
)

// serveUpgrade serves a publisher or a consumer on the wire protocol.
func (b *Broker) serveUpgrade(w http.ResponseWriter, r *http.Request) {
	conn, hello, err := wire.Accept(w, r)
	if err != nil {
		b.cfg.Log.Debug("handshake failed", "peer", r.RemoteAddr, "error", err)
		return
	}
	defer conn.Close()
	if refusal := b.serveRole(r, conn, hello); refusal != nil {
		_ = conn.Write(refusal) // the connection closes either way
	}
}

// serveRole serves conn, in the role that hello names, until it ends. It returns at once with a refusal.
func (b *Broker) serveRole(r *http.Request, conn *wire.Conn, hello wire.Hello) *wire.Refusal {
	switch {
	case hello.Cluster != b.cfg.Cluster || hello.JobID != b.cfg.JobID:
		return newRefusal(http.StatusMisdirectedRequest, "this is a worker of job %s, not of %.100q", b.cfg.JobID,
			hello.JobID)
	case hello.Publisher != nil && !b.cfg.Output:
		if refusal := b.access.authorizePublisher(r, *hello.Publisher); refusal != nil {
			return refusal
		}
		return servePublisher(b, conn, *hello.Publisher, auth.CallerOf(r.Context()).Limits)
	case hello.Consumer != nil:
		if refusal := b.access.authorizeConsumer(r, *hello.Consumer); refusal != nil {
			return refusal
		}
		return serveWireConsumer(b, conn, hello)
	}
	return newRefusal(http.StatusBadRequest,
		"the hello names no role that this job serves; only %s takes publishers", api.PublishSourceArtifact)
}

func (b *Broker) newHelloResponse() wire.HelloResponse {
	return wire.HelloResponse{
		Cluster: b.cfg.Cluster, JobID: b.cfg.JobID, Time: b.clock.now(),
		HasWatermarks: !b.cfg.Output, IsReplicated: b.cfg.Output && !b.cfg.Shared, RowTags: b.cfg.Output,
	}
}

// serveWireConsumer serves conn until it ends, unless it returns a refusal.
func serveWireConsumer(b *Broker, conn *wire.Conn, hello wire.Hello) *wire.Refusal {
	requested := *hello.Consumer
	if err := hello.Filter.Validate(); err != nil {
		return newRefusal(http.StatusBadRequest, "%v", err)
	}
	ctx, cancel := context.WithCancel(b.ctx)
	defer cancel()
	c := newConsumer(b, format{}, newConnectionFilter(hello.Filter, ""), cancel)
	defer c.outbox.discard()
	response := b.newHelloResponse()
	c.watermark = response.Time
	c.fencingScope = hello.FencingScope
	c.fencingToken.Store(hello.FencingToken)
	c.liveness.markSeen(response.Time)
	change, refusal := b.registry.addConsumer(c, requested)
	if refusal != nil {
		return refusal
	}
	defer b.registry.removeConsumer(c)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	if requested.Panes { // c may receive a pane of a window that has just ended
		response.WatermarkLag = max(response.Time-c.computeWatermark(), 0)
	}
	if err := conn.Write(response); err != nil {
		cancel()
	}
	b.polling.reportDepartures(c)
	wg.Go(func() { c.sendReady(ctx, change) })
	err := conn.Run(ctx, wire.Handler{
		Out: &consumerWriter{consumer: c}, Tick: c.tick,
		Receive: func(f wire.Frame) error { return c.receive(ctx, f) },
	})
	b.cfg.Log.Debug("consumer left", "client", requested.ClientID, "error", err)
	return nil
}

// sendReady sends [wire.Ready] once publishers have applied the change that added the subscription, or have timed out.
// It then reports a loss for as long as some publisher has not applied it, so that those windows are partial.
func (c *consumer) sendReady(ctx context.Context, change pendingChange) {
	b := c.broker
	isApplied := c.waitForPublishers(ctx, change)
	pollingCount := b.polling.waitForPropagation(ctx, c.sub)
	c.outbox.flush(func(m *controlMessages) {
		m.ready = &wire.Ready{Time: b.clock.now(), Publishers: wire.PublishersNotApplicable}
		if !b.cfg.Output {
			m.ready.Publishers = len(change.publishers) + pollingCount
			m.ready.StartTime = b.startTime
		}
	})
	for !isApplied && ctx.Err() == nil {
		isApplied = c.waitForPublishers(ctx, change)
	}
}

func (c *consumer) receive(ctx context.Context, f wire.Frame) error {
	c.liveness.markSeen(c.broker.clock.now())
	switch f.Kind {
	case wire.KindHeartbeat:
		return f.Decode(func(heartbeat wire.Heartbeat) { c.broker.registry.setFencingToken(c, heartbeat.FencingToken) })
	case wire.KindClose:
		c.waitForPublishers(ctx, c.broker.registry.unsubscribe(c))
		c.finish()
	}
	return nil
}
