// Package scan makes the single pass over an event. The pass validates the JSON, masks the secrets and records the
// location of every field that a set of queries references, so that reading a field afterwards takes constant time.
//
// It is the hottest code in Mantid, and does not allocate once it has seen an application's keys.
package scan

import (
	"github.com/mantid-io/mantid/mql/internal/fieldpath"
	"github.com/mantid-io/mantid/mql/internal/mask"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// Tree holds every path that a set of queries references, with one node for each step. A path that many queries share
// is therefore located once. Stars have no nodes, except through [Node.WatchElements].
type Tree struct {
	Root  *Node
	Nodes []*Node // in depth-first order, and set by Freeze
}

// Node is one step of a path.
type Node struct {
	Key       string
	QuotedKey value.Value
	Parent    *Node
	ByKey     map[string]*Node
	children  []*Node
	Depth     int
	// ID is the node's index in [Tree.Nodes]. Its descendants have the IDs after ID and before EndID.
	ID, EndID int32
	// SecretScope is this node or the ancestor whose value decides whether this node's value is or contains a secret.
	SecretScope *Node

	// IsIndex and IsKey are set if some path reaches the node by an index, or by a key. Both may be set.
	IsIndex, IsKey bool
	index          int
	// isBelowIndex is set if the node may be inside a list, where the scanner records no location.
	isBelowIndex bool

	// element represents every element of this node's list. It and its descendants have isInList set and have no ID.
	// The scanner reports their values as [ListValue] if isWatched is set.
	element             *Node
	isInList, isWatched bool
	watchID             int32
}

// NewTree returns a tree that has only its root, which represents the whole event.
func NewTree() *Tree { return &Tree{Root: &Node{}} }

// AddPath returns the node that steps lead to, and adds the nodes that are missing.
func (t *Tree) AddPath(steps []fieldpath.Step) *Node {
	n := t.Root
	for _, s := range steps {
		n = n.AddChild(s.Key)
		if s.Kind == fieldpath.IndexStep {
			n.IsIndex, n.index = true, s.Index
		} else {
			n.IsKey = true
		}
	}
	return n
}

// AddChild returns the child of n with this key, and adds it if it is missing.
func (n *Node) AddChild(key string) *Node {
	if n.ByKey[key] == nil {
		if n.ByKey == nil {
			n.ByKey = map[string]*Node{}
		}
		n.ByKey[key] = &Node{Key: key, QuotedKey: value.Quote(key), Parent: n, Depth: n.Depth + 1, isInList: n.isInList}
		n.children = append(n.children, n.ByKey[key])
	}
	return n.ByKey[key]
}

// WatchElements makes the scanner report, under watchID, the value that keySteps lead to in each element of n's list.
func (n *Node) WatchElements(keySteps []fieldpath.Step, watchID int32) {
	if n.element == nil {
		n.element = &Node{isInList: true}
	}
	n = n.element
	for _, s := range keySteps {
		n = n.AddChild(s.Key)
	}
	n.isWatched, n.watchID = true, watchID
}

// Freeze numbers the nodes. None may be added afterwards.
func (t *Tree) Freeze() {
	var assignIDs func(n *Node)
	assignIDs = func(n *Node) {
		n.ID = int32(len(t.Nodes))
		t.Nodes = append(t.Nodes, n)
		for _, child := range n.children {
			child.isBelowIndex = n.isBelowIndex || child.IsIndex
			assignIDs(child)
		}
		n.EndID = int32(len(t.Nodes))
	}
	assignIDs(t.Root)
	t.assignScopes()
}

// assignScopes sets each node's SecretScope. The nodes must have their IDs.
func (t *Tree) assignScopes() {
	t.Root.SecretScope = t.Root
	for _, n := range t.Nodes[1:] {
		switch parent := n.Parent; {
		case parent.SecretScope != parent || n.IsIndex ||
			mask.IsPairValueKey([]byte(n.Key)) || mask.MayBeMaskedKey(n.Key):
			n.SecretScope = parent.SecretScope
		default:
			n.SecretScope = n
		}
	}
}
