package autoscaler

import (
	"time"

	"github.com/mantid-io/mantid/api"
)

const retainedSeconds, retainedMinutes = 3600, 7 * 24 * 60

// History holds a job's arrivals by the second for an hour, and by the minute
// for a week before that, in about 150 KB at most. The zero value is ready.
type History struct {
	minutes, seconds []loadSample
}

type loadSample struct {
	unixSeconds uint32 // Unix seconds
	rate        float32
}

// Add records the rate of the second that has just ended. It ignores a time that is not after the last one.
func (h *History) Add(now time.Time, rate float64) {
	at := uint32(now.Unix() - 1)
	if len(h.seconds) > 0 && at <= h.seconds[len(h.seconds)-1].unixSeconds {
		return
	}
	h.seconds = append(h.seconds, loadSample{at, float32(rate)})
	if len(h.seconds) < retainedSeconds+60 {
		return
	}
	first, sum, n := h.seconds[0].unixSeconds, 0.0, 0
	for ; h.seconds[n].unixSeconds < first+60; n++ {
		sum += float64(h.seconds[n].rate)
	}
	h.seconds = h.seconds[n:]
	h.minutes = append(h.minutes[max(len(h.minutes)+1-retainedMinutes, 0):], loadSample{first, float32(sum / float64(n))})
}

// Points returns the history, oldest first.
func (h *History) Points() []api.LoadPoint {
	points := make([]api.LoadPoint, 0, len(h.minutes)+len(h.seconds))
	for _, samples := range [][]loadSample{h.minutes, h.seconds} {
		for _, s := range samples {
			points = append(points, api.LoadPoint{Time: 1000 * int64(s.unixSeconds), Rate: float64(s.rate)})
		}
	}
	return points
}
