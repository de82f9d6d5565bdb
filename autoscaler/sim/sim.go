// Package sim replays traffic through the real autoscaler, on a model of a job.
package sim

import (
	"context"
	"iter"
	"math"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/autoscaler"
)

// Config is a simulated job.
type Config struct {
	Stages []Stage
	// Policies has a normalized policy for each stage; nil keeps a stage's count fixed.
	Policies       []*api.ScalingPolicy
	Plugins        autoscaler.Plugins
	StartupSeconds int
	QueueSeconds   float64
	// Watch, unless nil, is called after each second with the job's state and the decisions that followed.
	Watch func(*SimulatedJob, []api.ScalingDecision)
}

// Result summarizes a run.
type Result struct {
	Totals
	// UnderSeconds counts the seconds in which a stage had fewer ready workers than the arrivals required. OverSeconds
	// counts the other seconds in which a stage had over 20% plus one worker more than required.
	UnderSeconds int `json:"underSeconds"`
	OverSeconds  int `json:"overSeconds"`
}

// Run simulates arrivals, a rate for each second, until they end or ctx is canceled. The simulated clock starts at the
// Unix epoch.
func Run(ctx context.Context, cfg Config, arrivals iter.Seq[float64]) (r Result) {
	job := NewSimulatedJob(cfg.Stages, cfg.StartupSeconds, cfg.QueueSeconds)
	scaler := autoscaler.Scaler{JobID: "simulation", Plugins: cfg.Plugins}
	stages := make([]autoscaler.Stage, len(cfg.Stages))
	for arrived := range arrivals {
		if ctx.Err() != nil {
			break
		}
		job.Step(arrived)
		r.recordProvisioning(job)
		for i := range stages {
			s, to := &job.Stages[i], &stages[i]
			to.Policy, to.Workers, to.Changing = cfg.Policies[i], s.Workers, s.Ready != s.Workers
			to.Since, to.Startup = time.Unix(int64(s.Since), 0), time.Duration(cfg.StartupSeconds)*time.Second
			job.fillSignals(i, &to.Signals)
		}
		decisions := scaler.Decide(ctx, time.Unix(int64(job.Seconds), 0), stages)
		if cfg.Watch != nil {
			cfg.Watch(job, decisions)
		}
		for _, d := range decisions {
			if d.Outcome == api.OutcomeScaled {
				job.Resize(d.Stage-1, d.To)
			}
		}
	}
	r.Totals = job.Totals
	return r
}

func (r *Result) recordProvisioning(p *SimulatedJob) {
	var under, over bool
	for i := range p.Stages {
		s, need := &p.Stages[i], p.computeRequiredWorkers(i)
		under, over = under || float64(s.Ready) < need, over || float64(s.Workers) > math.Ceil(1.2*need)+1
	}
	if under {
		r.UnderSeconds++
	} else if over {
		r.OverSeconds++
	}
}
