// Package mantis translates a query into the dialect of Mantis's Java publisher.
//
// That publisher ignores a query that it cannot parse, drops an event on which a test throws, and masks almost nothing.
// So it is sent only the tests that it evaluates correctly, and a worker evaluates the rest.
package mantis

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"
	"unicode"

	"github.com/mantid-io/mantid/mql/internal/fieldpath"
	"github.com/mantid-io/mantid/mql/internal/mask"
	"github.com/mantid-io/mantid/mql/internal/plan"
	"github.com/mantid-io/mantid/mql/internal/syntax"
)

// maxClauseBytes bounds a select list or a condition, because Mantis's parser does not report its own limit.
const maxClauseBytes = 2 << 10

// OverwrittenKeys returns the top-level keys that Mantis's publisher sets on each event after matching it.
func OverwrittenKeys() []string { return []string{"type", "mantisStream", "matched-clients"} }

// Plan divides a query between Mantis's publisher and a worker. mql.MantisPlan documents its fields.
type Plan struct {
	Texts    map[string]string
	Residual *plan.Query
	Warning  string
}

// NewPlan plans q, so that no value that rules mask decides which events are sent.
func NewPlan(q *plan.Query, rules *mask.Rules) Plan {
	residual := *q
	result := Plan{Texts: map[string]string{}, Residual: &residual}
	var tests []condition
	var residualTests []*syntax.Expr
	availableBytes := maxClauseBytes
	for _, conjunct := range listConjuncts(q.PublisherWhere()) {
		if conjunct.IsConstant() && !conjunct.Literal.IsTruthy() {
			return result
		}
		overwrittenKey := findOverwrittenOperand(conjunct)
		test := translator{rules: rules, isFinal: overwrittenKey != ""}.translateCondition(conjunct, false)
		if len(test.text) > availableBytes {
			test = condition{}
		}
		tests = append(tests, test)
		availableBytes -= len(test.text)
		if overwrittenKey == "" {
			residualTests = append(residualTests, conjunct)
		} else if !test.isExact {
			return Plan{Residual: q, Warning: fmt.Sprintf(`Mantis's publisher overwrites the field %q, so test it only `+
				`against constants, with ==, != or in, joined to other tests by "and"`, overwrittenKey)}
		}
	}
	if len(residualTests) < len(tests) {
		residual.Where, residual.Terms = &syntax.Expr{Op: syntax.OpAnd, Args: residualTests}, []plan.Term{nil}
		withoutWhere := *q
		withoutWhere.Where = nil
		result.Warning = describeOverwrittenField(plan.FindReferencedFields(&withoutWhere).Paths)
	} else {
		result.Warning = describeOverwrittenField(q.Referenced.Paths)
	}

	t := translator{rules: rules}
	where, referenced, clauses := allOf(tests...), q.Referenced, ""
	if where.text != "" {
		clauses = " where " + where.text
	}
	if sample := q.PublisherSample(); sample != nil {
		if text, ok := translateSample(sample); ok {
			clauses += " sample " + text
			residual.Sample = nil
		} else {
			referenced.Paths = slices.Clone(referenced.Paths)
			for _, key := range sample.Keys {
				referenced.Paths = append(referenced.Paths, fieldpath.FromKey(key))
			}
		}
	}
	result.addTexts(q.Streams(), t.formatSelectList(referenced, where), clauses)
	return result
}

// addTexts adds a query for each of streams that Mantis's dialect can name.
func (p *Plan) addTexts(streams []string, selectList, clauses string) {
	for _, stream := range streams {
		name := stream
		if stream == syntax.DefaultStream {
			name = "stream"
		}
		if strings.ContainsFunc(name, unicode.IsSpace) || strings.ContainsAny(name, `,"'`) {
			p.Warning = fmt.Sprintf(
				"Mantis's publisher cannot be asked for the stream %q: name it without spaces, commas or quotes", stream)
			continue
		}
		p.Texts[stream] = "select " + selectList + " from " + name + clauses
	}
}

// listConjuncts returns the conditions that must all hold for c, which may be nil, to hold.
func listConjuncts(c *syntax.Expr) (conjuncts []*syntax.Expr) {
	if c == nil {
		return nil
	}
	if c.Op != syntax.OpAnd {
		return []*syntax.Expr{c}
	}
	for _, part := range c.Args {
		conjuncts = append(conjuncts, listConjuncts(part)...)
	}
	return conjuncts
}

// findOverwrittenKey returns the one of [OverwrittenKeys] under which p lies, or "".
func findOverwrittenKey(p fieldpath.Path) string {
	for _, key := range p.TopLevelKeys() {
		if slices.Contains(OverwrittenKeys(), key) {
			return key
		}
	}
	return ""
}

func findOverwrittenOperand(c *syntax.Expr) (key string) {
	c.Walk(func(o *syntax.Expr) { key = max(key, findOverwrittenKey(o.Path)) })
	return key
}

func describeOverwrittenField(paths []fieldpath.Path) string {
	for _, p := range paths {
		if key := findOverwrittenKey(p); key != "" {
			return fmt.Sprintf("Mantis's publisher overwrites the field %q, so its events lack it: "+
				"publish it under another name", key)
		}
	}
	return ""
}

// formatSelectList returns a select list that, together with where, makes the publisher send the referenced fields and
// whatever is needed to find the secrets in them.
func (t translator) formatSelectList(referenced plan.ReferencedFields, where condition) string {
	// The publisher sends no event whose projection is empty.
	if referenced.NeedsWholeEvent || referenced.NeedsEmptyEvents && !where.needsField {
		return "*"
	}
	var fields []string
	for _, prefix := range referenced.Prefixes {
		if !isWritableKey(prefix) || t.rules.HasRules() { // a key with the prefix may be the value of a pair
			return "*"
		}
		fields = append(fields, `e[^"`+prefix+`"]`)
	}
	for _, p := range referenced.ListSentPaths() {
		for _, steps := range listRequiredPaths(p) {
			// An index would turn its list into an object, so the list is sent.
			writable := t.trimToVisibleSteps(trimToWritableSteps(steps))
			if len(writable) == 0 {
				return "*"
			}
			fields = append(fields, formatPath(writable))
		}
	}
	if len(fields) == 0 {
		return "*"
	}
	slices.Sort(fields)
	fields = slices.Compact(fields)
	others := slices.DeleteFunc(slices.Clone(fields), func(f string) bool { return slices.Contains(where.paths, f) })
	if len(others) > 0 {
		fields = others
	}
	if list := strings.Join(fields, ", "); len(list) <= maxClauseBytes {
		return list
	}
	return "*"
}

// listRequiredPaths returns the paths that Mantis must send for p to keep its value. A key of several
// segments is sent whole, since it shadows the shorter keys whatever it holds.
func listRequiredPaths(p fieldpath.Path) (paths [][]fieldpath.Step) {
	switch {
	case p.Segments == nil:
		return [][]fieldpath.Step{p.Steps}
	case !p.IsExpanded():
		for _, key := range p.TopLevelKeys() {
			paths = append(paths, fieldpath.FromKey(key).Steps)
		}
		return paths
	}
	for depth := range p.Segments {
		for count := 2; depth+count <= len(p.Segments); count++ {
			paths = append(paths, append(slices.Clone(p.Segments[:depth]), fieldpath.JoinSegments(p.Segments[depth:], count)))
		}
	}
	return append(paths, p.Segments)
}

// translateSample returns s in Mantis's dialect, if its publisher would sample the same events as Mantid's.
func translateSample(s *syntax.Sample) (string, bool) {
	// Mantis draws 31 bits and takes the remainder, which is uneven for a large factor.
	const maxEvenFactor = 1 << 20
	threshold, factor := s.Threshold, s.Factor
	switch s.Strategy {
	case syntax.RateStrategy:
		threshold = min(threshold, math.MaxInt32-1)
		factor = threshold + 1
	case syntax.RandomStrategy:
		reduced := big.NewRat(threshold, factor)
		threshold, factor = reduced.Num().Int64(), reduced.Denom().Int64()
		if factor > maxEvenFactor {
			return "", false
		}
	case syntax.StickyStrategy:
		// The publisher would hash unmasked values, so the sampled events would reveal the hash of a secret in them.
		return "", false
	}
	return fmt.Sprintf(`{"strategy": %q, "threshold": %d, "factor": %d}`, s.Strategy, threshold, factor), true
}
