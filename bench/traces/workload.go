package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/mantid-io/mantid/autoscaler/sim"
)

// The job that every controller scales.
const (
	capacity               = 100 // events a second for each worker
	queueSeconds           = 2
	minWorkers, maxWorkers = 1, 1500
	resizesPerHour         = 30
	hour                   = 3600
	week                   = 7 * 24 * hour
)

// shape is how a trace goes from one point to the next.
type shape string

const ramps, steps shape = "ramps", "steps"

// setup is what may differ between two runs of the benchmark.
type setup struct {
	// week counts from 1, and workers is the mean need, with which a job also starts.
	week, workers, startup, trials int
	seed                           uint64
}

// workload is one trace in one shape.
type workload struct {
	setup
	trace string
	shape shape
	// scale is what the trace's rates were multiplied by.
	scale    float64
	arrivals []float64
}

// readWorkloads reads each CSV file in dir. It leaves out those that end before
// the setup's week does, unless that is the first.
func readWorkloads(dir string, s setup) (workloads []*workload, err error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		name, ok := strings.CutSuffix(file.Name(), ".csv")
		if !ok {
			continue
		}
		trace, err := readTrace(filepath.Join(dir, file.Name()))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.Name(), err)
		} else if s.week > 1 && trace.Seconds() < s.week*week {
			continue
		}
		for _, shape := range []shape{ramps, steps} {
			w := &workload{setup: s, trace: name, shape: shape}
			if !w.fill(trace) {
				return nil, fmt.Errorf("%s has no events in week %d", file.Name(), s.week)
			}
			workloads = append(workloads, w)
		}
	}
	if len(workloads) == 0 {
		return nil, fmt.Errorf("%s has no CSV file of seconds,rate that covers week %d", dir, s.week)
	}
	return workloads, nil
}

func readTrace(path string) (sim.Trace, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return sim.ReadTrace(file)
}

// fill draws the arrivals, and reports whether the trace has any.
func (w *workload) fill(trace sim.Trace) bool {
	second, sum := 0, 0.0
	for rate := range trace.Rates(1, w.shape == ramps) {
		if second++; second > w.week*week {
			break
		} else if second > (w.week-1)*week {
			w.arrivals, sum = append(w.arrivals, rate), sum+rate
		}
	}
	if sum == 0 {
		return false
	}
	w.scale = float64(w.workers*capacity*len(w.arrivals)) / sum
	source := rand.NewPCG(w.seed, 0)
	for i, rate := range w.arrivals {
		if rate > 0 {
			w.arrivals[i] = distuv.Poisson{Lambda: rate * w.scale, Src: source}.Rand()
		}
	}
	return true
}

func (w *workload) allowedResizes() int { return resizesPerHour * len(w.arrivals) / hour }
