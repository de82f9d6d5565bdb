package jobfile

import (
	"fmt"
	"strings"
	"time"

	"github.com/mantid-io/mantid/api"
)

// This file is the HCL vocabulary: each key, and the field of package api that it sets.

func (f *File) decodeCluster(b *block) {
	def := &f.Definition
	d, info := &def.JobDefinition, &def.JobDefinition.SchedulingInfo
	d.Name, info.Stages, f.Rules = b.label, map[int]api.Stage{}, []api.ScalerRule{}
	b.require("artifact")
	b.decodeString("artifact", "jobJarFileLocation", &d.Artifact)
	b.decodeString("version", "version", &d.Version)
	b.decodeString("user", "user", &d.User)
	b.decodeString("node_pool", "schedulingInfo.nodePool", &info.NodePool)
	b.decodeValue("datacenters", "schedulingInfo.datacenters", &info.Datacenters)
	d.Parameters, d.Labels = b.appendSecrets(b.decodePairs("parameters", "parameters")), b.decodePairs("labels", "labels")
	b.decodeBlock("sla", b.path+".slaMax", func(s *block) {
		s.path = b.path
		s.decodeValue("min", "slaMin", &d.SLAMin)
		d.SLAMax = d.SLAMin
		s.decodeValue("max", "slaMax", &d.SLAMax)
	})
	b.decodeBlock("cron", b.path+".cronSpec", func(c *block) {
		c.path = b.path
		if d.SLAMin > 0 || d.SLAMax > 1 {
			c.addError(c.location, "a cron runs one job at a time and keeps none live; remove it or the sla block")
		}
		c.require("schedule")
		c.decodeString("schedule", "cronSpec", &d.CronSpec)
		c.decodeString("policy", "cronPolicy", (*string)(&d.CronPolicy))
		d.CronPolicy = api.CronPolicy(strings.ToUpper(string(d.CronPolicy)))
	})
	b.decodeBlock("migrate", b.path+".migrationConfig", func(m *block) { d.MigrationConfig = decodeMigration(m) })
	b.decodeBlock("owner", "owner", func(o *block) {
		o.decodeString("name", "name", &def.Owner.Name)
		o.decodeString("team", "teamName", &def.Owner.TeamName)
		o.decodeString("description", "description", &def.Owner.Description)
		o.decodeString("email", "contactEmail", &def.Owner.ContactEmail)
		o.decodeString("repo", "repo", &def.Owner.Repo)
	})
	b.decodeBlock("principal", "jobPrincipal", func(p *block) {
		def.Principal = new(api.Principal)
		p.decodeString("email", "email", &def.Principal.Email)
		p.decodeString("type", "type", &def.Principal.Type)
		def.Principal.Type = strings.ToUpper(def.Principal.Type)
	})
	b.decodeStages("schedulingInfo.stages", func(s *block, n int) { info.Stages[n] = decodeStage(s) })
	b.decodeBlocks("rule", "name", func(i int, _ string) string { return getRulePath(i) }, func(r *block) {
		f.Rules = append(f.Rules, decodeRule(r, d.Name))
	})
}

func decodeMigration(b *block) *api.MigrationConfig {
	percent, interval, _ := api.DefaultMigration.ParseRate()
	var one bool
	b.decodeValue("one_worker", "strategy", &one)
	b.decodeValue("percent", "configString", &percent)
	b.decodeDuration("interval", "configString", time.Millisecond, &interval)
	if !one {
		return &api.MigrationConfig{
			Strategy: "PERCENTAGE", ConfigString: fmt.Sprintf(`{"percentToMove":%d,"intervalMs":%d}`, percent, interval),
		}
	} else if len(b.body.Attributes) > 1 {
		b.addError(b.location, "one_worker takes no percent or interval; remove one or the other")
	}
	return &api.MigrationConfig{Strategy: "ONE_WORKER"}
}

func decodeStage(b *block) api.Stage {
	s := api.Stage{NumberOfInstances: 1, Scalable: true, Machine: DefaultMachine}
	b.decodeValue("count", "numberOfInstances", &s.NumberOfInstances)
	b.decodeValue("scalable", "scalable", &s.Scalable)
	b.decodeValue("hard_constraints", "hardConstraints", &s.HardConstraints)
	b.decodeValue("soft_constraints", "softConstraints", &s.SoftConstraints)
	s.ContainerAttributes = pairsToMap(b.decodePairs("container_attributes", "containerAttributes"))
	b.decodeBlock("resources", b.path+".machineDefinition", func(r *block) {
		r.decodeValue("cores", "cpuCores", &s.Machine.CPUCores)
		r.decodeValue("memory", "memoryMB", &s.Machine.MemoryMB)
		r.decodeValue("disk", "diskMB", &s.Machine.DiskMB)
		r.decodeValue("network", "networkMbps", &s.Machine.NetworkMbps)
	})
	b.decodeBlocks("constraint", "", func(i int, _ string) string { return fmt.Sprintf("%s.constraints[%d]", b.path, i) },
		func(c *block) {
			var constraint api.Constraint
			c.decodeNodeAttribute("attribute", "attribute", &constraint.Attribute)
			c.decodeString("operator", "operator", &constraint.Operator)
			c.decodeString("value", "value", &constraint.Value)
			s.Constraints = append(s.Constraints, constraint)
		})
	s.ScalingPolicy = decodeScaling(b)
	return s
}

// decodeScaling returns the policy of a stage, or nil.
func decodeScaling(stage *block) (p *api.ScalingPolicy) {
	stage.decodeBlock("scaling", stage.path+".scalingPolicy", func(b *block) {
		p = &api.ScalingPolicy{Min: 1}
		b.require("max")
		b.decodeValue("min", "min", &p.Min)
		if at := b.decodeValue("max", "max", &p.Max); at != nil && p.Max < p.Min && !b.diags.HasErrors() {
			b.addError(at.Range(), "max is %d, below the min of %d; raise it", p.Max, p.Min)
		}
		b.decodeValue("increment", "increment", &p.Increment)
		b.decodeValue("decrement", "decrement", &p.Decrement)
		b.decodeDuration("cooldown", "coolDownSecs", time.Second, &p.CoolDownSecs)
		b.decodeValue("enabled", "enabled", &p.Enabled)
		b.decodeValue("recommend_only", "recommendOnly", &p.RecommendOnly)
		b.decodeBlocks("strategy", "name", func(_ int, name string) string { return b.path + ".strategies." + name },
			func(s *block) {
				if p.Strategies == nil {
					p.Strategies = map[string]api.Strategy{}
				}
				p.Strategies[s.label] = decodeStrategy(s)
			})
	})
	return p
}

func decodeStrategy(b *block) (s api.Strategy) {
	b.decodeString("reason", "reason", (*string)(&s.Reason))
	b.decodeValue("scale_down_below", "scaleDownBelowPct", &s.ScaleDownBelowPct)
	b.decodeValue("scale_up_above", "scaleUpAbovePct", &s.ScaleUpAbovePct)
	b.decodeString("metric", "metric", &s.Metric)
	b.decodeBlock("rolling", b.path+".rollingCount", func(r *block) {
		r.decodeValue("count", "count", &s.RollingCount.Count)
		r.decodeValue("of", "of", &s.RollingCount.Of)
	})
	s.Config = b.decodeObject("config", "config")
	return s
}

func getRulePath(i int) string { return fmt.Sprintf("rules[%d]", i) }

// RuleName is the key of a rule's metadata that holds its block's label.
const RuleName = "name"

func decodeRule(b *block, cluster string) api.ScalerRule {
	r := api.ScalerRule{Cluster: cluster, Config: api.ScalerConfig{Type: "standard", Stages: map[int]api.RuleStage{}}}
	r.Metadata = pairsToMap(append(b.decodePairs("meta", "metadata"), api.Pair{Name: RuleName, Value: b.label}))
	b.decodeString("schedule", "triggerConfig.scheduleCron", &r.Trigger.Cron)
	b.decodeString("duration", "triggerConfig.scheduleDuration", &r.Trigger.Duration)
	r.Trigger.Type = api.TriggerPerpetual
	if r.Trigger.Cron+r.Trigger.Duration != "" {
		r.Trigger.Type = api.TriggerSchedule
		b.require("schedule")
	}
	b.decodeStages("scalerConfig.stageConfigMap", func(s *block, n int) {
		var stage api.RuleStage
		s.decodeValue("count", "desireSize", &stage.DesireSize)
		stage.ScalingPolicy = decodeScaling(s)
		r.Config.Stages[n] = stage
	})
	return r
}

func pairsToMap(pairs []api.Pair) map[string]string {
	if len(pairs) == 0 {
		return nil
	}
	values := map[string]string{}
	for _, p := range pairs {
		values[p.Name] = p.Value
	}
	return values
}
