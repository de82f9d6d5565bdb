package builtin

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"strconv"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/wire"
)

// measureLiveHeap returns the size in bytes of the reachable heap objects.
func measureLiveHeap() int64 {
	runtime.GC()
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

// Without a limit, each workload holds several times maxMemoryMB. The test is not parallel, since it measures the heap
// of the process.
func TestMQL_LiveHeapStaysWithinMaxMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("it fills the memory limit with 180,000 events")
	}
	const (
		limitMiB = 4
		// maxHeapBytes is the bound that docs/jobs.md states, without its allowance for queues and the idle process.
		maxHeapBytes = limitMiB << 20 * 3 / 2
		startTime    = 600_000
	)
	for name, c := range map[string]struct {
		query       string
		eventCount  int
		formatEvent func(i int) string
	}{
		"groups": {
			"select k, count(*), sum(x), max(x) window 10m group by k", 60_000,
			func(i int) string { return fmt.Sprintf(`{"k":"%064d","x":%d}`, i, i) },
		},
		"lists": {
			"select k, list(m) window 10m group by k", 20_000,
			func(i int) string { return fmt.Sprintf(`{"k":%d,"m":"%01000d"}`, i%50, i) },
		},
		"sliding sketches": {
			"select k, p99(x), count(distinct id) window 10m 1s group by k", 100_000,
			func(i int) string { return fmt.Sprintf(`{"k":%d,"x":%d,"id":"%032d"}`, i%200, i, i) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := newFakeCluster(t, c.query, api.Pair{Name: "maxMemoryMB", Value: strconv.Itoa(limitMiB)})
			cluster.isSingleWorker = true
			baselineBytes, peakBytes := measureLiveHeap(), int64(0)
			for i := range c.eventCount {
				cluster.add(0, startTime+int64(i), c.formatEvent(i))
				if (i+1)%(c.eventCount/4) == 0 {
					peakBytes = max(peakBytes, measureLiveHeap()-baselineBytes)
					cluster.advance(startTime) // this closes no window that has an event
				}
			}
			t.Logf("the live heap grew by %d bytes, and %v were lost", peakBytes, cluster.lost)
			if peakBytes > maxHeapBytes || peakBytes < maxHeapBytes/8 || cluster.lost[wire.OverLimit] == 0 {
				t.Errorf("expected a heap of %d to %d bytes, and over_limit losses", maxHeapBytes/8, maxHeapBytes)
			}
		})
	}
}
