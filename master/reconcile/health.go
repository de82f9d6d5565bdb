package reconcile

import (
	"cmp"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/raftstore"
)

// stableRunTime is how long a process must have run for its crash to reset the crash loop's count.
const stableRunTime = time.Minute

// missedReportInterval is the number of checks between observations of a job that has a worker with no report.
const missedReportInterval = 3

// getCrashLimit returns the number of consecutive crashes at which job fails. It is higher once the job has launched.
func getCrashLimit(job *raftstore.Job) int {
	if job.State == api.JobLaunched {
		return 20
	}
	return 10
}

// CrashLoop is a sequence of consecutive crashes at one stage and index.
type CrashLoop struct {
	Count int
	Last  scheduler.Crash
}

// CrashLoops counts a job's crashes in the leader's memory, by stage and index.
type CrashLoops map[[2]int]CrashLoop

// Record adds those of the observed crashes that are new, and returns the longest crash loop.
func (s CrashLoops) Record(crashes []scheduler.Crash) (longest CrashLoop) {
	for _, c := range crashes {
		slot := [2]int{c.Stage, c.Index}
		if loop := s[slot]; c.At.After(loop.Last.At) {
			// The second condition detects a stable run that ended in a planned stop.
			if c.Uptime >= stableRunTime || c.At.Sub(loop.Last.At) > 5*stableRunTime {
				loop.Count = 0
			}
			s[slot] = CrashLoop{loop.Count + 1, c}
		}
	}
	for _, loop := range s {
		if loop.Count > longest.Count {
			longest = loop
		}
	}
	return longest
}

// JobHealth is what the leader derives from a job's reports, or from their absence.
type JobHealth struct {
	// Unresponsive has the numbers of the workers to evict.
	Unresponsive []int
	// HasMissedReport is set when a worker's reports stop, and periodically after that. Its process may have exited
	// without an event from the scheduler.
	HasMissedReport bool
	// UnreadSeconds is how long a transient job's sink has had no reader.
	UnreadSeconds int64
}

// NeedsPlan reports whether a plan for job may now have an action.
func (v JobHealth) NeedsPlan(job *raftstore.Job) bool {
	return v.HasMissedReport || len(v.Unresponsive) > 0 || v.UnreadSeconds >= getSubscriptionTimeout(job)
}

// getSubscriptionTimeout returns the job's timeout in seconds. The default is Mantis's.
func getSubscriptionTimeout(job *raftstore.Job) int64 {
	return cmp.Or(job.Request.SubscriptionTimeoutSecs, 300)
}

// Watchdog detects unresponsive workers and unread transient jobs. It measures time by counting its own checks, so a
// leader that is new or was itself paused gives every worker a full timeout. The zero value is ready to use.
type Watchdog struct {
	// missedChecks counts the consecutive checks at which a worker had no new report.
	missedChecks  map[workerID]int
	unreadSeconds map[string]int64
	// unreported is a buffer that each check reuses.
	unreported []workerID
}

type workerID struct {
	job    string
	number int
}

// Check must be called once a second with the live jobs. getReport returns a worker's latest report, or nil if that is
// over three seconds old. The result omits the jobs whose health is the zero value.
func (d *Watchdog) Check(
	jobs []*raftstore.Job, timeoutSeconds int, getReport func(jobID string, number int) *api.Report,
) map[string]JobHealth {
	unread, health, workerCount := map[string]int64{}, map[string]JobHealth{}, 0
	d.unreported = d.unreported[:0]
	for _, job := range jobs {
		hasReport, isRead := false, false
		for i := range job.Workers {
			w := &job.Workers[i]
			report := getReport(job.ID, w.Number)
			if report != nil && w.Stage == len(job.Counts) {
				hasReport, isRead = true, isRead || report.Consumers > 0
			}
			if !w.Phase.Listed() {
				continue
			}
			workerCount++
			if report == nil {
				d.unreported = append(d.unreported, workerID{job.ID, w.Number})
			}
		}
		if job.State == api.JobLaunched && job.Request.SLA.DurationType == api.Transient && hasReport && !isRead {
			unread[job.ID] = d.unreadSeconds[job.ID] + 1
			health[job.ID] = JobHealth{UnreadSeconds: unread[job.ID]}
		}
	}
	before := d.missedChecks
	d.missedChecks, d.unreadSeconds = map[workerID]int{}, unread
	// If most workers stop reporting at once, the fault is probably at the masters, which workers can run without. So
	// their counts are reset.
	if len(d.unreported) > 2 && 2*len(d.unreported) > workerCount {
		return health
	}
	for _, w := range d.unreported {
		checks, v := before[w]+1, health[w.job]
		d.missedChecks[w] = checks
		if checks >= timeoutSeconds {
			v.Unresponsive = append(v.Unresponsive, w.number)
			health[w.job] = v
		} else if checks%missedReportInterval == 1 {
			v.HasMissedReport = true
			health[w.job] = v
		}
	}
	return health
}
