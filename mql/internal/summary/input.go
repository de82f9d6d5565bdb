package summary

import (
	"github.com/mantid-io/mantid/mql/internal/aggregate"
	"github.com/mantid-io/mantid/mql/internal/expr"
	"github.com/mantid-io/mantid/mql/internal/scalar"
	"github.com/mantid-io/mantid/mql/internal/state"
	"github.com/mantid-io/mantid/mql/internal/syntax"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// input passes the current event to one column's accumulator.
type input struct {
	// getValue returns null for an event that the accumulator is to ignore.
	getValue expr.Getter
	// getRank is nil unless the accumulator is an [aggregate.RankedAccumulator].
	getRank expr.Getter
	// isFirstValue is set for a column that is no aggregate.
	isFirstValue bool
}

func (in *input) addTo(cell aggregate.Accumulator, account *state.Account, env *expr.Env) {
	if in.isFirstValue && aggregate.HasFirstValue(cell) {
		return
	}
	v := in.getValue(env)
	switch {
	case v == nil:
	case in.getRank == nil:
		cell.Add(account, v)
	default:
		if rank := in.getRank(env); rank != nil {
			cell.(aggregate.RankedAccumulator).AddRanked(account, v, rank)
		}
	}
}

// compileInput compiles the expression of a column that has an accumulator.
func compileInput(c *expr.Compiler, e *syntax.Expr) input {
	if !e.IsAggregate() {
		return input{getValue: c.CompileValue(e), isFirstValue: true}
	}
	in := input{getValue: compileArgument(c, e)}
	switch e.Aggregate.Input {
	case aggregate.RankedInput:
		in.getRank = c.CompileValue(e.Args[1])
	case aggregate.TimedInput:
		in.getRank = func(env *expr.Env) value.Value { return env.FormatNumber(scalar.NewInteger(env.EventTime)) }
	default:
	}
	if e.Filter != nil {
		in.getValue = applyFilter(c.CompileCondition(e.Filter), in.getValue)
	}
	return in
}

func applyFilter(holds expr.Predicate, get expr.Getter) expr.Getter {
	return func(env *expr.Env) value.Value {
		if !holds(env) {
			return nil
		}
		return get(env)
	}
}

var booleanNumbers = map[bool]value.Value{false: value.Value("0"), true: value.Value("1")}

// compileArgument compiles the first argument of the aggregate call.
func compileArgument(c *expr.Compiler, call *syntax.Expr) expr.Getter {
	argument := call.Args[0]
	switch {
	case call.Aggregate.Input == aggregate.ConditionInput:
		return applyFilter(c.CompileCondition(argument), func(*expr.Env) value.Value { return value.True })
	case call.Aggregate.IsDistinct && !call.Aggregate.CountsBooleans:
		return c.CompileKey(argument)
	case !call.Aggregate.CountsBooleans:
		return c.CompileValue(argument)
	}
	get := c.CompileValue(argument)
	return func(env *expr.Env) value.Value {
		v := get(env)
		if v.Kind() == value.Bool {
			return booleanNumbers[v.IsTruthy()]
		}
		return v
	}
}
