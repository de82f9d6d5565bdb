package mql_test

import (
	"strings"
	"testing"

	"github.com/mantid-io/mantid/mql"
)

func TestEvaluator_FlagsCountWindowsThatALossTouches(t *testing.T) {
	const complete, partial, marker = `{"n":2} `, `{"n":2,"@partial":true} `, `{"@partial":true} `
	for name, c := range map[string]struct {
		// The events have the times 10, 20 and so on. The loss is reported twice, after eventCount of them.
		eventCount, from, to int64
		expected             string
	}{
		"before any event":   {0, 0, 5, complete + complete + complete},
		"in the open window": {3, 25, 30, complete + partial + complete},
		"in a closed window": {3, 15, 30, complete + marker + partial + complete},
		"between windows":    {2, 25, 25, complete + marker + complete + complete},
		"into later windows": {1, 10, 35, partial + partial + complete},
	} {
		ev, rows := newEvaluator(t, "select count(*) as n window |2|", mql.Options{Live: true, Markers: true})
		for i := range int64(6) {
			for repeat := 0; i == c.eventCount && repeat < 2; repeat++ {
				ev.MarkIncomplete(c.from, c.to)
				ev.MarkClosedCountWindows(c.from)
			}
			addEvents(t, ev, 10*(i+1), "{}")
		}
		if actual := strings.Join(*rows, " ") + " "; actual != c.expected {
			t.Errorf("%s: got %s, expected %s", name, actual, c.expected)
		}
	}
}
