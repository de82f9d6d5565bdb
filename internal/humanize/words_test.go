package humanize

import "testing"

func TestCount_InflectsNoun(t *testing.T) {
	for expected, actual := range map[string]string{
		"0 events": Count(0, "event"), "1 bad line": Count(1, "bad line"), "2 processes": Count(2, "process"),
		"18000 matches": Count(18_000, "match"), "1,200 rows": Quantity(1200, "row"),
	} {
		if actual != expected {
			t.Errorf("got %q, expected %q", actual, expected)
		}
	}
}
