package engine

import (
	"math"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
)

// A worker that processes 100 events a second receives all of 400, and from the fourth second a fifth of them.
func TestDemandEstimator_DoesNotCountAnOldBacklogAsArrivals(t *testing.T) {
	const scaleOutTime = 4000
	for _, c := range []struct{ upstreamLag, clockOffset int64 }{{0, 0}, {300, 0}, {-300, 0}, {100, 60_000}} {
		demand := demandEstimator{lastReportTime: time.UnixMilli(0)}
		demand.setShare(-5000, 1)
		var queue []int64
		var totals api.Report
		for now, dueCount := int64(10), 0.0; now <= 90_000; now += 10 {
			if now == scaleOutTime {
				demand.setShare(now, 0.2)
			}
			dueCount += 0.8
			if now <= scaleOutTime+c.upstreamLag {
				dueCount += 3.2
			}
			for ; dueCount >= 1; dueCount-- {
				queue = append(queue, now+c.clockOffset)
			}
			if len(queue) == 0 {
				totals.IdleSeconds += 0.01
			} else {
				totals.EventsIn++
				demand.observeBatch(queue[0], now, totals.EventsIn)
				queue = queue[1:]
			}
			if now%1000 != 0 {
				continue
			}
			report, arrivedBefore, expected := totals, demand.lastReport.Arrived, 80.0
			demand.fillReport(&report, time.UnixMilli(now))
			if now <= scaleOutTime {
				expected = 400
			}
			actual := report.Arrived - arrivedBefore
			if math.Abs(actual/expected-1) > 0.1 || math.Abs(float64(report.Queued)-float64(len(queue))) > 150 {
				t.Fatalf("%+v at %d ms: %.0f arrived and %d are queued, expected %.0f and %d",
					c, now, actual, report.Queued, expected, len(queue))
			}
		}
		if len(queue) > 1 {
			t.Errorf("%+v: the backlog never cleared", c)
		}
	}
}
