package doctor

import (
	"fmt"
	"strings"
)

// Status is the result of a check.
type Status string

// The statuses. Only [Fail] means that something does not work.
const (
	OK      Status = "ok"
	Warn    Status = "warn"
	Fail    Status = "fail"
	Skipped Status = "skipped"
)

// Finding is the outcome of one check.
type Finding struct {
	Check  string `json:"check"`
	Status Status `json:"verdict"`
	Detail string `json:"detail"`
	// Remedy says how to fix a warning or a failure.
	Remedy string `json:"remedy,omitempty"`
}

var checks = []struct {
	name string
	run  func(Facts) Finding
}{
	{"masters", Facts.checkMasters},
	{"masters-alike", Facts.checkMasterConsistency},
	{"unknown-jobs", Facts.checkUnknownJobs},
	{"builtin-jobs", Facts.checkBuiltinJobs},
	{"consul", Facts.checkConsul},
	{"consul-permissions", Facts.checkConsulPermissions},
	{"masters-in-consul", Facts.checkMastersInConsul},
	{"nomad", Facts.checkNomad},
	{"nomad-permissions", Facts.checkNomadPermissions},
	{"nodes", Facts.checkNodes},
	{"node-consul", Facts.checkNodeConsul},
	{"driver", Facts.checkDriver},
	{"platform", Facts.checkPlatform},
	{"network", Facts.checkNetwork},
	{"consul-datacenter", Facts.checkConsulDatacenter},
	{"network-devices", Facts.checkNetworkDevices},
	{"bandwidth", Facts.checkBandwidth},
	{"artifact-url", Facts.checkArtifactURL},
	{"workers", Facts.checkTrialWorkers},
}

// RunChecks returns a finding for every check.
func RunChecks(f Facts) []Finding {
	var findings []Finding
	for _, check := range checks {
		finding := check.run(f)
		finding.Check = check.name
		// A detail is shown on one line, and joined errors have a line each.
		finding.Detail = strings.ReplaceAll(finding.Detail, "\n", "; ")
		findings = append(findings, finding)
	}
	return findings
}

// SummarizeFailures returns an error that names the failed checks, if there are any.
func SummarizeFailures(findings []Finding) error {
	var failed []string
	for _, finding := range findings {
		if finding.Status == Fail {
			failed = append(failed, finding.Check)
		}
	}
	if len(failed) == 0 {
		return nil
	}
	return fmt.Errorf("these checks failed: %s", strings.Join(failed, ", "))
}

func ok(format string, args ...any) Finding {
	return Finding{Status: OK, Detail: fmt.Sprintf(format, args...)}
}

func warn(format string, args ...any) Finding {
	return Finding{Status: Warn, Detail: fmt.Sprintf(format, args...)}
}

func fail(format string, args ...any) Finding {
	return Finding{Status: Fail, Detail: fmt.Sprintf(format, args...)}
}

func skipWithout(prerequisite string) Finding {
	return Finding{Status: Skipped, Detail: "needs " + prerequisite}
}

func (f Finding) withRemedy(format string, args ...any) Finding {
	f.Remedy = fmt.Sprintf(format, args...)
	return f
}

// joinDescriptions joins the first few non-empty results of describe.
func joinDescriptions[T any](items []T, describe func(T) string) string {
	const maxItems = 5
	var texts []string
	for _, item := range items {
		if text := describe(item); text != "" {
			texts = append(texts, text)
		}
	}
	if len(texts) > maxItems {
		texts = append(texts[:maxItems], fmt.Sprintf("and %d more", len(texts)-maxItems))
	}
	return strings.Join(texts, "; ")
}

// formatIf returns "" unless condition is true, so that [joinDescriptions] skips the item.
func formatIf(condition bool, format string, args ...any) string {
	if !condition {
		return ""
	}
	return fmt.Sprintf(format, args...)
}
