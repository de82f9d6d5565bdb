package kafka

import (
	"fmt"
	"sync"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/engine"
)

// lagTracker measures a worker's consumer lag and the topic's arrival rate. The maps that it takes and returns are
// never modified.
type lagTracker struct {
	mu        sync.Mutex
	listing   topicListing    // the latest
	positions map[int32]int64 // of the partitions that the worker reads
	arrivals  map[int32]arrivals
}

// arrivals is a partition's last known end offset, and the records per second that are appended to it.
type arrivals struct {
	end      int64
	listedAt time.Time
	rate     float64
}

// update takes a new listing. A partition that it lacks keeps its last rate, so that an unreachable broker does not
// look like an idle topic.
func (l *lagTracker) update(listing topicListing) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.listing = listing
	if l.arrivals == nil {
		l.arrivals = map[int32]arrivals{}
	}
	for id, b := range listing.bounds {
		previous, isKnown := l.arrivals[id]
		current := arrivals{end: b.end, listedAt: b.listedAt}
		if elapsed := b.listedAt.Sub(previous.listedAt); elapsed < listInterval/2 {
			continue
		} else if isKnown {
			current.rate = float64(max(b.end-previous.end, 0)) / elapsed.Seconds()
		}
		l.arrivals[id] = current
	}
}

func (l *lagTracker) reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.listing, l.positions, l.arrivals = topicListing{}, nil, nil
}

func (l *lagTracker) getListing() topicListing {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.listing
}

func (l *lagTracker) getPositions() map[int32]int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.positions
}

func (l *lagTracker) setPositions(positions map[int32]int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.positions = positions
}

// computeMetrics gives each worker an equal part of the topic's arrivals, so that their sum is right during a
// rebalance.
func (l *lagTracker) computeMetrics(elapsed time.Duration, workers int) engine.SourceMetrics {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := engine.SourceMetrics{Kafka: len(l.arrivals) > 0, Parts: max(len(l.arrivals), l.listing.partitionCount)}
	for _, a := range l.arrivals {
		p.Arrived += a.rate * elapsed.Seconds() / float64(max(workers, 1))
	}
	for id, position := range l.positions {
		recordLag := max(l.arrivals[id].end-position, 0)
		p.Lag, p.WorstLag = p.Lag+recordLag, max(p.WorstLag, recordLag)
		if hot := (api.Hot{Rate: l.arrivals[id].rate, Queued: float64(recordLag)}); hot.Work() > p.Hot.Work() {
			hot.Name = fmt.Sprint("partition ", id)
			p.Hot = hot
		}
	}
	p.Queued = p.Lag
	return p
}
