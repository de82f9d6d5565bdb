package fieldpath

import (
	"slices"
	"strings"

	"github.com/mantid-io/mantid/mql/internal/value"
)

// A bare dotted name is resolved level by level. At each level it takes the longest run of its remaining segments that
// is a key with a non-null value, and it does not backtrack. Each way to split the name into keys is an expansion.

// maxExpandedSegments is the length of the longest name whose 2^(n-1) expansions are all compiled. Of a longer name
// only the top-level keys are compiled. It is resolved below them by [FollowDotted], and is not indexed.
const maxExpandedSegments = 5

// IsExpanded reports whether p is short enough for [Path.Expansions].
func (p Path) IsExpanded() bool { return len(p.Segments) <= maxExpandedSegments }

// IsScanned reports whether the scanner records the value of every expansion of p.
func (p Path) IsScanned() bool {
	return p.IsExpanded() && !slices.ContainsFunc(p.Segments, func(s Step) bool { return s.Kind == IndexStep })
}

// JoinSegments returns the step whose key is the first count segments.
func JoinSegments(segments []Step, count int) Step {
	if count == 1 {
		return Step{Kind: segments[0].Kind, Key: segments[0].Key, Index: segments[0].Index}
	}
	return Step{Key: Path{Steps: segments[:count]}.Name()}
}

// Expansions returns each sequence of steps that p may denote. It requires [Path.IsExpanded].
func (p Path) Expansions() [][]Step {
	if p.Segments == nil {
		return [][]Step{p.Steps}
	}
	return expandSegments(p.Segments)
}

// CountExtraExpansions returns the number of p's expansions other than the name as typed and the fully nested path.
func (p Path) CountExtraExpansions() int { return max(1<<len(p.Segments)/2-2, 0) }

func expandSegments(segments []Step) [][]Step {
	expansions := [][]Step{{JoinSegments(segments, len(segments))}}
	for count := len(segments) - 1; count > 0; count-- {
		for _, rest := range expandSegments(segments[count:]) {
			expansions = append(expansions, append([]Step{JoinSegments(segments, count)}, rest...))
		}
	}
	return expansions
}

// TopLevelKeys returns the keys of an event under which p's value may lie, longest first.
func (p Path) TopLevelKeys() []string {
	if len(p.Steps) == 0 {
		return nil
	}
	name := p.Steps[0].Key
	keys := []string{name}
	for range len(p.Segments) - 1 {
		name = name[:strings.LastIndexByte(name, '.')]
		keys = append(keys, name)
	}
	return keys
}

// FollowDotted resolves segments from v, with one pass over the members at each level. isJoined reports whether it
// followed a key of several segments.
func FollowDotted(v value.Value, segments []Step, buf *[]byte) (_ value.Value, isJoined bool) {
	for len(segments) > 0 && v != nil {
		count := 1
		if v.Kind() == value.Object {
			v, count = findLongestKey(v, segments, buf)
		} else {
			v = Child(v, segments[0], buf)
		}
		segments, isJoined = segments[count:], isJoined || count > 1
	}
	return v, isJoined
}

// findLongestKey returns the non-null member of the object v whose key spans the most leading segments, and the number
// of those segments.
func findLongestKey(v value.Value, segments []Step, buf *[]byte) (value.Value, int) {
	// The last of two members with one key counts, and may be null, so a longer match cannot discard a shorter one.
	var members [value.MaxDepth + 1]value.Value
	for c := v.Children(); c.Next(); {
		members[countSegments(c.Key.Unquote(buf), segments)] = c.Value
	}
	for count := len(segments); count > 0; count-- {
		if members[count] != nil {
			return members[count], count
		}
	}
	return nil, 1
}

// countSegments returns how many leading segments spell key when joined by dots, or 0.
func countSegments(key []byte, segments []Step) int {
	for i, segment := range segments {
		size := len(segment.Key)
		switch {
		case len(key) < size || string(key[:size]) != segment.Key:
			return 0
		case len(key) == size:
			return i + 1
		case key[size] != '.':
			return 0
		}
		key = key[size+1:]
	}
	return 0
}
