package console

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/api"
)

// policyForm is a stage's policy as its form shows it.
type policyForm struct {
	api.ScalingPolicy
	Base  string
	Mode  string
	Rows  []strategyRow
	Blank strategyRow
}

type strategyRow struct {
	Name string
	api.Strategy
}

func buildPolicyForm(stage api.JobStage) policyForm {
	p := policyForm{ScalingPolicy: *cmp.Or(stage.ScalingPolicy, &api.ScalingPolicy{Max: max(2*stage.NumWorkers,
		4)}).Normalized(stage.Stage), Base: fingerprint(stage.ScalingPolicy), Mode: "on"}
	switch {
	case stage.ScalingPolicy == nil:
		p.Mode = "none"
	case !*p.Enabled:
		p.Mode = "off"
	case p.RecommendOnly:
		p.Mode = "recommend"
	}
	for _, name := range slices.Sorted(maps.Keys(p.Strategies)) {
		p.Rows = append(p.Rows, strategyRow{name, p.Strategies[name]})
	}
	return p
}

// setPolicy keeps whatever the form has no field for.
func setPolicy(v request, f *form) (actionResult, error) {
	stage, err := getFormStage(v, f)
	if err != nil {
		return actionResult{}, err
	}
	f.checkUnchanged(fingerprint(stage.ScalingPolicy), "the policy")
	var p *api.ScalingPolicy
	if mode := f.Get("mode"); mode != "none" {
		p = new(*cmp.Or(stage.ScalingPolicy, &api.ScalingPolicy{}))
		p.Min, p.Max, p.CoolDownSecs, p.Enabled, p.RecommendOnly = f.getInt("min"), f.getInt("max"),
			int64(f.getInt("cooldown")), new(mode != "off"), mode == "recommend"
		if p.Min < 1 || p.Max < p.Min {
			f.fail("the fewest workers must be at least 1, and the most no fewer")
		}
		p.Strategies = f.parseStrategies(p.Strategies)
	}
	if f.err != nil {
		return actionResult{}, f.err
	}
	_, err = v.api.SetScalingPolicy(v.Context(), v.pathVar("id"), stage.Stage, p)
	return actionResult{Message: fmt.Sprintf("The policy of stage %d is set.", stage.Stage)}, err
}

// parseStrategies reads rows that each name a strategy that the policy has, a reason, or else a plugin.
// A row that is given another name keeps the rolling count that it had.
func (f *form) parseStrategies(old map[string]api.Strategy) map[string]api.Strategy {
	strategies := map[string]api.Strategy{}
	for i, name := range f.Values["strategy"] {
		name = strings.TrimSpace(name)
		if name == "" {
			if f.getRowValue("below", i)+f.getRowValue("above", i)+f.getRowValue("metric", i) != "" {
				f.fail("strategy %d has settings but no name; name it, or remove its row", i+1)
			}
			continue
		}
		s, kept := old[name]
		if !kept {
			s.RollingCount = old[f.getRowValue("was", i)].RollingCount
		}
		reasons := api.Reasons()
		reason := slices.IndexFunc(reasons, func(r api.Reason) bool { return strings.EqualFold(string(r), name) })
		switch _, twice := strategies[name]; {
		case twice:
			f.fail("the strategy %.70q is given twice", name)
		case !kept && reason < 0:
			s.Reason = api.ReasonPlugin
		case !kept && !reasons[reason].Auto() && f.getRowValue("above", i) == "":
			f.fail("the strategy %.70q needs a threshold to scale up above", name)
		}
		s.ScaleDownBelowPct, s.ScaleUpAbovePct = f.parseFloat("down below", f.getRowValue("below", i)),
			f.parseFloat("up above", f.getRowValue("above", i))
		s.Metric = strings.TrimSpace(f.getRowValue("metric", i))
		if s.ScaleUpAbovePct < s.ScaleDownBelowPct {
			f.fail("the strategy %.70q would scale up below where it scales down", name)
		}
		strategies[name] = s
	}
	return strategies
}
