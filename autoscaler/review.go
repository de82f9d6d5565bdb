package autoscaler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/api"
)

// Review returns warnings about a stage's normalized policy: that it can never fire, that it would oscillate, or that
// Auto stands in for one of its strategies. jobMetric is the job's [api.MetricParameter].
func Review(stage api.Stage, jobMetric string) (warnings []string) {
	policy := stage.ScalingPolicy
	switch {
	case policy == nil:
		return nil
	case !stage.Scalable:
		return []string{`the policy can never fire, since the stage is not scalable; set "scalable": true`}
	case policy.Min == policy.Max:
		return []string{fmt.Sprintf("the policy can never fire, since it allows only %d; set max above min", policy.Min)}
	case !*policy.Enabled:
		return []string{"the policy is not enabled, so the count changes only on request"}
	}
	canScaleDown := false
	for _, name := range slices.Sorted(maps.Keys(policy.Strategies)) {
		spec, warning := policy.Strategies[name], ""
		switch {
		case spec.Reason == api.ReasonAuto || spec.Reason == api.ReasonPlugin:
			canScaleDown = true
		case spec.Reason.Auto():
			canScaleDown, warning = true, "is served by Auto"
		default:
			canScaleDown = canScaleDown || spec.ScaleDownBelowPct > 0
			warning = reviewRule(policy, spec, jobMetric)
		}
		if warning != "" {
			warnings = append(warnings, fmt.Sprintf("strategy %s %s", name, warning))
		}
	}
	if !canScaleDown {
		warnings = append(warnings,
			"the policy can never shrink the stage, since no strategy has a scaleDownBelowPct above 0")
	}
	return warnings
}

// reviewRule returns the warning about a threshold rule, or "".
func reviewRule(policy *api.ScalingPolicy, spec api.Strategy, jobMetric string) string {
	upper, lower, metric := spec.ScaleUpAbovePct, spec.ScaleDownBelowPct, ruleMetrics[spec.Reason]
	// An oscillation is between two counts one step apart, and the lowest two differ most in load per worker.
	lowCount, highCount := policy.Min, min(policy.Min+min(policy.Increment, policy.Decrement), policy.Max)
	metricName, _, _ := strings.Cut(cmp.Or(spec.Metric, jobMetric), ",")
	gauge, _ := parseGauge(metricName)
	isPercentage := slices.Contains([]api.Reason{api.ReasonDataDrop, api.ReasonMemory, api.ReasonJVMMemory}, spec.Reason)
	switch {
	case metric.needsKafka && policy.Stage > 1:
		return "can never fire, since only a job's first stage reads Kafka, and it keeps the stage from shrinking; remove it"
	case spec.RollingCount.Count > spec.RollingCount.Of:
		return fmt.Sprintf("can never fire, since it needs %d of %d readings; lower rollingCount.count",
			spec.RollingCount.Count, spec.RollingCount.Of)
	case spec.Reason == api.ReasonUserDefined && gauge == "":
		return fmt.Sprintf(`can never fire, since it names no gauge; give it "metric", or the job the parameter %s`,
			api.MetricParameter)
	case spec.Reason == api.ReasonUserDefined && strings.HasSuffix(strings.TrimSpace(metricName), "::"+gauge):
		return fmt.Sprintf("reads the mean of a gauge named %.100q, since only ::AVERAGE and ::MAX can follow a name; "+
			"write NAME or NAME::MAX", gauge)
	case upper >= 100 && isPercentage:
		return fmt.Sprintf("can never fire to grow, since %s does not go above 100%%; lower scaleUpAbovePct", spec.Reason)
	case upper <= 0 && !metric.risesWithBackpressure && spec.Reason != api.ReasonUserDefined:
		return "would grow the stage to its maximum under any load; set scaleUpAbovePct above 0"
	case lower > 0 && lower >= upper:
		return fmt.Sprintf("would oscillate, since its scaleUpAbovePct is not above its scaleDownBelowPct, and both are "+
			"taken as %v; set scaleDownBelowPct well below scaleUpAbovePct", lower)
	case metric.isPerWorker && lower*float64(highCount) > upper*float64(lowCount):
		return fmt.Sprintf("would oscillate: a load just above %v at a count of %d is %s at %d, which is below %v; "+
			"lower scaleDownBelowPct to %[3]s, or raise min",
			upper, lowCount, formatNumber(upper*float64(lowCount)/float64(highCount)), highCount, lower)
	case metric.risesWithBackpressure && lower > 0 && !canVetoScaleDown(policy):
		return fmt.Sprintf("would oscillate: %s is near 0 whenever the stage keeps up, so it shrinks until it falls "+
			"behind; leave out scaleDownBelowPct, and add Auto or a CPU rule to shrink it", spec.Reason)
	}
	return ""
}

// canVetoScaleDown reports whether some strategy measures utilization, and so can keep a worker that is needed.
func canVetoScaleDown(policy *api.ScalingPolicy) bool {
	for _, spec := range policy.Strategies {
		isUtilizationRule := !ruleMetrics[spec.Reason].risesWithBackpressure && spec.ScaleDownBelowPct > 0
		if spec.Reason.Auto() || spec.Reason == api.ReasonPlugin || isUtilizationRule {
			return true
		}
	}
	return false
}
