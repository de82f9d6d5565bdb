package streams

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/mantid-io/mantid/internal/broadcast"
)

// connectionCounter counts the open connections to each job's workers. The zero value is ready.
type connectionCounter struct {
	changed broadcast.Signal
	mu      sync.Mutex
	counts  map[string]int
}

func (c *connectionCounter) add(jobID string, delta int) {
	defer c.changed.Notify()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[string]int{}
	}
	c.counts[jobID] += delta
	if c.counts[jobID] == 0 {
		delete(c.counts, jobID)
	}
}

// listJobs returns the ids of the jobs that have an open connection.
func (c *connectionCounter) listJobs() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.counts))
}

// waitUntilClosed returns nil once the job has no open connection, or else the error of ctx.
func (c *connectionCounter) waitUntilClosed(ctx context.Context, jobID string) error {
	return c.changed.Wait(ctx, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.counts[jobID] == 0
	})
}
