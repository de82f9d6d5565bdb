package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/testing/cookbook"
	"github.com/mantid-io/mantid/internal/workload"
	"github.com/mantid-io/mantid/publish"
)

// measureFunctionCost compares conditions that have functions with plain ones.
func (b *bench) measureFunctionCost() {
	b.printTable("20 subscriptions with functions", "Time", "Against 20 plain ones", "Events matched", "By the plain ones",
		"Allocations")
	events := workload.Events(b.seed, workloadEvents)
	functions, plain := newMatcher(workload.FunctionQueries(b.seed, 20)), newMatcher(workload.Queries(b.seed, 20))
	matchedCount, plainMatchedCount := 0, 0
	for _, e := range events {
		matchedCount += min(matchAndProject(functions, e), 1)
		plainMatchedCount += min(matchAndProject(plain, e), 1)
	}
	matchFunctions := func(e []byte) { matchAndProject(functions, e) }
	nanos, ratio := b.compare(events, matchFunctions, func(e []byte) { matchAndProject(plain, e) })
	allocationCount := testing.AllocsPerRun(1, func() { timePerEvent(events, matchFunctions) })
	b.printRow("%.0f ns | %.2f | %d | %d | %.0f", nanos, ratio, matchedCount, plainMatchedCount, allocationCount)
}

// measureComputedGroups compares the bytes of partial results by a computed key with those of the fields.
func (b *bench) measureComputedGroups() {
	b.printTable("An error ratio and p99 by a normalised path: three publishers, 50,000 events/s in all",
		"Sent", "Bytes an event", "Fewer")
	fieldBytes := b.measureBytesPerEvent("select path, status, latencyMs")
	b.printRow("The three fields | %.1f | 1", fieldBytes)
	for _, window := range []string{"1s", "10s"} {
		paneBytes := b.measureBytesPerEvent(`select count_if(status >= 500) / count(*), p99(latencyMs), count(*) as n ` +
			`group by regexp_replace(path, "[0-9]+", ":id", "g") window ` + window)
		b.printRow("Partial results, for windows of %s | %.3f | %.0f", window, paneBytes, fieldBytes/paneBytes)
	}
}

// measureBytesPerEvent runs a query whose rows are events, or have the count n.
func (b *bench) measureBytesPerEvent(query string) float64 {
	events, r := workload.Events(b.seed, workloadEvents), newFixture()
	defer r.close()
	publishers := []*publish.Publisher{r.addPublisher(0), r.addPublisher(1), r.addPublisher(2)}
	receivedCount := int64(0)
	stop := r.startLossyQuery(query, func(line []byte) {
		row := serviceRow{N: 1}
		if bytes.Contains(line, []byte(`"@window"`)) {
			row.N = 0
			check(json.Unmarshal(line, &row))
		}
		receivedCount += row.N
	})
	sentCount := b.publishAtDefaultRate(func(i int) { publishers[i%3].Publish(events[i%len(events)]) })
	totals, sentBytes := stop(), int64(0)
	for _, p := range publishers {
		sentBytes += p.Stats().SentBytes
		check(p.Close(context.Background()))
	}
	require(receivedCount == int64(sentCount), "%s counted %d of %d: %v", query, receivedCount, sentCount, totals)
	return float64(sentBytes) / float64(sentCount)
}

// measureCookbook compares the CPU time of the built binary with DuckDB's, on a file of 60 MB for each second of b.hold.
func (b *bench) measureCookbook() {
	in := &installation{dir: must(os.MkdirTemp("", "mantid-bench"))}
	defer func() { check(os.RemoveAll(in.dir)) }()
	mantid, path := in.build("..", "./cmd/mantid"), filepath.Join(in.dir, "events.jsonl")
	writeCookbookEvents(path, b.seed, int(60e6*b.hold.Seconds()))
	b.printTable("The cookbook on a file, in CPU time", "Question", "Mantid", "DuckDB", "Times as fast")
	for _, recipe := range must(cookbook.Load("..")) {
		cpuTime, rowCount := measureCommand(mantid, recipe.BuildMantidArgs(path))
		peerTime, peerRowCount := measureCommand("duckdb", recipe.BuildDuckDBArgs(path))
		require(rowCount == peerRowCount, "%s: %d rows, and DuckDB gave %d", recipe.Question, rowCount, peerRowCount)
		b.printRow("%s | %.2f s | %.2f s | %.2f", recipe.Question, cpuTime.Seconds(), peerTime.Seconds(),
			peerTime.Seconds()/cpuTime.Seconds())
	}
}

func writeCookbookEvents(path string, seed uint64, minBytes int) {
	file := must(os.Create(path))
	out := bufio.NewWriter(file)
	for event := range cookbook.GenerateEvents(seed, minBytes, time.Millisecond) {
		minBytes -= must(out.Write(append(event, '\n')))
		if minBytes <= 0 {
			break
		}
	}
	check(out.Flush())
	check(file.Close())
}

func measureCommand(program string, args []string) (cpuTime time.Duration, lineCount int) {
	var out lineCounter
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = &out, os.Stderr
	check(cmd.Run())
	return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), out.lines
}
