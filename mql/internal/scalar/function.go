// Package scalar implements MQL's scalar functions and arithmetic.
//
// To add a function, write it in a file of its own, and add a row to the table in table.go. The parser, the checks,
// the compiler, the console's completion and the reference page all work from that row.
package scalar

import (
	"fmt"

	"github.com/mantid-io/mantid/mql/internal/value"
)

// Function describes a scalar function. It has one of Compute, Evaluate and Bind, unless the parser translates it.
type Function struct {
	Name string
	// Usage and Description are for the reference page. Description is Markdown.
	Usage, Description string

	Params []Param
	// OptionalCount is how many of the last Params may be omitted. IsVariadic lets the last one be repeated.
	OptionalCount int
	IsVariadic    bool
	Result        Result

	// Compute implements a function of one or two numbers, neither of which is null. An omitted b is 0.
	Compute func(a, b Number) Number
	// Evaluate implements any other function. It is not called if an argument does not suit its [Param].
	Evaluate Evaluator
	// Bind prepares one call when the query is parsed. constants has the value of each argument that is a literal.
	Bind func(constants []value.Value) (Binding, *ArgumentError)

	// ReadsEvent appends an argument to each call, whose Text is [AppendFoldedStrings] of the event.
	ReadsEvent bool
	ReadsClock bool
	// ReturnsSubstring is set if the result is always part of the first argument, which lets the index use a comparison.
	ReturnsSubstring bool
}

// Evaluator returns the value of one call. It may return an argument, or memory of c.
type Evaluator func(c *Context, args []Arg) value.Value

// Param says what an argument must be, and which field of its [Arg] is set.
type Param uint8

// The kinds of parameter.
const (
	AnyParam       Param = iota // Value, which is not null
	NullableParam               // Value
	ConditionParam              // Value, which is true or false
	TextParam                   // Text, of a string
	IntegerParam                // Int, of a whole number or a string that is one
	NumberParam                 // for [Function.Compute]
	// ConstantTextParam and ConstantIntegerParam must be literals. They set Text and Int.
	ConstantTextParam
	ConstantIntegerParam
)

// Arg is an evaluated argument.
type Arg struct {
	Value value.Value
	Text  []byte
	Int   int64
}

// Result is the type of a function's values other than null.
type Result uint8

// The types of result.
const (
	AnyResult Result = iota
	// BooleanResult is never null: it is false if an argument does not suit its [Param].
	BooleanResult
	NumberResult
	StringResult
)

// Binding is a function that has been prepared for one call.
type Binding struct {
	Evaluate Evaluator
	// Substrings all occur in the first argument if the result is true. With [Function.ReadsEvent], they occur in the
	// appended argument.
	Substrings [][]byte
	// PatternSize is that of the call's regular expression, or 0.
	PatternSize int
	// IsUnbounded is set if the call's time is not proportional to the size of the event.
	IsUnbounded bool
	// Warning is set if the constants are valid, and probably a mistake.
	Warning string
}

// ArgumentError says why the constant at Index is invalid.
type ArgumentError struct {
	Index   int
	Message string
}

func newArgumentError(index int, format string, args ...any) *ArgumentError {
	return &ArgumentError{index, fmt.Sprintf(format, args...)}
}

// GetParam returns the parameter that the argument at index is passed to.
func (f *Function) GetParam(index int) Param { return f.Params[min(index, len(f.Params)-1)] }

// getConstantText returns the characters of a constant string.
func getConstantText(constant value.Value) string { return string(constant.Unquote(new([]byte))) }
