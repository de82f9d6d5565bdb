package plan

import (
	"slices"
	"strconv"

	"github.com/mantid-io/mantid/mql/internal/fieldpath"
	"github.com/mantid-io/mantid/mql/internal/syntax"
)

// maxExpandedNodes bounds the nodes that aliases and positions add to a query, since each stands for a whole expression.
const maxExpandedNodes = 1 << 15

// resolver replaces aliases and positions. It keeps the first error.
type resolver struct {
	*Query
	expandedNodeCount int
	err               error
}

// resolveNames resolves the clauses of q that can name an item of the select list, and lays out a summary's row.
func (q *Query) resolveNames() error {
	r := &resolver{Query: q}
	r.resolveGroupBy()
	for i, key := range q.OrderBy {
		if key.IsConstant() { // until the rewriting below, Column is the index of an item
			q.OrderBy[i].Expr = &syntax.Expr{Op: syntax.OpColumn, Offset: key.Offset, Column: r.getItemIndex(key.Expr)}
		}
	}
	q.renameReservedColumns()
	switch {
	case r.err != nil:
	case q.IsSummary:
		r.planSummary()
	case q.Having != nil:
		r.fail(len(q.Source), "having filters groups, and this query has no aggregate or group by: use where")
	default:
		r.rewriteOutputClauses(r.resolveInEvent)
	}
	return r.err
}

func (r *resolver) fail(offset int, format string, args ...any) {
	if r.err == nil {
		r.err = r.Errorf(offset, format, args...)
	}
}

// expand returns selected, which the alias or position reference stands for.
func (r *resolver) expand(reference, selected *syntax.Expr) *syntax.Expr {
	if r.err != nil {
		return reference
	}
	selected.Walk(func(*syntax.Expr) { r.expandedNodeCount++ })
	if r.expandedNodeCount > maxExpandedNodes {
		r.fail(reference.Offset, "aliases and positions repeat over %d operands, the limit", maxExpandedNodes)
	}
	return selected
}

// getItemIndex returns the index of the item at a position, which the parser has checked.
func (r *resolver) getItemIndex(position *syntax.Expr) int {
	number, _ := strconv.Atoi(string(position.Literal))
	if r.Items[number-1].Op == syntax.OpPrefix {
		r.fail(position.Offset, "item %d is a prefix, which stands for many fields: name one", number)
	}
	return number - 1
}

func (r *resolver) resolveGroupBy() {
	for i, key := range r.GroupBy {
		item, isItem := r.findAliasedItem(key)
		if key.IsConstant() {
			item, isItem = r.Items[r.getItemIndex(key)], true
		}
		switch {
		case !isItem || item.Equal(key):
		case !item.HasAggregate():
			r.GroupBy[i] = r.expand(key, item.Expr)
		case key.IsConstant() || !r.isReadBySelect(key.Path): // "sum(x) as x group by x" means the field
			r.fail(key.Offset, "cannot group by %s, which is the aggregate %s", key.Text, item.Name())
		}
	}
	if !r.SelectsDistinct {
		return
	}
	if len(r.GroupBy) > 0 || slices.ContainsFunc(r.Items, syntax.Item.HasAggregate) {
		r.fail(0, `"select distinct" groups by its items, so it takes no aggregate and no "group by": leave it out`)
	}
	for _, item := range r.Items {
		r.GroupBy = append(r.GroupBy, item.Expr)
	}
}

// findAliasedItem returns the last item whose alias is the bare name e.
func (q *Query) findAliasedItem(e *syntax.Expr) (syntax.Item, bool) {
	if e.Op != syntax.OpField || e.Text == "" {
		return syntax.Item{}, false
	}
	for _, item := range slices.Backward(q.Items) {
		if item.Alias == e.Text {
			return item, true
		}
	}
	return syntax.Item{}, false
}

// isReadBySelect reports whether the select list reads the field at path.
func (q *Query) isReadBySelect(path fieldpath.Path) bool {
	isField := func(e *syntax.Expr) bool { return e.Op == syntax.OpField && e.Path.Equal(path) }
	return slices.ContainsFunc(q.Items, func(item syntax.Item) bool { return item.Contains(isField) })
}

// clause names a clause that follows select.
type clause uint8

const (
	selectClause clause = iota
	havingClause
	orderClause
	anomalyClause
)

// rewriteOutputClauses replaces the expressions of having, order by and anomaly, in that order.
func (r *resolver) rewriteOutputClauses(resolve func(*syntax.Expr, clause) *syntax.Expr) {
	if r.Having != nil {
		r.Having = resolve(r.Having, havingClause)
	}
	for i, key := range r.OrderBy {
		r.OrderBy[i].Expr = resolve(key.Expr, orderClause)
	}
	if r.Anomaly != nil {
		r.Anomaly.Operand = resolve(r.Anomaly.Operand, anomalyClause)
	}
}

// rewriteArgs returns a copy of e with each argument rewritten.
func rewriteArgs(e *syntax.Expr, rewrite func(*syntax.Expr) *syntax.Expr) *syntax.Expr {
	rewritten := *e
	rewritten.Args = make([]*syntax.Expr, len(e.Args))
	for i, arg := range e.Args {
		rewritten.Args[i] = rewrite(arg)
	}
	return &rewritten
}

// followSteps returns the expression for the value that steps lead to from that of e.
func followSteps(e *syntax.Expr, steps []fieldpath.Step) *syntax.Expr {
	return &syntax.Expr{Op: syntax.OpMember, Offset: e.Offset, Args: []*syntax.Expr{e}, Path: fieldpath.Path{Steps: steps}}
}

// isAnomalyFlag reports whether e, in the clause in, names the column that the anomaly clause adds.
func (q *Query) isAnomalyFlag(e *syntax.Expr, in clause) bool {
	return q.Anomaly != nil && (in == havingClause || in == orderClause) &&
		e.Op == syntax.OpField && e.Path.Name() == syntax.AnomalousKey
}

// resolveInEvent resolves a clause of a query that is not a summary. An alias takes precedence. Any other name reads the
// event, so a field need not be selected. The only column is the anomaly flag.
func (r *resolver) resolveInEvent(e *syntax.Expr, in clause) *syntax.Expr {
	switch {
	case e.Op == syntax.OpColumn:
		return followSteps(r.expand(e, r.Items[e.Column].Expr), nil)
	case r.isAnomalyFlag(e, in):
		return &syntax.Expr{Op: syntax.OpColumn}
	case e.Op == syntax.OpField:
		if selected, rest := r.findAliasAbove(e.Path); selected != nil {
			return followSteps(r.expand(e, selected), rest)
		}
	}
	return rewriteArgs(e, func(arg *syntax.Expr) *syntax.Expr { return r.resolveInEvent(arg, in) })
}

// findAliasAbove returns the selected expression whose alias covers the most of path, or nil, and the remaining steps.
func (q *Query) findAliasAbove(path fieldpath.Path) (selected *syntax.Expr, rest []fieldpath.Step) {
	for _, item := range slices.Backward(q.Items) {
		steps, ok := path.StepsBelowName(item.Alias)
		if ok && item.Alias != "" && (selected == nil || len(steps) < len(rest)) {
			selected, rest = item.Expr, steps
		}
	}
	return selected, rest
}
