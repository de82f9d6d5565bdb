package wire

import "fmt"

// Limits on the subscriptions that a worker or a publisher holds.
const (
	MaxSubscriptions = 2000 // on one stream
	// MaxQueryMemory bounds the compiled queries of all streams together.
	MaxQueryMemory = 48 << 20
	// MaxNameBytes bounds the name of an application, instance, stream or client.
	MaxNameBytes = 256
)

// Quota counts subscriptions against the limits. The zero value is ready.
type Quota struct {
	perStream map[string]int
	memory    int
}

// Acquire counts a query that reads streams and needs weight bytes for each, or
// returns which limit that would exceed.
func (q *Quota) Acquire(streams []string, weight int) error {
	for _, stream := range streams {
		if q.perStream[stream] >= MaxSubscriptions {
			return fmt.Errorf("stream %s has %d subscriptions, the limit: end one first", stream, MaxSubscriptions)
		}
	}
	if q.memory+weight*len(streams) > MaxQueryMemory {
		return fmt.Errorf("the live queries would take over %d MiB in each application, the limit: end or shorten some",
			MaxQueryMemory>>20)
	}
	if q.perStream == nil {
		q.perStream = map[string]int{}
	}
	for _, stream := range streams {
		q.perStream[stream]++
	}
	q.memory += weight * len(streams)
	return nil
}

// Release undoes an Acquire.
func (q *Quota) Release(streams []string, weight int) {
	for _, stream := range streams {
		q.perStream[stream]--
		if q.perStream[stream] == 0 {
			delete(q.perStream, stream)
		}
	}
	q.memory -= weight * len(streams)
}
