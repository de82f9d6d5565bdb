package syntax

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/internal/suggest"
	"github.com/mantid-io/mantid/mql/internal/aggregate"
	"github.com/mantid-io/mantid/mql/internal/scalar"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// maxCalls bounds a query's calls and arithmetic operators, and so the depth of a chain of them.
const maxCalls = 256

// The functions that have a syntax of their own.
const castName, ilikeName = "cast", "ilike"

// chargeCall charges the query for a call or an operator at offset.
func (p *parser) chargeCall(offset int) {
	p.callCount++
	p.query.Weight += callBytes + callTextFactor*(p.offset-offset)
	if p.callCount > maxCalls {
		p.failAt(offset, "the query is over the limit of %d function calls and arithmetic operators", maxCalls)
	}
}

// parseCall parses the rest of a call of the function name, after the opening parenthesis.
func (p *parser) parseCall(start int, name string) *Expr {
	if function := aggregate.Lookup(strings.ToUpper(name)); function != nil {
		return p.parseAggregate(start, function)
	}
	function := scalar.Lookup(strings.ToLower(name))
	if function == nil {
		p.failAt(start, "there is no function %.40q%s", name, suggestFunction(name))
	}
	call := &Expr{Op: OpCall, Offset: start, Function: function}
	switch function.Name {
	case ilikeName:
		test := &Expr{Offset: start, Args: []*Expr{p.parseExpr()}}
		p.expectSymbol(",")
		p.parseLikePattern(test, ilikeName)
		p.expectSymbol(")")
		return test
	case castName:
		call.Args = []*Expr{p.parseExpr(), p.parseCastType()}
		p.expectSymbol(")")
	default:
		call.Args = p.parseArguments()
	}
	if !function.ReadsClock { // Mantis has tick(), with no limit
		p.chargeCall(start)
	}
	maxCount := len(function.Params)
	minCount := maxCount - function.OptionalCount
	if function.IsVariadic {
		maxCount = len(call.Args)
	}
	p.checkArgumentCount(call, function.Usage, minCount, maxCount)
	p.bindCall(call)
	if len(call.Args) > 0 && function.Params[0] != scalar.ConstantTextParam &&
		!slices.ContainsFunc(call.Args, isVariable) {
		p.warnOfQuotedName(call.Args[0])
	}
	return call
}

// otherNames has the names that other languages give to functions, where the spelling is no clue.
var otherNames = map[string]string{
	"len": "length", "ifnull": "coalesce", "nvl": "coalesce", "substring": "substr", "mean": "avg", "power": "pow",
	"quantile": "percentile", "log": "log10", "max_by": "arg_max", "min_by": "arg_min", "ceiling": "ceil",
	"percentile_cont": "percentile", "percentile_disc": "percentile", "date_trunc": "strftime",
	"json_extract_string": "json_extract",
}

// suggestFunction returns the end of a sentence on an unknown function.
func suggestFunction(name string) string {
	var names []string
	for _, f := range aggregate.Functions {
		names = append(names, strings.ToLower(f.Name))
	}
	for _, f := range scalar.Functions {
		names = append(names, f.Name)
	}
	nearest, isKnown := otherNames[strings.ToLower(name)]
	if !isKnown {
		nearest = suggest.Nearest(name, names)
	}
	if nearest == "" {
		return ": the functions are " + strings.Join(names, ", ")
	}
	return fmt.Sprintf("; there is %q", nearest)
}

func (p *parser) parseCastType() *Expr {
	p.expectKeyword("as")
	start, name := p.nextOffset(), p.peekWord()
	p.offset += len(name)
	name = strings.ToLower(name)
	return &Expr{Offset: start, Literal: value.Quote(name), Text: name}
}

// parseArguments parses a list that may be empty, and the closing parenthesis.
func (p *parser) parseArguments() (args []*Expr) {
	if p.acceptSymbol(")") {
		return nil
	}
	for more := true; more; more = p.acceptSymbol(",") {
		args = append(args, p.parseExpr())
	}
	p.expectSymbol(")")
	return args
}

func (p *parser) checkArgumentCount(call *Expr, usage string, minCount, maxCount int) {
	switch count := len(call.Args); {
	case count < minCount:
		p.failAt(call.Offset, "the call has too few arguments: write %s", usage)
	case count > maxCount:
		p.failAt(call.Args[maxCount].Offset, "the call has too many arguments: write %s", usage)
	}
}

// bindCall checks the constants of a scalar call, and prepares it.
func (p *parser) bindCall(call *Expr) {
	function := call.Function
	for i, arg := range call.Args {
		p.checkArgument(arg, function.GetParam(i), function.Usage)
	}
	switch {
	case function.Evaluate != nil:
		call.Binding = &scalar.Binding{Evaluate: function.Evaluate}
	case function.Bind != nil:
		binding, err := function.Bind(listConstants(call.Args))
		if err != nil {
			p.failAt(call.Args[err.Index].Offset, "%s", err.Message)
		}
		if binding.PatternSize > 0 {
			p.chargePattern(call.Args[1].Offset, binding.PatternSize)
		}
		if binding.Warning != "" {
			p.query.Warnf("%s", binding.Warning)
		}
		call.Binding = &binding
	}
}

// checkArgument refuses an argument that can never suit param, since the call would always be null.
func (p *parser) checkArgument(arg *Expr, param scalar.Param, usage string) {
	isString := arg.Literal.Kind() == value.String
	number := new(scalar.Context).ParseNumber(arg.Literal)
	_, isWhole := number.AsInteger()
	expected := ""
	switch {
	case param == scalar.ConstantTextParam && !isString,
		param == scalar.TextParam && arg.Literal != nil && !isString:
		expected = "a string in quotes"
	case param == scalar.ConstantIntegerParam && (!isWhole || isString),
		param == scalar.IntegerParam && arg.Literal != nil && !isWhole:
		expected = "a whole number"
	case param == scalar.NumberParam && arg.Literal != nil && number.IsNull():
		expected = "a number"
	default:
		return
	}
	p.failAt(arg.Offset, "expected %s, as in %s", expected, usage)
}

// listConstants returns the value of each of args that is a literal, and nil for the others.
func listConstants(args []*Expr) []value.Value {
	constants := make([]value.Value, len(args))
	for i, arg := range args {
		constants[i] = arg.Literal
	}
	return constants
}

func (p *parser) parseAggregate(start int, function *aggregate.Function) *Expr {
	call := &Expr{Op: OpAggregate, Offset: start, Aggregate: &AggregateCall{Function: function}}
	argumentStart := p.nextOffset()
	isDistinct := p.acceptKeyword("distinct") && strings.IndexAny(p.peekRest(), "),") != 0
	if !isDistinct {
		p.offset = argumentStart
	} else if function.Input != aggregate.ValueInput {
		p.failAt(argumentStart, `%s does not take "distinct"`, function.Usage)
	}
	if p.acceptSymbol("*") {
		if !function.AcceptsStar || isDistinct {
			p.failAt(p.offset-1, "only count and rate take *: name a field")
		}
		call.Args = []*Expr{{Offset: argumentStart, Literal: value.Value("1"), Text: "*"}}
		p.expectSymbol(")")
	} else {
		call.Args = p.parseArguments()
	}
	call.Aggregate.IsDistinct = isDistinct
	p.bindAggregate(call)
	p.warnOfQuotedName(call.Args[0])
	p.parseFilter(call)
	return call
}

// bindAggregate checks the arguments of an aggregate, and prepares its accumulator.
func (p *parser) bindAggregate(call *Expr) {
	function := call.Aggregate.Function
	if function.IsRate && len(call.Args) == 0 {
		call.Args = []*Expr{{Offset: call.Offset, Literal: value.Value("1")}}
	}
	inputCount := function.Input.CountArguments()
	p.checkArgumentCount(call, function.Usage, inputCount+min(function.MaxConstants, 1), inputCount+function.MaxConstants)
	call.Aggregate.NewAccumulator = function.New
	if function.Input == aggregate.ConditionInput {
		p.requireCondition(call.Args[0])
	}
	if function.Bind == nil {
		return
	}
	constants := call.Args[inputCount:]
	for _, constant := range constants {
		if !constant.IsNumericLiteral() || !value.IsFinite(constant.Literal.Float()) {
			p.failAt(constant.Offset, "expected a number, as in %s", function.Usage)
		}
	}
	var err error
	call.Aggregate.NewAccumulator, err = function.Bind(listConstants(constants))
	if err != nil {
		p.failAt(constants[0].Offset, "%v", err)
	}
}

// parseFilter parses an aggregate's filter clause, if one comes next.
func (p *parser) parseFilter(call *Expr) {
	end := p.offset
	if !p.acceptKeyword("filter") || !p.acceptSymbol("(") {
		p.offset = end
		return
	}
	p.expectKeyword("where")
	call.Filter = p.parseCondition()
	p.expectSymbol(")")
}
