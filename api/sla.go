package api

import (
	"cmp"
)

// CronPolicy says what a firing does while a job is live.
type CronPolicy string

// KeepExisting skips the firing. KeepNew submits, and the new job retires the old.
const (
	KeepExisting CronPolicy = "KEEP_EXISTING"
	KeepNew      CronPolicy = "KEEP_NEW"
)

func (p CronPolicy) validate(field string) error {
	return checkOneOf(field, p, KeepExisting, KeepNew)
}

// SLA bounds the number of a cluster's live jobs, or starts them on a schedule. A Max of 0 is no bound.
type SLA struct {
	Min        int         `json:"min"`
	Max        int         `json:"max"`
	CronSpec   *string     `json:"cronSpec"`
	CronPolicy *CronPolicy `json:"cronPolicy"`
}

// Cron returns the schedule and its policy, or two empty strings.
func (s SLA) Cron() (string, CronPolicy) {
	if s.CronSpec == nil {
		return "", ""
	}
	return *s.CronSpec, *cmp.Or(s.CronPolicy, new(KeepExisting))
}

// SLARequest is the body that replaces a cluster's [SLA].
type SLARequest struct {
	Name       string     `json:"name"`
	User       string     `json:"user"`
	Min        int        `json:"min"`
	Max        int        `json:"max"`
	CronSpec   string     `json:"cronspec,omitempty"`
	CronPolicy CronPolicy `json:"cronpolicy,omitempty"` // default: KeepExisting
	// ForceEnable also enables a disabled cluster.
	ForceEnable bool `json:"forceenable,omitempty"`
}

// Validate checks all but the cron's syntax.
func (r SLARequest) Validate() error {
	return cmp.Or(validateSLA("min", r.Min, "max", r.Max, r.CronSpec), r.CronPolicy.validate("cronpolicy"))
}
