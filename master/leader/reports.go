package leader

import (
	"slices"
	"sync"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/raftstore"
)

// maxBacklogReportAge is longer than maxReportAge, since a report that is only late must not cost a sink's backlog.
const maxBacklogReportAge = 15 * time.Second

// ReportCache holds the latest report of each registered worker. The zero value is ready.
type ReportCache struct {
	mu    sync.RWMutex
	byJob map[string]map[int]reportEntry // by job id, then by worker number
}

type reportEntry struct {
	report      *api.Report // immutable
	receiveTime time.Time
}

// Put stores a worker's report, with the current time.
func (c *ReportCache) Put(jobID string, workerNumber int, report api.Report) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byJob == nil {
		c.byJob = map[string]map[int]reportEntry{}
	}
	if c.byJob[jobID] == nil {
		c.byJob[jobID] = map[int]reportEntry{}
	}
	c.byJob[jobID][workerNumber] = reportEntry{&report, time.Now()}
}

// Get returns a worker's latest report, or nil. The caller must not modify it.
func (c *ReportCache) Get(jobID string, workerNumber int) (report *api.Report, receiveTime time.Time) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	entry := c.byJob[jobID][workerNumber]
	return entry.report, entry.receiveTime
}

// GetAckedWatermark returns the lowest acknowledged watermark that a job's workers have reported, or 0 if none has.
func (c *ReportCache) GetAckedWatermark(jobID string) (minMs int64) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, entry := range c.byJob[jobID] {
		if ms := entry.report.AckedWatermark; ms > 0 && (minMs == 0 || ms < minMs) {
			minMs = ms
		}
	}
	return minMs
}

// CountThrottledRows returns the sum of [api.Report.ThrottledRows] over a job's recent reports.
func (c *ReportCache) CountThrottledRows(jobID string, now time.Time) (rowCount int) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, entry := range c.byJob[jobID] {
		if now.Sub(entry.receiveTime) < maxBacklogReportAge {
			rowCount += entry.report.ThrottledRows
		}
	}
	return rowCount
}

// HasRecentReport reports whether [ReportCache.CountThrottledRows] includes a worker.
func (c *ReportCache) HasRecentReport(jobID string, workerNumber int, now time.Time) bool {
	report, receiveTime := c.Get(jobID, workerNumber)
	return report != nil && now.Sub(receiveTime) < maxBacklogReportAge
}

// prune removes the reports of the workers that a job no longer has, or all if it has ended. job is nil if it has been
// removed from the state.
func (c *ReportCache) prune(jobID string, job *raftstore.Job) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if job == nil || !job.State.Live() {
		delete(c.byJob, jobID)
		return
	}
	for number := range c.byJob[jobID] {
		isRegistered := slices.ContainsFunc(job.Workers, func(w raftstore.Worker) bool { return w.Number == number })
		// A higher number belongs to a worker that has registered since job was read.
		if number <= job.LastWorkerNumber && !isRegistered {
			delete(c.byJob[jobID], number)
		}
	}
}

func (c *ReportCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byJob = nil
}
