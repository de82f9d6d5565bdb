package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/backoff"
	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/humanize"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/worker"
	"github.com/mantid-io/mantid/internal/workerapi"
)

const (
	// sourceStartTimeout is how long a source may delay the launch of its job. One that is still not reading shows its
	// problem in the job's status.
	sourceStartTimeout = 5 * time.Second
	// drainAnnounceTimeout is how long a worker that must stop waits for the masters to record that it is draining.
	drainAnnounceTimeout = 3 * time.Second
	// successorJoinTimeout is how long it waits for a peer that is still joining, if it has no other.
	successorJoinTimeout = 6 * time.Second
)

// Config holds the dependencies of a [Service].
type Config struct {
	// Build returns the job's pipeline. It is called once for each generation.
	Build func(workerapi.Assignment) (*Pipeline, error)
	Host  worker.Host
	Log   *slog.Logger
	// Runtime defaults to the wall clock and Go's scheduler.
	Runtime Runtime
	// Transport defaults to TCP, with the credentials of Host.
	Transport Transport
}

// Service runs one stage of a pipeline in a worker.
type Service struct {
	cfg     Config
	broker  *broker.Broker
	meter   *meter
	isKeyed bool
	// inheritedSinkDrops is the sink_failed count of drained peers. It is in reports, and not in metrics, which have
	// had it from those peers.
	inheritedSinkDrops atomic.Int64

	cancelJoin context.CancelFunc
	joinDone   chan struct{}

	run atomic.Pointer[pipelineRun]
	// lifecycleMu is held while a run is stopped or replaced, and guards isStopped.
	lifecycleMu sync.Locker
	isStopped   bool
}

var (
	_ worker.Service        = (*Service)(nil)
	_ worker.MemoryLimiter  = (*Service)(nil)
	_ worker.IntakeReporter = (*Service)(nil)
	_ worker.SignalHandler  = (*Service)(nil)
)

// Start builds the pipeline and begins to join the job. An error means that the job can never run.
func Start(assignment workerapi.Assignment, cfg Config) (*Service, error) {
	pipeline, err := cfg.Build(assignment)
	if err != nil {
		return nil, err
	}
	if pipeline.StageCount() != assignment.NumStages {
		return nil, fmt.Errorf("the job's code has %s, and its scheduling info %d: make them agree",
			humanize.Count(pipeline.StageCount(), "stage"), assignment.NumStages)
	}
	if cfg.Runtime == nil {
		cfg.Runtime = systemRuntime{}
	}
	if cfg.Transport == nil {
		cfg.Transport = tcpTransport{cfg.Host}
	}
	s := &Service{
		cfg: cfg, meter: newMeter(cfg.Runtime, cfg.Log),
		joinDone: make(chan struct{}), lifecycleMu: cfg.Runtime.NewMutex(),
		broker: broker.New(broker.Config{
			Cluster: assignment.Cluster, JobID: assignment.JobID, Log: cfg.Log, Audit: cfg.Host.Audit,
			Output: true, Shared: pipeline.Source.IsReplayable, Now: cfg.Runtime.Now,
		}),
	}
	for _, spec := range pipeline.Operators {
		s.isKeyed = s.isKeyed || spec.Stage == assignment.Stage && spec.Route != Spread
	}
	s.run.Store(startRun(s, pipeline, topology{assignment}))
	var joinCtx context.Context
	joinCtx, s.cancelJoin = context.WithCancel(context.Background())
	cfg.Runtime.Go(func() {
		defer close(s.joinDone)
		_ = s.join(joinCtx, assignment) // it fails only because the worker or the job is ending
	})
	return s, nil
}

func (s *Service) currentRun() *pipelineRun { return s.run.Load() }

// waitForRun returns nil once condition is true of the current run, which may be replaced meanwhile.
func (s *Service) waitForRun(ctx context.Context, condition func(*pipelineRun) bool) error {
	var retry backoff.Backoff
	for {
		r := s.currentRun()
		if r.waitUntil(ctx, func() bool { return condition(r) }) == nil {
			return nil
		}
		if !waitToRetry(ctx, s.cfg.Runtime, &retry) {
			return ctx.Err()
		}
	}
}

// join advances the worker to [api.PhaseStarted]. It enters each phase only once that loses no event.
func (s *Service) join(ctx context.Context, assignment workerapi.Assignment) error {
	host := s.cfg.Host
	if err := s.waitForRun(ctx, (*pipelineRun).isConnectedDownstream); err != nil {
		return err
	}
	if assignment.Stage == assignment.NumStages {
		if err := host.AdvancePhase(ctx, api.PhaseListed); err != nil {
			return err
		}
		s.broker.WaitForConsumers(ctx, host, host.Credentials())
	}
	if assignment.Stage == 1 {
		if err := host.AdvancePhase(ctx, api.PhaseActive); err != nil {
			return err
		}
		timeoutCtx, cancel := s.cfg.Runtime.WithTimeout(ctx, sourceStartTimeout)
		defer cancel()
		_ = s.waitForRun(timeoutCtx, func(r *pipelineRun) bool { return r.isSourceStarted.Load() })
	}
	return host.AdvancePhase(ctx, api.PhaseStarted)
}

// Assign implements [worker.Service].
func (s *Service) Assign(assignment workerapi.Assignment) {
	s.lifecycleMu.Lock()
	defer s.lifecycleMu.Unlock()
	r, latest := s.currentRun(), topology{assignment}
	switch oldNumber := r.topology().Number; {
	case assignment.Number != oldNumber:
		s.cfg.Host.Abort(fmt.Errorf("the masters evicted worker %d, so it restarts as worker %d",
			oldNumber, assignment.Number))
	case s.isStopped:
	case getGeneration(r.pipeline, latest) == r.generation:
		r.setTopology(latest)
	default:
		s.cfg.Log.Warn("a worker failed; dropping open windows to replay from the last commit")
		r.stop()
		pipeline, err := s.cfg.Build(assignment)
		if err != nil {
			s.cfg.Host.Abort(err)
			return
		}
		s.run.Store(startRun(s, pipeline, latest))
	}
}

// HandleReplacement implements [worker.Service]. Another worker owns these keys now, so this one discards its state and
// stops reading.
func (s *Service) HandleReplacement() bool {
	s.stopRun()
	s.cancelJoin()
	s.broker.Abort()
	return true
}

// stopRun stops the current run, and prevents a further one.
func (s *Service) stopRun() {
	s.lifecycleMu.Lock()
	defer s.lifecycleMu.Unlock()
	if !s.isStopped {
		s.isStopped = true
		s.currentRun().stop()
	}
}

// Drain implements [worker.Service].
func (s *Service) Drain(ctx context.Context) (err error) {
	s.cancelJoin()
	waitForClose(s.cfg.Runtime, s.joinDone)
	// A worker that has requested PhaseActive may be active before it receives that assignment.
	if r := s.currentRun(); r.ctx.Err() == nil && s.cfg.Host.Phase() >= api.PhaseActive {
		s.announceDrain(ctx, r)
		err = r.drain(ctx)
		if r != s.currentRun() {
			err = nil // the job has started a new generation, which needs no state of this worker
		}
	}
	s.stopRun()
	return errors.Join(err, s.broker.Drain(ctx))
}

// HandleSignal implements [worker.SignalHandler].
func (s *Service) HandleSignal() {
	if output := s.currentRun().output; output.hasSink() {
		output.sink.setDeadline()
	}
}

// announceDrain enters [api.PhaseLeaving], if the worker has a peer to take over.
func (s *Service) announceDrain(ctx context.Context, r *pipelineRun) {
	if r.isAlone() {
		s.waitForSuccessor(ctx, r)
	}
	ctx, cancel := s.cfg.Runtime.WithTimeout(ctx, drainAnnounceTimeout)
	defer cancel()
	r.isDrainUnannounced.Store(r.isAlone() || s.cfg.Host.AdvancePhase(ctx, api.PhaseLeaving) != nil)
}

// waitForSuccessor waits until a peer is working, or none is joining. A scheduler that migrates workers stops one as
// soon as the previous one's replacement passes its health check, which precedes that replacement's join.
func (s *Service) waitForSuccessor(ctx context.Context, r *pipelineRun) {
	ctx, cancel := s.cfg.Runtime.WithTimeout(ctx, successorJoinTimeout)
	defer cancel()
	refreshCtx, cancelRefresh := s.cfg.Runtime.WithTimeout(ctx, drainAnnounceTimeout)
	defer cancelRefresh()
	s.cfg.Host.RefreshAssignment(refreshCtx) // this worker may not have learned of the replacement yet
	isJoining := func(phase api.Phase) bool { return !holdsData(phase) }
	_ = r.waitUntil(ctx, func() bool { // after a timeout, the worker drains alone
		return !r.isAlone() || len(r.topology().listPeers(isJoining)) == 0
	})
}

// Report implements [worker.Service].
func (s *Service) Report() api.Report {
	report, tasks := s.readTotals(), s.currentRun().tasks
	if inherited := s.inheritedSinkDrops.Load(); inherited > 0 {
		report.Dropped[string(wire.SinkFailed)] += inherited
	}
	if output := s.currentRun().output; output.hasSink() {
		report.ThrottledRows = output.sink.countThrottledRows()
	}
	if pipeline := s.currentRun().pipeline; pipeline.Sink != nil {
		report.HasSink, report.HasLostMarkers = !pipeline.Source.IsReplayable, s.meter.hasLostMarkers.Load()
	}
	s.meter.demand.fillReport(&report, s.cfg.Runtime.Now())
	report.AckedWatermark, report.Consumers = max(tasks[0].ackedWatermark.Load(), 0), s.broker.ConsumerCount()
	for _, l := range tasks[len(tasks)-1].router.downstream.list() {
		report.Sending += l.inFlightCount()
	}
	return report
}

// MemoryLimit implements [worker.MemoryLimiter].
func (s *Service) MemoryLimit() int64 { return s.currentRun().pipeline.MemoryLimit }

// readTotals returns the part of a report that metrics also show.
func (s *Service) readTotals() api.Report {
	report := s.meter.buildReport(s.isKeyed)
	if droppedCount := s.broker.DroppedEventCount(); droppedCount > 0 {
		report.Dropped[string(wire.ConsumerSlow)] += droppedCount
	}
	if readGauges := s.currentRun().pipeline.Gauges; readGauges != nil {
		report.Gauges = readGauges()
	}
	return report
}

func (s *Service) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	switch r := s.currentRun(); {
	case request.URL.Path == wire.SenderPath:
		s.serveUpgrade(w, request)
	case r.output != nil:
		s.broker.ServeHTTP(w, request)
	default:
		message := fmt.Sprintf("this is a worker of stage %d; the sink is in stage %d",
			r.topology().Stage, r.pipeline.StageCount())
		http.Error(w, message, http.StatusNotFound)
	}
}
