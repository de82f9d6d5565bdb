package leader

import (
	"maps"
	"sync"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/scheduler"
)

// ObservedStateCache holds what the leader last read from the scheduler. The zero value is ready.
type ObservedStateCache struct {
	mu sync.RWMutex
	// jobs is nil until the scheduler's jobs have been listed. Its values are immutable.
	jobs map[string]scheduler.ObservedJob
	// highestJobNumbers holds, by cluster, the highest job number in the last listing.
	highestJobNumbers map[string]int
	observeErr        error
	actionErrs        map[string]error // by job id
}

// Observation is the cache's entry for one job.
type Observation struct {
	scheduler.ObservedJob
	// IsCurrent is set if the scheduler responds. A job or an allocation that is absent then does not exist.
	IsCurrent bool
	// ObserveErr is the error of the last read from the scheduler, for any job.
	ObserveErr error
	// ActionErr is the error of the reconciler's last action for this job.
	ActionErr error
}

// IsAllocationEvicted reports whether the scheduler no longer counts an allocation as live. Its process must then not
// take its index back from its replacement. While the scheduler is unreachable, nothing replaces an allocation.
func (o *Observation) IsAllocationEvicted(allocID string) bool {
	state := o.Allocations[allocID]
	return o.IsCurrent && (state == "" || state == scheduler.AllocationStopping || state == scheduler.AllocationEnded)
}

// Get returns the observed state of a job.
func (c *ObservedStateCache) Get(jobID string) Observation {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return Observation{
		ObservedJob: c.jobs[jobID],
		IsCurrent:   c.jobs != nil && c.observeErr == nil,
		ObserveErr:  c.observeErr,
		ActionErr:   c.actionErrs[jobID],
	}
}

// List returns a copy of the jobs, which is nil until they have been listed, and [Observation.ObserveErr].
func (c *ObservedStateCache) List() (map[string]scheduler.ObservedJob, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return maps.Clone(c.jobs), c.observeErr
}

// GetHighestJobNumber returns the highest number among the scheduler's jobs of a cluster, or 0.
func (c *ObservedStateCache) GetHighestJobNumber(cluster string) int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.highestJobNumbers[cluster]
}

func (c *ObservedStateCache) getObserveError() error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.observeErr
}

func (c *ObservedStateCache) setObserveError(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.observeErr = err
}

func (c *ObservedStateCache) replaceJobs(jobs map[string]scheduler.ObservedJob) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.jobs, c.highestJobNumbers, c.observeErr = maps.Clone(jobs), map[string]int{}, nil
	for jobID := range jobs {
		cluster, number, _ := api.SplitJobID(jobID)
		c.highestJobNumbers[cluster] = max(c.highestJobNumbers[cluster], number)
	}
}

// updateJob must follow a call of replaceJobs.
func (c *ObservedStateCache) updateJob(jobID string, job scheduler.ObservedJob, exists bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.observeErr = nil
	if exists {
		c.jobs[jobID] = job
	} else {
		delete(c.jobs, jobID)
	}
}

func (c *ObservedStateCache) setActionError(jobID string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		delete(c.actionErrs, jobID)
		return
	}
	if c.actionErrs == nil {
		c.actionErrs = map[string]error{}
	}
	c.actionErrs[jobID] = err
}

func (c *ObservedStateCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.jobs, c.highestJobNumbers, c.observeErr, c.actionErrs = nil, nil, nil, nil
}
