package kafka

import (
	"errors"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/engine"
)

func TestLagTracker_NamesHotPartitionAndKeepsRateDuringOutage(t *testing.T) {
	l := lagTracker{positions: map[int32]int64{0: 190, 2: 100}}
	listEnds := func(second int64, ends ...int64) topicListing {
		listing := topicListing{partitionCount: 3, bounds: map[int32]bounds{}}
		for id, end := range ends {
			listing.bounds[int32(id)] = bounds{end: end, listedAt: time.Unix(second, 0)}
		}
		return listing
	}
	l.update(listEnds(10, 100, 100, 9000))
	l.update(listEnds(12, 200, 380, 9020))
	l.update(topicListing{err: errors.New("away")})
	expected := engine.SourceMetrics{
		Arrived: 100, Queued: 8930, Lag: 8930, WorstLag: 8920, Kafka: true, Parts: 3, Hot: api.Hot{
			Name: "partition 2", Rate: 10, Queued: 8920,
		},
	}
	if got := l.computeMetrics(time.Second, 2); got != expected {
		t.Errorf("got %+v, expected %+v", got, expected)
	}
}
