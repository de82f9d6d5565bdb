package expr

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"github.com/mantid-io/mantid/mql/internal/syntax"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// CompileCondition returns the predicate of e, which holds if [value.Value.Holds]. A nil e always holds.
func (c *Compiler) CompileCondition(e *syntax.Expr) Predicate {
	switch {
	case e == nil:
		return func(*Env) bool { return true }
	case e.Op == syntax.OpAnd || e.Op == syntax.OpOr:
		return c.compileChain(e.Args, e.Op == syntax.OpOr)
	case e.Op == syntax.OpNot:
		holds := c.CompileCondition(e.Args[0])
		return func(env *Env) bool { return !holds(env) }
	case !e.IsTest():
		get := c.CompileValue(e)
		return func(env *Env) bool { return get(env).Holds() }
	case e.Left().Path.HasStar():
		return c.compileElementTest(e)
	}
	isNegated, test, get := e.IsNegated, c.compileTest(e), c.CompileValue(e.Left())
	holds := func(env *Env) bool { return test(env, get(env)) != isNegated }
	if isArithmetic(e.Left()) && len(e.Args) == 2 && e.Op <= syntax.OpGreaterEqual && e.Args[1].IsNumericLiteral() {
		return c.compileArithmeticComparison(e, holds)
	}
	return holds
}

// compileChain returns decisive as soon as one of parts has that value.
func (c *Compiler) compileChain(parts []*syntax.Expr, decisive bool) Predicate {
	predicates := make([]Predicate, len(parts))
	for i, part := range parts {
		predicates[i] = c.CompileCondition(part)
	}
	return func(env *Env) bool {
		for i, holds := range predicates {
			if holds(env) == decisive || isDeadlineDue(i) && env.HasExpired() {
				return decisive
			}
		}
		return !decisive
	}
}

// compileElementTest compiles a test whose left side has a star.
func (c *Compiler) compileElementTest(e *syntax.Expr) Predicate {
	left, test := e.Left(), c.compileTest(e)
	var get Getter
	rest := left.Path.Steps
	if left.Op == syntax.OpMember {
		get = c.CompileValue(left.Args[0])
	} else {
		star := left.Path.StarIndex()
		get, rest = compileSteps(c.Tree, rest[:star]), rest[star:]
	}
	testElement := func(env *Env, v value.Value) bool {
		// The result is discarded once the deadline has expired, and true ends the iteration.
		return test(env, v) != e.IsNegated || e.Op == syntax.OpMatches && env.HasExpired()
	}
	return func(env *Env) bool { return env.Any(get(env), rest, testElement) }
}

// compileArithmeticComparison compares arithmetic with a number, without formatting it. holdsExactly decides where a
// float64 cannot.
func (c *Compiler) compileArithmeticComparison(e *syntax.Expr, holdsExactly Predicate) Predicate {
	get, bound := c.compileNumber(e.Left()), e.Args[1].Literal.Float()
	outcomes, isNegated := listOutcomes(e.Op), e.IsNegated
	return func(env *Env) bool {
		switch number := get(env); {
		case number.IsNull():
			return isNegated
		case number.Float == bound && math.Abs(bound) >= value.MaxExactFloat:
			return holdsExactly(env)
		default:
			return outcomes[1+cmp.Compare(number.Float, bound)] != isNegated
		}
	}
}

// compileTest returns the operator and right side of e as a test of the left value.
func (c *Compiler) compileTest(e *syntax.Expr) ValueTest {
	switch e.Op {
	case syntax.OpMatches:
		return compileMatch(e)
	case syntax.OpIn:
		return compileIn(e)
	case syntax.OpBetween:
		above := c.compileComparison(e.Left(), syntax.OpGreaterEqual, e.Args[1])
		below := c.compileComparison(e.Left(), syntax.OpLessEqual, e.Args[2])
		return func(env *Env, v value.Value) bool { return above(env, v) && below(env, v) }
	case syntax.OpContains:
		right := c.CompileValue(e.Args[1])
		return func(env *Env, v value.Value) bool {
			part := right(env)
			return v != nil && part != nil && bytes.Contains(v.Text(&env.Left), part.Text(&env.Right))
		}
	}
	return c.compileComparison(e.Left(), e.Op, e.Args[1])
}

func compileMatch(e *syntax.Expr) ValueTest {
	if !e.FoldsCase {
		return func(env *Env, v value.Value) bool {
			return v != nil && e.Pattern.Matches(v.Text(&env.Left), env.Deadline)
		}
	}
	return func(env *Env, v value.Value) bool {
		env.Right = value.AppendLower(env.Right[:0], v.Text(&env.Left))
		return v != nil && e.Pattern.Matches(env.Right, env.Deadline)
	}
}

func compileIn(e *syntax.Expr) ValueTest {
	set := make(map[string]bool, len(e.Right()))
	for _, element := range e.Right() {
		set[string(element.Literal.AppendCanonical(nil, new([]byte)))] = true
	}
	contains := func(env *Env, v value.Value) bool {
		env.Left = v.AppendCanonical(env.Left[:0], &env.Right)
		return set[string(env.Left)]
	}
	if !slices.ContainsFunc(e.Right(), (*syntax.Expr).IsNumericLiteral) || e.Left().IsConstant() {
		return func(env *Env, v value.Value) bool { return v.Kind() < value.List && contains(env, v) }
	}
	return func(env *Env, v value.Value) bool {
		if v.Kind() >= value.List {
			return false
		}
		number := v.UnquoteNumber(&env.Key)
		return number != nil && contains(env, number) || contains(env, v)
	}
}

// listOutcomes returns the value of a comparison when its left side is less, equal and greater.
func listOutcomes(op syntax.Op) [3]bool {
	return [3]bool{
		op == syntax.OpLess || op == syntax.OpLessEqual,
		op == syntax.OpEqual || op == syntax.OpLessEqual || op == syntax.OpGreaterEqual,
		op == syntax.OpGreater || op == syntax.OpGreaterEqual,
	}
}

// compileComparison returns "left op right" as a test of left's value. op is OpEqual or an ordering. Against a numeric
// literal or call, a field that is a numeric string counts as a number. Otherwise only two numbers or two strings are
// ordered.
func (c *Compiler) compileComparison(left *syntax.Expr, op syntax.Op, right *syntax.Expr) ValueTest {
	outcomes := listOutcomes(op)
	if right.IsNumericLiteral() && !left.IsConstant() {
		bound, parsed := right.Literal, right.Literal.Float()
		return func(env *Env, v value.Value) bool {
			v = v.AsNumber(&env.Left)
			return v != nil && outcomes[1+value.CompareParsed(v, v.Float(), bound, parsed)]
		}
	}
	if right.IsNameOrArithmetic() {
		return c.selectByKey(right, func(side *syntax.Expr) ValueTest { return c.compileComparison(left, op, side) })
	}
	if left.IsNameOrArithmetic() {
		return c.selectByKey(left, func(side *syntax.Expr) ValueTest { return c.compileComparison(side, op, right) })
	}
	getRight := c.CompileValue(right)
	switch {
	case needsNumber(left, right) || needsNumber(right, left):
		return func(env *Env, v value.Value) bool {
			bound := getRight(env)
			if v == nil || bound == nil {
				return op == syntax.OpEqual && v == nil && bound == nil
			}
			v, bound = v.AsNumber(&env.Left), bound.AsNumber(&env.Right)
			return v != nil && bound != nil && outcomes[1+value.CompareNumbers(v, bound)]
		}
	case op == syntax.OpEqual:
		return func(env *Env, v value.Value) bool { return env.Equal(v, getRight(env)) }
	}
	return func(env *Env, v value.Value) bool {
		bound := getRight(env)
		isOrdered := v.Kind() == bound.Kind() && (v.Kind() == value.Number || v.Kind() == value.String)
		return isOrdered && outcomes[1+env.Compare(v, bound)]
	}
}

// selectByKey compiles a test for each meaning of a word such as a/b, and applies the one that holds for the event.
func (c *Compiler) selectByKey(word *syntax.Expr, compile func(meaning *syntax.Expr) ValueTest) ValueTest {
	getKey := CompilePath(c.Tree, word.Path)
	testName, testArithmetic := compile(&syntax.Expr{Op: syntax.OpField, Path: word.Path}), compile(word.Args[0])
	return func(env *Env, v value.Value) bool {
		if getKey(env) != nil {
			return testName(env, v)
		}
		return testArithmetic(env, v)
	}
}

// needsNumber reports whether side makes the other side of a comparison count as a number.
func needsNumber(side, other *syntax.Expr) bool {
	return (side.IsNumericLiteral() || side.IsNumericCall()) && !other.IsConstant()
}
