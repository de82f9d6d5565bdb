// Package scaling runs the autoscaler on the leader: it passes each job's reports to it, and keeps its signals and
// decisions.
package scaling

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/autoscaler"
	"github.com/mantid-io/mantid/raftstore"
)

// maxRefusals bounds a job's refusals and recommendations, which only the leader's memory holds.
const maxRefusals = 100

// Config holds the dependencies of a [Loop].
type Config struct {
	// Report returns a worker's latest report, or nil, and the time at which it was received.
	Report  func(jobID string, number int) (*api.Report, time.Time)
	Apply   func(context.Context, raftstore.Rescale) error
	Plugins autoscaler.Plugins
	// Decided is called with each refusal, each recommendation, and each change that has been applied.
	Decided func(api.ScalingDecision)
	Log     *slog.Logger
}

// Loop evaluates jobs for one term of leadership.
type Loop struct {
	cfg Config
	wg  sync.WaitGroup

	mu   sync.Mutex
	jobs map[string]*jobState
}

type jobState struct {
	// busy is set while an evaluation runs, which alone uses the next three fields.
	busy    atomic.Bool
	scaler  autoscaler.Scaler
	meters  []autoscaler.Meter
	workers []autoscaler.Worker

	mu      sync.Mutex
	view    View
	history autoscaler.History
}

// View is the result of a job's last evaluation. It is immutable.
type View struct {
	// Stages are in order from the first. There are none until the job has been evaluated.
	Stages []autoscaler.Stage
	Faults []string
	// Refusals include recommendations, oldest first.
	Refusals []api.ScalingDecision
}

// New returns a loop that knows no job yet.
func New(cfg Config) *Loop { return &Loop{cfg: cfg} }

// Evaluate starts an evaluation of each launched job, and discards the state of all others. Each evaluation has its own
// goroutine, so that a slow plugin or write delays no other job. A job whose previous evaluation is still running is
// skipped. hold is [autoscaler.Scaler.Hold].
func (l *Loop) Evaluate(ctx context.Context, now time.Time, launched []*raftstore.Job, hold string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	jobs := make(map[string]*jobState, len(launched))
	for _, state := range launched {
		j := l.jobs[state.ID]
		if j == nil {
			j = &jobState{meters: make([]autoscaler.Meter, len(state.Counts))}
			j.scaler = autoscaler.Scaler{
				JobID: state.ID, Metric: api.Value(state.Request.Parameters, api.MetricParameter), Plugins: l.cfg.Plugins,
			}
		}
		jobs[state.ID] = j
		if j.busy.CompareAndSwap(false, true) {
			l.wg.Go(func() {
				defer j.busy.Store(false)
				j.scaler.Hold = hold
				l.evaluate(ctx, now, j, state)
			})
		}
	}
	l.jobs = jobs
}

// Wait returns once no evaluation runs.
func (l *Loop) Wait() { l.wg.Wait() }

func (l *Loop) evaluate(ctx context.Context, now time.Time, j *jobState, state *raftstore.Job) {
	stages := l.measureStages(now, j, state)
	var changes, refusals []api.ScalingDecision
	for _, d := range j.scaler.Decide(ctx, now, stages) {
		if d.Outcome == api.OutcomeScaled {
			changes = append(changes, d)
		} else {
			refusals = append(refusals, d)
			l.cfg.Decided(d)
		}
	}
	j.mu.Lock()
	j.view.Stages, j.view.Faults = stages, j.scaler.Faults()
	if len(refusals) > 0 {
		all := slices.Concat(j.view.Refusals, refusals)
		j.view.Refusals = all[max(len(all)-maxRefusals, 0):]
	}
	if source := stages[0].Signals; source.Reporting > 0 && source.Reporting == source.Working {
		j.history.Add(now, source.Arrived)
	}
	j.mu.Unlock()
	if len(changes) == 0 {
		return
	}
	// If the write fails, the next evaluation decides again from what is true then.
	if err := l.cfg.Apply(ctx, raftstore.Rescale{JobID: state.ID, Changes: changes}); err != nil {
		l.cfg.Log.Debug("a scaling decision was not applied", "job", state.ID, "error", err)
		return
	}
	for _, d := range changes {
		l.cfg.Decided(d)
		l.cfg.Log.Info("autoscaling", "job", state.ID, "stage", d.Stage, "from", d.From, "to", d.To, "reason", d.Reason)
	}
}

func (l *Loop) measureStages(now time.Time, j *jobState, state *raftstore.Job) []autoscaler.Stage {
	stages, rest := make([]autoscaler.Stage, len(j.meters)), state.Workers
	for i := range stages {
		number := i + 1
		j.workers = j.workers[:0]
		for ; len(rest) > 0 && rest[0].Stage == number; rest = rest[1:] {
			w := autoscaler.Worker{Number: rest[0].Number, Working: rest[0].Phase.Working()}
			w.Report, w.At = l.cfg.Report(state.ID, w.Number)
			j.workers = append(j.workers, w)
		}
		spec, scaling := state.Stage(number), state.Scaling[number]
		stages[i] = autoscaler.Stage{
			Policy: spec.ActivePolicy(), Pinned: scaling.Pinned, Workers: state.Counts[number], Changing: scaling.Changing,
			Since: time.UnixMilli(scaling.Since), Startup: time.Duration(scaling.StartupMillis) * time.Millisecond,
			Signals: j.meters[i].Read(now, spec.Machine, j.workers),
		}
	}
	return stages
}

// withJob calls do with a job locked, unless the loop is nil or lacks the job.
func (l *Loop) withJob(jobID string, do func(*jobState)) {
	if l == nil {
		return
	}
	l.mu.Lock()
	j := l.jobs[jobID]
	l.mu.Unlock()
	if j != nil {
		j.mu.Lock()
		defer j.mu.Unlock()
		do(j)
	}
}

// View returns what is known of a job. A nil loop knows nothing.
func (l *Loop) View(jobID string) (v View) {
	l.withJob(jobID, func(j *jobState) { v = j.view })
	return v
}

// History returns a job's arrival rates, oldest first.
func (l *Loop) History(jobID string) (points []api.LoadPoint) {
	l.withJob(jobID, func(j *jobState) { points = j.history.Points() })
	return points
}
