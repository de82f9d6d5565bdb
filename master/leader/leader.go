// Package leader runs the loops of one term of Raft leadership, and holds their caches. The loops make the scheduler's
// observed state match the desired state in the Raft log, scale jobs, and detect unresponsive workers. The decisions
// themselves are pure functions in packages reconcile and autoscaler.
package leader

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/master/internal/loop"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/plugins/host"
	"github.com/mantid-io/mantid/raftstore"
)

// Scheduler is the part of master.Scheduler that the loops call. That interface documents each method.
type Scheduler interface {
	Observe(ctx context.Context) (map[string]scheduler.ObservedJob, error)
	ObserveJob(ctx context.Context, jobID string) (job scheduler.ObservedJob, exists bool, err error)
	Watch(ctx context.Context, onChange func(jobID string))
	Launch(ctx context.Context, spec scheduler.JobSpec, revision uint64) error
	Adopt(ctx context.Context, jobID string) error
	Scale(ctx context.Context, resize scheduler.Resize) error
	Replace(ctx context.Context, jobID, allocID string) error
	Stop(ctx context.Context, jobID string) error
	Purge(ctx context.Context, jobID string) error
	Logs(ctx context.Context, request api.LogRequest, w io.Writer) error
}

// Registry is the part of master.Registry that the loops call.
type Registry interface {
	MirrorStreamMap(ctx context.Context, streamMap api.StreamMap, confirm func(context.Context) error) error
}

// Admission is the part of admission.Controller that the loops call.
type Admission interface {
	BuildSubmit(request api.SubmitRequest, ref api.ArtifactRef) (*raftstore.Submit, error)
	RetryMissingArtifacts(ctx context.Context)
}

// Config holds the dependencies of a [Leader].
type Config struct {
	Store     *raftstore.Store
	Writer    *replica.Writer
	Scheduler Scheduler
	// Registry is nil if there is none.
	Registry  Registry
	Admission Admission
	// SealStoredSecrets is the method of security.Sealer.
	SealStoredSecrets func(context.Context) error
	// GetLaunchVersion returns a value that changes whenever new allocations need another credential or another list
	// of masters.
	GetLaunchVersion func() string
	// Plugins is nil if there are none.
	Plugins *host.Host
	// Caches is filled during each term, and cleared after it.
	Caches *Caches
	// Retention is how long ended jobs are kept.
	Retention time.Duration
	// HeartbeatTimeout is how long a worker may send no report before it is replaced.
	HeartbeatTimeout time.Duration
	Loops            *loop.Runner
	Metrics          prometheus.Registerer
	Log              *slog.Logger
}

// Leader starts the loops whenever its master is elected, and stops them when the term ends.
type Leader struct {
	cfg     Config
	metrics metrics
}

// New registers the leader's metrics with cfg.Metrics.
func New(cfg Config) *Leader { return &Leader{cfg: cfg, metrics: newMetrics(cfg)} }

// Run returns when ctx has ended and every loop has stopped.
func (l *Leader) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { l.renewAdoptions(ctx) })
	store := l.cfg.Store
	for ctx.Err() == nil {
		termCtx, cancel := loop.WithCancelOn(ctx, store.LeaderChanged())
		if current, _ := store.Leader(); current.RaftID == store.Self().RaftID {
			l.cfg.Log.Info("this master now leads")
			l.runTerm(termCtx)
		}
		<-termCtx.Done()
		cancel()
	}
}

// runTerm runs the loops until ctx ends.
func (l *Leader) runTerm(ctx context.Context) {
	store := l.cfg.Store
	defer l.cfg.Caches.clear()
	var wg sync.WaitGroup
	defer wg.Wait()
	r := newReconciler(l.cfg, l.metrics.reconcileSeconds)
	defer r.dueTimer.Stop()
	startLoop := func(spec loop.Spec) {
		wg.Go(func() { l.cfg.Loops.Run(ctx, spec) })
	}

	wg.Go(func() { l.cfg.Scheduler.Watch(ctx, r.enqueueJob) })
	wg.Go(func() { l.evaluateJobs(ctx, r.setJobHealth) })
	wg.Go(func() { l.cfg.Admission.RetryMissingArtifacts(ctx) })
	if l.cfg.Registry != nil {
		watch := replica.WatchKind(store, raftstore.StreamMapSubject)
		startLoop(loop.Spec{Name: "mirror the stream map", Watch: watch, Step: l.mirrorStreamMap})
	}
	startLoop(loop.Spec{Name: "raise the format version", Watch: store.LeaderChanged, Step: l.raiseFormatIfPossible})
	startLoop(loop.Spec{Name: "seal stored secrets", Watch: store.Changed, Step: l.cfg.SealStoredSecrets})
	l.cfg.Loops.Run(ctx, loop.Spec{Name: "reconcile", Watch: store.Changed, Wake: r.wake, Step: r.runPass})
}

// raiseFormatIfPossible does not wait for a command that needs the new format, since a master may be down by then.
func (l *Leader) raiseFormatIfPossible(ctx context.Context) error {
	if err := l.cfg.Writer.RaiseFormat(ctx); !replica.IsMixedVersions(err) {
		return err
	}
	return nil
}

// mirrorStreamMap copies the stream map to the registry. A map that was never set is not copied, so that masters which
// lost their state do not reroute publishers.
func (l *Leader) mirrorStreamMap(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, loop.CallTimeout)
	defer cancel()
	store := l.cfg.Store
	if err := store.Confirm(ctx); err != nil {
		return err
	}
	var streamMap api.StreamMap
	store.View(func(s *raftstore.State) { streamMap = s.StreamMap })
	if streamMap.Timestamp == 0 {
		return nil
	}
	return l.cfg.Registry.MirrorStreamMap(ctx, streamMap, store.Confirm)
}

// appendLiveJobs appends the replica's live jobs to jobs.
func appendLiveJobs(jobs []*raftstore.Job, store *raftstore.Store) []*raftstore.Job {
	store.View(func(s *raftstore.State) {
		for _, cluster := range s.Clusters {
			for _, jobID := range cluster.LiveJobs {
				jobs = append(jobs, s.Jobs[jobID])
			}
		}
	})
	return jobs
}
