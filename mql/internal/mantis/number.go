package mantis

import (
	"fmt"
	"strings"

	"github.com/mantid-io/mantid/mql/internal/syntax"
)

// Mantis's own comparisons miss a numeric string, and its orderings throw on
// one. Its ==~ reads the text of a number and of a string alike and never
// throws, so a test against a numeric literal is sent as a pattern.
//
// The functions here return alternatives of such a pattern. They cover plain
// decimals; buildNumberTest adds the other spellings.

// buildNumberTest returns a test that holds if field's text matches one of
// alternatives, or is a number that they cannot decide: one with an exponent, or
// with so many digits that it may round. Mantis does not rewrite a pattern in a
// non-capturing group. With no alternatives the test always holds.
func buildNumberTest(field string, alternatives []string) condition {
	if len(alternatives) == 0 {
		return condition{}
	}
	text := field + ` ==~ /(?:` + strings.Join(alternatives, "|") + `|[-.\d]+[eE][-+\d]+|[-.\d]{16,})/`
	return condition{text: text, paths: []string{field}, needsField: true}
}

func escapeDecimal(decimal string) string { return strings.Replace(decimal, ".", `\.`, 1) }

// buildEqualPattern covers the decimals that equal one from [formatNumber].
func buildEqualPattern(decimal string) string {
	switch {
	case decimal == "0":
		return `-?0\.?0*`
	case strings.Contains(decimal, "."):
		return escapeDecimal(decimal) + "0*"
	}
	return decimal + `(?:\.0+)?`
}

// buildOrderPatterns covers the decimals x for which "x op bound" holds. bound is from [formatNumber].
func buildOrderPatterns(op syntax.Op, bound string) []string {
	above := op == syntax.OpGreater || op == syntax.OpGreaterEqual
	switch {
	case bound == "" || bound[0] == '-' && above:
		return nil
	case bound[0] == '-':
		return []string{`-[.\d]+`}
	}
	integer, _, _ := strings.Cut(bound, ".")
	var patterns []string
	// Decimals with as many integer digits as bound are ordered by the first digit that differs.
	for i, digit := range []byte(bound) {
		low, high := byte('0'), digit-1
		if above {
			low, high = digit+1, '9'
		}
		if digit == '.' || low > high {
			continue
		}
		suffix := `\d*`
		if i < len(integer) {
			suffix = strings.Repeat(`\d`, len(integer)-i-1) + `(?:\.\d+)?`
		}
		patterns = append(patterns, fmt.Sprintf("%s[%c-%c]%s", escapeDecimal(bound[:i]), low, high, suffix))
	}
	if op == syntax.OpGreaterEqual || op == syntax.OpLessEqual {
		patterns = append(patterns, buildEqualPattern(bound))
	}
	if above {
		extension := `0*[1-9]\d*`
		if integer == bound {
			extension = `\.` + extension
		}
		return append(patterns, escapeDecimal(bound)+extension, fmt.Sprintf(`\d{%d}[.\d]*`, len(integer)+1))
	}
	if len(integer) > 1 {
		patterns = append(patterns, fmt.Sprintf(`\d{1,%d}(?:\.\d+)?`, len(integer)-1))
	}
	for end := len(integer); end < len(bound); end++ {
		patterns = append(patterns, escapeDecimal(bound[:end])) // bound with its fraction truncated
	}
	return append(patterns, `-[.\d]+`)
}
