package broker

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/discovery"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

// Polling tracks the publishers that poll for subscriptions and post their events, as Mantis's Java library does. They
// acknowledge nothing and report no loss, so their state is inferred from the elapsed time.
type Polling struct {
	registry *registry
	clock    *monotonicClock
	mask     *mql.Mask
	cluster  string
	// pollInterval and refreshInterval are as in [Config].
	pollInterval, refreshInterval time.Duration

	// lastSeen is the time of the last poll or post, or 0 if no publisher lists this worker.
	lastSeen atomic.Int64
	// departureTime is when another worker of the cluster last left discovery.
	departureTime atomic.Int64

	mu            sync.Mutex
	lastPollTimes map[Poller]time.Time
	lastPruneTime time.Time
	catalog       *catalog
}

// Poller identifies a polling publisher, as far as its requests allow.
type Poller struct {
	// Publisher has only the names that the library was configured to send.
	wire.Publisher
	Host string
	// MaxSubscriptions is how many subscriptions it runs on one stream.
	MaxSubscriptions int
}

func newPolling(cfg Config, registry *registry, clock *monotonicClock) *Polling {
	defaultMask, _ := mql.NewMask(nil, true) // the default rules are valid
	mask := cmp.Or(cfg.Mask, defaultMask)
	return &Polling{
		registry: registry, clock: clock, mask: mask, cluster: cfg.Cluster,
		pollInterval: cfg.PollInterval, refreshInterval: cfg.RefreshInterval,
		lastPollTimes: map[Poller]time.Time{}, catalog: newCatalog(0, nil, nil, mask),
	}
}

// propagationDelay is how long a publisher may take to learn of a change: until its next poll has been answered.
func (p *Polling) propagationDelay() time.Duration { return 2 * p.pollInterval }

// Poll returns the queries that poller is to run, sorted by id. Workers with the same subscriptions return the same
// list. The caller must not modify it.
func (p *Polling) Poll(poller Poller) []PolledQuery {
	now := time.Now()
	p.lastSeen.Store(p.clock.now())
	p.mu.Lock()
	defer p.mu.Unlock()
	p.prunePollers(now)
	if _, isKnown := p.lastPollTimes[poller]; isKnown || len(p.lastPollTimes) < maxPublishers {
		p.lastPollTimes[poller] = now
	}
	response := p.refreshCatalog().getResponse(poller)
	if now.Sub(response.lastWarningTime) >= p.pollInterval/2 {
		response.lastWarningTime = now
		p.reportWarnings(response.warnings)
	}
	return response.queries
}

func (p *Polling) reportWarnings(warnings map[wire.Handle]string) {
	delay := p.propagationDelay()
	for handle, warning := range warnings {
		_, consumers := p.registry.findSubscription(handle)
		for _, c := range consumers {
			loss := wire.Loss{Reason: wire.QueryRefused, Detail: warning, From: p.clock.now() - delay.Milliseconds()}
			c.reportOngoingLoss(loss, delay)
		}
	}
}

// refreshCatalog returns the catalog of the current subscriptions. The caller holds p.mu.
func (p *Polling) refreshCatalog() *catalog {
	if subs, version, hasChanged := p.registry.listIfChanged(p.catalog.version); hasChanged {
		p.catalog = newCatalog(version, subs, p.catalog.plans, p.mask)
	}
	return p.catalog
}

// getCatalog is refreshCatalog for a caller that does not hold p.mu.
func (p *Polling) getCatalog() *catalog {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.refreshCatalog()
}

// prunePollers forgets the publishers that have stopped. A publisher polls only three workers each time, so it may
// skip this one for several polls. The caller holds p.mu.
func (p *Polling) prunePollers(now time.Time) {
	if now.Sub(p.lastPruneTime) < p.pollInterval {
		return
	}
	p.lastPruneTime = now
	maps.DeleteFunc(p.lastPollTimes, func(_ Poller, lastPollTime time.Time) bool {
		return now.Sub(lastPollTime) > p.refreshInterval
	})
}

// countPublishers returns how many of the polling publishers sub targets.
func (p *Polling) countPublishers(sub wire.Subscription) (count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.prunePollers(time.Now())
	for poller := range p.lastPollTimes {
		if sub.Targets(poller.Publisher) {
			count++
		}
	}
	return count
}

func (p *Polling) listPublishers() (publishers []api.Publisher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for poller := range p.lastPollTimes {
		publishers = append(publishers, api.Publisher{
			ID: poller.Host, App: poller.App, Instance: cmp.Or(poller.Instance, poller.Host),
			Streams: []string{}, Polls: true,
		})
	}
	return publishers
}

// waitForPropagation returns how many polling publishers sub targets, once all of them have had time to fetch it.
func (p *Polling) waitForPropagation(ctx context.Context, sub *subscription) (publisherCount int) {
	publisherCount = p.countPublishers(sub.Subscription)
	if publisherCount > 0 {
		select {
		case <-time.After(time.Until(sub.createdAt.Add(p.propagationDelay()))):
		case <-ctx.Done():
		}
	}
	return publisherCount
}

// staleRouteDuration returns how long publishers would continue to post to this worker if it failed now.
func (p *Polling) staleRouteDuration() time.Duration {
	const maxIdleRefreshes = 6 // among many workers, each seldom gets a request from an idle publisher
	lastSeen := p.lastSeen.Load()
	if lastSeen == 0 || p.clock.now()-lastSeen > maxIdleRefreshes*p.refreshInterval.Milliseconds() {
		return 0
	}
	return p.refreshInterval + p.propagationDelay()
}

// InUse reports whether some polling publisher may have this worker in its list.
func (p *Polling) InUse() bool { return p.staleRouteDuration() > 0 }

// Linger returns once publishers have had time to refresh their lists of workers, or ctx has ended. Call it when the
// worker has left discovery, before [Broker.Drain].
func (p *Polling) Linger(ctx context.Context) {
	select {
	case <-ctx.Done():
		return
	case <-time.After(p.refreshInterval + p.refreshInterval/10):
	}
	minIdleMillis := (p.refreshInterval / 20).Milliseconds()
	if lastSeen := p.lastSeen.Load(); p.clock.now()-lastSeen >= minIdleMillis {
		p.lastSeen.CompareAndSwap(lastSeen, 0)
	}
}

// WatchDepartures records when the cluster's workers leave discovery, until ctx ends.
func (p *Polling) WatchDepartures(ctx context.Context, source api.Discovery) {
	listWorkers := func(ctx context.Context, after uint64) ([]api.Endpoint, uint64, error) {
		return source.Workers(ctx, p.cluster, after)
	}
	var previous []api.Endpoint
	discovery.Watch(ctx, listWorkers, func(current []api.Endpoint, err error) {
		if err != nil {
			return
		}
		for _, old := range previous {
			if !slices.ContainsFunc(current, func(e api.Endpoint) bool { return e.Addr == old.Addr }) {
				p.departureTime.Store(p.clock.now())
			}
		}
		previous = current
	})
}

// reportDepartures reports a loss to a new consumer if publishers may still post to a worker that it cannot discover.
func (p *Polling) reportDepartures(c *consumer) {
	now := p.clock.now()
	elapsed := time.Duration(now-p.departureTime.Load()) * time.Millisecond
	remaining := p.refreshInterval + p.propagationDelay() - elapsed
	if remaining > 0 && p.countPublishers(c.sub.Subscription) > 0 {
		const detail = "Java publishers may still be posting to a worker that has left"
		c.reportOngoingLoss(wire.Loss{Reason: wire.WorkerGone, Detail: detail, From: now}, remaining)
	}
}

// reportStaleRoutes reports a loss to a consumer of a draining worker if publishers may still post to that worker.
func (p *Polling) reportStaleRoutes(c *consumer) {
	if remaining := p.staleRouteDuration(); remaining > 0 {
		const detail = "Java publishers may still be posting to it"
		c.reportOngoingLoss(wire.Loss{Reason: wire.WorkerGone, Detail: detail, From: p.clock.now()}, remaining)
	}
}

// ReportLoss reports a loss of posted events to every subscription, since an unreadable post names none.
func (p *Polling) ReportLoss(loss wire.Loss) {
	loss.From = p.clock.now()
	for _, sub := range p.getCatalog().subs {
		p.registry.reportLoss(sub.handle, loss)
	}
}
