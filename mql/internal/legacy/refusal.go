package legacy

import (
	"slices"
	"strings"

	"github.com/mantid-io/mantid/mql/internal/plan"
	"github.com/mantid-io/mantid/mql/internal/syntax"
)

// refusalPrefix is a comment, which makes the publisher refuse any query as a syntax error.
const refusalPrefix = "--\n"

var legacyAggregates = strings.Fields("COUNT SUM MIN MAX AVG AVERAGE LIST P1 P5 P10 P25 P50 P75 P90 P95 P99 P995")

// usesExpressions reports whether q has a function, an operator or an aggregate that the publisher lacks. Such a query
// is refused, since a wider one could make the application send all its events.
func usesExpressions(q *plan.Query) bool {
	exprs := q.ListExprs()
	if q.IsSummary {
		for _, column := range q.Layout.Columns {
			exprs = append(exprs, column.Expr)
		}
	}
	return slices.ContainsFunc(exprs, isUnknownToPublisher)
}

func isUnknownToPublisher(e *syntax.Expr) bool {
	switch {
	case e == nil || e.Op == syntax.OpField: // a word such as app.io/name is a name there
		return false
	case e.Op == syntax.OpCall:
		return e.Function.Name != "tick"
	case e.Op == syntax.OpCase || e.Op == syntax.OpSwitch || e.FoldsCase || e.Filter != nil:
		return true
	case e.IsAggregate() && !slices.Contains(legacyAggregates, e.Aggregate.Name):
		return true
	}
	return slices.ContainsFunc(e.Args, isUnknownToPublisher)
}
