package sim

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/autoscaler"
	"github.com/mantid-io/mantid/plugins"
	"github.com/mantid-io/mantid/plugins/host"
)

// minFactor is the minimum scale, capacity or selectivity.
const minFactor = 1e-9

// Replay is the configuration of `mantid autoscale simulate`. Its errors name that command's flags.
type Replay struct {
	Trace       Trace
	Scale       float64
	Interpolate bool
	// Capacities has a value for each stage; empty means one stage of 100 events a second. Selectivities and Workers are
	// empty, or of the same length.
	Capacities, Selectivities []float64
	Workers                   []int
	// Policy applies to every stage.
	Policy         *api.ScalingPolicy
	Plugins        *host.Host
	Startup, Queue time.Duration
	// Explain adds the decisions to the outcome.
	Explain bool
}

// Outcome is the result of a [Replay].
type Outcome struct {
	Result
	Decisions []api.ScalingDecision `json:"decisions,omitempty"`
	// Notes are warnings about the policy.
	Notes []string `json:"notes,omitempty"`
	Chart *Chart   `json:"-"`
}

// Run checks the settings, and simulates.
func (r Replay) Run(ctx context.Context) (o Outcome, err error) {
	r.Policy = r.Policy.Normalized(1)
	cfg, err := r.buildConfig()
	if err != nil {
		return o, err
	}
	for name, s := range r.Policy.Strategies {
		switch s.Reason {
		case api.ReasonMemory, api.ReasonJVMMemory, api.ReasonNetwork, api.ReasonUserDefined:
			return o, fmt.Errorf("strategy %s: a trace says nothing of what %s measures; leave it out", name, s.Reason)
		case api.ReasonPlugin:
			if r.Plugins == nil {
				return o, fmt.Errorf("strategy %s is a plugin; give its directory with --plugin-dir", name)
			} else if err := r.Plugins.Check(ctx, name, s.Config); err != nil {
				return o, fmt.Errorf("strategy %s: %w", name, err)
			}
		}
	}
	o.Notes, o.Chart = r.listWarnings(len(cfg.Stages)), newChart(len(cfg.Stages), r.Trace.Seconds())
	cfg.Watch = func(p *SimulatedJob, decisions []api.ScalingDecision) {
		o.Chart.add(p)
		if r.Explain {
			o.Decisions = append(o.Decisions, decisions...)
		}
	}
	// A plugin's restart takes real time, in which hours would be simulated without the plugin.
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	cfg.Plugins = func(name string, config []byte) plugins.Strategy {
		return failFastStrategy{r.Plugins.Strategy(name, config), name, fail}
	}
	o.Result = Run(ctx, cfg, r.Trace.Rates(r.Scale, r.Interpolate))
	return o, context.Cause(ctx)
}

// listWarnings reviews the policy. All stages after the first get the same warnings.
func (r Replay) listWarnings(stages int) []string {
	review := func(stage int) []string {
		return autoscaler.Review(api.Stage{Scalable: true, ScalingPolicy: r.Policy.Normalized(stage)}, "")
	}
	notes := review(1)
	for _, note := range review(min(stages, 2)) {
		if !slices.Contains(notes, note) {
			notes = append(notes, "after stage 1, "+note)
		}
	}
	if r.Policy.RecommendOnly {
		notes = append(notes,
			"the policy has recommendOnly, so no count changes; leave that out to see what the policy would do")
	}
	return notes
}

// failFastStrategy ends the simulation when its strategy fails.
type failFastStrategy struct {
	plugins.Strategy
	name string
	fail context.CancelCauseFunc
}

func (s failFastStrategy) Decide(ctx context.Context, o *api.Observation) (plugins.Wish, error) {
	wish, err := s.Strategy.Decide(ctx, o)
	if err != nil {
		s.fail(fmt.Errorf("strategy %s failed at second %d: %w", s.name, o.Time/1000, err))
	}
	return wish, err
}

func (r Replay) buildConfig() (Config, error) {
	if len(r.Capacities) == 0 {
		r.Capacities = []float64{100}
	}
	cfg := Config{StartupSeconds: int(math.Round(r.Startup.Seconds())), QueueSeconds: r.Queue.Seconds()}
	n := len(r.Capacities)
	positive := func(v float64) bool { return v >= minFactor && v <= maxRate }
	switch {
	case n > api.MaxStages:
		return cfg, fmt.Errorf("--capacity: a job has at most %d stages", api.MaxStages)
	case len(r.Selectivities) != 0 && len(r.Selectivities) != n || len(r.Workers) != 0 && len(r.Workers) != n:
		return cfg, fmt.Errorf("--selectivity and --workers need a value for each of the %d stages that --capacity gives", n)
	case !positive(r.Scale):
		return cfg, fmt.Errorf("--scale is %v; give a number from %g to %g", r.Scale, minFactor, maxRate)
	case r.Startup < 0 || r.Queue < 0:
		return cfg, errors.New("--startup and --queue cannot be negative")
	}
	rate := r.Scale * r.Trace[0].Rate
	for i, capacity := range r.Capacities {
		s := Stage{
			Capacity: capacity, Selectivity: 1,
			Workers: int(min(max(math.Ceil(rate/capacity), float64(r.Policy.Min)), float64(r.Policy.Max))),
		}
		if len(r.Selectivities) > 0 {
			s.Selectivity = r.Selectivities[i]
		}
		if len(r.Workers) > 0 {
			s.Workers = r.Workers[i]
		}
		switch {
		case !positive(s.Capacity):
			return cfg, fmt.Errorf("stage %d: --capacity is %v; give a number from %g to %g",
				i+1, s.Capacity, minFactor, maxRate)
		case !positive(s.Selectivity):
			return cfg, fmt.Errorf("stage %d: --selectivity is %v; give a number from %g to %g",
				i+1, s.Selectivity, minFactor, maxRate)
		case s.Workers < 1 || s.Workers > api.MaxStageWorkers:
			return cfg, fmt.Errorf("stage %d: --workers must be from 1 to %d", i+1, api.MaxStageWorkers)
		}
		rate *= s.Selectivity
		cfg.Stages = append(cfg.Stages, s)
		cfg.Policies = append(cfg.Policies, api.Stage{Scalable: true, ScalingPolicy: r.Policy}.ActivePolicy())
	}
	return cfg, nil
}
