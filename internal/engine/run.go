package engine

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/broadcast"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// pipelineRun is one generation of a pipeline in this worker. After each failure, a replayable job starts a new one
// with no state.
type pipelineRun struct {
	service    *Service
	runtime    Runtime
	meter      *meter
	pipeline   *Pipeline
	generation uint64
	startTime  int64
	tasks      []*task
	output     *jobOutput // nil unless this is the last stage

	ctx       context.Context
	cancelCtx context.CancelFunc
	wg        waitGroup
	// changed is notified after each tick, assignment and new connection, and when the run is canceled.
	changed        broadcast.Signal
	latestTopology atomic.Pointer[topology]
	intake         intakeLog

	// isSourceRunning is set once [Source.Run] is called, and isSourceStarted once the source is reading.
	isSourceRunning, isSourceStarted atomic.Bool
	draining, sourceDone             chan struct{}
	// isDrainUnannounced is set if the worker drains without the masters having recorded that.
	isDrainUnannounced atomic.Bool
}

func startRun(s *Service, pipeline *Pipeline, initial topology) *pipelineRun {
	runtime := s.cfg.Runtime
	r := &pipelineRun{
		service: s, runtime: runtime, meter: s.meter, pipeline: pipeline,
		generation: getGeneration(pipeline, initial), startTime: runtime.Now().UnixMilli(),
		wg: waitGroup{runtime: runtime}, draining: make(chan struct{}), sourceDone: make(chan struct{}),
	}
	r.ctx, r.cancelCtx = context.WithCancel(context.Background())
	r.latestTopology.Store(&initial)
	if initial.Stage == pipeline.StageCount() {
		r.output = newJobOutput(r)
	}
	for index, spec := range pipeline.Operators {
		if spec.Stage == initial.Stage {
			r.tasks = append(r.tasks, newTask(r, index))
		}
	}
	for _, t := range r.tasks {
		tick := func() { t.mu.withLock(t.tick) }
		tick()
		r.startLoop(wire.HeartbeatInterval, t.wake, tick)
		if t.transfer.isKeyed() {
			r.startLoop(keepAliveInterval, t.transfer.wake, t.transfer.sendState)
		}
	}
	r.startLoop(time.Second, nil, r.updateKeyCount)
	r.wg.Go(r.runSource)
	return r
}

func getGeneration(pipeline *Pipeline, t topology) uint64 {
	if pipeline.Source.IsReplayable {
		return t.Failures
	}
	return 0
}

func (r *pipelineRun) startLoop(interval time.Duration, wake trigger, f func()) {
	r.wg.Go(func() { runPeriodically(r.ctx, r.runtime, interval, wake, f) })
}

// topology returns the latest assignment. Each task adopts it at its next tick.
func (r *pipelineRun) topology() topology { return *r.latestTopology.Load() }

func (r *pipelineRun) nowMillis() int64 { return r.runtime.Now().UnixMilli() }

func (r *pipelineRun) setTopology(latest topology) {
	r.latestTopology.Store(&latest)
	for _, t := range r.tasks {
		t.router.downstream.cancelNonMembers()
		t.transfer.peers.cancelNonMembers()
		t.wake.notify()
	}
	r.changed.Notify()
}

// dial connects to receiver. It fills in the worker numbers and the epoch of sender.
func (r *pipelineRun) dial(ctx context.Context, receiver workerapi.Member, sender wire.Sender) (Conn, error) {
	self := r.topology()
	sender.Number, sender.To, sender.Epoch = self.Number, receiver.Number, self.Epoch
	hello := wire.Hello{Cluster: self.Cluster, JobID: self.JobID, Sender: &sender}
	return r.service.cfg.Transport.Dial(ctx, receiver.Addr, hello)
}

// abort ends the worker process, unless the run has been canceled.
func (r *pipelineRun) abort(err error) {
	if r.ctx.Err() == nil {
		r.service.cfg.Host.Abort(err)
	}
}

func (r *pipelineRun) cancel() {
	r.cancelCtx()
	r.changed.Notify()
}

// stop ends the run at once, and discards its state.
func (r *pipelineRun) stop() {
	r.cancel()
	r.wg.Wait()
	if r.pipeline.Sink != nil {
		r.pipeline.Sink.Close()
	}
}

func (r *pipelineRun) updateKeyCount() {
	keyCount := 0
	for _, t := range r.tasks {
		t.mu.withLock(func() { keyCount += t.operator.KeyCount() })
	}
	if r.tasks[0].spec.Route == Single {
		r.meter.demand.setPartCount(1)
	}
	r.meter.keyCount.Store(int64(keyCount))
}

// waitUntil returns nil once condition is true, or an error once ctx or the run is canceled.
func (r *pipelineRun) waitUntil(ctx context.Context, condition func() bool) error {
	isMet := false
	err := waitUntil(ctx, r.runtime, &r.changed, func() bool {
		isMet = condition()
		return isMet || r.ctx.Err() != nil
	})
	if err != nil || isMet {
		return err
	}
	return r.ctx.Err()
}

// isConnectedDownstream reports whether every worker that this one could send to has admitted it, and so will wait for
// its watermark. Until then this worker must receive no event.
func (r *pipelineRun) isConnectedDownstream() bool {
	latest := r.topology()
	for _, t := range r.tasks {
		if t.isLast() {
			continue
		}
		nextStage := r.pipeline.Operators[t.index+1].Stage
		working := latest.listMembers(nextStage, api.Phase.Working)
		for _, member := range working {
			if l := findLink(t.router.downstream.list(), member.Number); l == nil || !l.isUp() {
				return false
			}
		}
		if len(working) == 0 && nextStage != latest.Stage {
			return false
		}
	}
	return true
}

// runSource runs the pipeline's source, if this is the first stage.
func (r *pipelineRun) runSource() {
	defer close(r.sourceDone)
	first := r.tasks[0]
	if first.index != 0 {
		return
	}
	// The first task must route by an epoch at which this worker is active.
	hasStartedPeer := false
	isActive := first.mu.wrapCondition(func() bool {
		if holdsData(first.topology.phase()) {
			return true
		}
		isStarted := func(phase api.Phase) bool { return phase == api.PhaseStarted }
		hasStartedPeer = len(first.topology.listPeers(isStarted)) > 0
		return false
	})
	if r.waitUntil(r.ctx, isActive) != nil {
		return
	}
	cfg := r.service.cfg
	r.isSourceRunning.Store(true)
	defer func() { r.intake.add(getInFlightSpan(r.nowMillis())) }()
	defer r.meter.demand.setMetricsFunc(nil)
	err := r.pipeline.Source.Run(r.ctx, &SourceContext{
		Job: r.topology().Assignment, Generation: r.generation, Joining: hasStartedPeer,
		Discovery: cfg.Host, Auth: cfg.Host.Credentials(), Log: cfg.Log, Draining: r.draining,
		task: first, batchMu: r.runtime.NewMutex(),
	})
	if err != nil {
		r.abort(fmt.Errorf("source: %w", err))
		r.cancel()
	}
}

// isAlone reports whether no peer will take over this worker's state and share of the source.
func (r *pipelineRun) isAlone() bool {
	return r.isDrainUnannounced.Load() || len(r.topology().listPeers(api.Phase.Working)) == 0
}
