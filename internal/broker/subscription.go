package broker

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

// subscription is a query and the consumers that share its events.
type subscription struct {
	wire.Subscription
	handle   wire.Handle
	query    *mql.Query
	streams  []string
	fields   []mql.Field
	selector publisherSelector
	// version is the registry's version that added the subscription.
	version uint64
	// startTime is on the worker's clock. createdAt is the same instant, for timers.
	startTime int64
	createdAt time.Time
	stats     subscriptionStats

	// consumers is replaced, never modified, under the registry's lock.
	consumers []*consumer
	// fencingTokens is what was last advertised to publishers, under the same lock.
	fencingTokens wire.FencingTokens
	// deliveryMu is read-locked from reading consumers until events are in their outboxes.
	deliveryMu sync.RWMutex

	mu           sync.Mutex
	projector    *mql.Matcher // nil if the query needs whole events
	nextConsumer int          // the round-robin index

	// legacyPlan is for publishers without expressions. legacyMu guards legacyMatcher, which is nil until one sends.
	legacyPlan    mql.LegacyPlan
	legacyMu      sync.Mutex
	legacyMatcher *mql.Matcher
}

func newSubscription(requested wire.Subscription, query *mql.Query, version uint64, now int64) *subscription {
	streams := query.Streams()
	sub := &subscription{
		Subscription: requested, handle: wire.Handle(version), version: version,
		query: query, streams: streams, fields: query.Fields(),
		selector:  publisherSelector{requested.App, requested.Instance, fmt.Sprintf("%q", streams)},
		startTime: now, createdAt: time.Now(), legacyPlan: query.PlanForLegacyPublisher(),
	}
	if !query.NeedsWholeEvent() {
		sub.projector = mql.NewIndex([]*mql.Query{query}).NewMatcher(nil, nil)
	}
	return sub
}

// readsFrom reports whether sub targets a publisher, and reads one of that publisher's streams.
func (sub *subscription) readsFrom(identity wire.Publisher, streams []string) bool {
	isRead := func(stream string) bool { return slices.Contains(sub.streams, stream) }
	return sub.Targets(identity) && slices.ContainsFunc(streams, isRead)
}

// advanceRoundRobin returns the index of the consumer that gets the first of eventCount events.
func (sub *subscription) advanceRoundRobin(eventCount, consumerCount int) int {
	sub.mu.Lock()
	defer sub.mu.Unlock()
	first := sub.nextConsumer % consumerCount
	sub.nextConsumer = (first + eventCount) % consumerCount
	return first
}

// onlyQuery selects the one query of a projector.
var onlyQuery = []int32{0}

// project returns the fields of event that the query references, or nil if it has none. The caller holds sub.mu.
func (sub *subscription) project(event []byte) (_ []byte, isValid bool) {
	if sub.projector == nil {
		return event, true
	}
	if sub.projector.Load(event) != nil {
		return nil, false
	}
	return sub.projector.Project(onlyQuery), true
}
