package syntax

import (
	"slices"

	"github.com/mantid-io/mantid/mql/internal/aggregate"
	"github.com/mantid-io/mantid/mql/internal/fieldpath"
	"github.com/mantid-io/mantid/mql/internal/pattern"
	"github.com/mantid-io/mantid/mql/internal/scalar"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// Op is the operation of an [Expr], and says which of its fields are set.
type Op uint8

// The operations.
const (
	OpLiteral Op = iota
	// OpField reads Path. For a word such as a/b, its one argument is the arithmetic that applies if that is null.
	OpField
	OpPrefix // e[^"prefix"]
	OpCall   // of a scalar function or an arithmetic operator
	OpAggregate
	// OpCase has pairs of a condition and a result, and then perhaps the result of "else". OpSwitch begins with the
	// operand, and has a value in place of each condition.
	OpCase
	OpSwitch

	// OpColumn and OpMember replace the names in the clauses that follow select. OpColumn reads the output row, and
	// OpMember follows Path from its argument.
	OpColumn
	OpMember

	// These are conditions, whose value is true or false.
	OpAnd
	OpOr
	OpNot

	// The tests are conditions whose first argument is their left side.
	OpEqual
	OpLess
	OpLessEqual
	OpGreater
	OpGreaterEqual
	OpContains
	OpMatches // has no right side
	OpIn      // has literals on the right
	OpBetween
)

// Expr is a node of an expression. It never changes once the query is planned.
type Expr struct {
	Op     Op
	Offset int // in bytes, in [Query.Source]
	Args   []*Expr

	Literal value.Value // nil is null
	// Text is a literal's text, a prefix, a bare name, or the operator and pattern of OpMatches.
	Text string
	Path fieldpath.Path

	// IsNegated inverts a test. If the left side has a star it applies to each element, so "!=" holds if some element
	// differs.
	IsNegated bool
	Pattern   *pattern.Pattern
	// FoldsCase makes Pattern apply to the text in lower case.
	FoldsCase bool

	Function  *scalar.Function
	Binding   *scalar.Binding // nil for a function of numbers
	Aggregate *AggregateCall
	// Filter is the condition of an aggregate's filter clause, or nil.
	Filter *Expr
	Column int
}

// AggregateCall is the part of an OpAggregate that is not an expression.
type AggregateCall struct {
	*aggregate.Function
	IsDistinct bool
	// NewAccumulator is bound to the call's constants.
	NewAccumulator func() aggregate.Accumulator
}

// Left returns the left side of a test.
func (e *Expr) Left() *Expr { return e.Args[0] }

// Right returns the right sides of a test.
func (e *Expr) Right() []*Expr { return e.Args[1:] }

// IsTest reports whether e compares its left side with something.
func (e *Expr) IsTest() bool { return e.Op >= OpEqual }

// IsCondition reports whether e is true or false for every event.
func (e *Expr) IsCondition() bool {
	return e.Op >= OpAnd || e.Op == OpCall && e.Function.Result == scalar.BooleanResult
}

// IsConstant reports whether e's value is e.Literal.
func (e *Expr) IsConstant() bool { return e.Op == OpLiteral }

// IsNumericLiteral reports whether e is a constant number.
func (e *Expr) IsNumericLiteral() bool { return e.Literal.Kind() == value.Number }

// IsNumericCall reports whether e is a call that returns a number or null.
func (e *Expr) IsNumericCall() bool {
	return e.Op == OpCall && e.Function.Result == scalar.NumberResult
}

// IsPlainField reports whether e's value is that of e.Path.
func (e *Expr) IsPlainField() bool { return e.Op == OpField && len(e.Args) == 0 }

// IsNameOrArithmetic reports whether e is a word such as a/b, whose meaning depends on the event.
func (e *Expr) IsNameOrArithmetic() bool { return e.Op == OpField && len(e.Args) > 0 }

// IsAggregate reports whether e is the call of an aggregate function.
func (e *Expr) IsAggregate() bool { return e.Op == OpAggregate }

// HasAggregate reports whether e is or contains the call of an aggregate function.
func (e *Expr) HasAggregate() bool { return e.Contains((*Expr).IsAggregate) }

// Walk visits e, which may be nil, and then the nodes below it.
func (e *Expr) Walk(visit func(*Expr)) {
	e.Contains(func(node *Expr) bool {
		visit(node)
		return false
	})
}

// Contains reports whether e, which may be nil, or a node below it matches.
func (e *Expr) Contains(matches func(*Expr) bool) bool {
	if e == nil {
		return false
	}
	return matches(e) || slices.ContainsFunc(e.Args, func(arg *Expr) bool { return arg.Contains(matches) }) ||
		e.Filter.Contains(matches)
}

// Equal reports whether e and other, which may be nil, always have the same value.
func (e *Expr) Equal(other *Expr) bool {
	return e == other ||
		e != nil && other != nil && e.equalNode(other) && slices.EqualFunc(e.Args, other.Args, (*Expr).Equal)
}

// EqualAsArithmetic is Equal, but takes a word such as a/b for the arithmetic a / b.
func (e *Expr) EqualAsArithmetic(other *Expr) bool {
	switch {
	case e.IsNameOrArithmetic():
		return e.Args[0].EqualAsArithmetic(other)
	case other.IsNameOrArithmetic():
		return e.EqualAsArithmetic(other.Args[0])
	}
	return e.equalNode(other) && slices.EqualFunc(e.Args, other.Args, (*Expr).EqualAsArithmetic)
}

// equalNode is Equal for everything but the arguments.
func (e *Expr) equalNode(other *Expr) bool {
	if e.Op != other.Op || e.Op == OpAggregate &&
		(e.Aggregate.Function != other.Aggregate.Function || e.Aggregate.IsDistinct != other.Aggregate.IsDistinct) {
		return false
	}
	return e.Function == other.Function && e.IsNegated == other.IsNegated && e.Column == other.Column &&
		(e.Op == OpField || e.Text == other.Text) && string(e.Literal) == string(other.Literal) &&
		e.Path.Equal(other.Path) && e.Filter.Equal(other.Filter)
}

// Cost bounds the time that some expressions take for one event.
type Cost struct {
	// IsUnbounded is set if the time is not proportional to the event's size, as with a regular expression.
	IsUnbounded bool
	// PassCount is the number of tests and of arguments to calls, any of which may be as large as the event.
	PassCount int
}

// Add adds the cost of e, which may be nil.
func (c *Cost) Add(e *Expr) {
	e.Walk(func(node *Expr) {
		switch {
		case node.IsTest():
			c.PassCount++
		case node.Op == OpSwitch || node.Binding != nil:
			c.PassCount += len(node.Args)
		}
		c.IsUnbounded = c.IsUnbounded || node.Pattern != nil && !node.Pattern.LiteralsSuffice ||
			node.Binding != nil && node.Binding.IsUnbounded
	})
}
