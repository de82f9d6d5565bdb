// Package plan checks a parsed query, and derives what its evaluation needs: the columns of its rows, the fields that
// it references, and the terms by which it is indexed.
package plan

import (
	"cmp"
	"slices"

	"github.com/mantid-io/mantid/mql/internal/syntax"
)

// Query is a checked query. It never changes. Its group by, having, order by and anomaly clauses have been resolved,
// and hold no alias or position.
type Query struct {
	syntax.Query
	// IsSummary is set if the query emits a row for each group, and not for each event.
	IsSummary bool
	// Layout is nil unless IsSummary is set.
	Layout *Layout
	// UnknownHavingNames are the names in the having clause that the row lacks, and that are therefore always null.
	UnknownHavingNames []string
	// WhereCost is that of [Query.PublisherWhere], and SummaryCost that of adding an event to a summary.
	WhereCost, SummaryCost syntax.Cost
	// Terms is a necessary condition for [Query.PublisherWhere].
	Terms         []Term
	Referenced    ReferencedFields
	WatchedFields []Field
}

// New checks parsed, which it takes ownership of. Clauses that cannot work together are a [*syntax.Error].
func New(parsed *syntax.Query) (*Query, error) {
	q := &Query{Query: *parsed}
	q.IsSummary = q.SelectsDistinct || q.Having != nil && len(q.GroupBy) > 0 ||
		slices.ContainsFunc(q.listResultExprs(), (*syntax.Expr).HasAggregate)
	if err := cmp.Or(q.checkAggregates(), q.checkAddedColumns()); err != nil {
		return nil, err
	}
	if err := q.resolveNames(); err != nil {
		return nil, err
	}
	q.warnOfAliasesInWhere()
	if len(q.GroupBy) > 0 && !q.IsSummary && !q.HasWindow() {
		q.Warnf(`with no aggregate, "group by" gives a row for each event: add count(*), or write "select distinct"`)
	}
	q.estimateCosts()
	q.Terms = ComputeTerms(q.PublisherWhere())
	q.Weight += atomBytes * countAtomWeight(q.Terms)
	q.Referenced = FindReferencedFields(q)
	q.WatchedFields = listWatchedFields(q)
	return q, nil
}

// PublisherWhere returns the condition that a publisher applies, or nil. A join's condition is about joined events,
// which only the consumer has.
func (q *Query) PublisherWhere() *syntax.Expr {
	if q.HasJoin() {
		return nil
	}
	return q.Where
}

// PublisherSample returns the sample that a publisher applies, or nil.
func (q *Query) PublisherSample() *syntax.Sample {
	if q.HasJoin() {
		return nil
	}
	return q.Sample
}

// IsMergeable reports whether q is a summary whose partial results can be merged.
func (q *Query) IsMergeable() bool { return q.IsSummary && q.Window.Count == 0 && !q.HasJoin() }

// CanPreAggregate reports whether publishers can send partial results for q instead of events.
func (q *Query) CanPreAggregate() bool { return q.IsMergeable() && q.Window.Size > 0 }

// ListExprs returns the expressions of every clause. Some may be nil.
func (q *Query) ListExprs() []*syntax.Expr {
	return slices.Concat(q.listEventExprs(), q.GroupBy, q.listResultExprs())
}

// estimateCosts sets q.WhereCost and q.SummaryCost.
func (q *Query) estimateCosts() {
	q.WhereCost.Add(q.PublisherWhere())
	if !q.IsSummary {
		return
	}
	for _, key := range q.GroupBy {
		q.SummaryCost.Add(key)
	}
	for _, column := range q.Layout.Columns {
		if column.HasAccumulator() && !slices.ContainsFunc(q.GroupBy, column.Equal) {
			q.SummaryCost.Add(column.Expr)
		}
	}
}

func (q *Query) isGroupingKey(e *syntax.Expr) bool {
	return slices.ContainsFunc(q.GroupBy, e.EqualAsArithmetic)
}

// IsReserved reports whether Mantid may add a member with this name to q's rows.
func (q *Query) IsReserved(name string) bool {
	switch name {
	case syntax.WindowKey, syntax.PartialKey:
		return q.IsSummary || q.HasWindow()
	case syntax.ApproximateKey:
		return q.IsSummary
	case syntax.IDKey:
		return q.IsSummary && q.Window.Size > 0
	}
	return false
}

// renameReservedColumns prefixes "_" to each selected column that has a reserved name, until its name is unique. The
// column could otherwise be mistaken for the member that Mantid adds, or be overwritten by it.
func (q *Query) renameReservedColumns() {
	for i := range q.Items {
		item := &q.Items[i]
		name := item.OutputName()
		if item.Op == syntax.OpPrefix || !q.IsReserved(name) {
			continue
		}
		for slices.ContainsFunc(q.Items, func(other syntax.Item) bool { return other.OutputName() == name }) {
			name = "_" + name
		}
		item.Alias = name
	}
}
