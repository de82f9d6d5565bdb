package mql

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mantid-io/mantid/mql/internal/plan"
	"github.com/mantid-io/mantid/mql/internal/syntax"
)

// Column is one column of a query's rows.
type Column struct {
	// Name has dots between the keys of a nested value.
	Name string
	// Measure is set for an aggregate.
	Measure bool
}

// Columns returns the columns of the query's rows, or nil if they depend on the events.
func (q *Query) Columns() (columns []Column) {
	p := q.plan
	if p.SelectsAll {
		return nil
	}
	for _, item := range p.Items {
		if item.Alias == "" && !p.IsSummary && item.Op == syntax.OpPrefix {
			return nil
		}
		name := item.OutputName()
		columns = slices.DeleteFunc(columns, func(c Column) bool { return c.Name == name })
		columns = append(columns, Column{name, item.HasAggregate() || hasFormula(p, name)})
	}
	if p.Anomaly != nil {
		columns = append(columns, Column{Name: syntax.AnomalousKey})
	}
	return columns
}

func hasFormula(q *plan.Query, name string) bool {
	return q.IsSummary &&
		slices.ContainsFunc(q.Layout.Columns, func(c plan.Column) bool { return c.Key == name && c.Formula != nil })
}

// Plan lists in sentences the steps of a live query that run in each process.
type Plan struct{ Publisher, Consumer []string }

// Plan describes how the query runs live. allowPanes says whether publishers may send partial results.
func (q *Query) Plan(allowPanes bool) Plan {
	usesPanes := allowPanes && q.CanPreAggregate()
	return Plan{describePublisher(q.plan, usesPanes), describeConsumer(q.plan, usesPanes)}
}

type stepList []string

func (l *stepList) addIf(condition bool, format string, args ...any) {
	if condition {
		*l = append(*l, fmt.Sprintf(format, args...))
	}
}

func describePublisher(q *plan.Query, usesPanes bool) []string {
	filters, samples := q.PublisherWhere() != nil, q.PublisherSample() != nil
	steps := stepList{"mask secrets in " + strings.Join(q.Streams(), ", ")}
	steps.addIf(samples, "sample")
	steps.addIf(filters && !q.WhereCost.IsUnbounded, "apply where")
	steps.addIf(q.WhereCost.IsUnbounded, "apply where, with a pattern that is timed against the budget")
	if usesPanes {
		computed := listComputedInputs(q)
		steps.addIf(computed != "" && !q.SummaryCost.IsUnbounded, "compute %s", computed)
		steps.addIf(q.SummaryCost.IsUnbounded, "compute %s, timed against the budget", computed)
		return append(steps,
			fmt.Sprintf("aggregate, and send one partial result for each group every %d ms; "+
				"percentiles are sketches, within 1%%", q.Window.PaneSize()),
			"where groups are too many for that to pay, or in Mantis's Java library, send "+describeProjection(q))
	}
	steps = append(steps, "send "+describeProjection(q))
	steps.addIf(!filters && !samples, "nothing is filtered or sampled, so every event counts against the budget")
	return steps
}

// listComputedInputs names the grouping keys, and the arguments and filters of aggregates, that are more than a field.
func listComputedInputs(q *plan.Query) string {
	inputs := slices.Clone(q.GroupBy)
	for _, column := range q.Layout.Columns {
		switch {
		case column.IsAggregate():
			inputs = append(append(inputs, column.Args...), column.Filter)
		case column.HasAccumulator():
			inputs = append(inputs, column.Expr)
		}
	}
	return listComputed(inputs)
}

// listComputed names those of exprs that are more than a field or a literal, once each. Some may be nil.
func listComputed(exprs []*syntax.Expr) string {
	var names []string
	for _, e := range exprs {
		if e != nil && len(e.Args) > 0 && !slices.Contains(names, e.Name()) {
			names = append(names, e.Name())
		}
	}
	return strings.Join(names, "; ")
}

// listComputedColumns names the items that are computed when a row is made.
func listComputedColumns(q *plan.Query) string {
	var exprs []*syntax.Expr
	for _, item := range q.Items {
		if !q.IsSummary || hasFormula(q, item.OutputName()) {
			exprs = append(exprs, item.Expr)
		}
	}
	return listComputed(exprs)
}

func describeProjection(q *plan.Query) string {
	var names []string
	for _, field := range q.Referenced.Expected {
		if name := field.Path.Name(); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	switch {
	case q.Referenced.NeedsWholeEvent:
		return "whole events"
	case len(names) > 0:
		return "only " + strings.Join(names, ", ") + " of each event"
	}
	return "the selected keys, if any, of each event"
}

func describeConsumer(q *plan.Query, usesPanes bool) []string {
	var steps stepList
	steps.addIf(q.HasJoin(), "join, and then apply sample and where")
	steps.addIf(q.Window.Size > 0, "cut windows of %v by the workers' clock",
		time.Duration(q.Window.Size)*time.Millisecond)
	steps.addIf(q.Window.Count > 0, "cut windows of %d events", q.Window.Count)
	steps.addIf(usesPanes, "merge partial results, and any events")
	if q.IsSummary && !usesPanes {
		computed := listComputedInputs(q)
		steps.addIf(computed != "", "compute %s", computed)
		steps = append(steps, "aggregate")
	}
	computed := listComputedColumns(q)
	steps.addIf(computed == "", "make rows")
	steps.addIf(computed != "", "make rows, and compute %s", computed)
	steps.addIf(q.Anomaly != nil, "look for anomalies")
	steps.addIf(q.Having != nil, "apply having")
	steps.addIf(len(q.OrderBy) > 0, "sort")
	steps.addIf(q.Limit != syntax.NoLimit, "keep %d rows", q.Limit)
	return steps
}
