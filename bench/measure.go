package main

import (
	"cmp"
	"encoding/json"
	"slices"
	"syscall"
	"time"
)

func quantile[T cmp.Ordered](values []T, q float64) T {
	return slices.Sorted(slices.Values(values))[min(int(q*float64(len(values))), len(values)-1)]
}

// timePerEvent returns the nanoseconds that work takes for each of events.
func timePerEvent(events [][]byte, work func([]byte)) float64 {
	startTime := time.Now()
	for _, e := range events {
		work(e)
	}
	return float64(time.Since(startTime)) / float64(len(events))
}

func validateJSON(event []byte) { require(json.Valid(event), "an event is not JSON") }

// compare times work and a reference in alternating passes, so that a change
// in the machine's speed falls on both. It returns work's median time for an
// event, and the median ratio of its time to the reference's.
func (b *bench) compare(events [][]byte, work, reference func([]byte)) (nanos, ratio float64) {
	timePerEvent(events, work)
	var times, ratios []float64
	for end := time.Now().Add(b.hold / 10); len(times) < 3 || time.Now().Before(end); {
		t := timePerEvent(events, work)
		times, ratios = append(times, t), append(ratios, t/timePerEvent(events, reference))
	}
	return quantile(times, 0.5), quantile(ratios, 0.5)
}

// cpuTime is the user and system time of this process so far.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// measureMedians times several things in turn, so that a change in the machine's speed falls on all.
func (b *bench) measureMedians(works ...func()) (medians []time.Duration) {
	times := make([][]time.Duration, len(works))
	for end := time.Now().Add(b.hold / 5); len(times[0]) < 5 || time.Now().Before(end); {
		for i, work := range works {
			startTime := time.Now()
			work()
			times[i] = append(times[i], time.Since(startTime))
		}
	}
	for _, t := range times {
		medians = append(medians, quantile(t, 0.5))
	}
	return medians
}
