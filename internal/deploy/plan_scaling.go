package deploy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/humanize"
	"github.com/mantid-io/mantid/internal/inherit"
)

// resolveStage returns what the plan makes of a job's stage, and whether it stays pinned.
func (p *Plan) resolveStage(current api.JobStage) (stage api.Stage, pinned bool) {
	stage = p.desired.Job.Stages[current.Stage]
	if p.baseline != nil {
		return inherit.MergeStage(stage, inherit.GetStageScaling(current), p.baseline[current.Stage])
	}
	if current.Mode != api.ModeFixed && p.keepsCount(current) {
		stage.NumberOfInstances, pinned = current.NumWorkers, current.Mode == api.ModePinned
	}
	return stage, pinned
}

// keepsCount reports whether a pin, a policy or a rule controls a stage's count, and not the file.
func (p *Plan) keepsCount(current api.JobStage) bool {
	stage, rules := p.desired.Job.Stages[current.Stage], p.file.Rules
	if rules == nil {
		rules = p.current.rules
	}
	ruled := slices.ContainsFunc(rules, func(r api.ScalerRule) bool {
		return r.Config.Stages[current.Stage] != api.RuleStage{}
	})
	edited := stage.NumberOfInstances != p.current.cluster.Latest().SchedulingInfo.Stages[current.Stage].NumberOfInstances
	return stage.Scalable && (current.Mode == api.ModePinned || stage.IsAutoscaled() || ruled && !edited)
}

// planStart carries scaling over from predecessor, which may be nil.
func (p *Plan) planStart(predecessor *api.Job) {
	step := Step{Action: actionStart, Counts: map[int]int{}, stages: map[int]api.Stage{}}
	var texts []string
	for n := 1; n <= len(p.desired.Job.Stages); n++ {
		defined := p.desired.Job.Stages[n]
		stage, pinned, currentCount := defined, false, 0
		if predecessor != nil && n <= len(predecessor.Stages) {
			stage, pinned = p.resolveStage(predecessor.Stages[n-1])
			currentCount = predecessor.Stages[n-1].NumWorkers
		}
		var notes []string
		switch count, policy := stage.NumberOfInstances, stage.ScalingPolicy; {
		case pinned:
			step.Pinned, notes = append(step.Pinned, n), []string{"pinned"}
		case stage.IsAutoscaled() && (count < policy.Min || count > policy.Max):
			stage.NumberOfInstances, notes = min(max(count, policy.Min), policy.Max), []string{"the policy's limit"}
		case count == currentCount:
			notes = []string{"as now"}
		case currentCount > 0:
			notes = []string{fmt.Sprintf("now %d", currentCount)}
		}
		if !stage.ScalingPolicy.Equal(defined.ScalingPolicy) {
			notes = append(notes, "still with "+stage.ScalingPolicy.Describe())
		}
		text := fmt.Sprintf("%d in stage %d", stage.NumberOfInstances, n)
		if len(notes) > 0 {
			text += " (" + strings.Join(notes, ", ") + ")"
		}
		step.Counts[n], step.stages[n], texts = stage.NumberOfInstances, stage, append(texts, text)
	}
	p.addStep(step, "start a job, with workers: %s", strings.Join(texts, ", "))
}

func (p *Plan) planPolicyChanges(job api.Job) (steps []Step) {
	for _, current := range job.Stages {
		stage, _ := p.resolveStage(current)
		changes := diff(current.ScalingPolicy, stage.ScalingPolicy)
		if !current.Scalable || len(changes) == 0 {
			continue
		}
		step := Step{Action: actionSetPolicy, Job: current.JobID, Stage: current.Stage, policy: stage.ScalingPolicy}
		switch {
		case stage.ScalingPolicy == nil:
			step = step.withText("remove the policy of stage %d of %s", current.Stage, current.JobID)
		case current.ScalingPolicy == nil:
			step = step.withText("give stage %d of %s %s", current.Stage, current.JobID, stage.ScalingPolicy.Describe())
		default:
			step = step.withText("change the policy of stage %d of %s: %s", current.Stage, current.JobID, formatChanges(changes))
		}
		steps = append(steps, step)
	}
	return steps
}

func (p *Plan) planCountChanges(job api.Job) (steps []Step) {
	for _, current := range job.Stages {
		stage, _ := p.resolveStage(current)
		if count := stage.NumberOfInstances; count != current.NumWorkers {
			step := Step{Action: actionScale, Job: current.JobID, Stage: current.Stage, previousCount: current.NumWorkers}
			step.Counts = map[int]int{current.Stage: count}
			steps = append(steps, step.withText("scale stage %d of %s from %d to %s",
				current.Stage, current.JobID, current.NumWorkers, humanize.Count(count, "worker")))
		}
	}
	return steps
}

// listOverriddenScaling adds to Changes the policies, pins and counts that the plan overrides and the cluster's
// definition does not have, since the changes to the definition do not show those.
func (p *Plan) listOverriddenScaling(job api.Job) {
	for _, current := range job.Stages {
		defined := p.current.cluster.Latest().SchedulingInfo.Stages[current.Stage]
		stage, pinned := p.resolveStage(current)
		var changes []Change
		if policy := current.ScalingPolicy; !policy.Equal(stage.ScalingPolicy) && !policy.Equal(defined.ScalingPolicy) {
			changes = diffPolicies(policy, stage.ScalingPolicy)
		}
		if count := current.NumWorkers; count != stage.NumberOfInstances && count != defined.NumberOfInstances {
			changes = append(changes, Change{"numberOfInstances", fmt.Sprint(count), fmt.Sprint(stage.NumberOfInstances)})
		}
		if current.Mode == api.ModePinned && !pinned {
			changes = append(changes, Change{"pinned", "true", ""})
		}
		for _, change := range changes {
			change.Field = fmt.Sprintf("jobs.%s.stages.%d.%s", job.Metadata.JobID, current.Stage, change.Field)
			p.Changes = append(p.Changes, change)
			p.overrides = append(p.overrides, change)
		}
	}
}

// diffPolicies has one change for a policy that is added or removed, and otherwise one for each field.
func diffPolicies(from, to *api.ScalingPolicy) []Change {
	if from == nil || to == nil {
		return []Change{{"scalingPolicy", formatBounds(from), formatBounds(to)}}
	}
	changes := diff(from, to)
	for i := range changes {
		changes[i].Field = "scalingPolicy." + changes[i].Field
	}
	return changes
}

func formatBounds(policy *api.ScalingPolicy) string {
	if policy == nil {
		return ""
	}
	return fmt.Sprintf(`{"min":%d,"max":%d}`, policy.Min, policy.Max)
}

// planScalingReset makes the file override the scaling of an ended job too, which a cron or an SLA would pass on.
func (p *Plan) planScalingReset() {
	last := p.current.last
	if last == nil || !p.hasAction(actionUpdate) || p.hasAction(actionStart) ||
		len(p.planPolicyChanges(*last))+len(p.planCountChanges(*last)) == 0 {
		return
	}
	p.definition.JobDefinition.ResetScaling = true
	p.listOverriddenScaling(*last)
}
