package streams

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/mantid-io/mantid/internal/broadcast"
	"github.com/mantid-io/mantid/internal/wire"
)

// jobSelector decides which of a cluster's jobs a stream by name passes on: the newest launched one, and those that it
// has replaced while they drain. While no job is launched, it passes on all. The zero value is ready.
type jobSelector struct {
	changed broadcast.Signal
	mu      sync.Mutex
	// announcedID is the job that the client last knew as currentID.
	currentID, announcedID string
	replaced               map[string]*replacedJob
	// history is that of the current job.
	history rowHistory
	// lag filters the current job's rows against those of the job predecessorID.
	lag           lagFilter
	predecessorID string
	repeats       repeatDetector
}

// replacedJob is a job that was current. Its output waits until [jobSelector.markEnded] or
// [jobSelector.removeReplaced] is called.
type replacedJob struct {
	id       string
	hasEnded bool
	rows     deduplicator
	history  rowHistory
}

// setCurrent takes the newest launched job, or "". It returns the job that this replaces, or nil.
func (s *jobSelector) setCurrent(jobID string) (replaced *replacedJob) {
	defer s.changed.Notify()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.replaced == nil {
		s.replaced = map[string]*replacedJob{}
	}
	if s.currentID != "" && s.currentID != jobID {
		replaced = &replacedJob{id: s.currentID, history: s.history}
		s.history, s.lag, s.predecessorID = rowHistory{}, newLagFilter(&replaced.history), replaced.id
		s.replaced[replaced.id], s.repeats = replaced, newRepeatDetector(replaced)
	}
	if s.announcedID == "" {
		s.announcedID = jobID
	}
	s.currentID = jobID
	delete(s.replaced, jobID)
	return replaced
}

func (s *jobSelector) markEnded(job *replacedJob) {
	defer s.changed.Notify()
	s.mu.Lock()
	defer s.mu.Unlock()
	job.hasEnded = true
}

// removeReplaced discards the job's further output. It returns false if the job has since been current again.
func (s *jobSelector) removeReplaced(job *replacedJob) bool {
	defer s.changed.Notify()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.replaced[job.id] != job {
		return false
	}
	delete(s.replaced, job.id)
	if job.id == s.predecessorID {
		lag := newLagFilter(&job.history)
		lag.retainRows(func(hash uint64) bool {
			_, isUnpaired := s.lag.sentMs[hash]
			return isUnpaired || job.rows.balances[hash] < 0
		})
		s.lag = lag
	}
	return true
}

// selectJob reports whether a job's output is passed on. previousID is set for the first output of a new current job.
func (s *jobSelector) selectJob(ctx context.Context, jobID string) (isSelected bool, previousID string) {
	_ = s.changed.Wait(ctx, func() bool { // if ctx ends first, isSelected is false
		s.mu.Lock()
		defer s.mu.Unlock()
		if jobID == s.currentID && jobID != s.announcedID {
			previousID, s.announcedID = s.announcedID, jobID
		}
		replaced := s.replaced[jobID]
		isSelected = jobID == s.currentID || s.currentID == "" || replaced != nil && replaced.hasEnded
		return isSelected || replaced == nil
	})
	return isSelected, previousID
}

// isSuccessor reports whether a job of the cluster was submitted after the current one. Ids end in a job number.
func (s *jobSelector) isSuccessor(jobID string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(cmp.Compare(len(jobID), len(s.currentID)), cmp.Compare(jobID, s.currentID)) > 0
}

// removeDuplicates returns a selected job's messages without the rows that an overlapping job has already sent.
// It adds a notice if it may have left such a row in.
func (s *jobSelector) removeDuplicates(jobID string, messages []byte, now time.Time) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	if jobID == s.currentID {
		s.history.addMessages(messages, now)
		messages = s.lag.filterMessages(messages, now)
	} else if replaced := s.replaced[jobID]; replaced != nil {
		replaced.history.addMessages(messages, now)
	}
	for _, replaced := range s.replaced {
		if jobID == replaced.id || jobID == s.currentID {
			messages = replaced.rows.filterMessages(messages, jobID == s.currentID)
		}
		s.repeats.hasOverflowed = s.repeats.hasOverflowed || replaced.rows.hasOverflowed
	}
	if replacedID := s.repeats.replacedID; s.repeats.observe(jobID, messages, now) {
		notice := wire.AppendComment(nil, repeatPrefix+"job "+replacedID+" and its successor may both have sent some")
		return append(notice, messages...)
	}
	return messages
}
