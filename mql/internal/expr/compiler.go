package expr

import (
	"github.com/mantid-io/mantid/mql/internal/fieldpath"
	"github.com/mantid-io/mantid/mql/internal/mask"
	"github.com/mantid-io/mantid/mql/internal/scan"
	"github.com/mantid-io/mantid/mql/internal/syntax"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// Compiler compiles expressions against one tree. Equal calls, in any of them, are evaluated once for an event.
type Compiler struct {
	Tree *scan.Tree
	// values and numbers hold the compiled calls, by [syntax.Expr.Key].
	values    map[string]Getter
	numbers   map[string]numberGetter
	memoCount int
}

// NewCompiler returns a compiler with an empty tree.
func NewCompiler() *Compiler {
	return &Compiler{Tree: scan.NewTree(), values: map[string]Getter{}, numbers: map[string]numberGetter{}}
}

// CompileValue returns the getter of e, which must have no aggregate, and a star only on the left of a test.
func (c *Compiler) CompileValue(e *syntax.Expr) Getter {
	switch e.Op {
	case syntax.OpLiteral:
		literal := e.Literal
		return func(*Env) value.Value { return literal }
	case syntax.OpField:
		return c.compileField(e)
	case syntax.OpColumn:
		return func(env *Env) value.Value { return env.Columns[e.Column] }
	case syntax.OpMember:
		get := c.CompileValue(e.Args[0])
		return func(env *Env) value.Value { return fieldpath.Follow(get(env), e.Path.Steps, &env.Key) }
	case syntax.OpCall:
		return c.compileCall(e)
	case syntax.OpCase, syntax.OpSwitch:
		return c.compileCase(e)
	case syntax.OpNot: // as a value it has Mantis's rule, by which !0 is false
		get := c.CompileValue(e.Args[0])
		return func(env *Env) value.Value { return value.FromBool(!get(env).IsTruthy()) }
	}
	holds := c.CompileCondition(e)
	return func(env *Env) value.Value { return value.FromBool(holds(env)) }
}

func (c *Compiler) compileField(e *syntax.Expr) Getter {
	getKey := CompilePath(c.Tree, e.Path)
	if e.IsPlainField() {
		return getKey
	}
	compute := c.CompileValue(e.Args[0])
	return func(env *Env) value.Value {
		if v := getKey(env); v != nil {
			return v
		}
		return compute(env)
	}
}

// compileCase evaluates only the branch that applies. A null operand matches no value, as in SQL.
func (c *Compiler) compileCase(e *syntax.Expr) Getter {
	type branch struct {
		applies   ValueTest
		getResult Getter
	}
	var branches []branch
	rest, operand := e.Args, &syntax.Expr{Literal: value.True}
	if e.Op == syntax.OpSwitch {
		operand, rest = rest[0], rest[1:]
	}
	for ; len(rest) >= 2; rest = rest[2:] {
		b := branch{getResult: c.CompileValue(rest[1])}
		if e.Op == syntax.OpSwitch {
			b.applies = c.compileComparison(operand, syntax.OpEqual, rest[0])
		} else {
			holds := c.CompileCondition(rest[0])
			b.applies = func(env *Env, _ value.Value) bool { return holds(env) }
		}
		branches = append(branches, b)
	}
	getOperand, getDefault := c.CompileValue(operand), c.CompileValue(&syntax.Expr{})
	if len(rest) > 0 {
		getDefault = c.CompileValue(rest[0])
	}
	return func(env *Env) value.Value {
		v := getOperand(env)
		for i, b := range branches {
			if v == nil || isDeadlineDue(i) && env.HasExpired() {
				break
			}
			if b.applies(env, v) {
				return b.getResult(env)
			}
		}
		return getDefault(env)
	}
}

// isDeadlineDue reports whether the deadline is to be checked at this index of a list of tests.
func isDeadlineDue(index int) bool { return index%8 == 7 }

// CompileKey is CompileValue for an expression whose values must be told apart. Functions of a masked field could hide
// that it is masked, so the result is then the masked value itself.
func (c *Compiler) CompileKey(e *syntax.Expr) Getter {
	get := c.CompileValue(e)
	if e.IsPlainField() {
		return get
	}
	fields := c.compileKeyFields(nil, e)
	masked := value.Value(mask.MaskedJSON)
	return func(env *Env) value.Value {
		for _, getField := range fields {
			if env.MayBeMasked && string(getField(env)) == mask.MaskedJSON {
				return masked
			}
		}
		return get(env)
	}
}

// compileKeyFields appends the getters of the fields of e that are not part of a condition.
func (c *Compiler) compileKeyFields(fields []Getter, e *syntax.Expr) []Getter {
	if e.IsCondition() {
		return fields
	}
	if e.Op == syntax.OpField {
		fields = append(fields, CompilePath(c.Tree, e.Path))
	}
	for _, arg := range e.Args {
		fields = c.compileKeyFields(fields, arg)
	}
	return fields
}

// GroupKey is a compiled group by clause.
type GroupKey []Getter

// CompileGroupKey compiles the keys of a group by clause.
func (c *Compiler) CompileGroupKey(keys []*syntax.Expr) (compiled GroupKey) {
	for _, key := range keys {
		compiled = append(compiled, c.CompileKey(key))
	}
	return compiled
}

// Append appends bytes that are identical for two events if and only if they are in the same group.
func (k GroupKey) Append(dst []byte, env *Env) []byte {
	for _, get := range k {
		dst = get(env).AppendCanonical(dst, &env.Key)
	}
	return dst
}
