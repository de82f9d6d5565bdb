package raftstore

import (
	"cmp"
	"slices"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/wire"
)

// sinkRecordIntervalMillis limits the rate of log entries for a worker of a live job whose counts keep changing.
const sinkRecordIntervalMillis = 5000

// SinkBacklog describes the results that waited for a worker's sink, as last recorded.
type SinkBacklog struct {
	// RowCount is [api.Report.ThrottledRows].
	RowCount int `json:"rowCount,omitempty"`
	// Since, unless 0, is the time from which windows need markers if the worker ends without a state transfer.
	Since      int64 `json:"since,omitempty"`
	RecordedAt int64 `json:"recordedAt,omitempty"`
	// IsFinal is [api.Report.IsFinal].
	IsFinal bool `json:"final,omitempty"`
}

// SinkStatus is what any of a job's workers has reported of its sink. No flag is ever cleared.
type SinkStatus struct {
	// HasSink and HasLostMarkers are those of [api.Report].
	HasSink        bool `json:"hasSink,omitempty"`
	HasLostMarkers bool `json:"lostMarkers,omitempty"`
}

func (s SinkStatus) union(other SinkStatus) SinkStatus {
	return SinkStatus{s.HasSink || other.HasSink, s.HasLostMarkers || other.HasLostMarkers}
}

// SinkState is what a job keeps about its sink, beside the counts of its workers.
type SinkState struct {
	SinkStatus
	// Pruned has the totals of the workers that [Job.Archived] no longer holds.
	Pruned SinkLosses `json:"pruned,omitzero"`
}

// SinkLosses counts what a job's sink may lack from some of its workers.
type SinkLosses struct {
	// DropCount is the results that they dropped, and BacklogCount those that waited when they last reported.
	DropCount    int64 `json:"dropCount,omitempty"`
	BacklogCount int64 `json:"backlogCount,omitempty"`
	// UnreportedWorkerCount is the workers that ended without a final report, and so may have lost further results.
	UnreportedWorkerCount int64 `json:"unreportedWorkers,omitempty"`
}

// AddWorker adds the counts of w, a worker of j. hasEnded is set if it will send no further report.
func (l *SinkLosses) AddWorker(j *Job, w Worker, hasEnded bool) {
	if w.Phase == api.PhaseDrained {
		return // it has transferred its counts to a peer
	}
	l.DropCount += w.SinkDropCount
	if !hasEnded {
		return
	}
	l.BacklogCount += int64(w.SinkBacklog.RowCount)
	if j.Sink.HasSink && w.Phase >= api.PhaseActive && !w.SinkBacklog.IsFinal {
		l.UnreportedWorkerCount++
	}
}

// SinkDrops adds to [Job.Sink], and sets [Worker.SinkDropCount] and [Worker.SinkBacklog], so that they outlast the
// worker and the leader.
type SinkDrops struct {
	JobID    string      `json:"jobId"`
	BootID   string      `json:"bootId"`
	RowCount int64       `json:"rowCount"`
	Backlog  SinkBacklog `json:"backlog,omitzero"`
	Status   SinkStatus  `json:"status,omitzero"`
}

// FindSinkDrops returns the command that records a report of w, or nil if none is due at now.
func (j *Job) FindSinkDrops(w *Worker, report api.Report, now int64) *SinkDrops {
	dropCount, recorded := report.Dropped[string(wire.SinkFailed)], w.SinkBacklog
	status := j.Sink.union(SinkStatus{report.HasSink, report.HasLostMarkers})
	hasNewCounts := report.ThrottledRows != recorded.RowCount || dropCount > w.SinkDropCount
	isBacklogCleared := report.ThrottledRows == 0 && recorded.RowCount > 0
	areCountsDue := !j.State.Live() || isBacklogCleared || now-recorded.RecordedAt >= sinkRecordIntervalMillis
	isDue := report.IsFinal || status != j.Sink.SinkStatus || hasNewCounts && areCountsDue
	if !isDue || recorded.IsFinal {
		return nil
	}
	backlog := SinkBacklog{RowCount: report.ThrottledRows, IsFinal: report.IsFinal}
	if hasNewCounts {
		backlog.RecordedAt = now
	}
	if report.ThrottledRows > 0 || report.IsFinal && dropCount > 0 {
		backlog.Since = cmp.Or(report.AckedWatermark, w.RegisteredAt)
	}
	return &SinkDrops{JobID: j.ID, BootID: w.BootID, RowCount: dropCount, Backlog: backlog, Status: status}
}

func (s *State) recordSinkDrops(cmd SinkDrops) error {
	old, err := s.Job(cmd.JobID)
	if err != nil {
		return err
	}
	j := *old
	j.Sink.SinkStatus = j.Sink.union(cmd.Status)
	j.Workers, j.Archived = slices.Clone(j.Workers), slices.Clone(j.Archived)
	// A successor's registration may precede the command for a final report, and an earlier report may follow it.
	for _, workers := range [][]Worker{j.Workers, j.Archived} {
		for i := range workers {
			if w := &workers[i]; w.BootID == cmd.BootID && !w.SinkBacklog.IsFinal {
				w.SinkDropCount, w.SinkBacklog = max(w.SinkDropCount, cmd.RowCount), cmd.Backlog
			}
		}
	}
	s.putJob(&j)
	return nil
}
