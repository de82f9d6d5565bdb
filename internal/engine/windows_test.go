package engine

import (
	"fmt"
	"testing"

	"github.com/mantid-io/mantid/internal/wire"
)

func TestWindows_ListsEachWindowOfAnOutageOnce(t *testing.T) {
	var actual []wire.Span
	var markedStarts wire.Span
	for _, step := range []struct {
		from, to int64
		expected string
	}{
		{0, 0, "[]"},
		{105, 112, "[{90 110} {100 120} {110 130}]"},
		{105, 119, "[]"},
		{95, 121, "[{80 100} {120 140}]"},
		{200, 200, "[{190 210} {200 220}]"},
		{170, 205, "[{160 180} {170 190} {180 200}]"},
		{50, 50, "[{40 60} {50 70}]"},
		{100, 100, "[{90 110} {100 120}]"},
	} {
		missing := wire.Span{From: step.from, To: step.to}
		actual, markedStarts = Windows{Size: 20, Slide: 10}.listUnmarked(missing, markedStarts)
		if fmt.Sprint(actual) != step.expected {
			t.Errorf("%v marked %v, expected %s", missing, actual, step.expected)
		}
	}
	actual, _ = Windows{Size: 1, Slide: 1}.listUnmarked(wire.Span{From: 1, To: 1e12}, wire.Span{})
	last := actual[len(actual)-1]
	if len(actual) != wire.MaxMarkers || last != (wire.Span{From: wire.MaxMarkers, To: 1e12 + 1}) {
		t.Errorf("a long outage has %d markers, of which the last is %v", len(actual), last)
	}
}
