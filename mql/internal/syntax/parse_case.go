package syntax

import (
	"slices"
	"strings"
)

// wordsAfterOperand are the keywords that can follow a field.
var wordsAfterOperand = strings.Fields(`as from window where group anomaly having order limit sample join
	and or not is in like ilike between asc desc then else end`)

// isCaseNext reports whether the word "case", which has been consumed, begins an expression and is not a field's name.
func (p *parser) isCaseNext() bool {
	defer func(offset int) { p.offset = offset }(p.offset)
	rest, word := p.peekRest(), p.peekWord()
	if !strings.Contains(strings.ToLower(rest), "when") {
		return false
	}
	if slices.Contains(wordsAfterOperand, strings.ToLower(word)) {
		p.offset += len(word)
		return p.isKeywordNext("when") // it is the operand
	}
	isOperator := strings.IndexAny(rest, ",)=<>*+/%&|") == 0 || strings.HasPrefix(rest, "!=") || word == "-"
	return !isOperator
}

// parseCase parses what follows the word "case", which is at the offset start.
func (p *parser) parseCase(start int) *Expr {
	e, parseTest := &Expr{Op: OpCase, Offset: start}, p.parseCondition
	if !p.isKeywordNext("when") {
		e.Op, e.Args, parseTest = OpSwitch, []*Expr{p.parseExpr()}, p.parseExpr
	}
	p.expectKeyword("when")
	for more := true; more; more = p.acceptKeyword("when") {
		e.Args = append(e.Args, parseTest())
		p.expectKeyword("then")
		e.Args = append(e.Args, p.parseExpr())
	}
	if p.acceptKeyword("else") {
		e.Args = append(e.Args, p.parseExpr())
	}
	if !strings.EqualFold(p.peekOperandWord(), "end") {
		p.failExpected(`"when", "else" or "end"`)
	}
	p.offset += len("end")
	return e
}
