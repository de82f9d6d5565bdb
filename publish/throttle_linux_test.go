package publish

import (
	"testing"
	"time"
)

func TestPatternThrottle_IgnoresTimeOffTheCPU(t *testing.T) {
	sub := &subscriptionState{tokens: tokenBucket{cpuNanos: 1e9}}
	throttle := patternThrottle{costs: &costMeter{}, plan: &streamPlan{subscriptions: []*subscriptionState{sub}}}
	measureCPUTime(func() {
		throttle.Begin(0)
		time.Sleep(2 * patternTimeout) // as when the machine deschedules the thread
		if throttle.Expired() || !throttle.End() || sub.usedCPUNanos > float64(patternTimeout) {
			t.Errorf("a pattern that waited has expired, or was charged %v", time.Duration(sub.usedCPUNanos))
		}
		throttle.Begin(0)
		for startCPU := readThreadCPUTime(); !throttle.Expired(); {
			if readThreadCPUTime()-startCPU > 2*patternTimeout {
				t.Fatal("a pattern that ran for twice patternTimeout has not expired")
			}
		}
	})
}
