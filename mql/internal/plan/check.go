package plan

import (
	"slices"

	"github.com/mantid-io/mantid/mql/internal/syntax"
)

// listResultExprs returns the expressions that may hold aggregates.
func (q *Query) listResultExprs() []*syntax.Expr {
	exprs := q.ListOutputExprs()
	for _, item := range q.Items {
		exprs = append(exprs, item.Expr)
	}
	return exprs
}

// checkAggregates rejects an aggregate that the query's sample or window makes meaningless.
func (q *Query) checkAggregates() (err error) {
	for _, e := range q.listResultExprs() {
		e.Walk(func(node *syntax.Expr) {
			if node.IsAggregate() && err == nil {
				err = q.checkAggregate(node)
			}
		})
	}
	return err
}

func (q *Query) checkAggregate(call *syntax.Expr) error {
	s := q.Sample
	if call.Aggregate.IsRate && q.Window.Size == 0 {
		return q.Errorf(call.Offset, `a rate is for each second of a time window: add one, as in "window 10s"`)
	}
	// The number of distinct values is proportional to the sampled share only if they are the key of a sticky sample.
	if s.Scale() != 1 && call.Aggregate.IsAdditive && call.Aggregate.IsDistinct &&
		(s.Strategy != syntax.StickyStrategy || !slices.Equal(s.Keys, []string{call.Args[0].Name()})) {
		return q.Errorf(call.Offset, "distinct values cannot be extrapolated from this sample: "+
			"use a STICKY one whose only key is that field, or leave out extrapolate")
	}
	return nil
}

// checkAddedColumns checks the items after "select *". Each is one top-level key, so that no path replaces an object.
func (q *Query) checkAddedColumns() error {
	for i := range q.Items {
		switch item := &q.Items[i]; {
		case !q.SelectsAll:
		case item.Op == syntax.OpPrefix:
			return q.Errorf(item.Offset, "select * already has the keys with this prefix")
		default:
			item.Alias = item.OutputName()
		}
	}
	return nil
}

// checkSummaryItems checks the select list of a summary.
func (q *Query) checkSummaryItems() error {
	if q.SelectsAll {
		return q.Errorf(0, "select * cannot be mixed with aggregates or having: name the fields")
	}
	for _, item := range q.Items {
		if item.Op == syntax.OpPrefix {
			return q.Errorf(item.Offset, "a prefix cannot be mixed with aggregates: name the fields")
		}
	}
	return q.resolveNameConflicts()
}

// resolveNameConflicts renames fn(distinct x) to "FN(DISTINCT x)" if fn(x) is selected without an alias. It rejects any
// other two different aggregates with the same name.
func (q *Query) resolveNameConflicts() error {
	plainNames := map[string]bool{}
	for _, item := range q.Items {
		if item.IsAggregate() && item.Alias == "" && !item.Aggregate.IsDistinct {
			plainNames[item.Name()] = true
		}
	}
	calls := map[string]*syntax.Expr{}
	for i := range q.Items {
		item := &q.Items[i]
		if !item.HasAggregate() {
			continue
		}
		name := item.OutputName()
		if item.Alias == "" && item.IsAggregate() && item.Aggregate.IsDistinct && plainNames[name] {
			name = item.Aggregate.Name + "(DISTINCT " + name[len(item.Aggregate.Name+"("):]
			item.Alias = name
		}
		if earlier, found := calls[name]; found && !earlier.Equal(item.Expr) {
			return q.Errorf(item.Offset,
				`two different aggregates are named %s: give each its own alias with "as"`, name)
		}
		calls[name] = item.Expr
	}
	return nil
}

func (q *Query) warnOfAliasesInWhere() {
	q.Where.Walk(func(e *syntax.Expr) {
		if item, ok := q.findAliasedItem(e); ok && !q.isReadBySelect(e.Path) {
			q.Warnf("where sees the event, so %s is a field of that name and not the alias: test %s, or use having",
				e.Text, item.Name())
		}
	})
}
