package raftstore

import (
	"slices"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// zombieSpanMergeMillis is how long after its end a job's zombie span is extended, and not replaced. A worker may skip
// epochs, and must still see the whole span.
const zombieSpanMergeMillis = 10_000

// ZombieIntake records that a zombie, which is a worker that runs on after it was archived, has consumed events.
type ZombieIntake struct {
	JobID  string    `json:"jobId"`
	BootID string    `json:"bootId"`
	Span   wire.Span `json:"took"`
}

// FindZombieIntake returns the intake that reg reports for a zombie and that the job has yet to record, or nil.
func (j *Job) FindZombieIntake(reg workerapi.Registration) *ZombieIntake {
	i := slices.IndexFunc(j.Archived, func(w Worker) bool { return w.BootID == reg.BootID && w.Phase != api.PhaseDrained })
	if i < 0 {
		return nil
	}
	// The windows up to the worker's EndedAt were marked as partial when it failed.
	known, span := max(j.Archived[i].EndedAt, j.Archived[i].ZombieUntil), wire.Span{}
	for _, p := range reg.IntakeSpans {
		if p.To > known {
			span = span.Union(wire.Span{From: max(p.From, known), To: p.To})
		}
	}
	if span == (wire.Span{}) {
		return nil
	}
	return &ZombieIntake{j.ID, reg.BootID, span}
}

func (s *State) recordZombieIntake(cmd ZombieIntake, now int64) error {
	return s.changeJob(cmd.JobID, now, func(j *Job) error {
		j.Archived = slices.Clone(j.Archived)
		for i, w := range j.Archived {
			if w.BootID == cmd.BootID {
				j.Archived[i].ZombieUntil = max(w.ZombieUntil, cmd.Span.To)
			}
		}
		if j.ZombieSpan.To < now-zombieSpanMergeMillis {
			j.ZombieSpan = wire.Span{}
		}
		j.ZombieSpan = j.ZombieSpan.Union(cmd.Span)
		return nil
	})
}
