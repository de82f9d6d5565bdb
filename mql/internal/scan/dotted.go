package scan

import (
	"slices"

	"github.com/mantid-io/mantid/mql/internal/fieldpath"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// KeyChoice is one key that a dotted name may take at some level. Package fieldpath has the rule that chooses.
type KeyChoice struct {
	Node *Node
	// isJoined is set if the key spans several segments.
	isJoined bool
	// rest holds the segments after the key. next holds their choices, or is nil if the name is not expanded.
	rest []fieldpath.Step
	next []KeyChoice
}

// CompileDotted adds the nodes of the dotted name p, and returns its top-level choices, longest first.
func (t *Tree) CompileDotted(p fieldpath.Path) []KeyChoice {
	// The name as typed does not set IsKey, so that a projection may write the value under it.
	typed := KeyChoice{Node: t.Root.AddChild(p.Steps[0].Key), isJoined: true}
	return t.appendChoices([]KeyChoice{typed}, nil, p.Segments, len(p.Segments)-1, p.IsExpanded())
}

// appendChoices appends the choices below parent that take from maxCount segments down to one.
func (t *Tree) appendChoices(
	choices []KeyChoice, parent, segments []fieldpath.Step, maxCount int, expand bool,
) []KeyChoice {
	for count := maxCount; count > 0; count-- {
		steps := append(slices.Clip(parent), fieldpath.JoinSegments(segments, count))
		choice := KeyChoice{Node: t.AddPath(steps), isJoined: count > 1, rest: segments[count:]}
		if expand {
			choice.next = t.appendChoices(nil, steps, choice.rest, len(choice.rest), true)
		}
		choices = append(choices, choice)
	}
	return choices
}

// ResolveDotted returns the value of a dotted name. source is the node whose value a projection must retain, at its
// original path, for the name to resolve in the same way. It is nil if the projection needs nothing.
func (e *Event) ResolveDotted(choices []KeyChoice) (v value.Value, source *Node) {
	for len(choices) > 0 {
		choice := &choices[0]
		v = e.Get(choice.Node)
		switch {
		case v == nil:
			choices = choices[1:]
		case len(choice.rest) == 0:
			return v, choice.Node
		case choice.next == nil:
			v, isJoined := fieldpath.FollowDotted(v, choice.rest, &e.unquoted)
			if v == nil && !isJoined && !choice.isJoined {
				return nil, nil
			}
			return v, choice.Node
		default:
			if choice.isJoined {
				source = choice.Node // it shadows the shorter keys even if the name is null below it
			}
			choices = choice.next
		}
	}
	return nil, source
}

// Flatten returns the two nodes of a name with two segments: that of the name as typed, and that of the nested path.
func Flatten(choices []KeyChoice) (flat, nested *Node) {
	return choices[0].Node, choices[1].next[0].Node
}
