package syntax

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/mql/internal/pattern"
	"github.com/mantid-io/mantid/mql/internal/scalar"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// parseExpr parses an expression with any operators.
func (p *parser) parseExpr() *Expr {
	defer p.descend()()
	return p.parseChain(OpOr, "or", "||", func() *Expr {
		return p.parseChain(OpAnd, "and", "&&", p.parseNegation)
	})
}

// descend counts one level of nesting, until its result is called.
func (p *parser) descend() (ascend func()) {
	p.depth++
	if p.depth > value.MaxDepth+1 {
		p.failAt(p.offset, "the expression is nested deeper than the limit of %d levels", value.MaxDepth)
	}
	return func() { p.depth-- }
}

// parseCondition is parseExpr where the value must be able to be true.
func (p *parser) parseCondition() *Expr { return p.requireCondition(p.parseExpr()) }

// requireCondition fails if e, which has just been parsed, is never a boolean.
func (p *parser) requireCondition(e *Expr) *Expr {
	isValue := e.IsConstant() && e.Literal.Kind() != value.Bool ||
		e.Op == OpCall && e.Function.Result > scalar.BooleanResult ||
		e.Op == OpAggregate && (e.Aggregate.IsNumeric || e.Aggregate.IsAdditive)
	if isValue {
		p.failExpected("a comparison (==, !=, <, <=, >, >=, ==+, ==~, in, like, ilike, between, is)")
	}
	return e
}

func (p *parser) parseChain(op Op, word, symbol string, parsePart func() *Expr) *Expr {
	first := parsePart()
	chain := &Expr{Op: op, Offset: first.Offset, Args: []*Expr{first}}
	for p.isKeywordNext(word) || strings.HasPrefix(p.peekRest(), symbol) {
		if symbol == "||" && chain.Args[len(chain.Args)-1].Literal.Kind() == value.String {
			p.failAt(p.offset, `|| means "or": to join strings, write concat(a, b)`)
		}
		p.requireCondition(chain.Args[len(chain.Args)-1])
		if !p.acceptKeyword(word) && p.acceptSymbol(symbol) && op == OpOr && !first.IsCondition() {
			p.query.Warnf(`|| means "or": to join strings, write concat(a, b)`)
		}
		chain.Args = append(chain.Args, parsePart())
	}
	if len(chain.Args) == 1 {
		return first
	}
	last := chain.Args[len(chain.Args)-1]
	if op == OpOr && last.Literal.Kind() == value.String {
		p.failAt(last.Offset, `expected a condition, since || means "or": to join strings, write concat(a, b)`)
	}
	p.requireCondition(last)
	return chain
}

// parseNegation parses one test with any leading "not", which negates all of it.
func (p *parser) parseNegation() *Expr {
	start, notCount := p.nextOffset(), 0
	for p.acceptNot() {
		notCount++
	}
	e := p.parseTest()
	if notCount > 0 && notCount%2 == 0 && !e.IsCondition() {
		e = newNot(start, newNot(start, e))
	} else if notCount%2 == 1 {
		e = newNot(start, e)
	}
	return e
}

func newNot(offset int, operand *Expr) *Expr {
	return &Expr{Op: OpNot, Offset: offset, Args: []*Expr{operand}}
}

// parseTest parses a sum, and the comparison that it is the left side of, if one follows.
func (p *parser) parseTest() *Expr {
	left := p.parseSum()
	test := &Expr{Offset: left.Offset, Args: []*Expr{left}}
	hasBang := left.Op == OpNot && p.source[left.Offset] == '!'
	switch {
	case p.parseComparison(test):
		p.checkComparison(test, hasBang)
	case !p.parseKeywordTest(test):
		return left
	case hasBang: // on a boolean these tests would be pointless, so "!" covers the whole test
		test.Args[0] = left.Args[0]
		return newNot(left.Offset, test)
	}
	p.rejectUnits(test)
	p.warnOfTimeAsText(test)
	if !slices.ContainsFunc(test.Args, isVariable) {
		p.warnOfQuotedName(left)
	}
	return test
}

// comparisons lists longer symbols before their prefixes.
var comparisons = []struct {
	symbol    string
	op        Op
	isNegated bool
}{
	{"==~", OpMatches, false}, {"==+", OpContains, false}, {"==", OpEqual, false}, {"=", OpEqual, false},
	{"!=", OpEqual, true}, {"<>", OpEqual, true},
	{"<=", OpLessEqual, false}, {">=", OpGreaterEqual, false}, {"<", OpLess, false}, {">", OpGreater, false},
}

// parseComparison parses a comparison's operator and right side into test, if one comes next.
func (p *parser) parseComparison(test *Expr) bool {
	for _, known := range comparisons {
		if !p.acceptSymbol(known.symbol) {
			continue
		}
		test.Op, test.IsNegated = known.op, known.isNegated
		if test.Op == OpMatches {
			start := p.nextOffset()
			source := p.parseRegexp()
			test.Pattern, test.Text = p.compilePattern(start, source), "==~ /"+source+"/"
		} else {
			test.Args = append(test.Args, p.parseSum())
		}
		return true
	}
	return false
}

var numberWithUnit = regexp.MustCompile(`(?i)^\d+(\.\d+)?([nuµm]?s|sec|m|min|h|d|[kmgt]i?b?|b|%)$`)

// rejectUnits fails if test orders by a word such as 50ms, which would be read as a field.
func (p *parser) rejectUnits(test *Expr) {
	for _, side := range test.Args {
		if isOrdering(test) && side.Op == OpField && numberWithUnit.MatchString(side.Text) {
			p.failAt(side.Offset, `numbers have no units: write %s as a bare number in the field's unit, `+
				`such as 1500 for 1.5s in milliseconds`, side.Text)
		}
	}
}

func isOrdering(test *Expr) bool {
	return test.Op >= OpLess && test.Op <= OpGreaterEqual || test.Op == OpBetween
}

var dateAndTime = regexp.MustCompile(`^\d{4}-\d\d-\d\d[T ]\d`)

// warnOfTimeAsText warns if test orders a field by a time in a string, which is right only if both are written alike.
func (p *parser) warnOfTimeAsText(test *Expr) {
	if isOrdering(test) && test.Left().IsPlainField() && test.Args[1].IsConstant() &&
		dateAndTime.MatchString(test.Args[1].Text) {
		p.query.Warnf("%s is compared as text, which needs the same format and zone: to compare times, "+
			"write epoch_ms(%[1]s) and epoch_ms(%s)", test.Left().Name(), QuoteString(test.Args[1].Text))
	}
}

func isVariable(e *Expr) bool { return !e.IsConstant() }

// warnOfQuotedName warns if e, where the query must have meant a field, is a string. In SQL that would name a column.
func (p *parser) warnOfQuotedName(e *Expr) {
	if e.Literal.Kind() == value.String {
		p.query.Warnf(`%s is a string, which is the same for every event: for the field, write %s or e[%[1]s]`,
			QuoteString(e.Text), e.Text)
	}
}

// checkComparison refuses or warns of the comparisons that are valid, and almost never what was meant.
func (p *parser) checkComparison(test *Expr, hasBang bool) {
	left := test.Left()
	if hasBang && left.Args[0].Path.HasStar() {
		p.failAt(left.Offset, `to negate a test with [*], write "not (...)" around it`)
	}
	if test.Op == OpMatches {
		return
	}
	right := test.Args[1]
	switch {
	case hasBang && right.IsConstant() && right.Literal.Kind() != value.Bool:
		p.query.Warnf(`"!" applies to %s alone, and gives true or false: write "not" to negate the comparison`,
			left.Args[0].Name())
	case right.Op != OpField:
	case strings.HasPrefix(right.Text, "/"):
		p.failAt(right.Offset, `a string needs quotes: write "%s", or e["%[1]s"] for a field of that name`, right.Text)
	case right.IsPlainField() && strings.IndexAny(right.Text, "0123456789") == 0:
		p.query.Warnf(`%s is read as the name of a field: put it in quotes if it is a string`, right.Text)
	}
}

// parseKeywordTest parses the rest of an "is", "in", "like", "ilike" or "between" test, if one comes next.
func (p *parser) parseKeywordTest(test *Expr) bool {
	if p.acceptKeyword("is") {
		test.Op, test.IsNegated = OpEqual, p.acceptKeyword("not")
		test.Args = append(test.Args, &Expr{Offset: p.nextOffset(), Text: "null"})
		p.expectKeyword("null")
		return true
	}
	test.IsNegated = p.acceptKeyword("not")
	switch {
	case p.acceptKeyword("in"):
		test.Op = OpIn
		p.expectSymbol("(")
		for more := true; more; more = p.acceptSymbol(",") {
			element := p.parseSum()
			if !element.IsConstant() {
				p.offset = element.Offset
				p.failExpected("a number, a string in quotes, true, false or null")
			}
			test.Args = append(test.Args, element)
		}
		p.expectSymbol(")")
	case p.acceptKeyword("like"):
		p.parseLikePattern(test, "like")
	case p.acceptKeyword(ilikeName):
		p.parseLikePattern(test, ilikeName)
	case p.acceptKeyword("between"):
		low := p.parseSum()
		p.expectKeyword("and")
		test.Op, test.Args = OpBetween, append(test.Args, low, p.parseSum())
	case test.IsNegated:
		p.failExpected(`"in", "like", "ilike" or "between"`)
	default:
		return false
	}
	return true
}

func (p *parser) parseLikePattern(test *Expr, keyword string) {
	p.rejectCurlyQuotes()
	start := p.nextOffset()
	text, ok := p.acceptString()
	if !ok {
		p.failExpected(`a pattern in quotes, as in "/api/%"`)
	}
	test.Op, test.Text, test.FoldsCase = OpMatches, keyword+" "+QuoteString(text), keyword == ilikeName
	if test.FoldsCase {
		text = string(value.AppendLower(nil, []byte(text)))
	}
	test.Pattern = p.compilePattern(start, pattern.TranslateLike(text))
}

// compilePattern compiles the regular expression source, which is at the offset start.
func (p *parser) compilePattern(start int, source string) *pattern.Pattern {
	compiled, err := pattern.Compile(source)
	if err != nil {
		p.failAt(start, "%v", err)
	}
	p.chargePattern(start, compiled.Size)
	return compiled
}

// chargePattern charges the query for a pattern of instructionCount, which is at the offset start.
func (p *parser) chargePattern(start, instructionCount int) {
	p.query.Weight += baseBytes + instructionCount*instructionBytes
	p.instructionCount += instructionCount
	if p.instructionCount > pattern.MaxInstructions {
		p.failAt(start,
			"the query's patterns are over the limit of %d steps: shorten them or lower their {n} counts",
			pattern.MaxInstructions)
	}
}
