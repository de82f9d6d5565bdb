package publish

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

// router compiles the workers' subscriptions into routing tables. It has its own goroutine, so that a change of
// subscriptions never pauses the drainer.
type router struct {
	p            *Publisher
	compiled     map[wire.Subscription]*compiledSubscription
	quota        wire.Quota
	nextSequence int
	previous     *routingTable
	outages      outageTracker
}

type compiledSubscription struct {
	query        *mql.Query
	streams      []string
	acceptsPanes bool
	// sequence keeps the order of a stream's queries stable, so that its index can be reused.
	sequence       int
	advertisements []advertisement
}

func newRouter(p *Publisher) *router {
	return &router{
		p: p, compiled: map[wire.Subscription]*compiledSubscription{}, previous: &routingTable{},
		outages: newOutageTracker(),
	}
}

func (r *router) run(ctx context.Context) {
	for {
		var outagesExpired <-chan time.Time
		if delay, ok := r.outages.getExpiryDelay(r.p.clock.now()); ok {
			outagesExpired = time.After(delay)
		}
		select {
		case <-ctx.Done():
			return
		case <-outagesExpired:
		case <-r.p.compileRequests:
		}
		r.previous = r.buildTable()
		select {
		case r.p.compiledTables <- r.previous:
		case <-r.p.drainerDone:
			return
		}
	}
}

func (r *router) buildTable() *routingTable {
	advertised, sessions, streamMap := r.collectAdvertisements()
	table := &routingTable{streams: map[string]*streamPlan{}, sessions: sessions}
	r.updateSubscriptions(table, advertised)
	table.subscriptionCount, table.outageStreams = len(r.compiled), r.outages.listStreams()
	bySequence := func(a, b *compiledSubscription) int { return cmp.Compare(a.sequence, b.sequence) }
	for _, sub := range slices.SortedFunc(maps.Values(r.compiled), bySequence) {
		for _, stream := range sub.streams {
			table.addSubscription(stream, streamMap.Cluster(r.p.cfg.App, stream), sub)
		}
	}
	for name, plan := range table.streams {
		for _, route := range plan.routes {
			route.padHandles()
		}
		if previous := r.previous.streams[name]; previous != nil && slices.Equal(previous.queries, plan.queries) {
			plan.index = previous.index
		} else {
			plan.index = mql.NewIndex(plan.queries)
		}
	}
	return table
}

// updateSubscriptions makes r.compiled follow advertised, and adds the refusals and the ended outages to table.
func (r *router) updateSubscriptions(table *routingTable, advertised advertisements) {
	uptime := r.p.clock.now()
	for sub, compiled := range r.compiled {
		if advertised[sub] == nil {
			r.quota.Release(compiled.streams, compiled.query.Weight())
			streams := r.p.registry.findStreams(compiled.streams)
			r.outages.recordRemoval(sub, streams, compiled.advertisements, table.sessions, uptime)
			delete(r.compiled, sub)
		}
	}
	endedOutages := r.outages.takeEnded(advertised, table.sessions, uptime)
	for sub, ads := range advertised {
		if existing := r.compiled[sub]; existing != nil {
			existing.advertisements = ads
			continue
		}
		compiled, err := r.compile(sub)
		if err != nil {
			table.refusals = append(table.refusals, refusal{ads[0], err.Error()})
			continue
		}
		compiled.advertisements = ads
		r.compiled[sub] = compiled
		if len(r.p.registry.findStreams(compiled.streams)) == 0 {
			continue // it cannot have missed events of this process
		}
		if i := slices.IndexFunc(endedOutages, func(o outage) bool { return o.advertisement == ads[0] }); i >= 0 {
			table.endedOutages = append(table.endedOutages, endedOutages[i])
		} else if r.predatesConnections(ads) {
			table.endedOutages = append(table.endedOutages, outage{advertisement: ads[0], isLateConnection: true})
		}
	}
}

// predatesConnections reports whether a new subscription may have missed events, because it came with the first sync
// of each worker that advertises it.
func (r *router) predatesConnections(ads []advertisement) bool {
	for _, ad := range ads {
		wasConnected := slices.ContainsFunc(r.previous.sessions, func(s sessionState) bool { return s.session == ad.session })
		if wasConnected || ad.session.collector != nil {
			return false
		}
	}
	return true
}

// collectAdvertisements reads what the sessions advertise now, without the subscriptions of zombies.
func (r *router) collectAdvertisements() (advertisements, []sessionState, api.StreamMap) {
	registry := r.p.registry
	registry.mu.Lock()
	defer registry.mu.Unlock()
	self := wire.Publisher{App: r.p.cfg.App, Instance: r.p.cfg.Instance}
	maxTokens := findMaxFencingTokens(registry.sessions)
	advertised := advertisements{}
	var sessions []sessionState
	for s := range registry.sessions {
		if s.advertised.isSynced || s.isDraining {
			sessions = append(sessions, sessionState{s, s.advertised.version, s.isDraining})
		}
		for handle, sub := range s.advertised.byHandle {
			isFenced := sub.FencingTokens.IsFencedBy(maxTokens[fencingKey{s.cluster, sub.Subscription}])
			if !s.isDraining && !isFenced && handle != noHandle && sub.Targets(self) {
				advertised[sub.Subscription] = append(advertised[sub.Subscription], advertisement{s, handle})
			}
		}
	}
	return advertised, sessions, registry.view.StreamMap
}

// fencingKey is a subscription at one cluster's workers, whose fencing tokens are compared.
type fencingKey struct {
	cluster      string
	subscription wire.Subscription
}

func findMaxFencingTokens(sessions map[*session]bool) map[fencingKey]wire.FencingTokens {
	maxTokens := map[fencingKey]wire.FencingTokens{}
	for s := range sessions {
		for _, sub := range s.advertised.byHandle {
			key := fencingKey{s.cluster, sub.Subscription}
			for scope, token := range sub.FencingTokens {
				if token == 0 || s.isDraining {
					continue
				}
				if maxTokens[key] == nil {
					maxTokens[key] = wire.FencingTokens{}
				}
				maxTokens[key].Raise(scope, token)
			}
		}
	}
	return maxTokens
}

// compileQuery parses a query and compiles it alone, so that a panic affects no other subscription. Tests replace it.
var compileQuery = func(text string) (*mql.Query, error) {
	query, err := mql.Parse(text)
	if err == nil {
		mql.NewIndex([]*mql.Query{query})
	}
	return query, err
}

// compile also acquires the subscription's quota.
func (r *router) compile(sub wire.Subscription) (*compiledSubscription, error) {
	var query *mql.Query
	err := catchPanic("compiling the query", func() (err error) {
		query, err = compileQuery(sub.Query)
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := r.quota.Acquire(query.Streams(), query.Weight()); err != nil {
		return nil, err
	}
	r.nextSequence++
	return &compiledSubscription{
		query: query, streams: query.Streams(), acceptsPanes: sub.Panes && query.CanPreAggregate(), sequence: r.nextSequence,
	}, nil
}
