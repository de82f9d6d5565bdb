package mql

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mantid-io/mantid/mql/internal/plan"
	"github.com/mantid-io/mantid/mql/internal/syntax"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// Query is a parsed and checked query.
type Query struct {
	plan   *plan.Query
	fields []Field
}

func newQuery(planned *plan.Query) *Query {
	q := &Query{plan: planned}
	for _, f := range planned.WatchedFields {
		q.fields = append(q.fields, Field{f.Name, f.Compared, f.Numeric, f.IsSortKey, f.WholeTextPattern, f.CountsBooleans})
	}
	return q
}

// String returns the query as it was typed.
func (q *Query) String() string { return q.plan.Text }

// Streams returns the streams that the query reads, sorted.
func (q *Query) Streams() []string { return q.plan.Streams() }

// Window returns the length of the query's time windows, or 0 if it has none.
func (q *Query) Window() time.Duration { return time.Duration(q.plan.Window.Size) * time.Millisecond }

// Joins reports whether the query joins streams.
func (q *Query) Joins() bool { return q.plan.HasJoin() }

// Weight estimates the bytes that the query occupies in an [Index].
func (q *Query) Weight() int { return q.plan.Weight }

// Warnings describes the parts of the query that are valid but are usually mistakes.
func (q *Query) Warnings() []string { return q.plan.Warnings }

// NeedsWholeEvent reports whether [Matcher.Project] returns the whole event for the query.
func (q *Query) NeedsWholeEvent() bool { return q.plan.Referenced.NeedsWholeEvent }

// CheckLive returns an error if the query would emit no row until its input ends, which a live stream never does, or if
// its having clause tests a name that is always null.
func (q *Query) CheckLive() error {
	const advice = `needs a window, since the stream never ends: ` +
		`add one after the stream's name, as in "from stream window 10s"`
	switch {
	case len(q.plan.UnknownHavingNames) > 0:
		name := q.plan.UnknownHavingNames[0]
		return fmt.Errorf("having names %s, which is no output column, aggregate or grouping key: %s",
			name, plan.AdviseOnHavingName(name))
	case q.plan.HasWindow():
		return nil
	case q.plan.IsSummary:
		return errors.New("a live aggregate " + advice)
	case len(q.plan.OrderBy) > 0:
		return errors.New(`a live "order by" ` + advice)
	}
	return nil
}

// Kinds is a set of JSON types. Its method Names returns their names.
type Kinds = value.KindSet

// Field is a field of events that a query references.
type Field struct {
	Name string
	// Compared is the types of the constants that the where clause compares the field with.
	Compared Kinds
	// Numeric is set if the field is the argument of an aggregate, a function or an operator that needs a number.
	Numeric bool
	// IsSortKey is set if "order by" sorts the field's values.
	IsSortKey bool
	// WholeTextPattern is a regular expression that the where clause matches against the whole text of the field, if any.
	WholeTextPattern string

	countsBooleans bool
}

// NeedsNumber reports whether the query ignores the field's values unless some are numbers, given the types found.
func (f Field) NeedsNumber(found Kinds) bool {
	return f.Numeric && (!f.countsBooleans || found&(1<<value.Bool) == 0)
}

// MaxFields bounds the result of [Query.Fields] to 16.
const MaxFields = plan.MaxFields

// Fields returns the first [MaxFields] fields that the query references. Each name ends before the path's first
// index or star. The caller must not change the result.
func (q *Query) Fields() []Field { return q.fields }

// Shape holds the properties that decide how several evaluators can share a query.
type Shape struct {
	Summary, Grouped, Ordered, Limited bool
	// Mergeable is set for a summary whose partial results can be merged.
	Mergeable bool
	// Sequential is set if one evaluator must see every event or every row:
	// the query has a count window, an anomaly clause or a join.
	Sequential bool
	// Size and Slide describe the time windows, in milliseconds. Count is the size of the count windows.
	Size, Slide, Count int64
}

// Shape returns the query's shape.
func (q *Query) Shape() Shape {
	p := q.plan
	return Shape{
		Summary: p.IsSummary, Grouped: len(p.GroupBy) > 0, Ordered: len(p.OrderBy) > 0, Limited: p.Limit != syntax.NoLimit,
		Mergeable: p.IsMergeable(), Sequential: p.Window.Count > 0 || p.Anomaly != nil || p.HasJoin(),
		Size: p.Window.Size, Slide: p.Window.Slide, Count: p.Window.Count,
	}
}

// TimeUses says which parts of a query depend on the time of an event. An anomaly clause depends only on the order
// of rows.
type TimeUses struct {
	Window, Join, RateSample, Tick bool
}

// TimeUses returns the query's dependencies on event time.
func (q *Query) TimeUses() TimeUses {
	p := q.plan
	readsClock := func(e *syntax.Expr) bool { return e.Op == syntax.OpCall && e.Function.ReadsClock }
	return TimeUses{
		Window: p.Window.Size > 0, Join: p.HasJoin(),
		RateSample: p.Sample != nil && p.Sample.Strategy == syntax.RateStrategy,
		Tick:       slices.ContainsFunc(p.ListExprs(), func(e *syntax.Expr) bool { return e.Contains(readsClock) }),
	}
}
