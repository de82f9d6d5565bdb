package watermark

import "testing"

func TestCombiner_WaitsForSlowestInputUpToMaxLag(t *testing.T) {
	const now, maxLagMillis = 10_000, 1500
	for name, c := range map[string]struct {
		watermarks      []int64
		expected        int64
		expectedStalled bool
		expectedSlowest int
	}{
		"no input":          {nil, now, false, 0},
		"all ahead of now":  {[]int64{now + 2, now + 1}, now, false, 1},
		"one behind":        {[]int64{now, 9000, 9000}, 9000, false, 1},
		"at the limit":      {[]int64{now, 8500}, 8500, false, 1},
		"past the limit":    {[]int64{9000, now, 8499}, 8500, true, 2},
		"zero is a time":    {[]int64{0, now}, 8500, true, 0},
		"negative is older": {[]int64{0, -1}, 8500, true, 1},
	} {
		var combiner Combiner[int]
		for index, watermark := range c.watermarks {
			combiner.Add(index, watermark)
		}
		actual, isStalled := combiner.MinWithin(now, maxLagMillis)
		if actual != c.expected || isStalled != c.expectedStalled || combiner.Slowest() != c.expectedSlowest {
			t.Errorf("%s: got %d, stalled %v, input %d; expected %+v", name, actual, isStalled, combiner.Slowest(), c)
		}
	}
}
