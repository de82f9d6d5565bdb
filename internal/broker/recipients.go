package broker

import "slices"

// selectRecipients returns the consumers of a subscription that events are dispatched to. There is at least one.
func selectRecipients(consumers []*consumer) []*consumer {
	return excludeFenced(excludeUnresponsive(consumers))
}

// checkResponsiveness updates isUnresponsive. A consumer on the wire protocol sends ten heartbeats a second.
func (c *consumer) checkResponsiveness() {
	c.isUnresponsive.Store(c.liveness.isUnresponsive(c.broker.clock.now()))
}

// excludeUnresponsive skips unresponsive consumers while there are others. The job of such a consumer may evict it,
// and treat its windows as complete again, long before its connection times out.
func excludeUnresponsive(consumers []*consumer) []*consumer {
	isUnresponsive := func(c *consumer) bool { return c.isUnresponsive.Load() }
	if len(consumers) == 1 || !slices.ContainsFunc(consumers, isUnresponsive) {
		return consumers
	}
	return excludeUnlessAll(consumers, isUnresponsive)
}

// excludeUnlessAll returns a copy of consumers without the excluded ones, or consumers itself if that is all of them.
func excludeUnlessAll(consumers []*consumer, isExcluded func(*consumer) bool) []*consumer {
	if remaining := slices.DeleteFunc(slices.Clone(consumers), isExcluded); len(remaining) > 0 {
		return remaining
	}
	return consumers
}
