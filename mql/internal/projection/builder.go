// Package projection builds JSON objects from some of an event's fields: the projection that a publisher sends for a
// set of queries, and the row of a query that is not a summary.
package projection

import (
	"slices"

	"github.com/mantid-io/mantid/mql/internal/expr"
	"github.com/mantid-io/mantid/mql/internal/scan"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// MaxBytes bounds a projection, because a query may select one large value many times.
const MaxBytes = 16 << 20

// Builder builds one JSON object from values that are assigned to the nodes of a tree. It omits nulls, and a value
// overrides those of the node's descendants. It belongs to one goroutine.
type Builder struct {
	tree   *scan.Tree
	values []value.Value // by node id
	setIDs []int32
	// prefixes adds the event's top-level keys that begin with any of them.
	prefixes []string
	out      []byte
}

// NewBuilder returns a builder for t, which must be frozen.
func NewBuilder(t *scan.Tree) Builder {
	return Builder{tree: t, values: make([]value.Value, len(t.Nodes))}
}

func (b *Builder) has(n *scan.Node) bool { return b.values[n.ID] != nil }

// set assigns v to n, unless v is null.
func (b *Builder) set(n *scan.Node, v value.Value) {
	if v == nil {
		return
	}
	if !b.has(n) {
		b.setIDs = append(b.setIDs, n.ID)
	}
	b.values[n.ID] = v
}

func (b *Builder) unset(n *scan.Node) {
	b.values[n.ID] = nil
	b.setIDs = slices.DeleteFunc(b.setIDs, func(id int32) bool { return id == n.ID })
}

// build returns the object, which is valid until the next call, and resets b. A result over MaxBytes may lack values,
// and the caller must not treat it as complete.
func (b *Builder) build(env *expr.Env) []byte {
	out := b.out[:0]
	out = append(out, '{')
	if len(b.prefixes) > 0 {
		out = b.appendPrefixed(out, env)
	}
	slices.Sort(b.setIDs)
	open, next := b.tree.Root, int32(0)
	for _, id := range b.setIDs {
		n, v := b.tree.Nodes[id], b.values[id]
		b.values[id] = nil
		if id < next || len(out) > MaxBytes {
			continue
		}
		for ; id >= open.EndID; open = open.Parent {
			out = append(out, '}')
		}
		out = append(appendKeys(out, open, n), v...)
		open, next = n.Parent, n.EndID
	}
	for range open.Depth + 1 {
		out = append(out, '}')
	}
	b.out, b.setIDs, b.prefixes = out, b.setIDs[:0], b.prefixes[:0]
	return out
}

// appendKeys writes n's key, first opening the objects between open and n.
func appendKeys(out []byte, open, n *scan.Node) []byte {
	if n.Parent != open {
		out = append(appendKeys(out, open, n.Parent), '{')
	}
	return value.AppendKey(out, n.QuotedKey)
}

// appendPrefixed appends the members that match b.prefixes and have no node. It assigns the others to their nodes.
func (b *Builder) appendPrefixed(out []byte, env *expr.Env) []byte {
	for c := env.Whole().Children(); c.Next(); {
		key := c.Key.Unquote(&env.Key)
		isPrefix := func(prefix string) bool { return len(key) >= len(prefix) && string(key[:len(prefix)]) == prefix }
		if !slices.ContainsFunc(b.prefixes, isPrefix) {
			continue
		}
		if n := b.tree.Root.ByKey[string(key)]; n == nil && c.Value != nil {
			out = append(value.AppendKey(out, c.Key), c.Value...)
		} else if n != nil && !b.has(n) {
			b.set(n, env.Get(n))
		}
	}
	return out
}
