package api

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// ScalerRule overrides the counts and policies of a cluster's jobs, always or on a schedule.
type ScalerRule struct {
	// ID is given by the masters. Of the rules that apply at a time, the highest wins.
	ID       string            `json:"ruleId"`
	Cluster  string            `json:"jobClusterName,omitempty"` // only in a request
	Config   ScalerConfig      `json:"scalerConfig"`
	Trigger  Trigger           `json:"triggerConfig"`
	Metadata map[string]string `json:"metadata"`
}

// ScalerConfig is what a rule does, by stage.
type ScalerConfig struct {
	Type   string            `json:"type"` // only echoed
	Stages map[int]RuleStage `json:"stageConfigMap"`
}

// RuleStage is a stage's count when a rule comes into force, and its policy
// from then on. With no policy the count stays.
type RuleStage struct {
	DesireSize    *int           `json:"desireSize"`
	ScalingPolicy *ScalingPolicy `json:"scalingPolicy"`
}

// TriggerType is when a rule applies.
type TriggerType string

// A custom trigger names a Java class, and never applies.
const (
	TriggerPerpetual TriggerType = "perpetual"
	TriggerSchedule  TriggerType = "schedule"
	TriggerCustom    TriggerType = "custom"
)

// Trigger says when a rule applies.
type Trigger struct {
	Type TriggerType `json:"triggerType"`
	// A scheduled rule applies from each firing of Cron for Duration, or with none for ever.
	Cron     string `json:"scheduleCron"`
	Duration string `json:"scheduleDuration"`
	Custom   string `json:"customTrigger"`
}

func (t *Trigger) decoded() { t.Type = TriggerType(strings.ToLower(string(t.Type))) }

// Validate checks all but the syntax of the schedule.
func (r ScalerRule) Validate() error {
	const at = "triggerConfig."
	t := r.Trigger
	err := cmp.Or(checkRequired(at+"triggerType", string(t.Type)),
		checkOneOf(at+"triggerType", t.Type, TriggerPerpetual, TriggerSchedule, TriggerCustom))
	switch t.Type {
	case TriggerSchedule:
		err = checkRequired(at+"scheduleCron", t.Cron)
	case TriggerCustom:
		err = checkRequired(at+"customTrigger", t.Custom)
	}
	for _, n := range slices.Sorted(maps.Keys(r.Config.Stages)) {
		field, stage := fmt.Sprint("scalerConfig.stageConfigMap.", n), r.Config.Stages[n]
		err = cmp.Or(err, checkRange(field, n, 0, MaxStages), stage.ScalingPolicy.validate(field+".scalingPolicy."))
		if stage.DesireSize != nil {
			err = cmp.Or(err, checkRange(field+".desireSize", *stage.DesireSize, -1, MaxStageWorkers))
		}
	}
	return err
}
