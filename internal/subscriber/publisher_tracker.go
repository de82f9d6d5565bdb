package subscriber

import (
	"slices"

	"github.com/mantid-io/mantid/internal/wire"
)

// publisherTracker decides whether every publisher that is known to one cluster's workers can reach some worker. Each
// worker tracks the publishers that have connected to it; the tracker carries their number over to new workers.
type publisherTracker struct {
	// expectedCount publishers were known to workers that have left. They are expected at another until expiryTime.
	expectedCount int
	expiryTime    int64
	// wasComplete is the last result of update.
	wasComplete bool
}

// update reports whether one of a cluster's inputs is connected to every known publisher, at the time now.
func (t *publisherTracker) update(inputs []*input, now int64) (isComplete bool) {
	if now >= t.expiryTime {
		t.expectedCount = 0
	}
	knownCount := t.expectedCount
	for _, in := range inputs {
		knownCount = max(knownCount, in.lastHeartbeat.Publishers.Known())
	}
	for _, in := range inputs {
		if in.lastHeartbeat.Publishers.Known() == knownCount {
			in.knowsAllPublishers = true
			t.expectedCount = 0
			isComplete = isComplete || in.lastHeartbeat.Publishers.Unreachable == 0
		}
	}
	return isComplete
}

// remove records that an input has closed at the time now. others are the remaining inputs of its cluster.
func (t *publisherTracker) remove(closed *input, others []*input, now int64) {
	if closed.knowsAllPublishers && !slices.ContainsFunc(others, func(in *input) bool { return in.knowsAllPublishers }) {
		t.expectedCount = closed.lastHeartbeat.Publishers.Known()
		t.expiryTime = now + wire.ForgetPublisherMillis
	}
}
