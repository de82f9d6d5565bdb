package scalar

import (
	"strconv"
	"strings"
	"time"

	"github.com/mantid-io/mantid/mql/internal/eventtime"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// parseTime uses a new parser for each value, so that no event changes how a later one is read.
func (c *Context) parseTime(v value.Value) (_ time.Time, ok bool) {
	parser := eventtime.Parser{Zone: time.UTC}
	millis, err := parser.Parse(v, &c.scratch)
	return time.UnixMilli(millis).UTC(), err == nil
}

// extractFromTime returns the function that reads its argument as a time, and applies extract.
func extractFromTime(extract func(time.Time) int64) Evaluator {
	return func(c *Context, args []Arg) value.Value {
		t, ok := c.parseTime(args[0].Value)
		if !ok {
			return nil
		}
		return c.newInteger(extract(t))
	}
}

func getHour(t time.Time) int64 { return int64(t.Hour()) }

func evaluateNow(c *Context, _ []Arg) value.Value { return c.newInteger(c.Now) }

// timeAppender appends one part of a formatted time.
type timeAppender func(dst []byte, t time.Time) []byte

// timeLayouts has Go's layout for each specifier of strftime that has one.
var timeLayouts = map[string]string{
	"a": "Mon", "A": "Monday", "b": "Jan", "h": "Jan", "B": "January", "d": "02", "-d": "2", "m": "01", "-m": "1",
	"y": "06", "Y": "2006", "j": "002", "H": "15", "I": "03", "-I": "3", "p": "PM", "M": "04", "-M": "4",
	"S": "05", "-S": "5", "z": "-07", "c": time.DateTime, "x": time.DateOnly, "F": time.DateOnly,
	"X": time.TimeOnly, "T": time.TimeOnly, "%": "%",
}

// timeFields has the other specifiers: a number, and the width to which it is padded with zeros.
var timeFields = map[string]struct {
	get   func(time.Time) int
	width int
}{
	"-H": {time.Time.Hour, 1},
	"w":  {func(t time.Time) int { return int(t.Weekday()) }, 1},
	"u":  {func(t time.Time) int { return (int(t.Weekday())+6)%7 + 1 }, 1},
	"g":  {func(t time.Time) int { return t.Nanosecond() / 1e6 }, 3},
	"f":  {func(t time.Time) int { return t.Nanosecond() / 1e3 }, 6},
	"G": {func(t time.Time) int {
		year, _ := t.ISOWeek()
		return year
	}, 4},
	"V": {func(t time.Time) int {
		_, week := t.ISOWeek()
		return week
	}, 2},
}

// findTimeAppender returns nil for an unknown specifier.
func findTimeAppender(specifier string) timeAppender {
	if layout, ok := timeLayouts[specifier]; ok {
		return func(dst []byte, t time.Time) []byte { return t.AppendFormat(dst, layout) }
	}
	field, ok := timeFields[specifier]
	if !ok {
		return nil
	}
	return func(dst []byte, t time.Time) []byte {
		var buf [20]byte
		digits := strconv.AppendInt(buf[:0], int64(field.get(t)), 10)
		return append(append(dst, "000000"[:max(field.width-len(digits), 0)]...), digits...)
	}
}

func bindStrftime(constants []value.Value) (Binding, *ArgumentError) {
	var appenders []timeAppender
	for format := getConstantText(constants[1]); format != ""; {
		text, rest, found := strings.Cut(format, "%")
		appenders = append(appenders, func(dst []byte, _ time.Time) []byte { return append(dst, text...) })
		if !found {
			break
		}
		specifier := rest[:min(len(rest), 1)]
		if specifier == "-" {
			specifier = rest[:min(len(rest), 2)]
		}
		appender := findTimeAppender(specifier)
		if appender == nil {
			return Binding{}, newArgumentError(1, "expected a specifier such as %%Y, %%m, %%d, %%H, %%M or %%S, found %q",
				"%"+specifier)
		}
		appenders, format = append(appenders, appender), rest[len(specifier):]
	}
	return Binding{Evaluate: func(c *Context, args []Arg) value.Value {
		t, ok := c.parseTime(args[0].Value)
		if !ok {
			return nil
		}
		formatted := c.scratch[:0]
		for _, appendPart := range appenders {
			formatted = appendPart(formatted, t)
		}
		return c.newScratchString(formatted)
	}}, nil
}
