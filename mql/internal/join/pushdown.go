package join

import (
	"slices"

	"github.com/mantid-io/mantid/mql/internal/expr"
	"github.com/mantid-io/mantid/mql/internal/fieldpath"
	"github.com/mantid-io/mantid/mql/internal/syntax"
)

// LeftFilter pushes the where clause down to the leftmost side of a join. That event's fields win in every joined
// event, so a conjunct that reads only fields that it has is decided before it is buffered.
type LeftFilter []conjunct

type conjunct struct {
	holds expr.Predicate
	// keys get the top-level keys that holds reads.
	keys []expr.Getter
}

// CompileLeftFilter compiles the conjuncts of where, which may be nil, that an event can decide alone.
func CompileLeftFilter(c *expr.Compiler, where *syntax.Expr) (filter LeftFilter) {
	if where == nil {
		return nil
	}
	if where.Op == syntax.OpAnd {
		for _, part := range where.Args {
			filter = append(filter, CompileLeftFilter(c, part)...)
		}
		return filter
	}
	if where.Contains(dependsOnOtherEvents) {
		return nil
	}
	compiled := conjunct{holds: c.CompileCondition(where)}
	where.Walk(func(e *syntax.Expr) {
		if e.Op == syntax.OpField {
			compiled.keys = append(compiled.keys, expr.CompilePath(c.Tree, fieldpath.Path{Steps: e.Path.Steps[:1]}))
		}
	})
	return LeftFilter{compiled}
}

// dependsOnOtherEvents reports whether a join can change the value of e, even if the left event has its first key.
// A dotted name prefers a longer key, which the right event may have.
func dependsOnOtherEvents(e *syntax.Expr) bool {
	if e.Op == syntax.OpField {
		return e.Path.Segments != nil || e.Path.Steps[0].Kind != fieldpath.KeyStep
	}
	return e.Op == syntax.OpCall && (e.Function.ReadsEvent || e.Function.ReadsClock)
}

// Rejects reports whether every joined event that has the current event of env on its left fails the where clause.
func (f LeftFilter) Rejects(env *expr.Env) bool {
	isMissing := func(get expr.Getter) bool { return get(env) == nil }
	for _, c := range f {
		if !slices.ContainsFunc(c.keys, isMissing) && !c.holds(env) {
			return !env.IsOverLimit
		}
	}
	return false
}
