package artifacts

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/master/internal/loop"
	"github.com/mantid-io/mantid/raftstore"
)

// Pruner removes a master's copies of the artifacts that nothing has named for the retention period.
type Pruner struct {
	Local *Store
	Raft  *raftstore.Store
	// Observe returns the scheduler's jobs by id.
	Observe   func(context.Context) (map[string]scheduler.ObservedJob, error)
	Retention time.Duration
	Log       *slog.Logger
}

// Run prunes periodically until ctx ends. A replica that may be behind removes nothing.
func (p Pruner) Run(ctx context.Context) {
	for ctx.Err() == nil {
		if _, hasLeader := p.Raft.Leader(); hasLeader && p.Raft.Replayed() {
			if err := p.Prune(ctx, time.Now()); err != nil && ctx.Err() == nil {
				p.Log.Warn("cannot remove unused artifacts", "error", err)
			}
		}
		loop.Sleep(ctx, min(p.Retention/4, time.Hour), nil)
	}
}

// Prune makes one pass. It removes nothing while the scheduler may run a job that the state has no record of, since
// such a job may need any artifact.
func (p Pruner) Prune(ctx context.Context, now time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, loop.CallTimeout)
	defer cancel()
	observed, err := p.Observe(ctx)
	if err != nil {
		err = fmt.Errorf("list the scheduler's jobs: %w", err)
	}
	var usedSums map[string]bool
	retention := p.Retention
	p.Raft.View(func(s *raftstore.State) {
		usedSums = s.ListReferencedArtifacts()
		if err != nil || len(s.ListUnknownJobs(observed)) > 0 {
			retention = math.MaxInt64 // the pass must still mark the artifacts that are in use
		}
	})
	return errors.Join(err, p.Local.Prune(usedSums, now, retention))
}
