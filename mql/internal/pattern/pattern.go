// Package pattern compiles the regular expressions of "==~", which have Java's syntax, those of the regexp functions,
// and the patterns of "like". Finding a match takes time linear in the length of the text.
package pattern

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

// MaxInstructions bounds the total size of a query's patterns, and so its time for each byte of text.
const MaxInstructions = 20000

// Deadline interrupts an evaluation that has used up its time.
type Deadline interface {
	Expired() bool
}

// Pattern is a compiled regular expression that must match a whole text.
type Pattern struct {
	// Size estimates the number of instructions. A pattern that exceeds MaxInstructions cannot be matched.
	Size int
	// Literals all occur, in this order, in any text that matches.
	Literals [][]byte
	// LiteralsSuffice is set if only ".*" separates the literals, so that finding them decides the match.
	LiteralsSuffice bool

	re *regexp.Regexp
	// anchoredStart is set if the first literal must begin the text, and anchoredEnd if the last must end it.
	anchoredStart, anchoredEnd bool
	isOpenEnded                bool
}

// Compile compiles a regular expression in Java's syntax.
func Compile(source string) (*Pattern, error) {
	source, err := translateJava(source)
	if err != nil {
		return nil, err
	}
	tree, err := parseRegexp(source, syntax.Perl|syntax.DotNL)
	if err != nil {
		return nil, err
	}
	p := &Pattern{Size: estimateProgramSize(tree)}
	if p.Size > MaxInstructions {
		return p, nil // the caller rejects it, so do not allocate its program
	}
	p.re, err = compileRegexp(`\A(?:` + tree.String() + `)\z`)
	if err != nil {
		return nil, err
	}
	p.findLiterals(tree)
	return p, nil
}

func parseRegexp(source string, flags syntax.Flags) (*syntax.Regexp, error) {
	tree, err := syntax.Parse(source, flags)
	if err != nil {
		return nil, fmt.Errorf("expected a regular expression: %s", strings.TrimPrefix(err.Error(), "error parsing regexp: "))
	}
	return tree, nil
}

func compileRegexp(source string) (*regexp.Regexp, error) {
	re, err := regexp.Compile(source)
	if err != nil {
		return nil, fmt.Errorf("expected a simpler regular expression: %w", err)
	}
	return re, nil
}

// IsOpenEnded reports whether p begins and ends with ".*".
func (p *Pattern) IsOpenEnded() bool { return p.isOpenEnded }

// estimateProgramSize estimates the instructions that re compiles to.
func estimateProgramSize(re *syntax.Regexp) int {
	size := 1 + len(re.Rune)
	if re.Op == syntax.OpCharClass {
		size = 1 + len(re.Rune)/8
	}
	for _, sub := range re.Sub {
		size += estimateProgramSize(sub)
	}
	if re.Op == syntax.OpRepeat {
		size *= max(re.Min, re.Max, 1)
	}
	return size
}

func (p *Pattern) findLiterals(tree *syntax.Regexp) {
	parts := flattenConcat(tree)
	p.LiteralsSuffice = len(parts) > 0
	isWildcard := func(re *syntax.Regexp) bool { return re.Op == syntax.OpStar && re.Sub[0].Op == syntax.OpAnyChar }
	p.isOpenEnded = len(parts) > 0 && isWildcard(parts[0]) && isWildcard(parts[len(parts)-1])
	afterLiteral := false
	for i, part := range parts {
		// U+FFFD also matches bytes that are not UTF-8, so it cannot be searched for.
		isLiteral := part.Op == syntax.OpLiteral && part.Flags&syntax.FoldCase == 0 &&
			!slices.ContainsFunc(part.Rune, func(r rune) bool { return r == utf8.RuneError || !utf8.ValidRune(r) })
		switch {
		case isLiteral && afterLiteral:
			last := &p.Literals[len(p.Literals)-1]
			*last = append(*last, string(part.Rune)...)
		case isLiteral:
			p.Literals = append(p.Literals, []byte(string(part.Rune)))
		case !isWildcard(part):
			p.LiteralsSuffice = false
		}
		p.anchoredStart = p.anchoredStart || isLiteral && i == 0
		p.anchoredEnd, afterLiteral = isLiteral, isLiteral
	}
}

// flattenConcat flattens re into the parts that match one after another.
func flattenConcat(re *syntax.Regexp) []*syntax.Regexp {
	if re.Op != syntax.OpConcat && re.Op != syntax.OpCapture {
		return []*syntax.Regexp{re}
	}
	var parts []*syntax.Regexp
	for _, sub := range re.Sub {
		parts = append(parts, flattenConcat(sub)...)
	}
	return parts
}

// Matches reports whether p matches all of text. It returns false if deadline, which may be nil, expires first.
func (p *Pattern) Matches(text []byte, deadline Deadline) bool {
	var ok bool
	rest, literals := text, p.Literals
	if p.anchoredStart {
		if rest, ok = bytes.CutPrefix(rest, literals[0]); !ok {
			return false
		}
		literals = literals[1:]
	}
	if p.anchoredEnd {
		if len(literals) == 0 {
			return len(rest) == 0
		}
		if rest, ok = bytes.CutSuffix(rest, literals[len(literals)-1]); !ok {
			return false
		}
		literals = literals[:len(literals)-1]
	}
	switch {
	case !containsInOrder(rest, literals):
		return false
	case p.LiteralsSuffice:
		return true
	case needsDeadline(p.Size, text, deadline):
		return p.re.MatchReader(newDeadlineReader(text, deadline))
	}
	return p.re.Match(text)
}

// needsDeadline reports whether a program of programSize instructions may run on text for too long to be uninterrupted.
func needsDeadline(programSize int, text []byte, deadline Deadline) bool {
	const maxUninterruptedSteps = 1 << 20 // which take about 10 ms at worst
	return deadline != nil && programSize*len(text) >= maxUninterruptedSteps
}

func newDeadlineReader(text []byte, deadline Deadline) *deadlineReader {
	return &deadlineReader{Reader: bytes.NewReader(text), deadline: deadline}
}

// deadlineReader ends early once its deadline expires, which is the only way to interrupt package regexp.
type deadlineReader struct {
	*bytes.Reader
	deadline  Deadline
	runeCount int
}

func (t *deadlineReader) ReadRune() (rune, int, error) {
	t.runeCount++
	if t.runeCount%64 == 0 && t.deadline.Expired() {
		return 0, 0, io.EOF
	}
	return t.Reader.ReadRune()
}
