// Command traces compares the Auto strategy with known autoscalers on recorded
// traffic, and prints Markdown tables. docs/autoscaling-benchmark.md gives the method.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"
)

func main() {
	if err := run(os.Args[1:], os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "traces:", err)
		os.Exit(1)
	}
}

func run(args []string, out, progress io.Writer) error {
	var s setup
	flags := flag.NewFlagSet("traces", flag.ExitOnError)
	dir := flags.String("dir", "", "the `folder` of traces, each a CSV file of seconds,rate")
	svg := flags.String("svg", "", "draw the results in this `file`")
	cache := flags.String("cache", "",
		"keep the baselines' results in this `folder`; empty it when a baseline or a trace changes")
	flags.IntVar(&s.week, "week", 1, "which week of each trace to play")
	flags.IntVar(&s.workers, "workers", 20, "the mean need that each trace is scaled to")
	flags.IntVar(&s.startup, "startup", 10, "the seconds that a worker takes to start")
	flags.IntVar(&s.trials, "trials", 1000, "the trials for each baseline, trace and shape")
	flags.Uint64Var(&s.seed, "seed", 1, "the seed of the noise and of the trials")
	if err := flags.Parse(args); err != nil {
		return err
	} else if *dir == "" {
		return errors.New("name the folder of traces with -dir")
	} else if s.week < 1 || s.trials < 1 || s.startup < 0 || s.workers != clampWorkers(s.workers) {
		return fmt.Errorf("-week and -trials must be at least 1, -startup at least 0, and -workers from %d to %d",
			minWorkers, maxWorkers)
	}
	workloads, err := readWorkloads(*dir, s)
	if err != nil {
		return err
	}
	var results []result
	for _, w := range workloads {
		startTime := time.Now()
		fronts, err := cachedFronts(w, *cache)
		if err != nil {
			return err
		}
		results = append(results, result{w, runAuto(w), fronts})
		fmt.Fprintf(progress, "%s, %s: %v\n", w.trace, w.shape, time.Since(startTime).Round(time.Second))
	}
	report(out, results)
	if *svg == "" {
		return nil
	}
	return os.WriteFile(*svg, plot(results), 0o644)
}

// tuneAll returns the front of each of the baselines.
func tuneAll(w *workload) [][]outcome {
	fronts, cores := make([][]outcome, len(baselines)), make(chan struct{}, runtime.GOMAXPROCS(0))
	var group sync.WaitGroup
	for i, b := range baselines {
		cores <- struct{}{}
		group.Go(func() {
			fronts[i] = tune(w, b)
			<-cores
		})
	}
	group.Wait()
	return fronts
}

func cachedFronts(w *workload, dir string) (fronts [][]outcome, err error) {
	if dir == "" {
		return tuneAll(w), nil
	}
	path := filepath.Join(dir,
		fmt.Sprintf("%s-%s-%d-%d-%d-%d-%d.json", w.trace, w.shape, w.week, w.workers, w.startup, w.trials, w.seed))
	if data, err := os.ReadFile(path); err == nil && json.Unmarshal(data, &fronts) == nil &&
		len(fronts) == len(baselines) {
		return fronts, nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	fronts = tuneAll(w)
	data, err := json.Marshal(fronts)
	if err != nil {
		return nil, err
	}
	return fronts, os.WriteFile(path, data, 0o644)
}
