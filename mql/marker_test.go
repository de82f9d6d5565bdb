package mql_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/mantid-io/mantid/internal/window"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

func formatMarker(start, end int64) string {
	return string(wire.AppendMarker(nil, wire.Span{From: start, To: end}))
}

func TestMarker_ReplacesFilteredRowsAndIgnoresLimit(t *testing.T) {
	const query = "select count(*) as n window 1s having n >= 2 limit 1"
	ev, rows := newEvaluator(t, query, mql.Options{Live: true, Markers: true})
	ev.SetStartTime(1000)
	addEvents(t, ev, 1000, `{}`)
	ev.MarkIncomplete(1500, 1500)
	addEvents(t, ev, 2000, `{}`)
	addEvents(t, ev, 3000, `{}`, `{}`)
	ev.MarkIncomplete(4000, 4000)
	ev.AdvanceWatermark(5000)
	assertRows(t, query, *rows, formatMarker(1000, 2000), formatWindowRow(`"n":2`, 3000, 4000, false))
}

func TestMarkIncomplete_FlagsExactlyOverlappingWindows(t *testing.T) {
	const begin, end = 1005, 1995
	queries := []string{
		"select k, count(*) as n window %dms %dms group by k",
		"select k, count(*) as n window %dms %dms group by k having n >= 2",
		"select k, count(*) as n window %dms %dms group by k having n >= 2 order by n limit 1",
		"select count(*) as n window %dms %dms having n >= 2",
		"select k window %dms %dms",
		"select k window %dms %dms order by k",
	}
	for seed := range uint64(240) {
		random := rand.New(rand.NewPCG(seed, 0))
		shape := [][2]int64{{100, 100}, {100, 20}, {100, 30}, {20, 50}}[random.IntN(4)]
		size, slide := shape[0], shape[1]
		query := fmt.Sprintf(queries[random.IntN(len(queries))], size, slide)
		ev, rows := newEvaluator(t, query, mql.Options{Live: true, Markers: true})
		ev.SetStartTime(begin)
		losses := []wire.Span{{From: math.MinInt64, To: begin - 1}, {From: end, To: math.MaxInt64}}
		for now := int64(begin); now < end; now += random.Int64N(60) {
			switch random.IntN(10) {
			case 0:
				losses = append(losses, wire.Span{From: now, To: now + random.Int64N(150)})
				ev.MarkIncomplete(now, losses[len(losses)-1].To)
			case 1, 2, 3:
				ev.AdvanceWatermark(now)
			default:
				addEvents(t, ev, now, fmt.Sprintf(`{"k":%d}`, random.IntN(2)))
			}
		}
		ev.AdvanceWatermark(end)
		ev.MarkIncomplete(math.MinInt64, math.MaxInt64)
		if err := ev.Close(); err != nil {
			t.Fatal(err)
		}
		var expected, actual []int64
		for start := (window.Spec{Size: size, Slide: slide}).FirstStart(begin); start <= end; start += slide {
			if slices.ContainsFunc(losses, func(l wire.Span) bool { return l.From < start+size && l.To >= start }) {
				expected = append(expected, start)
			}
		}
		for _, row := range *rows {
			metadata := wire.ReadRowMetadata([]byte(row))
			isFlagged := slices.Contains(actual, metadata.Window.From)
			if metadata.Marker && isFlagged {
				t.Fatalf("seed %d, %s: the marker %s is redundant", seed, query, row)
			}
			if metadata.Partial && !isFlagged {
				actual = append(actual, metadata.Window.From)
			}
		}
		if !slices.Equal(actual, expected) {
			t.Fatalf("seed %d, %s: the partial windows start at %v, expected %v", seed, query, actual, expected)
		}
	}
}

func TestMarker_LastOneSpansRestOfLongLoss(t *testing.T) {
	ev, rows := newEvaluator(t, "select k, count(*) window 1ms group by k", mql.Options{Live: true, Markers: true})
	ev.SetStartTime(1)
	ev.MarkIncomplete(1, 1e12)
	ev.AdvanceWatermark(1e12)
	if len(*rows) != 1000 || (*rows)[999] != formatMarker(1000, 1e12) {
		t.Errorf("%d markers, the last %v", len(*rows), (*rows)[max(len(*rows)-1, 0):])
	}
}
