package projection

import (
	"slices"

	"github.com/mantid-io/mantid/mql/internal/expr"
	"github.com/mantid-io/mantid/mql/internal/scan"
	"github.com/mantid-io/mantid/mql/internal/syntax"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// SelectList is the select list of a query that is not a summary, compiled against a tree.
type SelectList struct {
	fields   []selectedField
	prefixes []string
}

type selectedField struct {
	// node is where the value is written, and topLevel is its ancestor below the root, or node itself.
	node, topLevel *scan.Node
	get            expr.Getter
	// isRenamed is set if the value is not written at its own path, and so may conflict with another.
	isRenamed bool
}

// NewSelectList compiles items. The keys of a row follow the order of c's tree, so that must be empty.
func NewSelectList(c *expr.Compiler, items []syntax.Item) *SelectList {
	s, t := &SelectList{}, c.Tree
	var exprs []*syntax.Expr
	for _, item := range items {
		if item.Op == syntax.OpPrefix {
			s.prefixes = append(s.prefixes, item.Text)
			continue
		}
		f := selectedField{isRenamed: !item.IsPlainField() || item.Alias != ""}
		if f.isRenamed {
			f.node = t.Root.AddChild(item.OutputName())
			f.topLevel = f.node
		} else {
			f.node, f.topLevel = t.AddPath(item.Path.Steps), t.Root.AddChild(item.Path.Steps[0].Key)
		}
		s.fields, exprs = append(s.fields, f), append(exprs, item.Expr)
	}
	for i, e := range exprs { // only now, since this adds the fields that the items read
		s.fields[i].get = c.CompileValue(e)
	}
	return s
}

// BuildRow returns the row of the current event, which is valid until b is used again.
func (s *SelectList) BuildRow(b *Builder, env *expr.Env) []byte {
	for i, f := range s.fields {
		v := f.get(env)
		if v != nil && f.node != f.topLevel && b.has(f.topLevel) && isLastValueRenamed(s.fields[:i], f.topLevel, env) {
			b.unset(f.topLevel) // of two items with the same name, the later one wins
		}
		b.set(f.node, v)
	}
	b.prefixes = append(b.prefixes, s.prefixes...)
	return b.build(env)
}

// AppendExtendedEvent appends the current event with the members of row, which is from BuildRow. An item replaces the
// event's member of the same name, even if it is null.
func (s *SelectList) AppendExtendedEvent(dst []byte, row value.Value, env *expr.Env) []byte {
	dst = append(dst, '{')
	for members := env.Whole().Children(); members.Next(); {
		key := members.Key.Unquote(&env.Key)
		if !slices.ContainsFunc(s.fields, func(f selectedField) bool { return f.topLevel.Key == string(key) }) {
			dst = members.Value.AppendJSON(value.AppendKey(dst, members.Key))
		}
	}
	for members := row.Children(); members.Next(); {
		dst = append(value.AppendKey(dst, members.Key), members.Value...)
	}
	return append(dst, '}')
}

// isLastValueRenamed reports whether the last of fields that assigns a value to n is a renamed one.
func isLastValueRenamed(fields []selectedField, n *scan.Node, env *expr.Env) (isRenamed bool) {
	for _, f := range fields {
		if f.node == n && f.get(env) != nil {
			isRenamed = f.isRenamed
		}
	}
	return isRenamed
}
