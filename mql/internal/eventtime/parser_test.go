package eventtime

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/mql/internal/value"
)

func TestParser_AcceptsTimestampFormats(t *testing.T) {
	expected := time.Date(2026, 3, 4, 10, 0, 1, 0, time.UTC).UnixMilli()
	for _, text := range []string{
		"2026-03-04T10:00:01Z", "2026-03-04t10:00:01z", "2026-03-04 10:00:01Z", "2026-03-04 10:00:01+00:00",
		"2026-03-04T03:00:01.000905-0700", "2026-03-04 12:00:01+02", "2026-03-04 15:30:01,000 +05:30",
		"2026-03-04 10:00:01 UTC", "2026-03-04 11:00:01 +0100 CET m=+0.5", "2026-03-04T11:00:01+01:00[Europe/Paris]",
		"2026/03/04 10:00:01 +0000", "20260304T100001Z", "20260304T090001-0100", " 2026-03-04T10:00:01Z ",
		"04/Mar/2026:10:00:01 +0000", "Wed, 04 Mar 2026 10:00:01 GMT", "Wed, 4 Mar 2026 05:00:01 -0500",
		"Wed Mar 04 2026 11:00:01 GMT+0100 (Central European Standard Time)", "Wed Mar  4 10:00:01 UTC 2026",
		"Wed Mar 04 11:00:01 +0100 2026", "04-Mar-2026 10:00:01 UTC", "1772618401000000",
		"20260304100001Z", "20260304110001 +0100", "20260304100001.0Z",
	} {
		if actual, err := new(Parser).Parse(value.Value(strconv.Quote(text)), new([]byte)); actual != expected || err != nil {
			t.Errorf("%s returned %d, %v; expected %d", text, actual, err, expected)
		}
	}
	for text, lacksOffset := range map[string]bool{
		"2026-03-04 10:00:01": true, "2026-03-04T10:00:01.5": true, "Wed Mar  4 10:00:01 2026": true,
		"2026-03-04 10:00:01 CST": false, "03/04/2026 10:00:01 +0000": false, "2026-03-04T10:00:01+2500": false,
		"2026-02-30 10:00:01Z": false, "Wed Mar  4 10:00:01 CST 2026": false,
	} {
		_, err := new(Parser).Parse(value.Value(strconv.Quote(text)), new([]byte))
		if err == nil || errors.Is(err, ErrNoOffset) != lacksOffset {
			t.Errorf("%s returned the error %v", text, err)
		}
	}
}

// Whatever is accepted with an offset is the same instant when written as RFC 3339 and read again.
func FuzzParseTimestamp(f *testing.F) {
	f.Add("04/Mar/2026:10:00:01 +0000")
	f.Add("2026-03-01T01:00:30.986905-0700")
	f.Fuzz(func(t *testing.T, text string) {
		parsed, _, ok := parseTimestamp(text)
		if parsed = parsed.UTC(); !ok || parsed.Year() < 0 || parsed.Year() > 9999 {
			return
		}
		again, hasOffset, _ := parseTimestamp(parsed.Format(time.RFC3339Nano))
		if !hasOffset || !again.Equal(parsed) {
			t.Errorf("%q returned %v, and then %v", text, parsed, again)
		}
	})
}

func TestParser_ParsesNumericTimes(t *testing.T) {
	zone := time.FixedZone("", 3600)
	for text, expected := range map[string]string{
		"20260304": "2026-03-03 23:00:00", "20260304.0": "2026-03-03 23:00:00", "2026030410": "2026-03-04 09:00:00",
		"202603041005": "2026-03-04 09:05:00", "20260304100001": "2026-03-04 09:00:01",
		"19991231235959": "1999-12-31 22:59:59", "20260304100001.5": "2026-03-04 09:00:01.5",
		"20260304100001123": "2026-03-04 09:00:01.123", "20260304100001123456": "2026-03-04 09:00:01.123",
		"20260304100001123456789": "2026-03-04 09:00:01.123", "2.0260304100001E13": "2026-03-04 09:00:01",

		"1772618401": "2026-03-04 10:00:01", "1772618401.25": "2026-03-04 10:00:01.25",
		"1772618401250": "2026-03-04 10:00:01.25", "1772618401250000": "2026-03-04 10:00:01.25",
		"1772618401250000000": "2026-03-04 10:00:01.25", "2000000000": "2033-05-18 03:33:20",
		"1901010100": "2030-03-29 10:21:40", "2026030410000": "2034-03-15 10:13:30", "2.05": "1970-01-01 00:00:02.05",
	} {
		for _, v := range []value.Value{value.Value(text), value.Value(strconv.Quote(text))} {
			millis, err := (&Parser{Zone: zone}).Parse(v, new([]byte))
			if actual := time.UnixMilli(millis).UTC().Format(time.DateTime + ".999"); actual != expected || err != nil {
				t.Errorf("%s returned %s, %v; expected %s", v, actual, err, expected)
			}
			zoneless, err := new(Parser).Parse(v, new([]byte))
			if !errors.Is(err, ErrNoOffset) && zoneless != millis {
				t.Errorf("%s with no zone returned %d, %v", v, zoneless, err)
			}
		}
	}
}

func TestParser_ParsesAmbiguousNumbersConsistently(t *testing.T) {
	const invalid = -1
	for _, c := range []struct {
		parser   Parser
		values   string
		expected []int64
	}{
		{Parser{}, "2026030399 2026030400", []int64{2026030399_000, 2026030400_000}},
		{Parser{}, "20260304 20260399 20261304100001", []int64{invalid, invalid, invalid}},
		{Parser{Zone: time.UTC}, `19700102 20260399 "1970-01-02"`, []int64{86400_000, invalid, 86400_000}},
		{Parser{Unit: time.Millisecond}, "20260304 20260304100001", []int64{20260304, 20260304100001}},
	} {
		for i, text := range strings.Fields(c.values) {
			millis, err := c.parser.Parse(value.Value(text), new([]byte))
			if err != nil {
				millis = invalid
			}
			if millis != c.expected[i] {
				t.Errorf("%s of %s returned %d, %v; expected %d", text, c.values, millis, err, c.expected[i])
			}
		}
	}
}
