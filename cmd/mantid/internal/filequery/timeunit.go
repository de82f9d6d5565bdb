package filequery

import (
	"fmt"
	"time"
)

var unitNames = map[time.Duration]string{
	time.Second: "seconds", time.Millisecond: "milliseconds",
	time.Microsecond: "microseconds", time.Nanosecond: "nanoseconds",
}

// timeUnitWarning reports once how a numeric time field was parsed, if its inferred unit may be wrong: the time is
// implausible, or the user gave a zone, which a Unix timestamp does not need.
type timeUnitWarning struct {
	field                string
	hasZone              bool
	minMillis, maxMillis int64
	notice               func(string)
	isReported           bool
}

func newTimeUnitWarning(field string, hasZone bool, now time.Time, notice func(string)) *timeUnitWarning {
	return &timeUnitWarning{
		field: field, hasZone: hasZone, notice: notice,
		minMillis: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli(), maxMillis: now.AddDate(1, 0, 0).UnixMilli(),
	}
}

func (w *timeUnitWarning) checkNumber(number []byte, unit time.Duration, millis int64) {
	if w.isReported || !w.hasZone && millis >= w.minMillis && millis <= w.maxMillis {
		return
	}
	w.isReported = true
	w.notice(fmt.Sprintf("time field %s is %.40s, which was read as %s since 1970: %s. "+
		"If the field holds such numbers, give their unit with --time-unit; "+
		"if it holds dates, they must be valid and in a form such as 20260304100001",
		w.field, number, unitNames[unit], time.UnixMilli(millis).UTC().Format(time.RFC3339)))
}
