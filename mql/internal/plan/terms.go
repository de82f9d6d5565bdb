package plan

import (
	"math"
	"slices"

	"github.com/mantid-io/mantid/mql/internal/fieldpath"
	"github.com/mantid-io/mantid/mql/internal/syntax"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// Term is a conjunction of atoms. The index represents a condition as a disjunction of terms: if the condition holds,
// then all atoms of some term hold. The converse is not required, because the index only finds candidates, and the
// condition itself decides the match. A test that is hard to index is therefore omitted.
type Term []Atom

// Atom holds if a value at Path equals one of Texts, lies in one of Ranges, or has Substring in its text.
type Atom struct {
	Path      fieldpath.Path
	Texts     []string // of strings and booleans
	Ranges    []Interval
	Substring string
	// FoldsCase looks for Substring in the text in lower case. With an empty Path, that is the text of every string in
	// the event.
	FoldsCase bool
}

const (
	// maxProduct bounds the terms that result from distributing an "and" over "or".
	maxProduct = 16
	// maxAtoms bounds the atoms of a term.
	maxAtoms          = 6
	maxSubstringBytes = 24
	// maxExtraPostings bounds what the expansions of a dotted name add to the index for one "in" list.
	maxExtraPostings = 1024
	// atomBytes is the memory in an index for each unit of countAtomWeight.
	atomBytes = 400
)

// ComputeTerms returns the terms of c, which may be nil. An empty term holds for every event.
func ComputeTerms(c *syntax.Expr) []Term {
	alwaysTrue := []Term{nil}
	switch {
	case c == nil || c.IsNegated:
		return alwaysTrue
	case c.IsConstant() && !c.Literal.IsTruthy():
		return nil
	case c.Op == syntax.OpCall && c.Binding != nil:
		return []Term{computeCallAtoms(c)}
	case c.Op == syntax.OpOr:
		var terms []Term
		for _, part := range c.Args {
			terms = append(terms, ComputeTerms(part)...)
		}
		if slices.ContainsFunc(terms, func(t Term) bool { return len(t) == 0 }) {
			return alwaysTrue
		}
		return terms
	case c.Op == syntax.OpAnd:
		terms := alwaysTrue
		for _, part := range c.Args {
			terms = multiplyTerms(terms, ComputeTerms(part))
		}
		return terms
	case c.IsTest() && c.Left().IsNameOrArithmetic():
		word, onName, onArithmetic := c.Left(), *c, *c
		onName.Args = append([]*syntax.Expr{{Op: syntax.OpField, Path: word.Path}}, c.Right()...)
		onArithmetic.Args = append([]*syntax.Expr{word.Args[0]}, c.Right()...)
		return ComputeTerms(&syntax.Expr{Op: syntax.OpOr, Args: []*syntax.Expr{&onName, &onArithmetic}})
	case c.IsTest():
		return []Term{computeAtoms(c)}
	}
	return alwaysTrue
}

// multiplyTerms returns the terms of "left and right", or only left if there would be too many.
func multiplyTerms(left, right []Term) []Term {
	if len(left) > 1 && len(right) > 1 && len(left)*len(right) > maxProduct {
		return left
	}
	var terms []Term
	for _, l := range left {
		for _, r := range right {
			t := slices.Clone(l)
			for _, a := range r {
				t = t.addAtom(a)
			}
			terms = append(terms, t)
		}
	}
	if countAtomWeight(terms) > 2*(countAtomWeight(left)+countAtomWeight(right))+maxProduct*maxAtoms {
		return left // a long "in" list would be repeated in every term
	}
	return terms
}

func countAtomWeight(terms []Term) (weight int) {
	for _, t := range terms {
		for _, a := range t {
			weight += (1 + len(a.Texts) + len(a.Ranges) + len(a.Substring)/4) * (1 + a.Path.CountExtraExpansions()/2)
		}
	}
	return weight
}

// addAtom adds a to t. Two ranges of the same path become their intersection.
func (t Term) addAtom(a Atom) Term {
	isRange := func(a Atom) bool { return len(a.Ranges) == 1 && len(a.Texts) == 0 && !a.Path.HasStar() }
	for i, b := range t {
		if isRange(a) && isRange(b) && a.Path.Equal(b.Path) {
			x, y := a.Ranges[0], b.Ranges[0]
			t[i].Ranges = []Interval{{max(x.Low, y.Low), min(x.High, y.High)}}
			return t
		}
	}
	if len(t) == maxAtoms {
		return t
	}
	return append(t, a)
}

// mirroredOperators maps a comparison to the one that holds with its sides swapped.
var mirroredOperators = map[syntax.Op]syntax.Op{
	syntax.OpEqual:        syntax.OpEqual,
	syntax.OpLess:         syntax.OpGreater,
	syntax.OpLessEqual:    syntax.OpGreaterEqual,
	syntax.OpGreater:      syntax.OpLess,
	syntax.OpGreaterEqual: syntax.OpLessEqual,
}

func computeAtoms(c *syntax.Expr) Term {
	op, left, right := c.Op, c.Left(), c.Right()
	if other, ok := mirroredOperators[op]; ok && left.IsConstant() {
		op, left, right = other, right[0], []*syntax.Expr{left}
	}
	isUnindexable := func(o *syntax.Expr) bool { return !o.IsConstant() || o.Literal == nil }
	switch {
	case slices.ContainsFunc(right, isUnindexable):
		return nil
	case op == syntax.OpMatches:
		return computeSubstringAtoms(left, c.Pattern.Literals, c.FoldsCase)
	case op == syntax.OpContains, op == syntax.OpEqual && isLowerCall(left):
		return computeSubstringAtoms(left, [][]byte{right[0].Literal.AppendText(nil)}, false)
	case op == syntax.OpEqual && left.Op == syntax.OpCall && left.Function.ReturnsSubstring &&
		right[0].Literal.Kind() == value.String:
		return computeSubstringAtoms(left.Args[0], [][]byte{right[0].Literal.AppendText(nil)}, false)
	}
	a, ok := computeValueAtom(op, right)
	if ok && len(a.Texts) == 0 {
		left = invertArithmetic(left, a.Ranges)
	}
	if !ok || !left.IsPlainField() || !left.Path.IsExpanded() ||
		len(right)*left.Path.CountExtraExpansions() > maxExtraPostings {
		return nil
	}
	a.Path = left.Path
	return Term{a}
}

// computeValueAtom returns an atom, without a path, for the values that pass a test against the literals right.
func computeValueAtom(op syntax.Op, right []*syntax.Expr) (a Atom, ok bool) {
	if op == syntax.OpEqual || op == syntax.OpIn {
		for _, o := range right {
			if o.Literal.Kind() == value.Number {
				a.Ranges = append(a.Ranges, Interval{o.Literal.Float(), o.Literal.Float()})
			} else {
				a.Texts = append(a.Texts, string(o.Literal.AppendText(nil)))
			}
		}
		return a, true
	}
	if slices.ContainsFunc(right, func(o *syntax.Expr) bool { return o.Literal.Kind() != value.Number }) {
		return a, false
	}
	bounds := Interval{right[0].Literal.Float(), right[len(right)-1].Literal.Float()}
	switch op {
	case syntax.OpLess, syntax.OpLessEqual:
		bounds.Low = math.Inf(-1)
	case syntax.OpGreater, syntax.OpGreaterEqual:
		bounds.High = math.Inf(1)
	}
	return Atom{Ranges: []Interval{bounds}}, true
}

// computeCallAtoms returns the atoms of a call of a predicate.
func computeCallAtoms(call *syntax.Expr) Term {
	switch substrings := call.Binding.Substrings; {
	case len(substrings) == 0:
		return nil
	case call.Function.ReadsEvent:
		return listSubstringAtoms(Atom{FoldsCase: true}, substrings)
	default:
		return computeSubstringAtoms(call.Args[0], substrings, false)
	}
}

func isLowerCall(e *syntax.Expr) bool { return e.Op == syntax.OpCall && e.Function.Name == "lower" }

// computeSubstringAtoms returns atoms that hold if the text of subject, in lower case if foldsCase is set, has literals.
func computeSubstringAtoms(subject *syntax.Expr, literals [][]byte, foldsCase bool) Term {
	if isLowerCall(subject) && !foldsCase {
		subject, foldsCase = subject.Args[0], true
	}
	if !subject.IsPlainField() || !subject.Path.IsExpanded() {
		return nil
	}
	return listSubstringAtoms(Atom{Path: subject.Path, FoldsCase: foldsCase}, literals)
}

// listSubstringAtoms returns copies of a for the last two literals. It indexes them by their ends, since many queries on
// paths and names have the same beginning.
func listSubstringAtoms(a Atom, literals [][]byte) (t Term) {
	for _, literal := range slices.Backward(literals) {
		if len(literal) >= 2 && len(t) < 2 {
			a.Substring = string(literal[max(0, len(literal)-maxSubstringBytes):])
			t = append(t, a)
		}
	}
	return t
}
