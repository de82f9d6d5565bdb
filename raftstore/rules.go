package raftstore

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/mantid-io/mantid/api"
)

const maxRules = 100

// Rule is a scaler rule, with its policies normalized.
type Rule struct {
	api.ScalerRule
	CreatedAt int64 `json:"createdAt"`
}

// DeleteRule removes a cluster's rule, if it has it.
type DeleteRule struct {
	Cluster string `json:"cluster"`
	RuleID  string `json:"ruleId"`
}

// ApplyRule applies one of its cluster's rules to a job. With no RuleID, the job's own policies apply again.
type ApplyRule struct {
	JobID  string `json:"jobId"`
	RuleID string `json:"ruleId"`
}

func (s *State) addRule(rule api.ScalerRule, now int64) (id string, err error) {
	err = s.changeRules(rule.Cluster, func(c *Cluster) error {
		if len(c.Rules) == maxRules {
			return rejectf(ErrInvalid, "cluster %s has %d scaler rules, the limit; delete one first", c.Name, maxRules)
		}
		stages := map[int]api.RuleStage{}
		for _, n := range slices.Sorted(maps.Keys(rule.Config.Stages)) {
			stage := rule.Config.Stages[n]
			if _, exists := c.Latest().SchedulingInfo.Stages[n]; !exists && n != 0 {
				return rejectf(ErrInvalid, "scalerConfig.stageConfigMap.%d: cluster %s has no such stage", n, c.Name)
			}
			stage.ScalingPolicy = stage.ScalingPolicy.Normalized(n)
			stages[n] = stage
		}
		c.LastRuleID++
		id = strconv.Itoa(c.LastRuleID)
		rule.ID, rule.Cluster, rule.Config.Stages = id, "", stages
		c.Rules = append(c.Rules, Rule{rule, now})
		return nil
	})
	return id, err
}

func (s *State) deleteRule(cmd DeleteRule) error {
	return s.changeRules(cmd.Cluster, func(c *Cluster) error {
		c.Rules = slices.DeleteFunc(c.Rules, func(r Rule) bool { return r.ID == cmd.RuleID })
		return nil
	})
}

func (s *State) changeRules(cluster string, change func(*Cluster) error) error {
	return s.changeCluster(cluster, func(c *Cluster) error {
		for _, id := range c.LiveJobs {
			s.markChanged(JobSubject, id)
		}
		c.Rules = slices.Clone(c.Rules)
		return change(c)
	})
}

func (s *State) applyRule(cmd ApplyRule, now int64) error {
	return s.changeJob(cmd.JobID, now, func(j *Job) error {
		rules := s.Clusters[j.Cluster].Rules
		j.Rule = nil
		if i := slices.IndexFunc(rules, func(r Rule) bool { return r.ID == cmd.RuleID }); i >= 0 {
			j.Rule = &rules[i].ScalerRule
		}
		for stage := 1; stage <= len(j.Counts); stage++ {
			desiredCount, reason := j.Counts[stage], "The job's own policy applies again."
			if j.Rule != nil {
				reason = fmt.Sprintf("Scaler rule %s applies.", j.Rule.ID)
				if size := j.Rule.Config.Stages[stage].DesireSize; size != nil && *size > 0 {
					desiredCount = *size
				}
			}
			j.clampCount(stage, desiredCount, reason, now)
		}
		return nil
	})
}

// Stage returns a stage with the policy that is in force. While a rule applies, only its policies are.
func (j *Job) Stage(n int) api.Stage {
	stage := j.Request.SchedulingInfo.Stages[n]
	if j.Rule != nil {
		stage.ScalingPolicy = j.Rule.Config.Stages[n].ScalingPolicy
	}
	return stage
}

// clampCount resizes stage to desiredCount, or to the nearest count that its policy allows, unless the stage is fixed
// or pinned.
func (j *Job) clampCount(stage, desiredCount int, reason string, now int64) {
	switch p := j.Stage(stage).ScalingPolicy; j.Mode(stage) {
	case api.ModeFixed, api.ModePinned:
		return
	case api.ModeAutoscaled:
		desiredCount = min(max(desiredCount, p.Min), p.Max)
	}
	if desiredCount != j.Counts[stage] {
		j.resize(
			api.ScalingDecision{
				Stage: stage, Outcome: api.OutcomeScaled, From: j.Counts[stage], To: desiredCount, Reason: reason,
			}, now)
	}
}
