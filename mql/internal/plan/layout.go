package plan

import (
	"slices"
	"strings"

	"github.com/mantid-io/mantid/mql/internal/fieldpath"
	"github.com/mantid-io/mantid/mql/internal/syntax"
)

// Layout is the columns of a summary's row: the select list, and then hidden columns for the aggregates and grouping
// keys that other expressions refer to. The anomaly flag comes after the last column.
//
// The columns that have accumulators are also the format of a partial result, so their order must not change.
type Layout struct {
	Columns []Column
}

// Column is one column of a [Layout]. Key is its name in the row.
type Column struct {
	*syntax.Expr
	Key      string
	IsHidden bool
	// Formula is set for a column that is computed from the group's other columns. It reads only those that have
	// accumulators, and earlier ones. Any other column accumulates its aggregate, or keeps the first value of Expr.
	Formula *syntax.Expr
}

// HasAccumulator reports whether the column has state in each group.
func (c *Column) HasAccumulator() bool { return c.Formula == nil }

// layoutBuilder resolves the expressions of a summary to its columns.
type layoutBuilder struct {
	*resolver
	columns []Column
	// itemColumns has the index of the column of each item.
	itemColumns []int
	// anomalyFlags are the references to the anomaly flag, whose index is known last.
	anomalyFlags []*syntax.Expr
	// visibleCount is how many columns the expression that is being resolved may name.
	visibleCount int
}

// planSummary checks the select list of a summary, and sets the query's Layout.
func (r *resolver) planSummary() {
	r.err = r.checkSummaryItems()
	if r.err != nil {
		return
	}
	b := &layoutBuilder{resolver: r}
	b.addItems()
	selectedCount := len(b.columns)
	for i := range selectedCount {
		b.planColumn(i)
	}
	b.visibleCount = selectedCount
	r.rewriteOutputClauses(b.resolve)
	for _, flag := range b.anomalyFlags {
		flag.Column = len(b.columns)
	}
	r.Layout = &Layout{b.columns}
}

func (b *layoutBuilder) addItems() {
	for _, item := range b.Items {
		if item.IsConstant() && item.Literal == nil && item.Alias == "" {
			b.itemColumns = append(b.itemColumns, -1)
			continue
		}
		key := item.OutputName()
		for i := range b.columns {
			b.columns[i].IsHidden = b.columns[i].IsHidden || b.columns[i].Key == key
		}
		b.itemColumns = append(b.itemColumns, len(b.columns))
		b.columns = append(b.columns, Column{Expr: item.Expr, Key: key})
	}
}

// planColumn gives the selected column at index a formula, if it combines aggregates.
func (b *layoutBuilder) planColumn(index int) {
	e := b.columns[index].Expr
	b.visibleCount = index
	switch {
	case e.IsAggregate() || b.isGroupingKey(e):
	case e.HasAggregate() || !e.IsPlainField() && e.Contains(b.isAliasOfAggregate):
		formula := b.resolve(e, selectClause) // which may move the columns
		b.columns[index].Formula = formula
	default:
		b.warnOfUngroupedFields(e)
	}
}

// isAliasOfAggregate reports whether e names an earlier column that has an aggregate or a formula.
func (b *layoutBuilder) isAliasOfAggregate(e *syntax.Expr) bool {
	if e.Op != syntax.OpField || b.isGroupingKey(e) {
		return false
	}
	index, _ := b.findByName(e.Path)
	return index >= 0 && (b.columns[index].IsAggregate() || b.columns[index].Formula != nil)
}

// warnOfUngroupedFields warns of the fields of e whose values may differ within a group.
func (b *layoutBuilder) warnOfUngroupedFields(e *syntax.Expr) {
	switch {
	case b.isGroupingKey(e):
	case e.Op == syntax.OpField && b.findKeyAbove(e.Path) != nil:
	case e.IsPlainField():
		b.Warnf("%s is neither grouped nor aggregated, so each row has only its first value: "+
			"group by it, or write first(%[1]s)", e.Name())
	default:
		for _, arg := range e.Args {
			b.warnOfUngroupedFields(arg)
		}
	}
}

// resolve returns e with its aggregates, grouping keys and names replaced by columns.
func (b *layoutBuilder) resolve(e *syntax.Expr, in clause) *syntax.Expr {
	switch {
	case e.IsConstant():
		return e
	case e.Op == syntax.OpColumn && b.itemColumns[e.Column] < 0:
		return &syntax.Expr{}
	case e.Op == syntax.OpColumn:
		return referToColumn(b.itemColumns[e.Column])
	case b.isAnomalyFlag(e, in):
		b.anomalyFlags = append(b.anomalyFlags, referToColumn(0))
		return b.anomalyFlags[len(b.anomalyFlags)-1]
	case e.Op == syntax.OpField:
		return b.resolveField(e, in)
	case e.IsAggregate() || b.isGroupingKey(e):
		return referToColumn(b.findOrAddColumn(e))
	case e.Op == syntax.OpCall && e.Function.ReadsEvent:
		b.fail(e.Offset, "%s reads an event, and this clause sees only groups: use it in where", e.Function.Name)
	}
	return rewriteArgs(e, func(arg *syntax.Expr) *syntax.Expr { return b.resolve(arg, in) })
}

func referToColumn(index int) *syntax.Expr { return &syntax.Expr{Op: syntax.OpColumn, Column: index} }

// findOrAddColumn returns the index of a column that accumulates e.
func (b *layoutBuilder) findOrAddColumn(e *syntax.Expr) int {
	index := slices.IndexFunc(b.columns, func(c Column) bool { return c.Formula == nil && e.Equal(c.Expr) })
	if index < 0 {
		index = len(b.columns)
		b.columns = append(b.columns, Column{Expr: e, IsHidden: true})
	}
	return index
}

func (b *layoutBuilder) resolveField(e *syntax.Expr, in clause) *syntax.Expr {
	index, rest := b.findByName(e.Path)
	if in == selectClause && !b.isAliasOfAggregate(e) {
		index = -1
	}
	if key := b.findKeyAbove(e.Path); index < 0 && key != nil {
		index = b.findOrAddColumn(key)
		rest, _ = e.Path.StepsBelow(key.Path)
	}
	switch {
	case index >= 0 && len(rest) > 0:
		return followSteps(referToColumn(index), rest)
	case index >= 0:
		return referToColumn(index)
	case !e.IsPlainField():
		return b.resolve(e.Args[0], in)
	case in == selectClause:
		b.warnOfUngroupedFields(e)
		path := trimAtStar(e.Path)
		index = b.findOrAddColumn(&syntax.Expr{Op: syntax.OpField, Path: path})
		return followSteps(referToColumn(index), e.Path.Steps[len(path.Steps):])
	case in == havingClause:
		b.UnknownHavingNames = append(b.UnknownHavingNames, e.Name())
		b.Warnf("having sees only the output row, where %s is always null: %s", e.Name(), AdviseOnHavingName(e.Name()))
	case in == orderClause:
		b.fail(e.Offset, "cannot sort on %s, which is neither selected nor grouped by", e.Name())
	default:
		b.fail(e.Offset, "cannot watch %s for anomalies, since it is not selected", e.Name())
	}
	return followSteps(&syntax.Expr{}, e.Path.Steps)
}

// AdviseOnHavingName says how to correct a name in the having clause that the row lacks.
func AdviseOnHavingName(name string) string {
	if strings.Contains(name, "-") {
		return "to subtract, write " + strings.ReplaceAll(name, "-", " - ")
	}
	return "select it, or filter with where"
}

// findKeyAbove returns the grouping key that is the field at path or holds it, or nil.
func (b *layoutBuilder) findKeyAbove(path fieldpath.Path) *syntax.Expr {
	for _, key := range b.GroupBy {
		if _, isBelowKey := path.StepsBelow(key.Path); isBelowKey && key.Op == syntax.OpField {
			return key
		}
	}
	return nil
}

// findByName returns the index of the column that covers the most of path, or -1, and the remaining steps. It matches
// the names of the columns first, and then the paths that they select.
func (b *layoutBuilder) findByName(path fieldpath.Path) (index int, rest []fieldpath.Step) {
	index = -1
	consider := func(candidate int, steps []fieldpath.Step) {
		if index < 0 || len(steps) < len(rest) {
			index, rest = candidate, steps
		}
	}
	for i, c := range b.columns[:b.visibleCount] {
		if steps, ok := path.StepsBelowName(c.Key); ok && !c.IsHidden {
			consider(i, steps)
		}
	}
	if index >= 0 && (b.columns[index].Op != syntax.OpField || b.columns[index].Key != b.columns[index].Name()) {
		return index, rest // an alias
	}
	for i, c := range b.columns[:b.visibleCount] {
		if steps, ok := path.StepsBelow(c.Path); ok {
			consider(i, steps)
		}
	}
	return index, rest
}
