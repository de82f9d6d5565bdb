package subscriber

import (
	"testing"

	"github.com/mantid-io/mantid/internal/wire"
)

func newInput(connected, unreachable int) *input {
	counts := wire.PublisherCounts{Connected: connected, Unreachable: unreachable}
	return &input{lastHeartbeat: wire.Heartbeat{Publishers: counts}}
}

func TestPublisherTracker_CompleteOnlyIfOneWorkerReachesAllKnownPublishers(t *testing.T) {
	for name, c := range map[string]struct {
		inputs   []*input
		expected bool
	}{
		"all connected":                  {[]*input{newInput(2, 0), newInput(2, 0)}, true},
		"one timed out everywhere":       {[]*input{newInput(1, 1), newInput(1, 1)}, false},
		"one cut off from one worker":    {[]*input{newInput(1, 1), newInput(2, 0)}, true},
		"a new worker has not met one":   {[]*input{newInput(1, 1), newInput(1, 0)}, false},
		"publishers are finding the new": {[]*input{newInput(2, 0), newInput(0, 0)}, true},
	} {
		if actual := new(publisherTracker).update(c.inputs, 0); actual != c.expected {
			t.Errorf("%s: complete is %v", name, actual)
		}
	}
}

func TestPublisherTracker_ExpectsPublishersAtReplacementWorker(t *testing.T) {
	for name, c := range map[string]struct{ connected, now int }{
		"it arrives":      {2, 1000},
		"it is forgotten": {1, wire.ForgetPublisherMillis},
	} {
		var tracker publisherTracker
		old, replacement := newInput(2, 0), newInput(1, 0)
		tracker.update([]*input{old, replacement}, 0)
		tracker.remove(old, []*input{replacement}, 0)
		if tracker.update([]*input{replacement}, 500) {
			t.Errorf("%s: windows are complete with one of two publishers", name)
		}
		replacement.lastHeartbeat.Publishers.Connected = c.connected
		if !tracker.update([]*input{replacement}, int64(c.now)) {
			t.Errorf("%s: windows stay partial", name)
		}
		replacement.lastHeartbeat.Publishers.Connected--
		if !tracker.update([]*input{replacement}, int64(c.now)) {
			t.Errorf("%s: a clean disconnect then makes windows partial", name)
		}
	}
}
