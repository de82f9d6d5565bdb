// Command bench measures Mantid beside its peers, in one run, and prints
// Markdown tables. docs/performance.md gives the method. It is a module of its
// own so that the peers stay out of users' dependencies.
package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"strings"
	"time"
)

// bench is one run's settings and output.
type bench struct {
	out  io.Writer
	seed uint64
	// hold is how long a rate must be kept up. Shorter measures scale with it.
	hold  time.Duration
	files []string
}

var sections = []struct {
	name string
	run  func(*bench)
}{
	{"call", (*bench).measureCallCost},
	{"latency", (*bench).measureLatency},
	{"throughput", (*bench).measureThroughput},
	{"match", (*bench).measureMatching},
	{"shapes", (*bench).measureShapes},
	{"peers", (*bench).measureMatchingPeers},
	{
		"filter",
		(*bench).measureFiltering,
	},
	{"change", (*bench).measureSubscriptionChange},
	{"commands", (*bench).measureCommands},
	{"framing", (*bench).measureFraming},
	{
		"aggregation",
		(*bench).measureAggregation,
	},
	{"budgets", (*bench).measureBudgets},
	{"middleware", (*bench).measureMiddleware},
	{"crowd", (*bench).measureManyClients},
	{"functions", (*bench).measureFunctionCost},
	{"groups", (*bench).measureComputedGroups},
	{"cookbook", (*bench).measureCookbook},
	{"tls", (*bench).measureTLS},
	{"stages", (*bench).measureStages},
	{"writes", (*bench).measureWrites},
	{"launch", (*bench).measureLaunch},
	{"fleet", (*bench).measureFleet},
	{
		"readers",
		(*bench).measureReaders,
	},
	{"requests", (*bench).measureRequests},
	{"operations", (*bench).measureOperations},
}

func main() {
	if dir := os.Getenv(simulatedVariable); dir != "" {
		runSimulatedMaster(dir)
	}
	b := &bench{out: os.Stdout}
	only := flag.String("only", "", "run only the sections that match this `regexp`")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this `file`")
	flag.Uint64Var(&b.seed, "seed", 1, "the workload's seed")
	flag.DurationVar(&b.hold, "hold", 10*time.Second, "how long a rate must be held")
	flag.Func("events", "also match the events of this JSON lines `file`; may be repeated", func(path string) error {
		b.files = append(b.files, path)
		return nil
	})
	flag.Parse()
	if *profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}
	fmt.Printf("%s, %s/%s, %d cores, seed %d\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), b.seed)
	for _, s := range sections {
		if must(regexp.MatchString(*only, s.name)) {
			s.run(b)
		}
	}
}

func (b *bench) printTable(title string, columns ...string) {
	fmt.Fprintf(b.out, "\n%s\n\n| %s |\n|%s\n", title, strings.Join(columns, " | "), strings.Repeat("---|", len(columns)))
}

func (b *bench) printRow(format string, args ...any) { fmt.Fprintf(b.out, "| "+format+" |\n", args...) }

// check ends the run: a figure from a run that went wrong is no figure.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func require(ok bool, format string, args ...any) {
	if !ok {
		panic(fmt.Errorf(format, args...))
	}
}

func waitUntil(what string, holds func() bool) {
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		require(time.Now().Before(deadline), "timed out waiting for %s", what)
	}
}
