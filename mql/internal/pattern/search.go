package pattern

import (
	"bytes"
	"regexp"
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// Search is a compiled RE2 expression that may match anywhere in a text.
type Search struct {
	// Size and Literals are as in [Pattern].
	Size     int
	Literals [][]byte
	// IsLiteral is set if the expression is only its one literal.
	IsLiteral  bool
	GroupCount int

	re *regexp.Regexp
	// afterRune matches one character and then searches, with the match as its first group. It is set if a match
	// depends on the preceding character, so that re cannot be applied to the rest of a text.
	afterRune *regexp.Regexp
	// runBytes is set for an expression such as [0-9]+, which needs no engine. It holds the bytes of the class.
	runBytes *[256]bool
}

// CompileSearch compiles source. A result whose Size is over [MaxInstructions] cannot be used.
func CompileSearch(source string) (*Search, error) {
	tree, err := parseRegexp(source, syntax.Perl)
	if err != nil {
		return nil, err
	}
	s := &Search{Size: estimateProgramSize(tree), GroupCount: tree.MaxCap(), runBytes: findRunBytes(tree)}
	if s.Size > MaxInstructions {
		return s, nil
	}
	s.re, err = compileRegexp(source)
	if err == nil && readsPrecedingRune(tree) {
		s.afterRune, err = compileRegexp(`\A(?s:..*?)(` + tree.String() + `)`)
		s.Size *= 2
	}
	var whole Pattern
	whole.findLiterals(tree)
	s.Literals, s.IsLiteral = whole.Literals, tree.Op == syntax.OpLiteral && len(whole.Literals) == 1
	return s, err
}

func readsPrecedingRune(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpBeginLine, syntax.OpBeginText, syntax.OpWordBoundary, syntax.OpNoWordBoundary:
		return true
	}
	return slices.ContainsFunc(re.Sub, readsPrecedingRune)
}

// findRunBytes returns nil unless re is a greedy repeat of a class of ASCII characters.
func findRunBytes(re *syntax.Regexp) *[256]bool {
	if re.Op != syntax.OpPlus || re.Flags&syntax.NonGreedy != 0 || re.Sub[0].Op != syntax.OpCharClass {
		return nil
	}
	var members [256]bool
	for bounds := range slices.Chunk(re.Sub[0].Rune, 2) {
		if bounds[1] >= utf8.RuneSelf {
			return nil
		}
		for c := bounds[0]; c <= bounds[1]; c++ {
			members[c] = true
		}
	}
	return &members
}

// Matches reports whether s matches in text. It returns false if deadline, which may be nil, expires first.
func (s *Search) Matches(text []byte, deadline Deadline) bool {
	switch {
	case !containsInOrder(text, s.Literals):
		return false
	case s.IsLiteral:
		return true
	case needsDeadline(s.Size, text, deadline):
		return s.re.MatchReader(newDeadlineReader(text, deadline))
	}
	return s.re.Match(text)
}

// Find returns the bounds of the first match from offset on, and then those of its groups, as
// [regexp.Regexp.FindSubmatchIndex] does. It may append them to buf. The result is arbitrary if deadline expires.
func (s *Search) Find(buf []int, text []byte, offset int, deadline Deadline) []int {
	if s.runBytes != nil {
		return s.findRun(buf, text, offset)
	}
	if !containsInOrder(text[offset:], s.Literals) {
		return nil
	}
	re, skippedCount := s.re, 0
	if offset > 0 && s.afterRune != nil {
		_, size := utf8.DecodeLastRune(text[:offset])
		re, skippedCount, offset = s.afterRune, 2, offset-size
	}
	var match []int
	if rest := text[offset:]; needsDeadline(s.Size, rest, deadline) {
		match = re.FindReaderSubmatchIndex(newDeadlineReader(rest, deadline))
	} else {
		match = re.FindSubmatchIndex(rest)
	}
	if match == nil {
		return nil
	}
	for i := range match {
		if match[i] >= 0 {
			match[i] += offset
		}
	}
	return match[skippedCount:]
}

func (s *Search) findRun(buf []int, text []byte, start int) []int {
	for start < len(text) && !s.runBytes[text[start]] {
		start++
	}
	end := start
	for end < len(text) && s.runBytes[text[end]] {
		end++
	}
	if end == start {
		return nil
	}
	return append(buf, start, end)
}

func containsInOrder(text []byte, literals [][]byte) (ok bool) {
	for _, literal := range literals {
		if _, text, ok = bytes.Cut(text, literal); !ok {
			return false
		}
	}
	return true
}
