package autoscaler

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/plugins"
)

// namedStrategy is one entry of a policy's strategies.
type namedStrategy struct {
	plugins.Strategy
	name string
	kind api.Reason
}

// newStrategies returns the policy's strategies, sorted by name.
func (s *Scaler) newStrategies(policy *api.ScalingPolicy) (strategies []namedStrategy) {
	if policy == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(policy.Strategies)) {
		spec := policy.Strategies[name]
		strategy := namedStrategy{name: name, kind: spec.Reason}
		switch {
		case spec.Reason.Auto():
			strategy.Strategy = new(autoStrategy)
		case spec.Reason == api.ReasonPlugin:
			strategy.Strategy = s.Plugins(name, spec.Config)
		default:
			strategy.Strategy = newThresholdRule(policy, spec, s.Metric)
		}
		strategies = append(strategies, strategy)
	}
	return strategies
}

// recommendation is the worker count that one strategy asks for. strategy is nil in the zero value, which means none.
type recommendation struct {
	plugins.Wish
	strategy *namedStrategy
	// uncappedWorkers, unless 0, is what Auto asked for before the [scaleUpProbe] capped it.
	uncappedWorkers int
}

// recommendations holds those of a stage's recommendations that can affect the decision.
type recommendations struct{ largest, largestUrgent, smallest recommendation }

// collectRecommendations calls each of the stage's strategies, unless no worker reports. It sets st.strategyError.
func (st *stageState) collectRecommendations(ctx context.Context, now time.Time) (all recommendations) {
	if st.observation.Signals.Reporting == 0 {
		return all
	}
	st.strategyError = ""
	for i := range st.strategies {
		strategy := &st.strategies[i]
		wish, err := strategy.Decide(ctx, &st.observation)
		if err != nil {
			st.strategyError = fmt.Sprintf("strategy %s failed: %.500v", strategy.name, err)
			continue
		}
		if wish.Abstain {
			continue
		}
		r := recommendation{Wish: wish, strategy: strategy}
		allowedWorkers := max(st.probe.capWorkers(now, r.Workers), st.Policy.Min)
		if strategy.kind.Auto() && allowedWorkers < r.Workers {
			r.uncappedWorkers, r.Workers = r.Workers, allowedWorkers
		}
		if all.largest.strategy == nil || r.Workers > all.largest.Workers {
			all.largest = r
		}
		if r.Urgent && r.Workers > max(all.largestUrgent.Workers, st.Workers) {
			all.largestUrgent = r
		}
		if all.smallest.strategy == nil || r.Workers < all.smallest.Workers {
			all.smallest = r
		}
	}
	return all
}
