package enginesim

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/broadcast"
	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// drainTimeout is that of a worker process that is signalled.
const drainTimeout = 13 * time.Second

// Worker is one simulated process. It is the [engine.Runtime], the [engine.Transport] and the host of its service.
type Worker struct {
	*process
	Stage, Index, Number int
	// HasExited is set once the process has drained, aborted or crashed. ExitErr is the error of its drain or abort.
	HasExited bool
	ExitErr   error

	cluster    *Cluster
	ctx        context.Context // canceled when the process exits
	cancel     context.CancelFunc
	service    *engine.Service
	conns      []*conn
	isDraining bool

	requestedPhase api.Phase
	assignedEpoch  uint64
	// changed is notified when assignedEpoch changes, and assignmentDue when the masters have a later epoch.
	changed              broadcast.Signal
	assignmentDue        chan struct{}
	areAssignmentsPaused bool

	// These are the masters' record of the worker.
	isMember      bool
	recordedPhase api.Phase
	registerTime  time.Time
}

// AddWorker starts a worker at the lowest free index of stage.
func (c *Cluster) AddWorker(stage int) *Worker {
	w := &Worker{
		process: &process{scheduler: c.scheduler}, cluster: c, assignmentDue: make(chan struct{}, 1), isMember: true,
		Stage: stage, Index: c.findFreeIndex(stage), Number: len(c.workers) + 1, registerTime: c.Now(),
	}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	c.workers = append(c.workers, w)
	c.beginEpoch()
	w.Go(w.run)
	return w
}

// run starts the service, and passes it assignments. As with a blocking query, a slow worker skips epochs.
func (w *Worker) run() {
	c := w.cluster
	assignment := c.buildAssignment(w)
	w.Sleep(c.drawDelay())
	service, err := engine.Start(assignment, engine.Config{
		Build: w.buildPipeline, Host: w, Runtime: w, Transport: w, Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		panic(err)
	}
	defer service.HandleReplacement()
	w.service, w.assignedEpoch = service, assignment.Epoch
	w.changed.Notify()
	for w.Wait(w.ctx, w.assignmentDue) == nil {
		if w.areAssignmentsPaused || w.assignedEpoch == c.epoch {
			continue
		}
		assignment = c.buildAssignment(w)
		w.Sleep(c.drawDelay())
		service.Assign(assignment)
		w.assignedEpoch = assignment.Epoch
		w.changed.Notify()
	}
}

func (w *Worker) buildPipeline(assignment workerapi.Assignment) (*engine.Pipeline, error) {
	return w.cluster.cfg.Build(w, assignment)
}

func (w *Worker) requestAssignment() { w.after(0, func() { notify(w.assignmentDue) }) }

// PauseAssignments keeps the worker at its current epoch, until it is called with false or the worker refreshes its
// assignment.
func (w *Worker) PauseAssignments(isPaused bool) {
	w.areAssignmentsPaused = isPaused
	w.requestAssignment()
}

// AssignedEpoch returns the epoch of the worker's latest assignment.
func (w *Worker) AssignedEpoch() uint64 { return w.assignedEpoch }

// Report returns the service's report, which is empty until it has started.
func (w *Worker) Report() api.Report {
	if w.service == nil {
		return api.Report{}
	}
	return w.service.Report()
}

// Drain signals the worker, which then exits. If the drain fails, the masters evict it.
func (w *Worker) Drain() {
	w.isDraining = true
	w.Go(func() {
		w.waitForStart()
		ctx, cancel := w.WithTimeout(w.ctx, drainTimeout)
		defer cancel()
		w.service.HandleSignal()
		err := w.service.Drain(ctx)
		if w.HasExited {
			return
		}
		if err == nil {
			err = w.AdvancePhase(ctx, api.PhaseDrained)
		}
		w.ExitErr = cmp.Or(w.ExitErr, err)
		w.Crash()
		w.Evict(w.cluster.drawDelay())
	})
}

// Crash ends the process at once, and so closes its connections. It stays a member until [Worker.Evict]. Its goroutines
// run on until they notice, so a source or a sink must check HasExited.
func (w *Worker) Crash() {
	w.HasExited = true
	for _, c := range w.conns {
		c.Close()
	}
	w.after(0, w.cancel)
}

// Evict has the masters remove the worker after delay. That is a failure if it had work.
func (w *Worker) Evict(delay time.Duration) {
	c := w.cluster
	c.masters.after(delay, func() {
		if !w.isMember {
			return
		}
		ackedWatermark := c.findMinAckedWatermark()
		w.isMember = false
		if w.recordedPhase >= api.PhaseActive {
			c.failureCount++
			c.lostSince = cmp.Or(c.lostSince, ackedWatermark, w.registerTime.UnixMilli())
		}
		c.beginEpoch()
	})
}

// ResetConnection closes one of the worker's connections at random, as a network fault does.
func (w *Worker) ResetConnection() {
	open := slices.DeleteFunc(slices.Clone(w.conns), func(c *conn) bool { return c.isClosed })
	if len(open) > 0 {
		w.after(0, open[w.cluster.Random().IntN(len(open))].Close)
	}
}

func (w *Worker) waitUntil(ctx context.Context, condition func() bool) error {
	for !condition() {
		if err := w.Wait(ctx, w.changed.Next()); err != nil {
			return err
		}
	}
	return nil
}

func (w *Worker) waitForStart() {
	_ = w.waitUntil(context.Background(), func() bool { return w.service != nil }) // that context is never canceled
}

// AdvancePhase implements [worker.Host]. The request reaches the masters even if ctx is canceled meanwhile.
func (w *Worker) AdvancePhase(ctx context.Context, phase api.Phase) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	c := w.cluster
	w.requestedPhase = max(w.requestedPhase, phase)
	var recordedEpoch uint64
	c.masters.after(c.drawDelay(), func() {
		if w.isMember {
			w.recordedPhase = max(w.recordedPhase, phase)
			w.isMember = w.recordedPhase != api.PhaseDrained
			c.beginEpoch()
			recordedEpoch = c.epoch
		}
	})
	return w.waitUntil(ctx, func() bool { return recordedEpoch != 0 && w.assignedEpoch >= recordedEpoch })
}

// RefreshAssignment implements [worker.Host].
func (w *Worker) RefreshAssignment(ctx context.Context) {
	epoch := w.cluster.epoch
	w.PauseAssignments(false)
	_ = w.waitUntil(ctx, func() bool { return w.assignedEpoch >= epoch }) // the caller then uses what it has
}

// Phase implements [worker.Host].
func (w *Worker) Phase() api.Phase { return w.requestedPhase }

// Abort implements [worker.Host]. The test decides whether the worker is replaced.
func (w *Worker) Abort(err error) {
	if !w.HasExited {
		w.ExitErr = err
		w.Crash()
		w.Evict(w.cluster.drawDelay())
	}
}

// Credentials implements [worker.Host].
func (*Worker) Credentials() auth.Config { return auth.Config{} }

// Audit implements [worker.Host].
func (*Worker) Audit(api.AuditEntry) {}

// Workers implements [api.Discovery]. A simulated job has no consumers to wait for.
func (*Worker) Workers(context.Context, string, uint64) ([]api.Endpoint, uint64, error) {
	return nil, 1, nil
}

// StreamMap implements [api.Discovery].
func (*Worker) StreamMap(context.Context, uint64) (api.StreamMap, uint64, error) {
	return api.StreamMap{}, 1, nil
}
