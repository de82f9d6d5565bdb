package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mantid-io/mantid/internal/wire"
)

const (
	// MaxStageWorkers is the most workers a stage can have.
	MaxStageWorkers = 1500
	// MaxStages is the most stages a job can have.
	MaxStages = 32
	// maxStreamMapBytes is within what Consul takes as one value.
	maxStreamMapBytes = 500 << 10
)

// Mantis's limits, but for minMemoryMB, which is Nomad's, maxDiskMB and maxSeconds.
const (
	minCores, maxCores       = 0.01, 8
	minMemoryMB, maxMemoryMB = 10, 28000
	maxNetworkMbps           = 1024
	maxDiskMB                = 1 << 30
	maxSeconds               = 10 * 365 * 24 * 3600
	maxSLAMin, maxSLAMax     = 5, 100
)

// Validate returns a 400 that names the first field that is wrong. The masters
// also check the cron's syntax, a built-in job's parameters, and plugins' configs.
func (c ClusterDefinition) Validate() error {
	const at = "jobDefinition."
	d := c.JobDefinition
	if d.Artifact != "" && d.URL != "" && d.Artifact != d.URL {
		return newFieldError(at+"url", "differs from jobJarFileLocation; give only one of them")
	}
	return cmp.Or(
		ValidateClusterName(at+"name", d.Name),
		ValidateArtifact(at+"jobJarFileLocation", d.Location()),
		d.SchedulingInfo.validate(at+"schedulingInfo"),
		validatePairs(at+"parameters", d.Parameters),
		validatePairs(at+"labels", d.Labels),
		validateSLA(at+"slaMin", d.SLAMin, at+"slaMax", d.SLAMax, d.CronSpec),
		d.CronPolicy.validate(at+"cronPolicy"),
		d.MigrationConfig.validate(at+"migrationConfig"),
		checkOneOf("jobPrincipal.type", cmp.Or(c.Principal, &Principal{}).Type, "USER", "GROUP"),
	)
}

// Validate checks what can be checked without knowing the cluster.
func (r SubmitRequest) Validate() error {
	var artifact, stages error
	if r.Artifact != "" {
		artifact = ValidateArtifact("jobJarFileLocation", r.Artifact)
		stages = newFieldError("schedulingInfo", "is required when jobJarFileLocation is given")
	}
	if r.SchedulingInfo != nil {
		stages = r.SchedulingInfo.validate("schedulingInfo")
	}
	return cmp.Or(
		ValidateClusterName("name", r.Name),
		artifact,
		stages,
		validatePairs("parameters", r.Parameters),
		validatePairs("labels", r.Labels),
		r.SLA.validate("jobSla"),
		checkRange("subscriptionTimeoutSecs", float64(r.SubscriptionTimeoutSecs), 0, maxSeconds),
	)
}

// Validate checks the artifact's name.
func (r UpdateArtifactRequest) Validate() error { return ValidateArtifact("url", r.Artifact()) }

// Validate checks that a worker is named.
func (r ResubmitRequest) Validate() error {
	if r.Number < 1 {
		return newFieldError("workerNumber", "is %d; give a number from `mantid job status`", r.Number)
	}
	return nil
}

// Validate checks the count.
func (r ScaleRequest) Validate() error {
	return checkRange("NumWorkers", r.Workers, 1, MaxStageWorkers)
}

// Validate checks that the map leads somewhere. The clusters need not exist yet.
func (m StreamMap) Validate() error {
	if m.Version != "" && m.Version != "1" {
		return newFieldError("version", `is %q; the only version is "1"`, m.Version)
	}
	if len(m.Mappings) == 0 {
		return newFieldError("mappings", `is empty; give at least {%[1]q: {%[1]q: "CLUSTER"}}`, DefaultKey)
	}
	for _, app := range slices.Sorted(maps.Keys(m.Mappings)) {
		for _, stream := range slices.Sorted(maps.Keys(m.Mappings[app])) {
			if max(len(app), len(stream)) > wire.MaxNameBytes {
				return newFieldError(fmt.Sprintf("mappings.%.60s.%.60s", app, stream),
					"the name of an application or a stream is over the limit of %d bytes", wire.MaxNameBytes)
			}
			if err := ValidateClusterName("mappings."+app+"."+stream, m.Mappings[app][stream]); err != nil {
				return err
			}
		}
	}
	if text, _ := json.Marshal(m); len(text) > maxStreamMapBytes { // it holds only strings and a number
		return newFieldError("mappings", "has %d bytes as JSON, over the limit of %d; let %s stand for most names",
			len(text), maxStreamMapBytes, DefaultKey)
	}
	return nil
}

func (s SchedulingInfo) validate(field string) error {
	numbers := slices.Sorted(maps.Keys(s.Stages))
	if n := len(numbers); n == 0 || n > MaxStages || numbers[0] != 1 || numbers[n-1] != n {
		return newFieldError(field+".stages", "give 1 to %d stages, numbered from 1 with no gap; found %.200s",
			MaxStages, fmt.Sprint(numbers))
	}
	for _, n := range numbers {
		if err := s.Stages[n].validate(fmt.Sprintf("%s.stages.%d", field, n)); err != nil {
			return err
		}
	}
	return s.validatePlacement(field)
}

func (s Stage) validate(field string) error {
	machine := field + ".machineDefinition."
	return cmp.Or(
		checkRange(field+".numberOfInstances", s.NumberOfInstances, 1, MaxStageWorkers),
		checkRange(machine+"cpuCores", s.Machine.CPUCores, minCores, maxCores),
		checkRange(machine+"memoryMB", s.Machine.MemoryMB, minMemoryMB, maxMemoryMB),
		checkRange(machine+"networkMbps", s.Machine.NetworkMbps, 0, maxNetworkMbps),
		checkRange(machine+"diskMB", s.Machine.DiskMB, 0, maxDiskMB),
		checkRange(machine+"numPorts", s.Machine.NumPorts, 0, 1),
		s.validatePlacement(field),
		s.ScalingPolicy.validate(field+".scalingPolicy."),
	)
}

func (s JobSLA) validate(field string) error {
	return cmp.Or(
		checkOneOf(field+".durationType", s.DurationType, Perpetual, Transient),
		checkRange(field+".runtimeLimitSecs", float64(s.RuntimeLimitSecs), 0, maxSeconds),
		checkRange(field+".minRuntimeSecs", float64(s.MinRuntimeSecs), 0, maxSeconds),
	)
}

func validatePairs(field string, pairs []Pair) error {
	seen := map[string]bool{}
	for i, p := range pairs {
		name := fmt.Sprintf("%s[%d].name", field, i)
		if seen[p.Name] {
			return newFieldError(name, "%.60q is given twice", p.Name)
		}
		if err := checkRequired(name, p.Name); err != nil {
			return err
		}
		seen[p.Name] = true
		if p.Secret && strings.HasSuffix(field, "labels") {
			return newFieldError(fmt.Sprintf("%s[%d].secret", field, i), "labels are shown to every reader; make it a parameter")
		}
	}
	return nil
}

func validateSLA(minField string, lo int, maxField string, hi int, cronSpec string) error {
	if err := cmp.Or(checkRange(minField, lo, 0, maxSLAMin), checkRange(maxField, hi, 0, maxSLAMax)); err != nil {
		return err
	}
	if hi < lo && cronSpec == "" {
		return newFieldError(maxField, "is %d, below the minimum of %d; raise it", hi, lo)
	}
	return nil
}

func checkRequired(field, value string) error {
	if value == "" {
		return newFieldError(field, "is required")
	}
	return nil
}

func checkRange[T int | float64](field string, value, lo, hi T) error {
	if value >= lo && value <= hi {
		return nil
	}
	plain := func(v T) string { return strconv.FormatFloat(float64(v), 'g', 15, 64) }
	return newFieldError(field, "is %s; it must be from %s to %s", plain(value), plain(lo), plain(hi))
}

// checkOneOf accepts an empty value too.
func checkOneOf[T ~string](field string, value T, allowed ...T) error {
	for _, a := range allowed {
		if value == "" || value == a {
			return nil
		}
	}
	return newFieldError(field, "%.60q is not one of %v", string(value), allowed)
}
