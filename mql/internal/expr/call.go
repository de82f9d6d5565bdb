package expr

import (
	"slices"

	"github.com/mantid-io/mantid/mql/internal/scalar"
	"github.com/mantid-io/mantid/mql/internal/syntax"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// memo is the result of a call for one event, in one of its two forms.
type memo struct {
	generation uint64
	value      value.Value
	number     scalar.Number
}

// findMemo returns the memo at index if it is valid, and otherwise nil.
func (env *Env) findMemo(index int) *memo {
	if index < len(env.memos) && env.memos[index].generation == env.generation {
		return &env.memos[index]
	}
	return nil
}

// claimMemo makes the memo at index valid, and returns it for the caller to fill. It returns nil if the evaluation was
// cut short, since another query would take the result for valid.
func (env *Env) claimMemo(index int) *memo {
	if env.IsOverLimit || env.HasExpired() {
		return nil
	}
	for index >= len(env.memos) {
		env.memos = append(env.memos, memo{})
	}
	claimed := &env.memos[index]
	claimed.generation = env.generation
	return claimed
}

// isShareable reports whether the value of e is the same throughout an event. The columns may change.
func isShareable(e *syntax.Expr) bool {
	return !e.Contains(func(node *syntax.Expr) bool { return node.Op == syntax.OpColumn })
}

func (c *Compiler) allocateMemo() int {
	c.memoCount++
	return c.memoCount - 1
}

// compileCall returns the getter of a scalar call or of arithmetic.
func (c *Compiler) compileCall(e *syntax.Expr) Getter {
	if !isShareable(e) {
		return c.compileUnsharedCall(e)
	}
	key := e.Key()
	if c.values[key] == nil {
		get, index := c.compileUnsharedCall(e), c.allocateMemo()
		c.values[key] = func(env *Env) value.Value {
			if found := env.findMemo(index); found != nil {
				return found.value
			}
			v := get(env)
			if claimed := env.claimMemo(index); claimed != nil {
				claimed.value = v
			}
			return v
		}
	}
	return c.values[key]
}

// argumentLoader sets arg, and reports whether the argument suits its parameter.
type argumentLoader func(env *Env, arg *scalar.Arg) bool

func (c *Compiler) compileUnsharedCall(e *syntax.Expr) Getter {
	function := e.Function
	if function.Compute != nil {
		compute := c.compileNumber(e)
		return func(env *Env) value.Value { return env.FormatNumber(compute(env)) }
	}
	var loaders []argumentLoader
	for i, arg := range e.Args {
		loaders = append(loaders, c.compileArgument(arg, function.GetParam(i)))
	}
	if function.ReadsEvent {
		loaders = append(loaders, func(env *Env, arg *scalar.Arg) bool {
			arg.Text = env.getFoldedStrings()
			return true
		})
	}
	var unsuitedResult value.Value
	if function.Result == scalar.BooleanResult {
		unsuitedResult = value.False
	}
	evaluate := e.Binding.Evaluate
	return func(env *Env) value.Value {
		// A nested call may move the stack. This call's frame then stays valid in the old array.
		base := len(env.args)
		env.args = slices.Grow(env.args, len(loaders))[:base+len(loaders)]
		args, result := env.args[base:], unsuitedResult
		if loadArguments(env, loaders, args) {
			result = evaluate(&env.Context, args)
		}
		env.args = env.args[:base]
		return result
	}
}

// loadArguments also returns false once the deadline has expired, which it checks before a call on much text.
func loadArguments(env *Env, loaders []argumentLoader, args []scalar.Arg) bool {
	const maxUncheckedBytes = 4 << 10
	for i, load := range loaders {
		if !load(env, &args[i]) {
			return false
		}
	}
	return len(env.Data)+env.UsedBytes() <= maxUncheckedBytes || !env.HasExpired()
}

func (c *Compiler) compileArgument(e *syntax.Expr, param scalar.Param) argumentLoader {
	switch param {
	case scalar.IntegerParam, scalar.ConstantIntegerParam:
		get := c.compileNumber(e)
		return func(env *Env, arg *scalar.Arg) (isWhole bool) {
			arg.Int, isWhole = get(env).AsInteger()
			return isWhole
		}
	case scalar.TextParam, scalar.ConstantTextParam:
		return c.compileTextArgument(e)
	case scalar.ConditionParam:
		holds := c.CompileCondition(e)
		return func(env *Env, arg *scalar.Arg) bool {
			arg.Value = value.FromBool(holds(env))
			return true
		}
	}
	get := c.CompileValue(e)
	return func(env *Env, arg *scalar.Arg) bool {
		arg.Value = get(env)
		return arg.Value != nil || param == scalar.NullableParam
	}
}

func (c *Compiler) compileTextArgument(e *syntax.Expr) argumentLoader {
	if e.Literal.Kind() == value.String {
		text := e.Literal.Unquote(new([]byte))
		return func(_ *Env, arg *scalar.Arg) bool {
			arg.Text = text
			return true
		}
	}
	get := c.CompileValue(e)
	return func(env *Env, arg *scalar.Arg) bool {
		v := get(env)
		if v.Kind() != value.String {
			return false
		}
		arg.Text = env.Unquote(v)
		return true
	}
}

// isArithmetic reports whether e can be evaluated as a number without being formatted as JSON.
func isArithmetic(e *syntax.Expr) bool {
	return e.Op == syntax.OpCall && e.Function.Compute != nil || e.IsNameOrArithmetic()
}

// compileNumber returns the getter of e's value as a number.
func (c *Compiler) compileNumber(e *syntax.Expr) numberGetter {
	if e.IsConstant() {
		number := new(scalar.Context).ParseNumber(e.Literal)
		return func(*Env) scalar.Number { return number }
	}
	if !isShareable(e) {
		return c.compileUnsharedNumber(e)
	}
	key := e.Key()
	if c.numbers[key] == nil {
		get, index := c.compileUnsharedNumber(e), c.allocateMemo()
		c.numbers[key] = func(env *Env) scalar.Number {
			if found := env.findMemo(index); found != nil {
				return found.number
			}
			number := get(env)
			if claimed := env.claimMemo(index); claimed != nil {
				claimed.number = number
			}
			return number
		}
	}
	return c.numbers[key]
}

func (c *Compiler) compileUnsharedNumber(e *syntax.Expr) numberGetter {
	switch {
	case !isArithmetic(e):
		get := c.CompileValue(e)
		return func(env *Env) scalar.Number { return env.ParseNumber(get(env)) }
	case e.Op == syntax.OpField:
		getKey, compute := CompilePath(c.Tree, e.Path), c.compileNumber(e.Args[0])
		return func(env *Env) scalar.Number {
			if v := getKey(env); v != nil {
				return env.ParseNumber(v)
			}
			return compute(env)
		}
	}
	second := &syntax.Expr{Literal: value.Value("0")}
	if len(e.Args) > 1 {
		second = e.Args[1]
	}
	getFirst, getSecond, compute := c.compileNumber(e.Args[0]), c.compileNumber(second), e.Function.Compute
	return func(env *Env) scalar.Number {
		a, b := getFirst(env), getSecond(env)
		if a.IsNull() || b.IsNull() {
			return scalar.Number{}
		}
		return compute(a, b)
	}
}
