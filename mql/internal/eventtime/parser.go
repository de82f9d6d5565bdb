// Package eventtime parses the value of an event's time field: a date in one of many formats, or a number since 1970.
package eventtime

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/mantid-io/mantid/mql/internal/value"
)

// MaxMillis is the latest time that is accepted, which is in the year 9999.
const MaxMillis = 253_402_300_799_000

// ErrNoOffset is wrapped in the error for a time that needs a [Parser.Zone].
var ErrNoOffset = errors.New("which has no UTC offset: name its zone with --time-zone, such as UTC or Europe/Paris " +
	"(a time that a clock change repeats or skips needs its own offset)")

// Parser parses the values of one time field. The zero value is ready to use.
type Parser struct {
	// Unit is the unit of numbers. If it is 0, it is inferred from their size, and a number may be a compact date.
	Unit time.Duration
	// Zone is the zone of times with no UTC offset, which are errors if it is nil.
	Zone *time.Location
	// shortForm is set by the first number that has the length and the century of a date without seconds.
	shortForm numberForm
	// OnInferredUnit, if set, is called with each number whose unit is inferred.
	OnInferredUnit func(number []byte, unit time.Duration, millis int64)
}

// Parse returns v as Unix milliseconds. The text of an error is meant to follow "time field NAME".
func (p *Parser) Parse(v value.Value, buf *[]byte) (int64, error) {
	if v == nil {
		return 0, errors.New("is missing")
	}
	if v.Kind() == value.String {
		text := string(v.Unquote(buf))
		t, hasOffset, ok := parseTimestamp(text)
		if ok && hasOffset {
			return t.UnixMilli(), nil
		}
		if ok {
			return p.applyZone(t, v)
		}
		if number, ok := value.ParseDecimal(text); ok {
			v = number
		}
	}
	if v.Kind() != value.Number {
		return 0, fmt.Errorf("is %.40s: expected a number, or a time with its zone such as 2026-01-31T09:30:00Z", v)
	}
	if p.Unit != 0 {
		return parseEpoch(v, v.Float(), p.Unit)
	}
	if !hasCentury(v) {
		return p.parseInferredEpoch(v)
	}
	const advice = "if it is a number since 1970, give --time-unit"
	wallClock, isCompact, isValid := p.parseCompactDate(v)
	switch {
	case !isCompact:
		return p.parseInferredEpoch(v)
	case !isValid:
		return 0, fmt.Errorf("is %.40s, which has the form of a date but is no valid one; %s", v, advice)
	case p.Zone == nil:
		return 0, fmt.Errorf("is %.40s, read as %s, %w; %s", v, wallClock.Format(time.DateTime), ErrNoOffset, advice)
	}
	return p.applyZone(wallClock, v)
}

// applyZone returns the Unix milliseconds of wallClock, which was read from v.
func (p *Parser) applyZone(wallClock time.Time, v value.Value) (int64, error) {
	if p.Zone != nil {
		if t, isUnique := resolveWallClock(wallClock, p.Zone); isUnique {
			return t.UnixMilli(), nil
		}
	}
	return 0, fmt.Errorf("is %.40s, %w", v, ErrNoOffset)
}

// parseInferredEpoch is parseEpoch with the unit inferred from the number's size.
func (p *Parser) parseInferredEpoch(v value.Value) (int64, error) {
	f, unit := v.Float(), time.Second
	for limit := 1e11; unit > time.Nanosecond && math.Abs(f) >= limit; limit *= 1000 {
		unit /= 1000
	}
	millis, err := parseEpoch(v, f, unit)
	if err == nil && p.OnInferredUnit != nil {
		p.OnInferredUnit(v, unit, millis)
	}
	return millis, err
}

// parseEpoch converts v, a number of units since 1970 whose value is f, to milliseconds.
func parseEpoch(v value.Value, f float64, unit time.Duration) (int64, error) {
	millis := f
	if unit != time.Millisecond || f != math.Trunc(f) {
		// Rounding to microseconds first keeps 1.001 s from becoming 1000 ms.
		millis = math.Floor(math.Round(f*float64(unit)/1e3) / 1e3)
	}
	if math.Abs(millis) > MaxMillis {
		return 0, fmt.Errorf("is %.40s, beyond the year 9999", v)
	}
	if unit < time.Millisecond {
		if n, err := strconv.ParseInt(string(v), 10, 64); err == nil && n >= 0 {
			return n / int64(time.Millisecond/unit), nil // a float64 would round it
		}
	}
	return int64(millis), nil
}

// resolveWallClock returns the instant, in UTC, at which clocks in zone show the fields of wallClock, which is in UTC.
// There are two in the hour that a clock change repeats, and none in the hour that it skips.
func resolveWallClock(wallClock time.Time, zone *time.Location) (instant time.Time, isUnique bool) {
	getOffset := func(t time.Time) time.Duration {
		_, seconds := t.In(zone).Zone()
		return time.Duration(seconds) * time.Second
	}
	before, after := getOffset(wallClock.Add(-24*time.Hour)), getOffset(wallClock.Add(24*time.Hour))
	fitsBefore, fitsAfter := getOffset(wallClock.Add(-before)) == before, getOffset(wallClock.Add(-after)) == after
	if fitsBefore {
		return wallClock.Add(-before), before == after || !fitsAfter
	}
	return wallClock.Add(-after), fitsAfter
}
