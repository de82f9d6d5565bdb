package live

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/mantid-io/mantid/internal/window"
	"github.com/mantid-io/mantid/internal/wire"
)

func TestClosedWindows_AgreesWithNaiveSelection(t *testing.T) {
	const startTime = 1005
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		spec := []window.Spec{{Size: 100, Slide: 100}, {Size: 100, Slide: 30}, {Size: 20, Slide: 50}}[seed%3]
		closed := newClosedWindows(spec)
		closed.startTime = startTime
		isFlagged := map[int64]bool{}
		for now := int64(startTime); now < 5000; now += random.Int64N(300) {
			closed.watermark = now
			if start := spec.LastStart(random.Int64N(now)); random.IntN(2) == 0 {
				closed.recordPartial(wire.Span{From: start, To: start + spec.Size})
				isFlagged[start] = true
			}
			from := random.Int64N(now + 100)
			to := from + random.Int64N(400)
			var expected []wire.Span
			for start := int64(0); start+spec.Size <= now; start += spec.Slide {
				if start+spec.Size > max(from, startTime) && start <= to && !isFlagged[start] {
					expected = append(expected, wire.Span{From: start, To: start + spec.Size})
					isFlagged[start] = true
				}
			}
			if actual := closed.takeUnflagged(from, to); !slices.Equal(actual, expected) {
				t.Fatalf("seed %d: a loss from %d to %d marks %v, expected %v", seed, from, to, actual, expected)
			}
		}
	}
}

func TestClosedWindows_LastMarkerSpansRestOfLongLoss(t *testing.T) {
	closed := newClosedWindows(window.Spec{Size: 1, Slide: 1})
	closed.startTime, closed.watermark = 1, 1e12
	windows := closed.takeUnflagged(math.MinInt64, math.MaxInt64)
	if len(windows) != wire.MaxMarkers || windows[len(windows)-1] != (wire.Span{From: wire.MaxMarkers, To: 1e12}) {
		t.Errorf("got %d markers, the last %v", len(windows), windows[max(len(windows)-1, 0):])
	}
	if repeated := closed.takeUnflagged(math.MinInt64, math.MaxInt64); len(repeated) > 0 {
		t.Errorf("the same loss gave %d more markers, expected none", len(repeated))
	}
}
