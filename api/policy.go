package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// ScalingPolicy bounds and drives a stage's autoscaling. It needs only Min and Max.
type ScalingPolicy struct {
	Stage int `json:"stage"` // only echoed
	Min   int `json:"min"`
	Max   int `json:"max"`
	// Increment and Decrement are the steps of the rule strategies.
	Increment int `json:"increment"`
	Decrement int `json:"decrement"`
	// CoolDownSecs runs from the moment that a change has completed.
	CoolDownSecs int64 `json:"coolDownSecs"`
	// Strategies are by name. None means Auto.
	Strategies map[string]Strategy `json:"strategies"`
	Enabled    *bool               `json:"enabled,omitempty"` // default: Min differs from Max
	// RecommendOnly records decisions, and changes no count.
	RecommendOnly bool `json:"recommendOnly,omitempty"`
	// AllowAutoScaleManager is only echoed.
	AllowAutoScaleManager bool `json:"allowAutoScaleManager"`
}

// Strategy is one source of scaling recommendations in a [ScalingPolicy].
type Strategy struct {
	Reason Reason `json:"reason"` // default: its name in the policy
	// The thresholds of a rule are in its metric's unit, whatever their names say.
	ScaleDownBelowPct float64      `json:"scaleDownBelowPct"`
	ScaleUpAbovePct   float64      `json:"scaleUpAbovePct"`
	RollingCount      RollingCount `json:"rollingCount"`
	// Metric is the gauge of a UserDefined rule, as NAME or Mantis's
	// GROUP::NAME::AVERAGE|MAX. The default is the job's [MetricParameter].
	Metric string `json:"metric,omitempty"`
	// Config is passed to a plugin.
	Config json.RawMessage `json:"config,omitempty"`
}

// MetricParameter is the job parameter in which Mantis names the gauge of UserDefined.
const MetricParameter = "mantis.jobmaster.autoscale.metric"

// RollingCount fires a rule when Count of the last Of readings cross a threshold.
type RollingCount struct {
	Count int `json:"count"`
	Of    int `json:"of"`
}

// Reason is the kind of a [Strategy].
type Reason string

// The reasons. The three Clutch ones are served by Auto; from CPU on, they are rules.
const (
	ReasonAuto               Reason = "Auto"
	ReasonPlugin             Reason = "Plugin"
	ReasonClutch             Reason = "Clutch"
	ReasonClutchExperimental Reason = "ClutchExperimental"
	ReasonClutchRps          Reason = "ClutchRps"
	ReasonCPU                Reason = "CPU"
	ReasonMemory             Reason = "Memory"
	ReasonJVMMemory          Reason = "JVMMemory"
	ReasonNetwork            Reason = "Network"
	ReasonDataDrop           Reason = "DataDrop"
	ReasonKafkaLag           Reason = "KafkaLag"
	ReasonKafkaProcessed     Reason = "KafkaProcessed"
	ReasonRPS                Reason = "RPS"
	ReasonSourceJobDrop      Reason = "SourceJobDrop"
	ReasonUserDefined        Reason = "UserDefined"
)

var reasons = []Reason{
	ReasonAuto, ReasonPlugin, ReasonCPU, ReasonMemory, ReasonJVMMemory, ReasonNetwork, ReasonDataDrop, ReasonKafkaLag,
	ReasonKafkaProcessed, ReasonRPS, ReasonSourceJobDrop, ReasonUserDefined, ReasonClutch, ReasonClutchExperimental,
	ReasonClutchRps,
}

// Reasons returns those that name a strategy by themselves.
func Reasons() []Reason {
	return slices.DeleteFunc(slices.Clone(reasons), func(r Reason) bool { return r == ReasonPlugin })
}

// Auto reports whether the Auto strategy serves this reason.
func (r Reason) Auto() bool {
	return r == ReasonAuto || r == ReasonClutch || r == ReasonClutchExperimental || r == ReasonClutchRps
}

const (
	maxStrategies, maxRollingCount = 16, 1000
	maxCoolDownSecs                = 7 * 24 * 3600
	maxConfigBytes                 = 16 << 10
)

// strategyName is also a plugin's file name, so it cannot hold a path.
var strategyName = compileLazily(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)

// getReason returns a strategy's reason in its usual spelling, or "" if there is no such reason.
func (s Strategy) getReason(name string) Reason {
	given := cmp.Or(string(s.Reason), name)
	if i := slices.IndexFunc(reasons, func(r Reason) bool { return strings.EqualFold(string(r), given) }); i >= 0 {
		return reasons[i]
	}
	return ""
}

// Normalized returns a copy for a stage, with Mantis's defaults and corrections. It is nil if p is.
func (p *ScalingPolicy) Normalized(stage int) *ScalingPolicy {
	if p == nil {
		return nil
	}
	n := *p
	n.Stage, n.Min, n.Increment, n.Decrement = stage, max(p.Min, 1), max(p.Increment, 1), max(p.Decrement, 1)
	n.Max = max(p.Max, n.Min)
	n.Enabled, n.Strategies = cmp.Or(p.Enabled, new(n.Min != n.Max)), maps.Clone(p.Strategies)
	if len(n.Strategies) == 0 {
		n.Strategies = map[string]Strategy{string(ReasonAuto): {}}
	}
	for name, s := range n.Strategies {
		s.Reason, s.ScaleUpAbovePct = s.getReason(name), max(s.ScaleUpAbovePct, s.ScaleDownBelowPct)
		s.RollingCount.Count = max(s.RollingCount.Count, 1)
		s.RollingCount.Of = cmp.Or(s.RollingCount.Of, s.RollingCount.Count)
		n.Strategies[name] = s
	}
	return &n
}

// Describe returns a short text with the bounds of a normalized policy, which may be nil.
func (p *ScalingPolicy) Describe() string {
	if p == nil {
		return "no policy"
	}
	return fmt.Sprintf("a policy of %d to %d workers", p.Min, p.Max)
}

// Equal reports whether two policies, either of which may be nil, are the same once normalized.
func (p *ScalingPolicy) Equal(other *ScalingPolicy) bool {
	a, _ := json.Marshal(p.Normalized(0)) // decoded or validated data always encodes
	b, _ := json.Marshal(other.Normalized(0))
	return bytes.Equal(a, b)
}

// IsAutoscaled reports whether the stage's normalized policy sets its count.
func (s Stage) IsAutoscaled() bool { return s.ActivePolicy() != nil && !s.ScalingPolicy.RecommendOnly }

// ActivePolicy returns a stage's normalized policy if it is in force, or else nil.
func (s Stage) ActivePolicy() *ScalingPolicy {
	if p := s.ScalingPolicy; s.Scalable && p != nil && p.Enabled != nil && *p.Enabled {
		return p
	}
	return nil
}

// Validate checks what can be checked without the masters' plugins.
func (p *ScalingPolicy) Validate() error { return p.validate("") }

func (p *ScalingPolicy) validate(at string) error {
	if p == nil {
		return nil
	}
	if len(p.Strategies) > maxStrategies {
		return newFieldError(at+"strategies", "has %d entries; the limit is %d", len(p.Strategies), maxStrategies)
	}
	// 0 asks for the default
	count := func(field string, n int) error { return checkRange(at+field, cmp.Or(n, 1), 1, MaxStageWorkers) }
	err := cmp.Or(
		count("min", p.Min), count("max", p.Max), count("increment", p.Increment), count("decrement", p.Decrement),
		checkRange(at+"coolDownSecs", float64(p.CoolDownSecs), 0, maxCoolDownSecs),
	)
	for _, name := range slices.Sorted(maps.Keys(p.Strategies)) {
		err = cmp.Or(err, p.Strategies[name].validate(at+"strategies", name))
	}
	return err
}

func (s Strategy) validate(field, name string) error {
	if !strategyName().MatchString(name) {
		return newFieldError(field, "%.70q is not a name of 1 to 64 letters, digits, dots, hyphens and underscores", name)
	}
	at := field + "." + name + "."
	switch {
	case s.getReason(name) == "":
		return newFieldError(at+"reason", "%.60q is not one of %v", cmp.Or(string(s.Reason), name), reasons)
	case len(s.Config) > maxConfigBytes:
		return newFieldError(at+"config", "has %d bytes; the limit is %d", len(s.Config), maxConfigBytes)
	}
	return cmp.Or(checkRange(at+"rollingCount.count", s.RollingCount.Count, 0, maxRollingCount),
		checkRange(at+"rollingCount.of", s.RollingCount.Of, 0, maxRollingCount))
}
