package publish

import (
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"github.com/mantid-io/mantid/internal/wire"
)

const (
	maxOpenOutages = 10_000
	// resubscribeTimeoutMillis is how long a subscriber may take to reach the workers that this process has found.
	resubscribeTimeoutMillis = 60_000
)

// outage is a period, ending now, in which a subscription got no events because no connected worker advertised it.
type outage struct {
	advertisement // that ends the outage
	startUptime   int64
	// isLateConnection is set if the worker had the subscription before this process connected, and no other worker
	// had advertised it.
	isLateConnection bool
}

// toLoss returns the report of an outage that ends at endUptime.
func (o outage) toLoss(endUptime int64) wire.Loss {
	loss := wire.Loss{
		Handle: o.handle, Reason: wire.PublisherAway, Detail: fmt.Sprint("for ", endUptime-o.startUptime, " ms"),
		From: o.session.workerClock.toWorkerTime(o.startUptime), IsLateConnection: o.isLateConnection,
	}
	if o.isLateConnection {
		loss.Detail = "it connected after the query began"
	}
	return loss
}

// outageTracker remembers the subscriptions whose workers have all disconnected, as when discovery does not list their
// replacements yet. Only this process knows what those subscriptions missed.
type outageTracker struct {
	seed maphash.Seed
	// open is keyed by the subscription's hash, so that no query's text is retained.
	open map[uint64]openOutage
	// If hasWorker is set, some worker has been connected since workerUptime.
	hasWorker    bool
	workerUptime int64
}

type openOutage struct {
	startUptime int64
	// streams is empty for a collector's subscription, which may have ended with its connection.
	streams []*Stream
}

func newOutageTracker() outageTracker {
	return outageTracker{seed: maphash.MakeSeed(), open: map[uint64]openOutage{}}
}

// recordRemoval starts an outage for sub, unless every session in its last advertisements is still active: then the
// workers withdrew it.
func (t *outageTracker) recordRemoval(
	sub wire.Subscription, streams []*Stream, last []advertisement, sessions []sessionState, uptime int64,
) {
	hasDisconnected := func(ad advertisement) bool {
		return !slices.ContainsFunc(sessions, func(s sessionState) bool { return s.session == ad.session && !s.isDraining })
	}
	if len(t.open) >= maxOpenOutages || !slices.ContainsFunc(last, hasDisconnected) {
		return
	}
	if last[0].session.collector != nil {
		streams = nil
	}
	t.open[maphash.Comparable(t.seed, sub)] = openOutage{uptime, streams}
	t.hasWorker = false
}

// listStreams returns the names of the streams that the open outages affect.
func (t *outageTracker) listStreams() map[string]bool {
	names := map[string]bool{}
	for _, o := range t.open {
		for _, stream := range o.streams {
			names[stream.name] = true
		}
	}
	return names
}

// getExpiryDelay returns the time until takeEnded forgets the open outages, or false if that is not scheduled.
func (t *outageTracker) getExpiryDelay(uptime int64) (delay time.Duration, ok bool) {
	remainingMillis := t.workerUptime + resubscribeTimeoutMillis - uptime
	return time.Duration(remainingMillis) * time.Millisecond, t.hasWorker && len(t.open) > 0
}

// takeEnded returns the outages of the subscriptions that are advertised again. It forgets the others once a worker
// has been connected for resubscribeTimeoutMillis.
func (t *outageTracker) takeEnded(advertised advertisements, sessions []sessionState, uptime int64) (ended []outage) {
	if len(t.open) == 0 {
		return nil
	}
	for sub, ads := range advertised {
		key := maphash.Comparable(t.seed, sub)
		if o, ok := t.open[key]; ok {
			ended = append(ended, outage{advertisement: ads[0], startUptime: o.startUptime})
			delete(t.open, key)
		}
	}
	switch {
	case !slices.ContainsFunc(sessions, func(s sessionState) bool { return !s.isDraining }):
		t.hasWorker = false
	case !t.hasWorker:
		t.hasWorker, t.workerUptime = true, uptime
	case uptime-t.workerUptime >= resubscribeTimeoutMillis:
		clear(t.open)
	}
	return ended
}
