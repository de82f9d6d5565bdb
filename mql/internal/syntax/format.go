package syntax

import (
	"fmt"
	"strings"

	"github.com/mantid-io/mantid/mql/internal/scalar"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// The precedences, from the lowest.
const (
	orPrecedence = iota + 1
	andPrecedence
	notPrecedence
	testPrecedence
	sumPrecedence
	productPrecedence
	unaryPrecedence
	primaryPrecedence
)

// Name returns the name of a column that selects e and has no alias, which is its text in canonical form.
func (e *Expr) Name() string {
	switch {
	case e.Op == OpLiteral:
		return e.Text
	case e.Op == OpCall && e.Function.Name == "tick":
		return "tick"
	}
	var f formatter
	f.write(e, 0)
	return f.String()
}

// Key returns a text that two expressions share only if they are equal.
func (e *Expr) Key() string {
	f := formatter{isExact: true}
	f.write(e, 0)
	return f.String()
}

type formatter struct {
	strings.Builder
	// isExact keeps apart what a name does not, such as a.b and e["a"]["b"].
	isExact bool
}

func (f *formatter) print(texts ...string) {
	for _, text := range texts {
		f.WriteString(text)
	}
}

// getPrecedence returns how tightly the operator of e binds.
func getPrecedence(e *Expr) int {
	switch {
	case e.IsNameOrArithmetic():
		return getPrecedence(e.Args[0])
	case e.Op == OpOr:
		return orPrecedence
	case e.Op == OpAnd:
		return andPrecedence
	case e.Op == OpNot && e.Args[0].Op <= OpField, e.Function == scalar.Negation:
		return unaryPrecedence
	case e.Op == OpNot:
		return notPrecedence
	case e.IsTest():
		return testPrecedence
	case e.Function == scalar.Addition, e.Function == scalar.Subtraction:
		return sumPrecedence
	case e.Function == scalar.Multiplication, e.Function == scalar.Division, e.Function == scalar.Remainder:
		return productPrecedence
	}
	return primaryPrecedence
}

// write writes e, in parentheses if it binds less tightly than minPrecedence.
func (f *formatter) write(e *Expr, minPrecedence int) {
	precedence := getPrecedence(e)
	if precedence < minPrecedence {
		f.print("(")
		defer f.print(")")
	}
	switch {
	case e.Op == OpLiteral, e.Op == OpField, e.Op == OpPrefix, e.Op == OpColumn, e.Op == OpMember:
		f.writeLeaf(e)
	case e.Op == OpOr:
		f.writeList(e.Args, " or ", precedence+1)
	case e.Op == OpAnd:
		f.writeList(e.Args, " and ", precedence+1)
	case e.Op == OpNot && precedence == unaryPrecedence:
		f.print("!")
		f.writeOperandName(e.Args[0])
	case e.Op == OpNot:
		f.print("not ")
		f.write(e.Args[0], precedence)
	case e.IsTest():
		f.writeTest(e)
	case e.Op == OpCase, e.Op == OpSwitch:
		f.writeCase(e)
	case e.Op == OpAggregate:
		f.writeAggregate(e)
	default:
		f.writeCall(e, precedence)
	}
}

func (f *formatter) writeList(list []*Expr, separator string, minPrecedence int) {
	for i, e := range list {
		if i > 0 {
			f.print(separator)
		}
		f.write(e, minPrecedence)
	}
}

// writeOperandName writes the operand of "!" or of an aggregate, where Mantis names a string without its quotes.
func (f *formatter) writeOperandName(e *Expr) {
	if f.isExact {
		f.write(e, 0)
	} else {
		f.print(e.Name())
	}
}

func (f *formatter) writeLeaf(e *Expr) {
	switch {
	case f.isExact:
		fmt.Fprintf(f, "<%d %q %d %d", e.Op, []byte(e.Literal), e.Column, len(e.Path.Segments))
		for _, step := range e.Path.Steps {
			fmt.Fprintf(f, " %d%q", step.Kind, step.Key)
		}
		f.writeList(e.Args, ",", 0)
		f.print(">")
	case e.Op == OpField:
		f.print(e.Path.Name())
	case e.Literal.Kind() == value.String:
		f.print(QuoteString(e.Text))
	default:
		f.print(e.Text)
	}
}

// QuoteString returns text as a string literal. A text that has both kinds of quote cannot be written.
func QuoteString(text string) string {
	if strings.Contains(text, `"`) {
		return "'" + text + "'"
	}
	return `"` + text + `"`
}

var testSymbols = map[Op]string{
	OpEqual: "=", OpLess: "<", OpLessEqual: "<=", OpGreater: ">", OpGreaterEqual: ">=", OpContains: "==+",
}

func (f *formatter) writeTest(e *Expr) {
	f.write(e.Left(), sumPrecedence)
	negation := " "
	if e.IsNegated {
		negation = " not "
	}
	switch {
	case e.Op == OpEqual && e.Args[1].IsConstant() && e.Args[1].Literal == nil:
		f.print(" is", negation, "null")
	case e.Op == OpMatches:
		f.print(negation, e.Text)
	case e.Op == OpIn:
		f.print(negation, "in (")
		f.writeList(e.Right(), ", ", 0)
		f.print(")")
	case e.Op == OpBetween:
		f.print(negation, "between ")
		f.writeList(e.Right(), " and ", sumPrecedence)
	case e.IsNegated:
		f.print(" != ")
		f.write(e.Args[1], sumPrecedence)
	default:
		f.print(" ", testSymbols[e.Op], " ")
		f.write(e.Args[1], sumPrecedence)
	}
}

func (f *formatter) writeCase(e *Expr) {
	f.print("case")
	rest := e.Args
	if e.Op == OpSwitch {
		f.print(" ")
		f.write(rest[0], 0)
		rest = rest[1:]
	}
	for ; len(rest) >= 2; rest = rest[2:] {
		f.print(" when ")
		f.writeList(rest[:2], " then ", 0)
	}
	if len(rest) > 0 {
		f.print(" else ")
		f.write(rest[0], 0)
	}
	f.print(" end")
}

func (f *formatter) writeAggregate(e *Expr) {
	f.print(e.Aggregate.Name, "(")
	if e.Aggregate.IsDistinct && f.isExact {
		f.print("distinct ")
	}
	for i, arg := range e.Args {
		if i > 0 {
			f.print(", ")
		}
		f.writeOperandName(arg)
	}
	f.print(")")
	if e.Filter != nil {
		f.print(" filter (where ")
		f.write(e.Filter, 0)
		f.print(")")
	}
}

func (f *formatter) writeCall(e *Expr, precedence int) {
	switch name := e.Function.Name; {
	case precedence == unaryPrecedence:
		f.print(name)
		f.write(e.Args[0], primaryPrecedence)
	case precedence < unaryPrecedence:
		f.write(e.Args[0], precedence)
		f.print(" ", name, " ")
		f.write(e.Args[1], precedence+1)
	case name == castName:
		f.print(name, "(")
		f.write(e.Args[0], 0)
		f.print(" as ", e.Args[1].Text, ")")
	default:
		f.print(name, "(")
		f.writeList(e.Args, ", ", 0)
		f.print(")")
	}
}
