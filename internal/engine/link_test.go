package engine

import (
	"testing"
	"time"
)

func TestAdjustSendWindow_ConvergesToTheTargetLatency(t *testing.T) {
	for _, recordsPerSecond := range []int64{500, 20_000, 5_000_000} {
		for _, window := range []int64{minSendWindow, maxSendWindow} {
			for range 100 { // each time, half the window is acknowledged after waiting behind all of it
				latency := time.Duration(window) * time.Second / time.Duration(recordsPerSecond)
				window = adjustSendWindow(window, window, window/2, latency)
			}
			if window < recordsPerSecond/20 || window > recordsPerSecond/5 {
				t.Errorf("at %d records a second the window is %d", recordsPerSecond, window)
			}
		}
	}
}
