package admission

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/schedule"
)

// CheckPolicy asks each plugin that a scaling policy names to validate its configuration. policy may be nil.
func (c *Controller) CheckPolicy(ctx context.Context, policy *api.ScalingPolicy) error {
	return c.checkPlugins(ctx, "", policy)
}

// CheckScalerRule validates a rule's trigger, and the plugins of its policies.
func (c *Controller) CheckScalerRule(ctx context.Context, rule api.ScalerRule) error {
	if err := schedule.CheckTrigger(rule.Trigger, time.Now()); err != nil {
		return newBadRequest("%v", err)
	}
	for _, stage := range slices.Sorted(maps.Keys(rule.Config.Stages)) {
		fieldPrefix := fmt.Sprintf("scalerConfig.stageConfigMap.%d.scalingPolicy.", stage)
		if err := c.checkPlugins(ctx, fieldPrefix, rule.Config.Stages[stage].ScalingPolicy); err != nil {
			return err
		}
	}
	return nil
}

func (c *Controller) checkStagePolicies(ctx context.Context, field string, info api.SchedulingInfo) error {
	for _, stage := range slices.Sorted(maps.Keys(info.Stages)) {
		fieldPrefix := fmt.Sprintf("%s.stages.%d.scalingPolicy.", field, stage)
		if err := c.checkPlugins(ctx, fieldPrefix, info.Stages[stage].ScalingPolicy); err != nil {
			return err
		}
	}
	return nil
}

// checkPlugins is [Controller.CheckPolicy] for a policy at fieldPrefix in its request.
func (c *Controller) checkPlugins(ctx context.Context, fieldPrefix string, policy *api.ScalingPolicy) error {
	policy = policy.Normalized(0)
	if policy == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(policy.Strategies)) {
		strategy := policy.Strategies[name]
		if strategy.Reason != api.ReasonPlugin {
			continue
		}
		if err := c.cfg.Plugins.Check(ctx, name, strategy.Config); err != nil {
			return api.Errorf(api.StatusOf(err), "%sstrategies.%s: %v", fieldPrefix, name, err)
		}
	}
	return nil
}
