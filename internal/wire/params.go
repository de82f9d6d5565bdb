package wire

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// AnyApp is the "targetApp" that means every application.
const AnyApp = "ANY"

const (
	minSample  = 50 * time.Millisecond
	maxPeriod  = 24 * time.Hour
	maxFilters = 16
)

// FilterOptions selects which of its subscription's events one connection gets. The zero value selects all, and no
// value excludes a marker.
type FilterOptions struct {
	// Filter holds substrings that must all occur in an event, after its query's projection.
	Filter []string `json:"filter,omitempty"`
	// Sample, unless 0, keeps only the last of each period's events that pass Filter.
	Sample time.Duration `json:"sample,omitempty"`
}

// ParseFilterOptions reads Mantis's parameters sample, sampleMSec and filter. get returns "" for one that is absent.
func ParseFilterOptions(get func(name string) string) (FilterOptions, error) {
	seconds, secondsErr := ParsePeriod(get, "sample", time.Second, minSample)
	millis, millisErr := ParsePeriod(get, "sampleMSec", time.Millisecond, minSample)
	options := FilterOptions{
		Sample: cmp.Or(millis, seconds),
		Filter: slices.Collect(strings.FieldsFuncSeq(get("filter"), func(r rune) bool { return r == ',' })),
	}
	return options, cmp.Or(secondsErr, millisErr, options.Validate())
}

// Validate checks the limits.
func (o FilterOptions) Validate() error {
	if o.Sample != 0 && (o.Sample < minSample || o.Sample > maxPeriod) {
		return fmt.Errorf("parameter sample is %v: give a period from %v to %v", o.Sample, minSample, maxPeriod)
	}
	isTooLong := func(substring string) bool { return len(substring) > MaxNameBytes }
	if len(o.Filter) > maxFilters || slices.ContainsFunc(o.Filter, isTooLong) {
		return fmt.Errorf("parameter filter is over the limit of %d parts of %d bytes: use the query's where clause",
			maxFilters, MaxNameBytes)
	}
	return nil
}

// ParsePeriod reads a parameter that counts units of time. It returns 0 for
// one that is absent or -1, which is how Mantis writes "none".
func ParsePeriod(get func(name string) string, name string, unit, minPeriod time.Duration) (time.Duration, error) {
	text := get(name)
	if text == "" || text == "-1" {
		return 0, nil
	}
	low, high := float64(minPeriod)/float64(unit), float64(maxPeriod/unit)
	if n, err := strconv.ParseFloat(text, 64); err == nil && n >= low && n <= high {
		return max(minPeriod, time.Duration(n*float64(unit))), nil
	}
	units := map[time.Duration]string{time.Second: "seconds", time.Millisecond: "milliseconds"}[unit]
	return 0, fmt.Errorf("parameter %s is %.40q: give a number of %s from %v to %.0f", name, text, units, low, high)
}

// ParseBool reads a parameter that is true or false, in any case.
func ParseBool(get func(name string) string, name string, defaultValue bool) (bool, error) {
	switch text := get(name); strings.ToLower(text) {
	case "":
		return defaultValue, nil
	case "true":
		return true, nil
	case "false":
		return false, nil
	default:
		return false, fmt.Errorf("parameter %s is %.40q: give true or false", name, text)
	}
}
