package eventtime

import (
	"bytes"
	"strconv"
	"time"

	"github.com/mantid-io/mantid/mql/internal/value"
)

// numberForm is how a time field's ambiguous numbers are read.
type numberForm uint8

const (
	undecidedForm numberForm = iota
	epochForm
	compactDateForm
)

// hasCentury reports whether the first digits of number are 19 or 20, perhaps with a point between them.
func hasCentury(number value.Value) bool {
	if len(number) < len("2.0") {
		return false
	}
	second := number[1]
	if second == '.' {
		second = number[2]
	}
	return number[0] == '1' && second == '9' || number[0] == '2' && second == '0'
}

// parseCompactDate reads a number such as 20260304100001, for which hasCentury holds, as a date and time.
//
// With seconds, and perhaps 3, 6 or 9 digits of fraction, the number is never read as an epoch time, which would be
// after the year 2500. A date that ends at the day, hour or minute is also a plausible epoch time or counter. There
// the field's first such number decides for all, so that one field is not read in two ways.
func (p *Parser) parseCompactDate(number value.Value) (wallClock time.Time, isCompact, isValid bool) {
	const layout, minShortYear = "20060102150405", 1970
	if number[1] == '.' { // as in 2.0260304E7
		number = strconv.AppendFloat(nil, number.Float(), 'f', -1, 64)
	}
	digits, fraction, _ := bytes.Cut(number, []byte("."))
	if bytes.ContainsAny(number, "eE") {
		return time.Time{}, false, false
	}
	switch len(digits) {
	case 14, 17, 20, 23:
		text := string(digits[:len(layout)]) + "." + string(digits[len(layout):]) + string(fraction) + "0"
		wallClock, err := time.Parse(layout, text)
		return wallClock, true, err == nil
	case 8, 10, 12:
		if p.shortForm == epochForm {
			return time.Time{}, false, false
		}
		wallClock, err := time.Parse(layout[:len(digits)], string(digits))
		isValid = err == nil && len(bytes.TrimRight(fraction, "0")) == 0
		if p.shortForm == undecidedForm {
			p.shortForm = epochForm
			if isValid && wallClock.Year() >= minShortYear {
				p.shortForm = compactDateForm
			}
		}
		return wallClock, p.shortForm == compactDateForm, isValid
	}
	return time.Time{}, false, false
}
