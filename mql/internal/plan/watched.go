package plan

import (
	"slices"
	"strings"

	"github.com/mantid-io/mantid/mql/internal/fieldpath"
	"github.com/mantid-io/mantid/mql/internal/scalar"
	"github.com/mantid-io/mantid/mql/internal/syntax"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// MaxFields bounds [Query.WatchedFields].
const MaxFields = 16

// Field is a referenced field whose types are recorded, to explain a query that matches nothing.
type Field struct {
	Name string
	// Path ends before the first index or star.
	Path fieldpath.Path
	// Alternative is as in [ExpectedField].
	Alternative fieldpath.Path
	// Compared is the types of the constants that the where clause compares the field with. A function of text counts
	// as a comparison with a string.
	Compared value.KindSet
	// Numeric is set if the field is the argument of a numeric aggregate or function, or an operand of arithmetic.
	Numeric bool
	// CountsBooleans is set if every such use takes true and false as 1 and 0.
	CountsBooleans bool
	// IsSortKey is set if "order by" sorts the field's values, among which a numeric string is text.
	IsSortKey bool
	// WholeTextPattern is the source of a "==~" of the where clause that would not match the field with more text.
	WholeTextPattern string
}

// DetectsNumericStrings reports whether it matters to a hint that some of the field's strings are numeric.
func (f Field) DetectsNumericStrings() bool {
	return f.Numeric || f.IsSortKey || f.Compared&(1<<value.Number) != 0
}

func listWatchedFields(q *Query) (fields []Field) {
	expected := q.Referenced.Expected
	if q.Sample != nil {
		for _, key := range q.Sample.Keys {
			expected = append(slices.Clip(expected), ExpectedField{Path: fieldpath.FromKey(key)})
		}
	}
	exprs := slices.Concat(q.listEventExprs(), q.GroupBy)
	for _, field := range expected {
		p := field.Path
		end := slices.IndexFunc(p.Steps, func(s fieldpath.Step) bool { return s.Kind != fieldpath.KeyStep })
		if end >= 0 {
			p = fieldpath.Path{Steps: p.Steps[:end]}
		}
		isListed := slices.ContainsFunc(fields, func(f Field) bool { return f.Name == p.Name() })
		if len(p.Steps) == 0 || len(fields) == MaxFields || isListed {
			continue
		}
		f := Field{Name: p.Name(), Path: p, Alternative: field.Alternative}
		if p.IsScanned() && len(f.Alternative.Steps) == 0 {
			q.Where.Walk(f.recordTest)
			f.recordUses(exprs)
			f.IsSortKey = slices.ContainsFunc(q.OrderBy, func(key syntax.SortKey) bool {
				return f.isValueOf(q.findSource(key.Expr))
			})
		}
		fields = append(fields, f)
	}
	return fields
}

// findSource returns the selected expression that e refers to, or else e.
func (q *Query) findSource(e *syntax.Expr) *syntax.Expr {
	switch {
	case e.Op == syntax.OpMember && len(e.Path.Steps) == 0:
		return e.Args[0]
	case e.Op == syntax.OpColumn && q.IsSummary && e.Column < len(q.Layout.Columns):
		return q.Layout.Columns[e.Column].Expr
	}
	return e
}

func (f *Field) isValueOf(e *syntax.Expr) bool { return e.IsPlainField() && e.Path.Equal(f.Path) }

// recordUses records the types that the functions in exprs need the field to have.
func (f *Field) recordUses(exprs []*syntax.Expr) {
	f.CountsBooleans = true
	for _, e := range exprs {
		e.Walk(func(node *syntax.Expr) {
			if f.isTextArgumentOf(node) {
				f.Compared |= 1 << value.String
			}
			if f.isNumericOperandOf(node) {
				f.Numeric = true
				f.CountsBooleans = f.CountsBooleans && node.IsAggregate() && node.Aggregate.CountsBooleans
			}
		})
	}
}

func (f *Field) isTextArgumentOf(e *syntax.Expr) bool {
	index := slices.IndexFunc(e.Args, f.isValueOf)
	return e.Op == syntax.OpCall && index >= 0 && e.Function.GetParam(index) == scalar.TextParam
}

func (f *Field) isNumericOperandOf(e *syntax.Expr) bool {
	if e.IsAggregate() {
		return e.Aggregate.IsNumeric && f.isValueOf(e.Args[0])
	}
	return e.Op == syntax.OpCall && e.Function.Compute != nil && slices.ContainsFunc(e.Args, f.isValueOf)
}

// recordTest records what e, if it is a test of the field, compares that with.
func (f *Field) recordTest(e *syntax.Expr) {
	if !e.IsTest() || e.Op == syntax.OpContains {
		return
	}
	source, isRegexp := strings.CutPrefix(e.Text, "==~ ")
	if isRegexp && f.isValueOf(e.Left()) && !e.Pattern.IsOpenEnded() {
		f.WholeTextPattern = source[1 : len(source)-1]
	}
	for _, right := range e.Right() {
		field, constant := e.Left(), right
		if f.isValueOf(right) {
			field, constant = right, e.Left()
		}
		if f.isValueOf(field) && constant.Literal != nil {
			f.Compared |= 1 << constant.Literal.Kind()
		}
	}
}
