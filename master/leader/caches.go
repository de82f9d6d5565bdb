package leader

import (
	"sync/atomic"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/scaling"
)

// Caches is what a leader knows that is not in the Raft log. On a follower it is empty. The zero value is ready, and
// safe for concurrent use.
type Caches struct {
	Observed ObservedStateCache
	Reports  ReportCache
	// scalingLoop is nil on a follower.
	scalingLoop atomic.Pointer[scaling.Loop]
}

// GetScalingView returns the autoscaler's latest signals, faults and refusals for a job.
func (c *Caches) GetScalingView(jobID string) scaling.View { return c.scalingLoop.Load().View(jobID) }

// GetLoadHistory returns a job's arrival rate over time.
func (c *Caches) GetLoadHistory(jobID string) []api.LoadPoint {
	return c.scalingLoop.Load().History(jobID)
}

func (c *Caches) clear() {
	c.Reports.clear()
	c.Observed.clear()
}
