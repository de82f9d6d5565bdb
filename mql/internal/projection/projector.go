package projection

import (
	"slices"
	"strings"

	"github.com/mantid-io/mantid/mql/internal/expr"
	"github.com/mantid-io/mantid/mql/internal/fieldpath"
	"github.com/mantid-io/mantid/mql/internal/plan"
	"github.com/mantid-io/mantid/mql/internal/scan"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// Projector reduces an event to the fields that some of a set of queries reference. It never changes once it is frozen.
type Projector struct {
	queries []queryFields
}

// queryFields is the referenced fields of one query, compiled against a tree.
type queryFields struct {
	*plan.ReferencedFields
	fields []projectedField
}

// projectedField is a value and the node under which it is written.
type projectedField struct {
	node *scan.Node
	get  expr.Getter
	// choices replaces get for a bare dotted name.
	choices []scan.KeyChoice
	// isAmbiguous is set if the value of a dotted name must not be written under the name as typed.
	isAmbiguous bool
}

// AddQuery adds the fields that a query references to t. Queries are identified by the order in which they are added.
func (p *Projector) AddQuery(t *scan.Tree, referenced *plan.ReferencedFields) {
	query := queryFields{ReferencedFields: referenced}
	for _, path := range referenced.ListSentPaths() {
		query.fields = append(query.fields, compileField(t, path))
	}
	p.queries = append(p.queries, query)
}

func compileField(t *scan.Tree, path fieldpath.Path) projectedField {
	if path.Segments == nil {
		return projectedField{node: t.AddPath(path.Steps), get: expr.CompilePath(t, path)}
	}
	choices := t.CompileDotted(path)
	return projectedField{node: choices[0].Node, choices: choices}
}

// Freeze must be called once the tree has all its paths. It prevents a projection from creating a value at a path where
// the event has none. A dotted name is normally written as typed, and an index as a key. If some query reads that very
// key, the value is written in its original shape.
func (p *Projector) Freeze() {
	var prefixes []string
	for _, query := range p.queries {
		prefixes = append(prefixes, query.Prefixes...)
	}
	slices.Sort(prefixes)
	prefixes = slices.Compact(prefixes)
	for _, query := range p.queries {
		for i := range query.fields {
			f := &query.fields[i]
			if f.choices != nil {
				isPrefix := func(prefix string) bool { return strings.HasPrefix(f.node.Key, prefix) }
				f.isAmbiguous = f.node.IsKey || slices.ContainsFunc(prefixes, isPrefix)
			} else if ancestor := findUnambiguousAncestor(f.node); ancestor != f.node {
				f.node, f.get = ancestor, func(env *expr.Env) value.Value { return env.Get(ancestor) }
			}
		}
	}
}

// findUnambiguousAncestor returns n, or else the ancestor that must be written whole because an index on the path to n
// is also read as a key.
func findUnambiguousAncestor(n *scan.Node) *scan.Node {
	found := n
	for ; n.Depth > 1; n = n.Parent {
		if n.IsIndex && n.IsKey {
			found = n.Parent
		}
	}
	return found
}

// Project returns the fields of the current event that queries reference, or nil if nothing has to be sent. The result
// is valid until b is used again, and may be part of the event.
func (p *Projector) Project(b *Builder, env *expr.Env, queries []int32) []byte {
	for _, i := range queries {
		if p.queries[i].NeedsWholeEvent {
			return env.Whole()
		}
	}
	needsEmptyEvents := false
	for _, i := range queries {
		query := &p.queries[i]
		needsEmptyEvents = needsEmptyEvents || query.NeedsEmptyEvents
		for j := range query.fields {
			switch f := &query.fields[j]; {
			case b.has(f.node):
			case f.choices != nil:
				b.setDotted(f, env)
			default:
				b.set(f.node, f.get(env))
			}
		}
		b.prefixes = append(b.prefixes, query.Prefixes...)
	}
	switch out := b.build(env); {
	case len(out) > scan.MaxEventBytes: // one value was written under several names
		return env.Whole()
	case needsEmptyEvents || len(out) > len("{}"):
		return out
	}
	return nil
}

// setDotted assigns what the projection needs for the dotted name of f to resolve as it does in the event.
func (b *Builder) setDotted(f *projectedField, env *expr.Env) {
	v, source := env.ResolveDotted(f.choices)
	if v != nil && !f.isAmbiguous {
		b.set(f.node, v)
	} else if source != nil {
		source = findUnambiguousAncestor(source)
		b.set(source, env.Get(source))
	}
}
