package main

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mantid-io/mantid/internal/workload"
)

// lineCounter counts what a command prints.
type lineCounter struct{ lines int }

func (c *lineCounter) Write(p []byte) (int, error) {
	c.lines += bytes.Count(p, []byte("\n"))
	return len(p), nil
}

// measureCommands times the built binary as a user runs it, start-up included.
func (b *bench) measureCommands() {
	in := install()
	defer in.close()
	dir, mantid := in.dir, in.mantid
	timed := func(args ...string) (time.Duration, int) {
		var out lineCounter
		cmd, startTime := exec.Command(args[0], args[1:]...), time.Now()
		cmd.Stdout = &out
		check(cmd.Run())
		return time.Since(startTime).Round(100 * time.Microsecond), out.lines
	}

	b.printTable("Commands, start-up included", "Command", "Events", "Time", "jq's time")
	for _, n := range []int{100, 500_000} {
		file := filepath.Join(dir, "events.jsonl")
		events := workload.Events(b.seed, min(n, workloadEvents))
		check(os.WriteFile(file, slices.Repeat(append(bytes.Join(events, []byte("\n")), '\n'), n/len(events)), 0o600))
		for _, c := range []struct{ name, query, jq string }{
			{"a filter", "select path, status where status >= 400", "inputs | select(.status >= 400) | {path, status}"},
			{"a count by status", "select status, count(*) group by status", `reduce inputs as $e ({}; .["\($e.status)"] += 1) | .[]`},
		} {
			ours, rows := timed(mantid, "query", "--file", file, c.query)
			theirs := "not installed"
			if _, err := exec.LookPath("jq"); err == nil {
				duration, jqRows := timed("jq", "-nc", c.jq, file)
				require(rows == jqRows, "%d rows, and jq gave %d", rows, jqRows)
				theirs = duration.String()
			}
			b.printRow("`query --file`, %s | %d | %v | %s", c.name, n, ours, theirs)
		}

		var out lineCounter
		query := exec.Command(mantid, "query", fmt.Sprint("select * limit ", n))
		query.Stdout = &out
		notices := bufio.NewScanner(must(query.StderrPipe()))
		check(query.Start())
		for !strings.Contains(notices.Text(), "subscribed") {
			require(notices.Scan(), "the query ended before it subscribed")
		}
		startTime := time.Now()
		timed(mantid, "publish", "--app", "bench", file)
		giveUp := time.AfterFunc(10*time.Second, func() { _ = query.Process.Signal(os.Interrupt) })
		check(query.Wait())
		giveUp.Stop()
		require(out.lines == n, "%d of %d events arrived", out.lines, n)
		b.printRow("`publish` through `dev` to `query 'select *'` | %d | %v | ", n,
			time.Since(startTime).Round(100*time.Microsecond))
	}
}
