package eventtime

import (
	"strings"
	"time"
)

// The layouts of a date and time without a zone. Go's parser takes a fraction after the seconds of any.
// A date such as 03/04/2026 is absent because it is ambiguous.
var (
	numericLayouts = []string{
		"2006-01-02T15:04:05", "2006-01-02 15:04:05", "2006/01/02 15:04:05", "20060102T150405",
		"2006-01-02T15:04", "2006-01-02 15:04", "2006-01-02t15:04:05",
		"20060102150405", "20060102T1504", "20060102 15:04:05", "20060102-15:04:05", "20060102-150405",
		"20060102_150405", "20060102 150405", time.DateOnly,
	}
	monthNameLayouts = []string{
		"02/Jan/2006:15:04:05", "Mon, 2 Jan 2006 15:04:05", "2 Jan 2006 15:04:05", "2-Jan-2006 15:04:05",
		"Mon Jan 2 2006 15:04:05", "Mon Jan _2 15:04:05 2006",
	}
	// innerZoneLayouts have their zone before the year.
	innerZoneLayouts = []string{
		"Mon Jan _2 15:04:05 -0700 2006", "Mon Jan _2 15:04:05 UTC 2006", "Mon Jan _2 15:04:05 GMT 2006",
	}
)

// parseTimestamp reads a date, with or without a time of day, unless it is only a number. If
// text has no UTC offset, t has its fields in UTC.
// An abbreviation such as CST is not accepted as a zone, since several zones share it.
func parseTimestamp(text string) (t time.Time, hasOffset, ok bool) {
	const minLength, maxLength = len(time.DateOnly), 100
	if len(text) > minLength && text[10] == 'T' {
		if t, err := time.Parse(time.RFC3339, text); err == nil {
			return t, true, true // the usual spelling, for which Go has a fast path
		}
	}
	text = strings.TrimSpace(text)
	if len(text) < minLength || len(text) > maxLength || strings.Trim(text, "0123456789.") == "" {
		return time.Time{}, false, false
	}
	wallClock, offset, hasOffset := cutOffset(text)
	layouts := numericLayouts
	if strings.Trim(text[:4], "0123456789") != "" {
		layouts = monthNameLayouts
	} else if len(text) > minLength && text[10] == ' ' {
		layouts = layouts[1:] // a failed attempt costs more than a successful one
	}
	if t, ok := parseFirstLayout(layouts, wallClock); ok {
		return t.Add(-offset), hasOffset, true
	}
	t, ok = parseFirstLayout(innerZoneLayouts, text)
	return t, ok, ok
}

func parseFirstLayout(layouts []string, text string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// cutOffset splits text before its zone: Z, UTC, GMT or a signed offset. It ignores a zone name after an offset, as
// Go, Java and JavaScript print one.
func cutOffset(text string) (wallClock string, offset time.Duration, found bool) {
	const dateLength = len("2006-01-02T") // no sign before this is an offset's
	for i := dateLength; i < len(text); i++ {
		switch text[i] {
		case 'Z', 'z':
			if i+1 == len(text) || text[i+1] == '[' {
				return strings.TrimSpace(text[:i]), 0, true
			}
		case '+', '-':
			offset, found = parseOffset(text[i+1:])
			if !found {
				return text, 0, false
			}
			if text[i] == '-' {
				offset = -offset
			}
			wallClock, _ = cutUTC(text[:i])
			return wallClock, offset, true
		}
	}
	wallClock, found = cutUTC(text)
	return wallClock, 0, found
}

func cutUTC(text string) (before string, found bool) {
	before = strings.TrimSuffix(strings.TrimSuffix(text, "UTC"), "GMT")
	return strings.TrimSpace(before), len(before) < len(text)
}

// parseOffset reads hh, hhmm or hh:mm, up to a space or a bracket.
func parseOffset(text string) (time.Duration, bool) {
	if end := strings.IndexAny(text, " ["); end >= 0 {
		text = text[:end]
	}
	layout := "15:04"
	if len(text) == len("15") {
		layout = "15"
	} else if !strings.Contains(text, ":") {
		layout = "1504"
	}
	t, err := time.Parse(layout, text)
	return time.Duration(t.Hour())*time.Hour + time.Duration(t.Minute())*time.Minute, err == nil
}
