// Package syntax defines MQL's syntax tree, and parses a query into it. It knows nothing of evaluation.
package syntax

import (
	"fmt"
	"slices"

	"github.com/mantid-io/mantid/internal/window"
	"github.com/mantid-io/mantid/mql/internal/fieldpath"
)

// DefaultStream is the stream of "from stream", of "from observable" and of a query with no from clause.
const DefaultStream = "defaultStream"

// NoLimit is the [Query.Limit] of a query with no limit clause.
const NoLimit = -1

// The keys that Mantid adds to rows.
const (
	WindowKey      = "@window"
	PartialKey     = "@partial"
	ApproximateKey = "@approximate"
	AnomalousKey   = "anomalous"
	// IDKey is added by a job's sinks to the rows of a windowed summary.
	IDKey = "@id"
)

// Query is a parsed query.
type Query struct {
	// Text is the query as it was typed. Source is the normalized form that offsets refer to.
	Text, Source string

	SelectsAll      bool // select *, to which Items are added
	SelectsDistinct bool
	Items           []Item
	From            []string
	Joins           []Join
	Window          Window
	Where           *Expr // nil accepts every event
	GroupBy         []*Expr
	Anomaly         *Anomaly
	Having          *Expr
	OrderBy         []SortKey
	Limit           int64
	Sample          *Sample // nil passes every event

	// Weight estimates the bytes that the query occupies in an index.
	Weight   int
	Warnings []string
}

// Item is an element of the select list.
type Item struct {
	*Expr
	Alias string
}

// OutputName returns the item's key in a row.
func (it Item) OutputName() string {
	if it.Alias != "" {
		return it.Alias
	}
	return it.Name()
}

// Join is a join clause.
type Join struct {
	Streams  []string
	Interval int64 // milliseconds
	// The keys are equal unless the clause names two.
	LeftKey, RightKey fieldpath.Path
}

// Window is a time window, a count window of Count events or, as the zero value, no window.
type Window struct {
	window.Spec
	Count int64
}

// Anomaly is an anomaly clause.
type Anomaly struct {
	Operand      *Expr
	Step, Factor float64
}

// SortKey is an element of "order by".
type SortKey struct {
	*Expr
	IsDescending bool
}

// HasJoin reports whether q has a join clause.
func (q *Query) HasJoin() bool { return len(q.Joins) > 0 }

// HasWindow reports whether q has a time window or a count window.
func (q *Query) HasWindow() bool { return q.Window != Window{} }

// Streams returns the streams that q reads, sorted.
func (q *Query) Streams() []string {
	streams := slices.Clone(q.From)
	for _, j := range q.Joins {
		streams = append(streams, j.Streams...)
	}
	slices.Sort(streams)
	return slices.Compact(streams)
}

// ReadsStream reports whether stream is one of [Query.Streams].
func (q *Query) ReadsStream(stream string) bool {
	return slices.Contains(q.From, stream) ||
		slices.ContainsFunc(q.Joins, func(j Join) bool { return slices.Contains(j.Streams, stream) })
}

// ListOutputExprs returns the expressions of having, order by and anomaly, which are evaluated after select.
func (q *Query) ListOutputExprs() (exprs []*Expr) {
	if q.Having != nil {
		exprs = append(exprs, q.Having)
	}
	for _, key := range q.OrderBy {
		exprs = append(exprs, key.Expr)
	}
	if q.Anomaly != nil {
		exprs = append(exprs, q.Anomaly.Operand)
	}
	return exprs
}

// Warnf adds a warning to q, unless it has the same one.
func (q *Query) Warnf(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(q.Warnings, warning) {
		q.Warnings = append(q.Warnings, warning)
	}
}

// Errorf returns an [*Error] at a byte offset in q.Source.
func (q *Query) Errorf(offset int, format string, args ...any) error {
	return &Error{q.Source, offset, fmt.Sprintf(format, args...)}
}

// Error is a mistake at a byte offset in a query's source.
type Error struct {
	Source  string
	Offset  int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("query, byte %d: %s", e.Offset, e.Message) }
