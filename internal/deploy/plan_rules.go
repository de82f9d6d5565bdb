package deploy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/humanize"
	"github.com/mantid-io/mantid/internal/jobfile"
)

// planRules adds the steps that make the cluster's rules match the file's. The newest rule takes precedence, so the
// rules that follow an added one are added again.
func (p *Plan) planRules() {
	if p.file.Rules == nil {
		return
	}
	var kept []string
	rest := p.current.rules
	for _, rule := range p.file.Rules {
		if i := slices.IndexFunc(rest, func(r api.ScalerRule) bool { return isEqual(r, normalizeRule(rule)) }); i >= 0 {
			kept, rest = append(kept, rest[i].ID), rest[i+1:]
			continue
		}
		rest = nil
		p.addStep(Step{Action: actionAddRule, rule: rule}, "add the scaler rule %q: %s",
			rule.Metadata[jobfile.RuleName], FormatRule(rule))
	}
	for _, rule := range p.current.rules {
		if !slices.Contains(kept, rule.ID) {
			p.addStep(Step{Action: actionDeleteRule, rule: rule}, "delete scaler rule %s: %s", rule.ID, FormatRule(rule))
		}
	}
}

func normalizeRule(rule api.ScalerRule) api.ScalerRule {
	stages := map[int]api.RuleStage{}
	for n, stage := range rule.Config.Stages {
		stages[n] = api.RuleStage{DesireSize: stage.DesireSize, ScalingPolicy: stage.ScalingPolicy.Normalized(n)}
	}
	rule.Config.Stages = stages
	return rule
}

// FormatRule says when a rule applies, and what it does.
func FormatRule(rule api.ScalerRule) string {
	parts := []string{"always"}
	switch t := rule.Trigger; t.Type {
	case api.TriggerSchedule:
		parts[0] = fmt.Sprintf("from %q for %s", t.Cron, cmp.Or(t.Duration, "ever"))
	case api.TriggerCustom:
		parts[0] = "never"
	}
	for _, n := range slices.Sorted(maps.Keys(rule.Config.Stages)) {
		stage := rule.Config.Stages[n]
		if size := stage.DesireSize; size != nil && *size > 0 {
			parts = append(parts, fmt.Sprintf("stage %d goes to %s", n, humanize.Count(*size, "worker")))
		}
		if policy := stage.ScalingPolicy.Normalized(n); policy != nil {
			parts = append(parts, fmt.Sprintf("stage %d scales from %d to %d", n, policy.Min, policy.Max))
		}
	}
	return strings.Join(parts, ", ")
}
