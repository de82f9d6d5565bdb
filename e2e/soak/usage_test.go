//go:build integration

package soak

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"testing"
)

// usage is what a group of processes holds.
type usage struct {
	// heapMiB is the collector's goal, which is twice the live heap, and 4 at least.
	// Unlike the heap's size, it does not depend on the moment of the reading.
	heapMiB float64
	// residentMiB leaves out mapped files, such as the binary and the Raft log.
	residentMiB       float64
	goroutines, files float64
}

func (u usage) String() string {
	return fmt.Sprintf("heap goal %5.1f MiB, resident %5.1f MiB, %3.0f goroutines, %3.0f files", u.heapMiB, u.residentMiB,
		u.goroutines, u.files)
}

// checkGrowthSince returns an error unless n processes use what they did before, give
// or take pooled connections and buffers.
func (u usage) checkGrowthSince(before usage, n int) error {
	each := float64(n)
	if u.heapMiB > before.heapMiB+4*each || u.residentMiB > before.residentMiB+12*each ||
		u.goroutines > before.goroutines+15*each ||
		u.files > before.files+8*each {
		return fmt.Errorf("it was %v, and is %v", before, u)
	}
	return nil
}

func (g group) measureUsage(ctx context.Context) (sum usage, err error) {
	for _, m := range g.members {
		resp, err := m.fetchMetrics(ctx)
		if err != nil {
			return sum, err
		}
		metrics, readErr := io.ReadAll(resp.Body)
		resp.Body.Close()
		status, statusErr := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.pid))
		files, filesErr := os.ReadDir(fmt.Sprintf("/proc/%d/fd", m.pid))
		heap, heapErr := parseMetric(metrics, "go_memstats_next_gc_bytes")
		goroutines, goroutinesErr := parseMetric(metrics, "go_goroutines")
		residentKiB, residentErr := parseMetric(status, "RssAnon:")
		if err := errors.Join(readErr, statusErr, filesErr, heapErr, goroutinesErr, residentErr); err != nil {
			return sum, err
		}
		sum = usage{
			sum.heapMiB + heap/(1<<20),
			sum.residentMiB + residentKiB/(1<<10),
			sum.goroutines + goroutines,
			sum.files + float64(len(files)),
		}
	}
	return sum, nil
}

// parseMetric returns the number on the line that starts with name.
func parseMetric(text []byte, name string) (float64, error) {
	match := regexp.MustCompile(`(?m)^` + name + `\s+(\S+)`).FindSubmatch(text)
	if match == nil {
		return 0, fmt.Errorf("there is no %s in %.100q", name, text)
	}
	return strconv.ParseFloat(string(match[1]), 64)
}

func TestUsage_DetectsEachKindOfGrowth(t *testing.T) {
	before := usage{10, 20, 50, 30}
	for _, after := range []usage{{15, 20, 50, 30}, {10, 33, 50, 30}, {10, 20, 66, 30}, {10, 20, 50, 39}} {
		if after.checkGrowthSince(before, 1) == nil || before.checkGrowthSince(after, 1) != nil {
			t.Errorf("%v is not judged to be above %v", after, before)
		}
	}
}
