// Package schedule reads Quartz cron expressions and the durations of scaler rules. It reads no clock.
package schedule

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/cronexpr"
	"github.com/sosodev/duration"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/humanize"
)

// CheckCron returns an error unless spec is a Quartz expression, as Mantis requires, that fires after now.
func CheckCron(spec string, now time.Time) error {
	const form = "write Quartz's `second minute hour day-of-month month day-of-week [year]`, such as `0 30 7 ? * MON-FRI`"
	const maxBytes = 1000
	if len(spec) > maxBytes {
		return fmt.Errorf("%.100q is over the limit of %d bytes; use ranges and steps", spec, maxBytes)
	}
	switch fields := strings.Fields(spec); {
	case len(fields) != 6 && len(fields) != 7:
		return fmt.Errorf("%.100q has %s; %s", spec, humanize.Count(len(fields), "field"), form)
	case fields[0] == "*":
		return fmt.Errorf("%.100q would fire every second; %s", spec, form)
	case (fields[3] == "?") == (fields[5] == "?"):
		return fmt.Errorf("%.100q must have ? in exactly one of its two day fields; %s", spec, form)
	}
	if _, err := parseQuartz(spec); err != nil {
		return fmt.Errorf("%.100q: %w; %s", spec, err, form)
	}
	if Next(spec, now).IsZero() {
		return fmt.Errorf("%.100q never fires again", spec)
	}
	return nil
}

// Next returns the first firing after a time, in that time's zone, or the zero time if there is none.
func Next(spec string, after time.Time) time.Time {
	cron, err := parseQuartz(spec)
	if err != nil {
		return time.Time{}
	}
	return cron.Next(after)
}

var (
	nameReplacer = strings.NewReplacer(
		"SUN", "1", "MON", "2", "TUE", "3", "WED", "4", "THU", "5", "FRI", "6", "SAT", "7",
		"JAN", "1", "FEB", "2", "MAR", "3", "APR", "4", "MAY", "5", "JUN", "6", "JUL", "7", "AUG", "8", "SEP", "9", "OCT",
		"10", "NOV", "11", "DEC", "12",
	)
	rangePattern   = regexp.MustCompile(`(\d+)-(\d+)(/?)`)
	weekdayPattern = regexp.MustCompile(`[#/]?\d+`)
	fieldBounds    = [7][2]int{{0, 59}, {0, 59}, {0, 23}, {1, 31}, {1, 12}, {1, 7}, {1970, 2099}}
)

// parseQuartz compensates for the library's differences from Quartz: it counts weekdays from 0, requires a year, and
// treats a range that wraps, such as FRI-MON, as empty.
func parseQuartz(spec string) (_ *cronexpr.Expression, err error) {
	fields := append(strings.Fields(nameReplacer.Replace(strings.ToUpper(spec))), "*")
	if len(fields) < len(fieldBounds) {
		return nil, fmt.Errorf("it has %d fields, expected 6 or 7", len(fields)-1)
	}
	fields = fields[:len(fieldBounds)]
	for i, field := range fields {
		fields[i] = rangePattern.ReplaceAllStringFunc(field, func(text string) string {
			m := rangePattern.FindStringSubmatch(text)
			from, _ := strconv.Atoi(m[1])
			if to, _ := strconv.Atoi(m[2]); from <= to {
				return text
			} else if m[3] != "" {
				err = errors.New("a range that wraps cannot have a step")
			}
			return fmt.Sprintf("%s-%d,%d-%s", m[1], fieldBounds[i][1], fieldBounds[i][0], m[2])
		})
	}
	if fields[5] == "L" {
		fields[5] = "7"
	}
	fields[5] = weekdayPattern.ReplaceAllStringFunc(fields[5], func(text string) string {
		day, parseErr := strconv.Atoi(text)
		if parseErr != nil {
			return text
		} else if day < 1 || day > 7 {
			err = errors.New("weekdays are 1 (Sunday) to 7")
		}
		return strconv.Itoa(day - 1)
	})
	if err != nil {
		return nil, err
	}
	return cronexpr.Parse(strings.Join(fields, " "))
}

// convertUnixCron converts five-field Unix cron, which Mantis's manual shows for rules, to Quartz. It returns any other
// spec unchanged.
func convertUnixCron(spec string) string {
	f := strings.Fields(spec)
	if len(f) != 5 {
		return spec
	}
	if f[4] == "*" {
		f[4] = "?"
	} else if f[2] == "*" {
		days, step, stepped := strings.Cut(f[4], "/")
		f[2], f[4] = "?", unixDayReplacer.Replace(days)
		if stepped {
			f[4] += "/" + step
		}
	}
	return "0 " + strings.Join(f, " ")
}

var unixDayReplacer = strings.NewReplacer("0", "SUN", "1", "MON", "2", "TUE", "3", "WED", "4", "THU", "5", "FRI", "6",
	"SAT", "7", "SUN")

// parseDuration takes ISO 8601, as in PT3H, or 3h. It returns 0 for none.
func parseDuration(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return 0, nil
	}
	d, err := time.ParseDuration(text)
	if iso, isoErr := duration.Parse(strings.ToUpper(text)); isoErr == nil {
		d, err = iso.ToTimeDuration(), nil
	}
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("%.60q is not a period such as PT3H or 3h", text)
	}
	return d, nil
}

// CheckTrigger returns an error that names the invalid field of a scheduled trigger, or nil.
func CheckTrigger(t api.Trigger, now time.Time) error {
	if t.Type != api.TriggerSchedule {
		return nil
	}
	if err := CheckCron(convertUnixCron(t.Cron), now); err != nil {
		return fmt.Errorf("triggerConfig.scheduleCron: %w", err)
	}
	if _, err := parseDuration(t.Duration); err != nil {
		return fmt.Errorf("triggerConfig.scheduleDuration: %w", err)
	}
	return nil
}

// Applies reports whether a trigger that was created at createdAt is active at now, and when that may next change, or
// the zero time for never. The result does not depend on who was the leader when a window opened.
func Applies(t api.Trigger, createdAt, now time.Time) (applies bool, until time.Time) {
	if t.Type != api.TriggerSchedule {
		return t.Type == api.TriggerPerpetual, until
	}
	length, _ := parseDuration(t.Duration) // it has been checked
	from := createdAt.In(now.Location())
	if length > 0 {
		from = now.Add(-length)
	}
	switch opened := Next(convertUnixCron(t.Cron), from); {
	case opened.IsZero() || opened.After(now):
		return false, opened
	case length > 0:
		return true, opened.Add(length)
	}
	return true, until
}
