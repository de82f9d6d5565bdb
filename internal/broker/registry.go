package broker

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/mantid-io/mantid/internal/broadcast"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

const (
	maxConsumers  = 10_000
	maxPublishers = 20_000
	// applyTimeout is how long a consumer that subscribes or unsubscribes waits for publishers to apply the change.
	applyTimeout = time.Second
)

// registry holds a worker's subscriptions, consumers and publishers, and advertises the subscriptions to the
// publishers.
type registry struct {
	clock *monotonicClock
	// consumerAdded is notified when a consumer subscribes.
	consumerAdded broadcast.Signal

	mu         sync.RWMutex
	advertised map[wire.Subscription]*subscription
	// byHandle also holds the withdrawn subscriptions whose last events are still in flight.
	byHandle map[wire.Handle]*subscription
	quota    wire.Quota
	// version increases with each change that is advertised.
	version uint64

	publishers      map[*publisher]bool
	publishersByKey map[publisherKey]*publisher
	consumers       map[*consumer]bool
	slots           map[slot]*consumer
	draining        bool
}

func newRegistry(clock *monotonicClock) *registry {
	return &registry{
		clock:      clock,
		advertised: map[wire.Subscription]*subscription{}, byHandle: map[wire.Handle]*subscription{},
		publishers: map[*publisher]bool{}, publishersByKey: map[publisherKey]*publisher{},
		consumers: map[*consumer]bool{}, slots: map[slot]*consumer{},
	}
}

// runUnlessDraining reports whether it called f. No drain starts during the call.
func (r *registry) runUnlessDraining(f func()) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if !r.draining {
		f()
	}
	return !r.draining
}

func (r *registry) isDraining() bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.draining
}

// startDrain refuses new connections and sends Close to the publishers. Each answers with its own Close once it has
// sent its remaining events for this worker.
func (r *registry) startDrain() ([]*publisher, []*consumer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.draining = true
	for p := range r.publishers {
		p.sendQueue.Close()
	}
	return slices.Collect(maps.Keys(r.publishers)), slices.Collect(maps.Keys(r.consumers))
}

// pendingChange is a version of the registry, and the publishers that must apply it.
type pendingChange struct {
	version    uint64
	publishers []*publisher
}

// wait returns a publisher that did not apply the change within applyTimeout, or nil if all did.
func (c pendingChange) wait(ctx context.Context) (late *publisher) {
	ctx, cancel := context.WithTimeout(ctx, applyTimeout)
	defer cancel()
	for _, p := range c.publishers {
		if p.waitForVersion(ctx, c.version) != nil {
			return p
		}
	}
	return nil
}

// newPendingChange requires r.mu.
func (r *registry) newPendingChange(sub *subscription, version uint64) pendingChange {
	change := pendingChange{version: version}
	for p := range r.publishers {
		if p.mayServe(sub) {
			change.publishers = append(change.publishers, p)
		}
	}
	return change
}

// broadcastChange sends a change of sub, as the current version, to the publishers of sub. The caller holds r.mu.
func (r *registry) broadcastChange(sub *subscription, getChange func(hasExpressions bool) wire.Message) {
	encode := func(change wire.Message) []byte {
		return wire.Append(wire.Append(nil, change), wire.Sync{Version: r.version})
	}
	frames := map[bool][]byte{false: encode(getChange(false)), true: encode(getChange(true))}
	for p := range r.publishers {
		if p.mayServe(sub) {
			p.send(frames[p.HasExpressions])
		}
	}
}

// isAdvertised requires r.mu.
func (r *registry) isAdvertised(sub *subscription) bool { return r.advertised[sub.Subscription] == sub }

// addConsumer adds c to the requested subscription, and advertises that to publishers if it is new.
func (r *registry) addConsumer(c *consumer, requested wire.Subscription) (pendingChange, *wire.Refusal) {
	query, err := mql.Parse(requested.Query)
	if err != nil {
		return pendingChange{}, newRefusal(http.StatusBadRequest, "%v", err)
	}
	if max(len(requested.ClientID), len(requested.ID), len(requested.App), len(requested.Instance)) > wire.MaxNameBytes {
		return pendingChange{}, newRefusal(http.StatusBadRequest,
			"an id or target is over the limit of %d bytes", wire.MaxNameBytes)
	}
	requested.ID += c.filter.subscriptionIDSuffix()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.draining {
		return pendingChange{}, errDraining
	}
	if len(r.consumers) >= maxConsumers {
		return pendingChange{}, newRefusal(http.StatusTooManyRequests,
			"this worker has %d consumers, the limit", maxConsumers)
	}
	sub := r.advertised[requested]
	if sub == nil {
		if err := r.quota.Acquire(query.Streams(), query.Weight()); err != nil {
			return pendingChange{}, newRefusal(http.StatusTooManyRequests, "%v", err)
		}
		r.version++
		sub = newSubscription(requested, query, r.version, r.clock.now())
		sub.fencingTokens = findAdvertisedTokens([]*consumer{c})
		r.advertised[requested] = sub
		r.byHandle[sub.handle] = sub
		r.broadcastChange(sub, sub.toSubscribe)
	}
	defer r.consumerAdded.Notify()
	c.sub = sub
	sub.consumers = append(slices.Clip(sub.consumers), c)
	r.consumers[c] = true
	r.updateFencingTokens(sub)
	return r.newPendingChange(sub, sub.version), nil
}

// unsubscribe is the first step of removing c. If c is the last consumer of its subscription, it continues to receive
// events until publishers have applied the returned change.
func (r *registry) unsubscribe(c *consumer) pendingChange {
	sub := c.sub
	defer func() { // wait for deliveries in progress, whose events must be in the outbox before that closes
		sub.deliveryMu.Lock()
		defer sub.deliveryMu.Unlock()
	}()
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(sub.consumers) > 1 {
		sub.consumers = slices.DeleteFunc(slices.Clone(sub.consumers), func(other *consumer) bool { return other == c })
		r.updateFencingTokens(sub)
		return pendingChange{}
	}
	if !r.isAdvertised(sub) || sub.consumers[0] != c {
		return pendingChange{}
	}
	delete(r.advertised, sub.Subscription)
	r.quota.Release(sub.streams, sub.query.Weight())
	r.version++
	r.broadcastChange(sub, func(bool) wire.Message { return wire.Unsubscribe{Handle: sub.handle} })
	return r.newPendingChange(sub, r.version)
}

func (r *registry) removeConsumer(c *consumer) {
	r.unsubscribe(c)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.slots[c.slot] == c {
		delete(r.slots, c.slot)
	}
	delete(r.consumers, c)
	if c.sub.consumers[0] == c {
		delete(r.byHandle, c.sub.handle)
	}
}

// slot is a position in a client's group, which one connection holds at a time.
type slot struct{ clientID, slotID string }

// assignSlot gives a slot to c, which has been added, and returns the consumer that held the slot, if any.
func (r *registry) assignSlot(c *consumer, slotID string) (previous *consumer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c.slot = slot{c.sub.ClientID, slotID}
	previous = r.slots[c.slot]
	r.slots[c.slot] = c
	return previous
}

// addPublisher adds p, and advertises to it the subscriptions that it may serve.
func (r *registry) addPublisher(p *publisher) *wire.Refusal {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.draining {
		return errDraining
	}
	if len(r.publishers) >= maxPublishers {
		return newRefusal(http.StatusServiceUnavailable, "this worker has %d publishers, the limit", maxPublishers)
	}
	for _, handle := range slices.Sorted(maps.Keys(r.byHandle)) {
		if sub := r.byHandle[handle]; r.isAdvertised(sub) && p.mayServe(sub) {
			p.send(wire.Append(nil, sub.toSubscribe(p.HasExpressions)))
		}
	}
	p.send(wire.Append(nil, wire.Sync{Version: r.version}))
	r.publishers[p] = true
	r.publishersByKey[p.key()] = p
	return nil
}

func (r *registry) removePublisher(p *publisher) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.publishers, p)
	if r.publishersByKey[p.key()] == p {
		delete(r.publishersByKey, p.key())
	}
}

// findPublisher returns a process's connection, or nil.
func (r *registry) findPublisher(key publisherKey) *publisher {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.publishersByKey[key]
}

func (r *registry) listPublishers() []*publisher {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.AppendSeq(make([]*publisher, 0, len(r.publishers)), maps.Keys(r.publishers))
}

// listConsumersOf returns the consumers that p may have events for.
func (r *registry) listConsumersOf(p *publisher) (consumers []*consumer) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	streams := p.streams.Load() // until p has sent its streams, it may have any
	for c := range r.consumers {
		if p.mayServe(c.sub) && (streams == nil || c.sub.readsFrom(p.Publisher, *streams)) {
			consumers = append(consumers, c)
		}
	}
	return consumers
}

// findSubscription returns a subscription and its consumers, or nil if it has ended.
func (r *registry) findSubscription(handle wire.Handle) (*subscription, []*consumer) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if sub := r.byHandle[handle]; sub != nil {
		return sub, sub.consumers
	}
	return nil, nil
}

type registryCounts struct{ subscriptions, publishers, consumers int }

func (r *registry) counts() registryCounts {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return registryCounts{len(r.advertised), len(r.publishers), len(r.consumers)}
}

// listIfChanged returns the advertised subscriptions and their version, unless that is knownVersion.
func (r *registry) listIfChanged(knownVersion uint64) (subs []*subscription, version uint64, hasChanged bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.version == knownVersion {
		return nil, knownVersion, false
	}
	return slices.Collect(maps.Values(r.advertised)), r.version, true
}

// reportLoss reports loss to one consumer of a subscription, so that counts add up, and to the others as a gap.
func (r *registry) reportLoss(handle wire.Handle, loss wire.Loss) {
	_, consumers := r.findSubscription(handle)
	if len(consumers) == 0 {
		return
	}
	consumers[0].reportLoss(loss)
	loss.Count = 0
	for _, c := range consumers[1:] {
		c.queueLoss(loss, 0)
	}
}
