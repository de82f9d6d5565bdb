package broker

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/broadcast"
	"github.com/mantid-io/mantid/internal/wire"
)

const (
	maxStreamsPerPublisher = 1024
	// maxStreamWarnings bounds the warnings to one publisher about streams that its token excludes.
	maxStreamWarnings = 8
	// maxOutage bounds how far back a publisher's report of an outage may reach.
	maxOutage = 7 * 24 * time.Hour
)

// publisher is the connection of one application process.
type publisher struct {
	wire.Publisher
	limits     auth.Limits // of its token
	broker     *Broker
	sendQueue  *wire.Queue
	disconnect context.CancelFunc
	done       chan struct{} // closed once all its events and losses are in the consumers' outboxes

	// appliedVersion is the last registry version that it has acknowledged. changed signals that, and isRemoved.
	appliedVersion atomic.Uint64
	isRemoved      atomic.Bool
	changed        broadcast.Signal

	receivedCount atomic.Uint64
	liveness      liveness
	// paneWatermark is the time before which all its panes have been dispatched.
	paneWatermark atomic.Int64
	streams       atomic.Pointer[[]string] // nil until it has sent them

	// The remaining fields belong to the reading goroutine.
	batches            wire.BatchReader
	dispatcher         dispatcher
	streamWarningCount int
}

// publisherKey identifies a process. Several can have the same application and instance.
type publisherKey struct{ app, instance, id string }

// servePublisher serves conn until it ends, unless it returns a refusal.
func servePublisher(b *Broker, conn *wire.Conn, identity wire.Publisher, limits auth.Limits) *wire.Refusal {
	if max(len(identity.App), len(identity.Instance), len(identity.ID)) > wire.MaxNameBytes {
		return newRefusal(http.StatusBadRequest,
			"the application's or instance's name is over the limit of %d bytes", wire.MaxNameBytes)
	}
	identity.Aggregates = identity.Aggregates && identity.HasExpressions // see [subscription.toSubscribe]
	ctx, cancel := context.WithCancel(b.ctx)
	defer cancel()
	p := &publisher{
		Publisher: identity, limits: limits, broker: b, sendQueue: wire.NewQueue(nil),
		disconnect: cancel, done: make(chan struct{}), dispatcher: newDispatcher(ctx, b, identity.Backpressure),
	}
	p.dispatcher.publisher = p
	p.liveness.markSeen(b.clock.now())
	if identity.Aggregates {
		p.paneWatermark.Store(b.clock.now())
	} else {
		p.paneWatermark.Store(math.MaxInt64)
	}
	p.send(wire.Append(nil, b.newHelloResponse()))
	p.closePreviousConnection()
	if refusal := b.registry.addPublisher(p); refusal != nil {
		return refusal
	}
	p.run(ctx, conn)
	return nil
}

// run serves a publisher that is in the registry, and then removes it.
func (p *publisher) run(ctx context.Context, conn *wire.Conn) {
	defer close(p.done)
	b := p.broker
	b.publisherStats.recordConnect(p)
	hasSentClose := false
	err := conn.Run(ctx, wire.Handler{Out: p.sendQueue, Tick: p.tick, Receive: func(f wire.Frame) error {
		hasSentClose = f.Kind == wire.KindClose
		return p.receive(f)
	}})
	if !hasSentClose {
		b.cfg.Log.Info("publisher's connection broke", "app", p.App, "instance", p.Instance, "error", err)
		p.reportDisconnect() // while p still holds back its consumers' watermarks
		b.publisherStats.recordDisconnect(p, !wire.ClosedByPeer(err))
	}
	b.registry.removePublisher(p)
	p.isRemoved.Store(true)
	p.changed.Notify()
}

// closePreviousConnection ends a connection that the process of p has abandoned and this worker has not, so that its
// timeout is not mistaken for the loss of p.
func (p *publisher) closePreviousConnection() {
	if previous := p.broker.registry.findPublisher(p.key()); previous != nil && p.ID != "" {
		previous.disconnect()
		<-previous.done
	}
}

// effectivePaneWatermark returns the time before which windows need not wait for the panes of p. Backpressure can
// delay a publisher's panes without limit, so windows wait no longer for those than for an idle publisher.
func (p *publisher) effectivePaneWatermark(now int64) int64 {
	if p.Backpressure {
		return max(p.paneWatermark.Load(), now-wire.StatusInterval.Milliseconds())
	}
	return p.paneWatermark.Load()
}

func (p *publisher) key() publisherKey { return publisherKey{p.App, p.Instance, p.ID} }

func (p *publisher) name() string { return p.App + " on " + p.Instance }

func (p *publisher) streamNames() []string {
	if names := p.streams.Load(); names != nil {
		return *names
	}
	return []string{}
}

// mayServe reports whether sub targets p, and reads a stream that the token of p allows.
func (p *publisher) mayServe(sub *subscription) bool {
	return sub.Targets(p.Publisher) && (!p.limits.Limited() || slices.ContainsFunc(sub.streams, p.limits.HasStream))
}

func (p *publisher) addStreams(added wire.Streams) {
	isForbidden := func(name string) bool { return !p.limits.HasStream(name) }
	if i := slices.IndexFunc(added.Names, isForbidden); i >= 0 && p.streamWarningCount < maxStreamWarnings {
		p.streamWarningCount++
		p.send(wire.Append(nil, newRefusal(http.StatusForbidden,
			"the token is limited to %s, so no query will read the stream %.200q", p.limits.Scope(), added.Names[i])))
	}
	names := slices.DeleteFunc(slices.Concat(p.streamNames(), added.Names), func(name string) bool {
		return len(name) > wire.MaxNameBytes || isForbidden(name)
	})
	slices.Sort(names)
	names = slices.Compact(names)
	names = append([]string{}, names[:min(len(names), maxStreamsPerPublisher)]...)
	p.streams.Store(&names)
}

// reportDisconnect reports to the consumers of p that they may have missed any event since p was last seen.
func (p *publisher) reportDisconnect() {
	from := min(p.liveness.lastSeen(p.broker.clock.now()), p.paneWatermark.Load())
	for _, c := range p.broker.registry.listConsumersOf(p) {
		c.reportLoss(wire.Loss{Reason: wire.PublisherGone, Detail: p.name(), From: from})
	}
}

// send queues frames. A publisher whose backlog exceeds the size of all possible subscriptions is disconnected, and
// receives the subscriptions again when it reconnects.
func (p *publisher) send(frames []byte) {
	isQueued := p.sendQueue.Put(wire.MaxQueryMemory, frames, nil)
	if !isQueued && p.sendQueue.HeldBytes() > wire.MaxQueryMemory/2 {
		p.disconnect()
	}
}

// sendHeartbeat also acknowledges the events received.
func (p *publisher) sendHeartbeat() {
	p.send(wire.Append(nil, wire.Heartbeat{Time: p.broker.clock.now(), Received: p.receivedCount.Load()}))
}

func (p *publisher) tick() time.Duration {
	p.sendHeartbeat()
	if p.broker.registry.counts().subscriptions == 0 {
		return wire.IdleInterval
	}
	return wire.StatusInterval
}

// waitForVersion returns once p has applied the registry's version, or has disconnected.
func (p *publisher) waitForVersion(ctx context.Context, version uint64) error {
	return p.changed.Wait(ctx, func() bool { return p.isRemoved.Load() || p.appliedVersion.Load() >= version })
}

func (p *publisher) receive(f wire.Frame) error {
	lastSeen := p.liveness.suspend()
	defer func() { p.liveness.markSeen(p.broker.clock.now()) }()
	registry := p.broker.registry
	switch f.Kind {
	case wire.KindBatch:
		return p.dispatchBatch(f.Payload)
	case wire.KindPane:
		pane, err := wire.ReadPane(f.Payload)
		if err == nil {
			p.dispatcher.dispatchPane(pane)
		}
		return err
	case wire.KindWatermark:
		if !p.Aggregates {
			return nil
		}
		return f.Decode(func(watermark wire.Watermark) { p.paneWatermark.Store(watermark.Time) })
	case wire.KindApplied:
		return f.Decode(func(applied wire.Applied) {
			p.appliedVersion.Store(applied.Version)
			p.changed.Notify()
		})
	case wire.KindLoss:
		return f.Decode(func(loss wire.Loss) { p.forwardLoss(loss, min(lastSeen, p.paneWatermark.Load())) })
	case wire.KindStreams:
		return f.Decode(p.addStreams)
	case wire.KindStatsDeltas:
		return wire.ReadStatsDeltas(f.Payload, func(delta *wire.StatsDelta) {
			if sub, _ := registry.findSubscription(delta.Handle); sub != nil {
				sub.stats.add(delta)
			}
		})
	case wire.KindHint:
		return f.Decode(func(hint wire.Hint) {
			if sub, _ := registry.findSubscription(hint.Handle); sub != nil {
				sub.stats.recordHint(hint)
			}
		})
	case wire.KindClose:
		p.sendHeartbeat()
		p.sendQueue.Close()
	}
	return nil
}

// syntaxErrorPrefix begins the text of a [mql.SyntaxError] in every release.
const syntaxErrorPrefix = "query, line "

// forwardLoss sanitizes a loss that p has reported, and reports it to its subscription as starting at the time from.
func (p *publisher) forwardLoss(loss wire.Loss, from int64) {
	if !loss.Reason.IsKnown() {
		loss.Reason, loss.Detail = wire.QueryRefused, string(loss.Reason)
	}
	if loss.Reason == wire.QueryRefused && strings.HasPrefix(loss.Detail, syntaxErrorPrefix) { // this worker parsed it
		loss.Detail = "it needs a newer library for this query; rebuild it with the current package publish"
	}
	if loss.Detail != "" {
		loss.Detail = fmt.Sprintf("%s: %.200s", p.name(), loss.Detail)
	}
	if loss.Reason == wire.PublisherAway { // only the publisher knows when its outage started
		from = min(from, max(loss.From, from-maxOutage.Milliseconds()))
	}
	if sub, _ := p.broker.registry.findSubscription(loss.Handle); sub != nil && loss.IsLateConnection {
		from = max(from, sub.startTime)
	}
	p.broker.registry.reportLoss(loss.Handle, wire.Loss{
		Reason: loss.Reason, Count: max(loss.Count, 0), Detail: loss.Detail, Matched: loss.Matched, From: from,
	})
}

func (p *publisher) dispatchBatch(payload []byte) error {
	previousCount := p.batches.Received
	err := p.batches.Read(payload, func(handles []wire.Handle, event []byte) {
		if p.limits.Limited() && !p.limits.HasStream(p.batches.Stream) {
			return
		}
		for _, handle := range handles {
			p.dispatcher.add(handle, event)
		}
	})
	p.dispatcher.dispatchEvents(p.batches.Stream)
	p.broker.metrics.receivedCount.Add(int64(p.batches.Received - previousCount))
	p.receivedCount.Store(p.batches.Received)
	return err
}

func describePublishers(publishers []*publisher) []api.Publisher {
	described := make([]api.Publisher, len(publishers))
	for i, p := range publishers {
		described[i] = api.Publisher{ID: p.ID, App: p.App, Instance: p.Instance, Streams: p.streamNames()}
	}
	return described
}
