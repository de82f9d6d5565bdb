package main

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// writeSyntheticTrace returns a folder with one trace: an hour of two waves.
func writeSyntheticTrace(t *testing.T) string {
	t.Helper()
	dir, csv := t.TempDir(), "seconds,rate\n"
	for at := 0.0; at < hour; at += 120 {
		csv += fmt.Sprintf("%g,%g\n", at, 3+2*math.Sin(2*math.Pi*at/1800))
	}
	if err := os.WriteFile(filepath.Join(dir, "waves.csv"), []byte(csv), 0o644); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestBenchmark_IsRepeatableAndDrawsItsResults(t *testing.T) {
	svg, cache := filepath.Join(t.TempDir(), "plot.svg"), t.TempDir()
	args := []string{"-dir", writeSyntheticTrace(t), "-trials", "20", "-svg", svg}
	var reports []string
	for _, more := range [][]string{nil, {"-cache", cache}, {"-cache", cache}} {
		var out strings.Builder
		if err := run(slices.Concat(args, more), &out, io.Discard); err != nil {
			t.Fatal(err)
		}
		reports = append(reports, out.String())
	}
	if len(slices.Compact(reports)) != 1 || strings.Contains(reports[0], "NaN") ||
		strings.Count(reports[0], "\n| Auto |") != 2 {
		t.Errorf("expected the same report of two shapes each time, got %q", reports)
	}
	drawn, err := os.ReadFile(svg)
	if err != nil || xml.Unmarshal(drawn, new(struct{})) != nil ||
		bytes.Count(drawn, []byte("<polyline")) != 2*len(baselines) {
		t.Errorf("the plot is %s, %v", drawn, err)
	}
}

func TestBenchmark_RefusesBadInput(t *testing.T) {
	dir := writeSyntheticTrace(t)
	for _, args := range [][]string{nil, {"-dir", t.TempDir()}, {"-dir", dir, "-week", "2"}, {"-dir", dir, "-trials", "0"}} {
		if run(args, io.Discard, io.Discard) == nil {
			t.Errorf("%q was accepted", args)
		}
	}
}

func TestBaselines_FollowWavesWithinTheResizeLimit(t *testing.T) {
	workloads, err := readWorkloads(writeSyntheticTrace(t), setup{week: 1, workers: 20, startup: 10, trials: 300, seed: 1})
	if err != nil {
		t.Fatal(err)
	}
	w := workloads[0]
	fronts := tuneAll(w)
	fixed := fronts[len(fronts)-1][0]
	if mean := fixed.Events / hour / capacity; math.Abs(mean-20) > 0.1 {
		t.Errorf("the mean need is %.2f workers, expected 20", mean)
	}
	for i, front := range fronts[:len(fronts)-1] {
		if len(front) == 0 || front[0].cost() >= fixed.cost() ||
			slices.ContainsFunc(front, func(o outcome) bool { return o.Resizes > resizesPerHour }) {
			t.Errorf("%s gave %+v, against a cost of %.3f for a fixed count", baselines[i], front[:min(len(front), 1)],
				fixed.cost())
		}
	}
	if auto := runAuto(w); auto.cost() >= fixed.cost()/2 || auto.Busiest != auto.Resizes {
		t.Errorf("Auto gave %+v, against a cost of %.3f for a fixed count", auto, fixed.cost())
	}
}

// Ten workers get 1,500 events/s for 100 s: 100,000 are served, 2,000 wait and 48,000 are dropped.
func TestCost_MatchesKnownValues(t *testing.T) {
	w := &workload{workers: 10, arrivals: slices.Repeat([]float64{1500}, 100)}
	o, _ := runBaseline(w, controller{period: 7, window: 3, decide: func(r *reading) int {
		if r.busy() != 1 || r.need() != 15 {
			t.Errorf("at %d s the workers are %g busy for a need of %g", r.now, r.busy(), r.need())
		}
		return r.workers
	}})
	if expected := 20 * 48_000.0 / 150_000; o.cost() != expected {
		t.Errorf("the cost is %g, expected %g", o.cost(), expected)
	}
}

func TestRatios_MatchKnownValues(t *testing.T) {
	run := func(workerSeconds, dropped float64) outcome {
		return outcome{Events: 1e6, Dropped: dropped, WorkerSeconds: workerSeconds, Served: 1e6 - dropped}
	}
	r := result{auto: run(11_000, 0), fronts: [][]outcome{{run(12_000, 0)}, {run(10_500, 1000)}}}
	got := []float64{r.publishedRatio(), r.backlogRatio(), r.dropRatio()}
	if expected := []float64{
		0.5,
		0.1 / 0.071,
		0.1,
	}; !slices.EqualFunc(got, expected, func(a, b float64) bool { return math.Abs(a-b) < 1e-9 }) {
		t.Errorf("the ratios are %v, expected %v", got, expected)
	}
}

// The figures were worked out from Mantis's formula.
func TestClutch_MatchesItsCheckValue(t *testing.T) {
	c, n := clutch{ropeLow: 0.3, decay: 0.1, up: 1, down: 1, cooldown: 300}, 10
	c.reset(0, 1000)
	unheld := c
	unheld.until = math.MaxInt
	for now := tick; now <= 10*tick; now += tick {
		if unheld.step(now, 10, 1500); n != 10 {
			t.Fatalf("it went to %d during the cooldown", n)
		}
		n = c.step(now, n, 1500)
	}
	if got := fmt.Sprintf("%.3f %.3f %d", c.damping, unheld.integral/0.9, n); got != "6.513 0.530 15" {
		t.Errorf("D, a and the target are %s, expected 6.513 0.530 15", got)
	}
}

func TestRollingMax_MatchesKnownValues(t *testing.T) {
	m, values := rollingMax{seconds: 3}, []int{5, 1, 4, 2, 2, 1, 9, 0, 0, 0}
	for now, value := range values {
		if got, expected := m.add(now, value), slices.Max(values[max(now-2, 0):now+1]); got != expected {
			t.Errorf("at %d s it is %d, expected %d", now, got, expected)
		}
	}
}
