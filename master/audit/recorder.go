package audit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/mantid-io/mantid/api"
)

const (
	// MaxEntries is the most entries that one [Query] returns.
	MaxEntries = 10_000
	// A worker's entry is dropped if an equal one was recorded within these periods, since every worker of a job
	// reports the same subscriptions. A rejected publisher retries each second.
	duplicatePeriod, duplicateRejectionPeriod = 5 * time.Second, time.Minute
	maxRecentEntries                          = 4096
)

// Query selects the latest entries of one master.
type Query struct {
	Since time.Time `json:"since"`
	Limit int       `json:"limit"`
}

// RecorderConfig holds the dependencies of a [Recorder].
type RecorderConfig struct {
	// Log is nil if the master keeps no audit log.
	Log    *Log
	NodeID string
	// OnFailure is called with an entry that could not be written.
	OnFailure func(api.AuditEntry, error)
}

// Recorder completes entries and writes them to a master's log. It is safe for concurrent use.
type Recorder struct {
	cfg RecorderConfig

	mu sync.Mutex
	// recentTimes holds when each entry of a worker was last recorded, by the entry's hash.
	recentTimes map[[sha256.Size]byte]time.Time
}

// NewRecorder returns a recorder.
func NewRecorder(cfg RecorderConfig) *Recorder {
	return &Recorder{cfg: cfg, recentTimes: map[[sha256.Size]byte]time.Time{}}
}

// IsEnabled reports whether the master keeps an audit log.
func (r *Recorder) IsEnabled() bool { return r.cfg.Log != nil }

// Record writes an entry, with this master's node id and, unless the entry has one, the current time.
func (r *Recorder) Record(entry api.AuditEntry) {
	if !r.IsEnabled() {
		return
	}
	entry.Master = r.cfg.NodeID
	entry.Who = cmp.Or(entry.Who, string(entry.Role))
	if entry.Time.IsZero() {
		entry.Time = time.Now().UTC()
	}
	if entry.Status >= http.StatusBadRequest { // anyone with a token can cause these, so their size is bounded
		entry.Query, entry.Change = fmt.Sprintf("%.300s", entry.Query), nil
	}
	if err := r.cfg.Log.Record(entry); err != nil {
		r.cfg.OnFailure(entry, err)
	}
}

// RecordWorkerEntries writes the entries that a worker reported, without duplicates. A job's code is not trusted, so
// each entry is attributed to jobID, and can claim neither a change nor a time after now.
func (r *Recorder) RecordWorkerEntries(jobID string, entries []api.AuditEntry, now time.Time) {
	for _, entry := range entries {
		entry.Via, entry.Action, entry.Change = jobID, fmt.Sprintf("%.100s", entry.Action), nil
		if entry.Time.After(now) {
			entry.Time = now
		}
		if r.markRecorded(entry, now) {
			r.Record(entry)
		}
	}
}

// markRecorded returns false if entry duplicates a recent one.
func (r *Recorder) markRecorded(entry api.AuditEntry, now time.Time) bool {
	fields := []string{entry.Via, entry.Who, entry.Action, entry.ClientID, entry.App, entry.Query}
	hash := sha256.Sum256(fmt.Appendf(nil, "%q %d", fields, entry.Status))
	period := duplicatePeriod
	if entry.Status != 0 {
		period = duplicateRejectionPeriod
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.recentTimes) >= maxRecentEntries {
		clear(r.recentTimes)
	}
	if now.Sub(r.recentTimes[hash]) < period {
		return false
	}
	r.recentTimes[hash] = now
	return true
}

// Read returns this master's entries for a query. The result is never nil.
func (r *Recorder) Read(ctx context.Context, query Query) ([]api.AuditEntry, error) {
	if !r.IsEnabled() {
		return []api.AuditEntry{}, nil
	}
	entries, err := r.cfg.Log.Read(ctx, query.Since, min(max(query.Limit, 1), MaxEntries))
	return append([]api.AuditEntry{}, entries...), err
}
