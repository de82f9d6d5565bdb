package syntax

import (
	"regexp"
	"strings"

	"github.com/mantid-io/mantid/mql/internal/scalar"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// A bare name may hold "-", "+", "/" and "%". A "-" inside a word is always part of the name. The others split a word
// if there is an operand on both sides of each. A word that is split, and is no operand of further arithmetic, still
// means the key of that spelling in an event that has one.

// wordOperators are the operators that split a word.
const wordOperators = "+/%"

var (
	sumOperators     = []*scalar.Function{scalar.Addition, scalar.Subtraction}
	productOperators = []*scalar.Function{scalar.Multiplication, scalar.Division, scalar.Remainder}
)

// parseSum parses arithmetic, or one operand.
func (p *parser) parseSum() *Expr {
	start, word := p.nextOffset(), p.peekWord()
	e := p.parseOperators(sumOperators, func() *Expr { return p.parseOperators(productOperators, p.parseUnary) })
	isOneWord := p.operandEnd == start+len(word)
	if e.Op != OpCall || len(e.Args) != 2 || !isOneWord {
		return e
	}
	field := p.newBareField(start, word)
	field.Args = []*Expr{e}
	return field
}

func (p *parser) parseOperators(operators []*scalar.Function, parseOperand func() *Expr) *Expr {
	left := parseOperand()
	for operator := p.acceptOperator(operators); operator != nil; operator = p.acceptOperator(operators) {
		left = p.newArithmetic(left.Offset, operator, left, parseOperand())
	}
	return left
}

func (p *parser) acceptOperator(operators []*scalar.Function) *scalar.Function {
	for _, operator := range operators {
		if p.acceptSymbol(operator.Name) {
			return operator
		}
	}
	return nil
}

var numberAndHyphen = regexp.MustCompile(`^[\d.]+-`)

func (p *parser) newArithmetic(offset int, operator *scalar.Function, operands ...*Expr) *Expr {
	for _, operand := range operands {
		if operand.Op == OpField && numberAndHyphen.MatchString(operand.Text) {
			p.failAt(operand.Offset, `%s is read as a name: to subtract, put spaces around "-"; for a field, write e[%[1]q]`,
				operand.Text)
		}
	}
	p.chargeCall(offset)
	return &Expr{Op: OpCall, Offset: offset, Function: operator, Args: operands}
}

func (p *parser) parseUnary() *Expr {
	start := p.nextOffset()
	isBang := p.acceptSymbol("!") || p.acceptNot()
	_, isNumber := value.ParseDecimal(p.peekOperandWord())
	if !isBang && (isNumber || !p.acceptSymbol("-")) {
		e := p.parsePrimary()
		p.query.Weight += operandBytes
		return e
	}
	defer p.descend()()
	if isBang {
		return newNot(start, p.parseUnary())
	}
	return p.newArithmetic(start, scalar.Negation, p.parseUnary())
}

var leadingNumber = regexp.MustCompile(`^[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?`)

// peekOperandWord returns the next word, up to an operator that splits it.
func (p *parser) peekOperandWord() string {
	word := p.peekWord()
	if word == "" {
		return ""
	}
	after := p.source[p.offset+len(word):]
	// No function's name has a "-", so one before a call or a parenthesis subtracts.
	isBeforeParenthesis := strings.HasPrefix(after, "(")
	numberEnd := len(leadingNumber.FindString(word))
	end := numberEnd + strings.IndexAny(word[numberEnd:]+"+", wordOperators)
	if hyphen := strings.LastIndexByte(word, '-'); isBeforeParenthesis && hyphen >= max(numberEnd, 1) {
		end = min(end, hyphen)
	}
	if end == 0 || end < len(word) && !hasOperands(word[end:], isBeforeParenthesis) {
		return word
	}
	return word[:end]
}

// hasOperands reports whether an operand follows each operator in the rest of a word.
func hasOperands(rest string, isBeforeParenthesis bool) bool {
	isOperator := func(i int) bool { return strings.IndexByte(wordOperators, rest[i]) >= 0 }
	for i := range len(rest) - 1 {
		if isOperator(i) && isOperator(i+1) {
			return false
		}
	}
	return isBeforeParenthesis || !isOperator(len(rest)-1)
}
