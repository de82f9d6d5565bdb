package job_test

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/broadcast"
	"github.com/mantid-io/mantid/internal/jobbridge"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/worker"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/job"
)

// fakeCluster runs a job's workers in this process on real goroutines and sockets, where the race detector sees them.
// It takes the role of the masters, and delays each assignment at random, so that workers often differ in their epoch.
type fakeCluster struct {
	t          *testing.T
	stageCount int
	declare    func(*job.Job)
	wg         sync.WaitGroup
	// allowsAbort is set once a test has broken the job on purpose.
	allowsAbort atomic.Bool

	mu      sync.Mutex
	changed broadcast.Signal
	epoch   uint64
	members []workerapi.Member // by number, from 1
}

// fakeWorker implements [worker.Host].
type fakeWorker struct {
	*testplane.Directory
	workerapi.Member
	cluster       *fakeCluster
	service       atomic.Pointer[worker.Service]
	phase         atomic.Int32
	assignedEpoch atomic.Uint64
}

// startFakeCluster returns once one worker in each stage has started. workers is in the order of the stages.
func startFakeCluster(t *testing.T, stageCount int, declare func(*job.Job)) (c *fakeCluster, workers []*fakeWorker) {
	c = &fakeCluster{t: t, stageCount: stageCount, declare: declare}
	t.Cleanup(c.wg.Wait)
	for stage := 1; stage <= stageCount; stage++ {
		workers = append(workers, c.addWorker(stage))
	}
	for _, w := range workers {
		w.waitForStart()
	}
	return c, workers
}

// beginEpoch calls edit under mu, and returns the new epoch.
func (c *fakeCluster) beginEpoch(edit func()) (epoch uint64) {
	defer c.changed.Notify()
	c.mu.Lock()
	defer c.mu.Unlock()
	edit()
	c.epoch++
	return c.epoch
}

func (c *fakeCluster) addWorker(stage int) *fakeWorker {
	w := &fakeWorker{cluster: c, Directory: testplane.NewDirectory()}
	addr := testplane.Serve(c.t, http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		if service := w.service.Load(); service != nil {
			(*service).ServeHTTP(response, request)
		}
	}))
	c.beginEpoch(func() {
		w.Member = workerapi.Member{Stage: stage, Index: len(c.members), Number: len(c.members) + 1, Addr: addr}
		c.members = append(c.members, w.Member)
	})
	assignment := w.buildAssignment()
	service, err := jobbridge.Start(c.declare, assignment, w, slog.New(slog.NewTextHandler(c.t.Output(), nil)))
	testcluster.Must(c.t, err)
	w.service.Store(&service)
	c.wg.Go(func() {
		defer service.HandleReplacement()
		hasLaterEpoch := func() bool { return w.buildAssignment().Epoch > assignment.Epoch }
		for c.changed.Wait(c.t.Context(), hasLaterEpoch) == nil {
			time.Sleep(rand.N(20 * time.Millisecond))
			assignment = w.buildAssignment()
			service.Assign(assignment)
			w.assignedEpoch.Store(assignment.Epoch)
			c.changed.Notify()
		}
	})
	return w
}

func (w *fakeWorker) buildAssignment() workerapi.Assignment {
	c := w.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	isDrained := func(member workerapi.Member) bool { return member.Phase == api.PhaseDrained }
	return workerapi.Assignment{
		Epoch: c.epoch, Cluster: "C", JobID: "C-1", NumStages: c.stageCount,
		Stage: w.Stage, Index: w.Index, Number: w.Number, Members: slices.DeleteFunc(slices.Clone(c.members), isDrained),
	}
}

func (w *fakeWorker) getService() worker.Service { return *w.service.Load() }

func (w *fakeWorker) waitForStart() {
	testcluster.WaitUntil(w.cluster.t, "a worker to start", func() error {
		return testcluster.Expect(w.Phase() == api.PhaseStarted, "its phase is %v", w.Phase())
	})
}

// drain drains the worker and removes it from the job, even after an error.
func (w *fakeWorker) drain() error {
	ctx := testplane.Context(w.cluster.t)
	return errors.Join(w.getService().Drain(ctx), w.AdvancePhase(ctx, api.PhaseDrained))
}

func (w *fakeWorker) AdvancePhase(ctx context.Context, phase api.Phase) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	c := w.cluster
	w.phase.Store(int32(phase))
	epoch := c.beginEpoch(func() { c.members[w.Number-1].Phase = phase })
	return c.changed.Wait(ctx, func() bool { return w.assignedEpoch.Load() >= epoch })
}

func (w *fakeWorker) RefreshAssignment(ctx context.Context) { _ = w.AdvancePhase(ctx, w.Phase()) }
func (w *fakeWorker) Phase() api.Phase                      { return api.Phase(w.phase.Load()) }
func (*fakeWorker) Audit(api.AuditEntry)                    {}
func (*fakeWorker) Credentials() auth.Config                { return auth.Config{} }

func (w *fakeWorker) Abort(err error) {
	if !w.cluster.allowsAbort.Load() {
		w.cluster.t.Errorf("worker %d aborted: %v", w.Number, err)
	}
}
