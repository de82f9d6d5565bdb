// Package fieldpath represents the paths by which a query names the fields of an event, and follows them through JSON.
package fieldpath

import (
	"slices"
	"strings"
)

// StepKind says how a [Step] selects a child.
type StepKind uint8

// The kinds of step.
const (
	KeyStep   StepKind = iota // ["key"]
	IndexStep                 // [0], which also selects the key "0" of an object
	StarStep                  // [*]
)

// Step is one level of a path.
type Step struct {
	Kind  StepKind
	Key   string
	Index int
	// IsSegment is set for a part of a bare dotted name, which may form one key with the parts after it.
	IsSegment bool
}

// Path leads from an event to a value. A bare dotted name has one step, whose key is the name as typed, and its parts
// in Segments. Segments is nil for every other path.
type Path struct{ Steps, Segments []Step }

// FromKey returns the path of one top-level key.
func FromKey(key string) Path { return Path{Steps: []Step{{Key: key}}} }

// Name returns the keys of p, joined by dots.
func (p Path) Name() string {
	keys := make([]string, len(p.Steps))
	for i, s := range p.Steps {
		keys[i] = s.Key
	}
	return strings.Join(keys, ".")
}

// Equal reports whether p and other have the same steps and segments.
func (p Path) Equal(other Path) bool {
	return slices.Equal(p.Steps, other.Steps) && slices.Equal(p.Segments, other.Segments)
}

// StarIndex returns the index of the first [StarStep], or -1.
func (p Path) StarIndex() int {
	return slices.IndexFunc(p.Steps, func(s Step) bool { return s.Kind == StarStep })
}

// HasStar reports whether p has a [StarStep].
func (p Path) HasStar() bool { return p.StarIndex() >= 0 }

// StepsBelowName returns the steps of p that follow those whose keys, joined by dots, equal name.
func (p Path) StepsBelowName(name string) ([]Step, bool) {
	for _, steps := range [][]Step{p.Steps, p.Segments} {
		for n := 1; n <= len(steps) && steps[n-1].Kind != StarStep; n++ {
			if (Path{Steps: steps[:n]}).Name() == name {
				return steps[n:], true
			}
		}
	}
	return nil, false
}

// StepsBelow returns the steps of p that follow those of ancestor, however either is written.
func (p Path) StepsBelow(ancestor Path) ([]Step, bool) {
	if len(ancestor.Steps) == 0 {
		return nil, false
	}
	return p.StepsBelowName(ancestor.Name())
}
