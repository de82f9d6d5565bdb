package api

import (
	"cmp"
	"encoding/json"
	"strings"
)

// MigrationConfig is the pace of moving workers off hosts that are drained.
type MigrationConfig struct {
	Strategy string `json:"strategy"` // ONE_WORKER or PERCENTAGE
	// ConfigString is JSON with percentToMove and intervalMs.
	ConfigString string `json:"configString"`
}

// DefaultMigration is Mantis's.
var DefaultMigration = MigrationConfig{"PERCENTAGE", `{"percentToMove":25,"intervalMs":60000}`}

// ParseRate returns the percentage of a stage that moves at once, or 0 for one worker, and the pause between moves.
func (c MigrationConfig) ParseRate() (percent int, intervalMillis int64, err error) {
	pace := struct {
		Percent  int   `json:"percentToMove"`
		Interval int64 `json:"intervalMs"`
	}{25, 60_000}
	if c.Strategy == "ONE_WORKER" {
		pace.Percent = 0
	} else if strings.TrimSpace(c.ConfigString) != "" {
		_, err = Decode(json.RawMessage(c.ConfigString), &pace)
	}
	return pace.Percent, pace.Interval, cmp.Or(err, checkRange("percentToMove", pace.Percent, 0, 100),
		checkRange("intervalMs", float64(pace.Interval), 0, 3_600_000))
}

func (c *MigrationConfig) validate(field string) error {
	if c == nil {
		return nil
	}
	if _, _, err := c.ParseRate(); err != nil {
		return newFieldError(field+".configString", "%v", err)
	}
	return checkOneOf(field+".strategy", c.Strategy, "ONE_WORKER", "PERCENTAGE")
}

// MigrationRequest is the body that replaces a cluster's [MigrationConfig], for its next jobs.
type MigrationRequest struct {
	Name   string           `json:"name"`
	User   string           `json:"user"`
	Config *MigrationConfig `json:"migrationConfig"`
}

// Validate checks the pace.
func (r MigrationRequest) Validate() error {
	if r.Config == nil {
		return newFieldError("migrationConfig", "is required")
	}
	return r.Config.validate("migrationConfig")
}
