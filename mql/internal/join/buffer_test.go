package join

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestBuffer_FindsWhatAListFindsAndStaysBounded(t *testing.T) {
	type keyedEvent struct {
		key string
		timedEvent
	}
	const interval, maxDelay = 20, 10
	random := rand.New(rand.NewPCG(1, 2))
	var b buffer
	var unexpired []keyedEvent
	chargedBytes := 0
	for now := range int64(5000) {
		// Different keys share a hash.
		keyNumber := random.Uint64N(8)
		key := hashedKey{canonical: fmt.Append(nil, keyNumber), hash: keyNumber / 2}
		event := timedEvent{fmt.Append(nil, now), now - random.Int64N(maxDelay)}
		if now%500 < 2 {
			event.time += 1e9
		}
		var expected []timedEvent
		for _, other := range unexpired {
			if other.key == string(key.canonical) && max(other.time-event.time, event.time-other.time) <= interval {
				expected = append(expected, other.timedEvent)
			}
		}
		found := b.findEvents(nil, key, event.time-interval, event.time+interval)
		if fmt.Sprint(found) != fmt.Sprint(expected) {
			t.Fatalf("at time %d found %v, expected %v", now, found, expected)
		}
		b.add(key, event)
		minTime := now - maxDelay - interval
		chargedBytes += entryBytes + len(key.canonical) + len(event.data) - b.evictBefore(minTime)
		unexpired = append(unexpired, keyedEvent{string(key.canonical), event})
		unexpired = slices.DeleteFunc(unexpired, func(e keyedEvent) bool { return e.time < minTime })
		if len(b.entries) > 3*len(unexpired) {
			t.Fatalf("at time %d the buffer has %d entries for %d events", now, len(b.entries), len(unexpired))
		}
	}
	if releasedBytes := b.evictBefore(1e10); releasedBytes != chargedBytes || len(b.latestByHash) > 0 {
		t.Errorf("released %d of %d bytes, and %d hashes remain", releasedBytes, chargedBytes, len(b.latestByHash))
	}
}
