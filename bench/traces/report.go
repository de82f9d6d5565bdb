package main

import (
	"fmt"
	"io"
	"strings"
)

func table(out io.Writer, title string, columns ...string) {
	fmt.Fprintf(out, "\n### %s\n\n| %s |\n|%s\n", title, strings.Join(columns, " | "),
		strings.Repeat("---|", len(columns)))
}

func (b baseline) String() string {
	if b.backlog {
		return b.name + " with backlog"
	}
	return b.name
}

func report(out io.Writer, results []result) {
	s := results[0].setup
	fmt.Fprintf(out, "Week %d, a mean of %d workers, a start-up of %d s, %d trials, seed %d\n", s.week, s.workers,
		s.startup, s.trials, s.seed)
	table(out, "Targets", "Figure", "At most", "Measured", "Verdict")
	for _, t := range targets(results) {
		verdict := "missed"
		if t.measured <= t.limit {
			verdict = "met"
		}
		fmt.Fprintf(out, "| %s | %g | %.3f | %s |\n", t.name, t.limit, t.measured, verdict)
	}
	table(out, "Auto against the best baseline", "Trace", "Shape", "Rates times", "Cost, as published",
		"Cost, given the backlog", "Drops at no more worker-hours")
	for _, r := range results {
		fmt.Fprintf(out, "| %s | %s | %.0f | %.2f | %.2f | %.2f |\n", r.trace, r.shape, r.scale, r.publishedRatio(),
			r.backlogRatio(), r.dropRatio())
	}
	for _, r := range results {
		table(out, r.trace+", "+string(r.shape), "Controller", "Cost", "Dropped", "Worker-hours", "Resizes an hour",
			"Busiest hour", "Queue delay", "Settings")
		row(out, "Auto", r.auto)
		for i, front := range r.fronts {
			if len(front) == 0 {
				fmt.Fprintf(out, "| %s | | | | | | | every trial resized too often |\n", baselines[i])
			} else {
				row(out, baselines[i].String(), front[0])
			}
		}
	}
}

func row(out io.Writer, name string, o outcome) {
	fmt.Fprintf(out, "| %s | %.3f | %.3f%% | %.0f | %.1f | %d | %.0f ms | %s |\n",
		name, o.cost(), 100*o.Dropped/o.Events, o.workerHours(), o.resizeRate(), o.Busiest, 1000*o.delay(), o.Settings)
}
