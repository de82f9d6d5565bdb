package mantis

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/mantid-io/mantid/mql/internal/fieldpath"
	"github.com/mantid-io/mantid/mql/internal/mask"
	"github.com/mantid-io/mantid/mql/internal/syntax"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// condition is a condition in Mantis's dialect that holds whenever the original
// condition does. The zero value always holds.
type condition struct {
	text string
	// paths are those that text refers to.
	paths []string
	// operator is "and" or "or" if it has several parts.
	operator string
	// isExact is set if it holds only when the original does.
	isExact bool
	// needsField is set if it holds only for events that have one of paths.
	needsField bool
}

func allOf(parts ...condition) condition {
	all := joinConditions("and", slices.DeleteFunc(slices.Clone(parts), func(c condition) bool { return c.text == "" }))
	all.isExact = !slices.ContainsFunc(parts, func(c condition) bool { return !c.isExact })
	all.needsField = slices.ContainsFunc(parts, func(c condition) bool { return c.needsField })
	return all
}

func anyOf(parts ...condition) condition {
	if slices.ContainsFunc(parts, func(c condition) bool { return c.text == "" }) {
		return condition{}
	}
	return joinConditions("or", parts)
}

// joinConditions joins parts with operator. The result is exact, or needs a field, if every part does.
func joinConditions(operator string, parts []condition) condition {
	if len(parts) == 1 {
		return parts[0]
	}
	result := condition{operator: operator, isExact: len(parts) > 0, needsField: len(parts) > 0}
	texts := make([]string, len(parts))
	for i, c := range parts {
		texts[i] = c.text
		if c.operator != "" && c.operator != operator {
			texts[i] = "(" + c.text + ")"
		}
		result.paths = append(result.paths, c.paths...)
		result.isExact, result.needsField = result.isExact && c.isExact, result.needsField && c.needsField
	}
	result.text = strings.Join(texts, " "+operator+" ")
	return result
}

// translator writes conditions for Mantis's publisher.
type translator struct {
	rules *mask.Rules
	// isFinal is set for a condition on one of [OverwrittenKeys], which the worker cannot
	// test again. A number then also equals the strings "5" and "5.0", but no other spelling.
	isFinal bool
}

// translateCondition translates c, or its opposite if isNegated is set. Negations move down to the tests.
func (t translator) translateCondition(c *syntax.Expr, isNegated bool) condition {
	isNegated = isNegated != c.IsNegated
	switch {
	case c.Op == syntax.OpNot:
		return t.translateCondition(c.Args[0], !isNegated)
	case c.IsConstant():
		return condition{isExact: c.Literal.IsTruthy() != isNegated}
	case c.Op == syntax.OpAnd || c.Op == syntax.OpOr:
		parts := make([]condition, len(c.Args))
		for i, part := range c.Args {
			parts[i] = t.translateCondition(part, isNegated)
		}
		if (c.Op == syntax.OpAnd) != isNegated {
			return allOf(parts...)
		}
		return anyOf(parts...)
	case !c.IsTest():
		return condition{}
	}
	p := c.Left().Path
	if !c.Left().IsPlainField() || !p.IsExpanded() ||
		slices.ContainsFunc(c.Right(), func(o *syntax.Expr) bool { return !o.IsConstant() }) {
		return condition{}
	}
	var tests []condition
	for _, steps := range p.Expansions() {
		if !t.mayTest(steps) {
			return condition{}
		}
		tests = append(tests, t.translateTest(formatPath(steps), c, isNegated))
	}
	switch {
	case len(tests) == 1 || tests[0].text == "":
		return tests[0]
	case len(tests) == 2 && (t.isFinal || !tests[0].needsField):
		flat := formatPath(p.Steps)
		return anyOf(
			allOf(t.translateEquality(flat, nil, true), tests[0]),
			allOf(t.translateEquality(flat, nil, false), tests[1]))
	case !tests[0].needsField:
		return condition{}
	}
	// The test fails on null, so it holds only if it holds for some expansion.
	result := anyOf(tests...)
	result.isExact = false
	return result
}

func (t translator) mayTest(steps []fieldpath.Step) bool {
	return len(trimToWritableSteps(steps)) == len(steps) && !t.mayMask(steps)
}

// mayMask reports whether the mask may replace the whole value that steps lead to.
func (t translator) mayMask(steps []fieldpath.Step) bool {
	var path []byte
	for _, s := range steps {
		var keySecrecy mask.Secrecy
		path, keySecrecy = t.rules.ClassifyKey(nil, path, []byte(s.Key))
		if keySecrecy != mask.NeverSecret || t.dependsOnObject(s.Key) {
			return true
		}
	}
	return false
}

// dependsOnObject reports whether masking key or its value needs the whole object: key may be the value of a name and
// value pair, or may itself contain a secret.
func (t translator) dependsOnObject(key string) bool {
	return t.rules.HasRules() && (mask.IsPairValueKey([]byte(key)) || mask.MayBeMaskedKey(key))
}

// trimToVisibleSteps returns the steps to the value that the publisher must send for steps. It sends no event that
// lacks the value, so a path into a secret, or through a key that may be masked, would reveal whether that key exists.
func (t translator) trimToVisibleSteps(steps []fieldpath.Step) []fieldpath.Step {
	var path []byte
	for i, s := range steps {
		if t.dependsOnObject(s.Key) {
			return steps[:i]
		}
		var keySecrecy mask.Secrecy
		path, keySecrecy = t.rules.ClassifyKey(nil, path, []byte(s.Key))
		if keySecrecy.HidesLists() {
			return steps[:i+1]
		}
	}
	return steps
}

// translateTest translates a test of one field against constants.
func (t translator) translateTest(field string, c *syntax.Expr, isNegated bool) condition {
	var parts []condition
	switch {
	case c.Op == syntax.OpEqual || c.Op == syntax.OpIn:
		var numbers []string
		for _, o := range c.Right() {
			if o.IsNumericLiteral() && !isNegated && !t.isFinal && formatNumber(o.Literal) != "" {
				numbers = append(numbers, buildEqualPattern(formatNumber(o.Literal)))
			} else {
				parts = append(parts, t.translateEquality(field, o.Literal, isNegated))
			}
		}
		if len(numbers) > 0 {
			parts = append(parts, buildNumberTest(field, numbers))
		}
		if !isNegated {
			return anyOf(parts...)
		}
	case isNegated: // the other translations are supersets, whose opposites would miss events
		return condition{}
	case c.Op == syntax.OpMatches:
		return t.translateSearch(field, len(c.Pattern.Literals) > 0)
	case c.Op == syntax.OpContains:
		return t.translateSearch(field, len(c.Right()[0].Literal.Text(new([]byte))) > 0)
	case c.Op == syntax.OpBetween:
		parts = append(parts,
			translateOrdering(field, syntax.OpGreaterEqual, c.Right()[0].Literal),
			translateOrdering(field, syntax.OpLessEqual, c.Right()[1].Literal))
	default:
		parts = append(parts, translateOrdering(field, c.Op, c.Right()[0].Literal))
	}
	return allOf(parts...)
}

func (t translator) translateEquality(field string, literal value.Value, isNegated bool) condition {
	spellings := []string{string(literal.AppendJSON(nil))}
	switch literal.Kind() {
	case value.String:
		if mask.HasMaskedPart(literal) || t.rules.HasSecret(literal) {
			return condition{} // it would hold for a value and not for its masked form, or the reverse
		}
		spellings[0] = formatString(string(literal.Unquote(new([]byte))))
	case value.Number:
		spellings[0] = formatNumber(literal)
		if !strings.Contains(spellings[0], ".") {
			spellings = append(spellings, spellings[0]+".0") // in Mantis, 1 is not 1.0
		}
	}
	if spellings[0] == "" {
		return condition{}
	}
	if literal.Kind() == value.Number && t.isFinal {
		for _, spelling := range spellings {
			spellings = append(spellings, formatString(spelling))
		}
	}
	isExact := literal.Kind() != value.Number || t.isFinal
	symbol, join := " == ", anyOf
	if isNegated {
		symbol, join = " != ", allOf
	}
	parts := make([]condition, len(spellings))
	for i, s := range spellings {
		parts[i] = condition{
			text: field + symbol + s, paths: []string{field}, isExact: isExact, needsField: (literal == nil) == isNegated,
		}
	}
	return join(parts...)
}

func translateOrdering(field string, op syntax.Op, literal value.Value) condition {
	if literal.Kind() != value.Number {
		return condition{}
	}
	return buildNumberTest(field, buildOrderPatterns(op, formatNumber(literal)))
}

// translateSearch translates a substring or pattern test into a test that field is present, if the search needs some
// text. The publisher would search unmasked text, so the number of events that it sent would reveal whether a secret
// contains the substring.
func (t translator) translateSearch(field string, needsText bool) condition {
	if !needsText {
		return condition{}
	}
	isPresent := t.translateEquality(field, nil, true)
	isPresent.isExact = false
	return isPresent
}

// formatNumber returns "" for a number that a double may not hold.
func formatNumber(literal value.Value) string {
	if f := literal.Float(); f == 0 {
		return "0"
	} else if math.Abs(f) < 1<<53 {
		return strconv.FormatFloat(f, 'f', -1, 64)
	}
	return ""
}

// formatString returns "" for a text that Mantis's dialect cannot quote.
func formatString(text string) string {
	for _, quote := range []string{`"`, `'`} {
		if !strings.Contains(text, quote) && !strings.ContainsFunc(text, isLineBreak) {
			return quote + text + quote
		}
	}
	return ""
}

func isLineBreak(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp) }

func isWritableKey(key string) bool {
	return key != "" && !strings.ContainsAny(key, `"'`) && !strings.ContainsFunc(key, isLineBreak)
}

// trimToWritableSteps returns the steps up to the first that is not a key that Mantis's dialect can quote.
func trimToWritableSteps(steps []fieldpath.Step) []fieldpath.Step {
	isUnwritable := func(s fieldpath.Step) bool { return s.Kind != fieldpath.KeyStep || !isWritableKey(s.Key) }
	if i := slices.IndexFunc(steps, isUnwritable); i >= 0 {
		return steps[:i]
	}
	return steps
}

var (
	plainName   = regexp.MustCompile(`^[A-Za-z]\w*$`)
	grammarWord = regexp.MustCompile(`^(?i:select|from|join|on|window|where|group|order|` +
		`by|having|limit|sample|anomaly|as|distinct|and|or|not|true|false|null|e)$`)
)

func formatPath(steps []fieldpath.Step) string {
	if key := steps[0].Key; len(steps) == 1 && plainName.MatchString(key) && !grammarWord.MatchString(key) {
		return key
	}
	text := []byte("e")
	for _, s := range steps {
		text = append(text, `["`+s.Key+`"]`...)
	}
	return string(text)
}
