// Package legacy translates a query for a publisher whose MQL has no expressions.
//
// That publisher takes no string for a number, applies "not" to the first operand, and finds no dotted key below the
// top level. So it is sent a wider query in the syntax that it reads correctly, and a worker evaluates the original.
// A query with functions or operators that it lacks is sent so that it refuses it.
package legacy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/mql/internal/fieldpath"
	"github.com/mantid-io/mantid/mql/internal/plan"
	"github.com/mantid-io/mantid/mql/internal/syntax"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// maxSegments is the length of the longest dotted name that the publisher resolves correctly.
const maxSegments = 2

// Translate returns the publisher's query, and the residual query that completes the matching of q.
func Translate(q *plan.Query) (text string, residual *plan.Query) {
	residual = new(*q)
	if usesExpressions(q) {
		return refusalPrefix + q.Text, residual
	}
	var streams []string
	for _, stream := range q.Streams() {
		streams = append(streams, syntax.QuoteString(stream))
	}
	text = "select " + formatSelectList(q) + " from " + strings.Join(streams, ", ")
	var conditions []string
	if q.Referenced.NeedsWholeEvent { // "*" takes no further item, so a condition that always holds names the fields
		alternatives := slices.Insert(formatWatchedFields(q, " == null"), 0, "true")
		conditions = append(conditions, "("+strings.Join(alternatives, " or ")+")")
	}
	if where := q.PublisherWhere(); where != nil {
		conditions = append(conditions, widenCondition(where, false))
	}
	if len(conditions) > 0 {
		text += " where " + strings.Join(conditions, " and ")
	}
	// A sticky sample stays in the residual query, since the publisher would not report a key that is masked.
	if s := q.PublisherSample(); s != nil && s.Strategy != syntax.StickyStrategy {
		text += fmt.Sprintf(` sample {"strategy": %q, "threshold": %d, "factor": %d}`, s.Strategy, s.Threshold, s.Factor)
		residual.Sample = nil
	}
	return text, residual
}

// formatWatchedFields returns each watched field of q, followed by suffix. They must precede all other fields, because
// the publisher reports their types by index.
func formatWatchedFields(q *plan.Query, suffix string) (texts []string) {
	for _, field := range q.WatchedFields {
		texts = append(texts, formatPath(field.Path)+suffix)
	}
	return texts
}

// formatSelectList returns a select list that sends the fields that q references.
func formatSelectList(q *plan.Query) string {
	if q.Referenced.NeedsWholeEvent {
		return "*"
	}
	items := formatWatchedFields(q, "")
	paths := slices.Clone(q.Referenced.ListSentPaths())
	if q.Sample != nil {
		for _, key := range q.Sample.Keys {
			paths = append(paths, fieldpath.FromKey(key))
		}
	}
	for _, p := range paths {
		if len(p.Segments) <= maxSegments {
			items = append(items, formatPath(p))
			continue
		}
		for _, key := range p.TopLevelKeys() {
			items = append(items, formatPath(fieldpath.FromKey(key)))
		}
	}
	for _, prefix := range q.Referenced.Prefixes {
		items = append(items, "e[^"+syntax.QuoteString(prefix)+"]")
	}
	if q.Referenced.NeedsEmptyEvents || len(items) == 0 {
		items = append(items, "!true") // a negation makes it send events that have none of the fields
	}
	isListed := map[string]bool{}
	return strings.Join(slices.DeleteFunc(items, func(item string) bool {
		isRepeat := isListed[item]
		isListed[item] = true
		return isRepeat
	}), ", ")
}

func formatPath(p fieldpath.Path) string {
	if p.Segments != nil {
		return p.Name()
	}
	var text strings.Builder
	text.WriteString("e")
	for _, step := range p.Steps {
		switch step.Kind {
		case fieldpath.KeyStep:
			fmt.Fprintf(&text, "[%s]", syntax.QuoteString(step.Key))
		case fieldpath.IndexStep:
			fmt.Fprintf(&text, "[%d]", step.Index)
		case fieldpath.StarStep:
			text.WriteString("[*]")
		}
	}
	return text.String()
}

// widenCondition returns a condition that holds whenever c does or, if isNegated is set, whenever c does not.
func widenCondition(c *syntax.Expr, isNegated bool) string {
	switch {
	case c.Op == syntax.OpNot:
		return widenCondition(c.Args[0], !isNegated)
	case (c.Op == syntax.OpAnd || c.Op == syntax.OpOr) && len(c.Args) > 0:
		operator := " or "
		if (c.Op == syntax.OpAnd) != isNegated {
			operator = " and "
		}
		var parts []string
		for _, part := range c.Args {
			parts = append(parts, widenCondition(part, isNegated))
		}
		return "(" + strings.Join(parts, operator) + ")"
	case !isTranslatableTest(c):
		return "true"
	}
	field := formatPath(c.Left().Path)
	test := field + formatComparison(c)
	if isNegated {
		test = "not (" + test + ")"
	}
	// The publisher finds that no string equals or is ordered with a number, which must not exclude the event.
	if c.IsNegated == isNegated && slices.ContainsFunc(c.Right(), (*syntax.Expr).IsNumericLiteral) {
		return "(" + test + " or " + field + ` >= "")`
	}
	return test
}

// isTranslatableTest reports whether c tests a field that the publisher finds, against constants.
func isTranslatableTest(c *syntax.Expr) bool {
	return c.IsTest() && c.Left().IsPlainField() && len(c.Left().Path.Segments) <= maxSegments &&
		!slices.ContainsFunc(c.Right(), func(operand *syntax.Expr) bool { return !operand.IsConstant() })
}

var comparisonSymbols = map[syntax.Op]string{
	syntax.OpEqual: "==", syntax.OpContains: "==+",
	syntax.OpLess: "<", syntax.OpLessEqual: "<=", syntax.OpGreater: ">", syntax.OpGreaterEqual: ">=",
}

// formatComparison returns the part of the test c that follows its left side.
func formatComparison(c *syntax.Expr) string {
	var constants []string
	for _, operand := range c.Right() {
		constants = append(constants, formatConstant(operand.Literal))
	}
	negation := " "
	if c.IsNegated {
		negation = " not "
	}
	switch {
	case c.Op == syntax.OpMatches:
		return negation + c.Text
	case c.Op == syntax.OpIn:
		return negation + "in (" + strings.Join(constants, ", ") + ")"
	case c.Op == syntax.OpBetween:
		return negation + "between " + strings.Join(constants, " and ")
	case c.IsNegated:
		return " != " + constants[0]
	}
	return " " + comparisonSymbols[c.Op] + " " + constants[0]
}

func formatConstant(literal value.Value) string {
	if literal.Kind() == value.String {
		return syntax.QuoteString(string(literal.Unquote(new([]byte))))
	}
	return string(literal.AppendJSON(nil))
}
