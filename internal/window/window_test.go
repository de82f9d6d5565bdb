package window_test

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/mantid-io/mantid/internal/window"
)

// addOne counts a value with time t in each of its open windows.
func addOne(set *window.Set[int], t int64) {
	windows := set.Assign(t)
	for r := set.FirstPane(windows); r.LastStart <= windows.LastStart; r = set.NextPane(r) {
		pane := set.Find(r)
		if pane == nil {
			pane = set.Insert(r, 0)
		}
		pane.State++
	}
}

func TestSet_AgreesWithNaiveCounts(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		spec := window.Spec{Size: 1 + random.Int64N(60), Slide: 1 + random.Int64N(30)}
		set := window.NewSet[int](spec, seed%2 == 0)
		actual, expected := map[int64]int{}, map[int64]int{}
		watermark, lastClosed := int64(-200), int64(window.NoTime)
		onClose := func(start int64, panes []*window.Pane[int]) {
			if start <= lastClosed || start+spec.Size > watermark {
				t.Fatalf("seed %d: window %d closed after window %d, at watermark %d", seed, start, lastClosed, watermark)
			}
			lastClosed = start
			for _, pane := range panes {
				actual[start] += pane.State
			}
		}
		for range 100 {
			watermark += random.Int64N(8)
			isDue, closedCount := set.IsDue(watermark), len(actual)
			set.AdvanceWatermark(watermark, onClose)
			if isDue != (len(actual) > closedCount) {
				t.Fatalf("seed %d: IsDue(%d) is %v", seed, watermark, isDue)
			}
			eventTime, isLate := watermark+30-random.Int64N(100), false
			addOne(&set, eventTime)
			for start := eventTime - spec.Size + 1; start <= eventTime; start++ {
				switch {
				case start%spec.Slide != 0:
				case start+spec.Size > watermark:
					expected[start]++
				default:
					isLate = true
				}
			}
			if set.IsLate(spec.Assign(eventTime)) != isLate {
				t.Fatalf("seed %d: IsLate is %v for time %d at watermark %d", seed, !isLate, eventTime, watermark)
			}
		}
		watermark = math.MaxInt64
		set.AdvanceWatermark(watermark, onClose)
		if !maps.Equal(actual, expected) || len(set.Panes()) > 0 {
			t.Fatalf("seed %d, %+v: counts are %v, expected %v", seed, spec, actual, expected)
		}
	}
}

func TestSet_FlushLeavesWindowsOpen(t *testing.T) {
	set := window.NewSet[int](window.Spec{Size: 20, Slide: 10}, true)
	var starts []int64
	onClose := func(start int64, _ []*window.Pane[int]) { starts = append(starts, start) }
	for range 2 {
		addOne(&set, 15)
		set.Flush(onClose)
	}
	if expected := []int64{0, 10, 0, 10}; !slices.Equal(starts, expected) {
		t.Errorf("flushed the windows %v, expected %v", starts, expected)
	}
}

func TestSet_WatermarkNearNoTimeClosesNothing(t *testing.T) {
	set := window.NewSet[int](window.Spec{Size: 10, Slide: 10}, false)
	addOne(&set, 5)
	set.AdvanceWatermark(window.NoTime+1, func(start int64, _ []*window.Pane[int]) {
		t.Errorf("window %d closed", start)
	})
}
