package plan

import (
	"slices"

	"github.com/mantid-io/mantid/mql/internal/fieldpath"
	"github.com/mantid-io/mantid/mql/internal/syntax"
)

// ReferencedFields is the part of an event that a publisher must send for one query.
type ReferencedFields struct {
	Paths []fieldpath.Path
	// Expected lists the fields that events are expected to have. For a word such as a/b, those are its operands.
	Expected []ExpectedField
	Prefixes []string
	// NeedsWholeEvent is set for "select *", and for a path that begins with a star.
	NeedsWholeEvent bool
	// NeedsEmptyEvents is set if an event affects the result even if it has none of the fields.
	NeedsEmptyEvents bool
	// NeedsTopLevelKeys is set for a join, which takes the whole value of each top-level key from one side.
	NeedsTopLevelKeys bool
}

// ExpectedField is a field that an event lacks only if it has neither Path nor Alternative, which may be empty.
type ExpectedField struct{ Path, Alternative fieldpath.Path }

// FindReferencedFields returns the fields that q reads from events, in any of its clauses.
func FindReferencedFields(q *Query) ReferencedFields {
	// A computed item may have a value when its fields are absent, and a row of literals needs no field.
	hasComputedItem := slices.ContainsFunc(q.Items, func(item syntax.Item) bool {
		return len(item.Args) > 0 && !item.HasAggregate()
	})
	selectsField := slices.ContainsFunc(q.Items, func(item syntax.Item) bool {
		return item.Op == syntax.OpField || item.Op == syntax.OpPrefix
	})
	r := ReferencedFields{
		NeedsWholeEvent:   q.SelectsAll,
		NeedsTopLevelKeys: q.HasJoin(),
		NeedsEmptyEvents: q.Window.Count > 0 || hasComputedItem ||
			q.IsSummary && len(q.GroupBy) > 0 || !q.IsSummary && !selectsField,
	}
	for _, e := range slices.Concat(q.listEventExprs(), q.GroupBy) {
		r.addExpr(e, fieldpath.Path{})
	}
	for _, clause := range q.Joins {
		r.addField(clause.LeftKey, fieldpath.Path{})
		r.addField(clause.RightKey, fieldpath.Path{})
	}
	if q.HasJoin() && q.Sample != nil {
		for _, key := range q.Sample.Keys {
			r.addField(fieldpath.FromKey(key), fieldpath.Path{})
		}
	}
	return r
}

// addExpr adds the fields of e, which may be nil. alternative is the word that e is a part of, or empty.
func (r *ReferencedFields) addExpr(e *syntax.Expr, alternative fieldpath.Path) {
	switch {
	case e == nil:
		return
	case e.IsPlainField():
		r.addField(e.Path, alternative)
	case e.Op == syntax.OpField:
		r.Paths, alternative = append(r.Paths, e.Path), e.Path
	case e.Op == syntax.OpPrefix:
		r.Prefixes = append(r.Prefixes, e.Text)
	case e.IsAggregate():
		r.NeedsEmptyEvents = r.NeedsEmptyEvents || !e.Args[0].IsPlainField()
	case e.Op == syntax.OpCall:
		r.NeedsWholeEvent = r.NeedsWholeEvent || e.Function.ReadsEvent
	}
	for _, arg := range e.Args {
		r.addExpr(arg, alternative)
	}
	r.addExpr(e.Filter, alternative)
}

func (r *ReferencedFields) addField(p, alternative fieldpath.Path) {
	p = trimAtStar(p)
	if len(p.Steps) == 0 {
		r.NeedsWholeEvent = true
		return
	}
	r.Paths, r.Expected = append(r.Paths, p), append(r.Expected, ExpectedField{p, alternative})
}

func trimAtStar(p fieldpath.Path) fieldpath.Path {
	if star := p.StarIndex(); star >= 0 {
		p.Steps = p.Steps[:star]
	}
	return p
}

// ListSentPaths returns the paths whose values are sent.
func (r *ReferencedFields) ListSentPaths() []fieldpath.Path {
	if !r.NeedsTopLevelKeys {
		return r.Paths
	}
	var paths []fieldpath.Path
	for _, p := range r.Paths {
		for _, key := range p.TopLevelKeys() {
			paths = append(paths, fieldpath.FromKey(key))
		}
	}
	return paths
}

// listEventExprs returns the expressions that read the event, other than the grouping keys.
func (q *Query) listEventExprs() (exprs []*syntax.Expr) {
	if !q.IsSummary {
		for _, item := range q.Items {
			exprs = append(exprs, item.Expr)
		}
		return append(append(exprs, q.ListOutputExprs()...), q.Where)
	}
	for _, column := range q.Layout.Columns {
		if column.HasAccumulator() {
			exprs = append(exprs, column.Expr)
		}
	}
	return append(exprs, q.Where)
}
