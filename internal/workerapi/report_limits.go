package workerapi

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/mantid-io/mantid/api"
)

// maxReportEntries bounds a report's reasons, and its gauges.
const maxReportEntries = 64

// MaxReportJitter is how long after a whole second, at which all workers measure, each may wait to report.
const MaxReportJitter = 250 * time.Millisecond

// TruncateReport returns a copy of r that is small enough to keep for every worker: the
// first 64 reasons and gauges by name, with long texts cut, and without the
// gauges that JSON cannot carry.
func TruncateReport(r api.Report) api.Report {
	r.Dropped = keepFirstFinite(r.Dropped)
	r.Gauges = keepFirstFinite(r.Gauges)
	r.Problem = fmt.Sprintf("%.2000s", r.Problem)
	r.Hot.Name = fmt.Sprintf("%.200s", r.Hot.Name)
	return r
}

func keepFirstFinite[T int64 | float64](all map[string]T) map[string]T {
	kept := map[string]T{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if v := float64(all[name]); len(kept) < maxReportEntries && !math.IsNaN(v) && !math.IsInf(v, 0) {
			kept[fmt.Sprintf("%.100s", name)] = all[name]
		}
	}
	return kept
}
