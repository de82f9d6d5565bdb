//go:build integration

package main

import (
	"strings"
	"testing"
	"time"
)

// The sections check their own answers, and panic on a wrong one. This keeps
// them working; it holds no figure to a target. Those that need a publisher to
// keep up with a set rate are left to "make bench".
func TestSections_Run(t *testing.T) {
	var out strings.Builder
	b := &bench{out: &out, seed: 2, hold: 100 * time.Millisecond}
	b.measureCallCost()
	b.measureThroughput()
	b.measureFiltering()
	b.measureMatchingPeers()
	if rows := strings.Count(out.String(), " ns |"); rows != 17 {
		t.Errorf("%d rows of figures in:\n%s", rows, &out)
	}
}
