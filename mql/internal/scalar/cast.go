package scalar

import (
	"bytes"
	"math"
	"strings"

	"github.com/mantid-io/mantid/mql/internal/value"
)

// castTypes has SQL's usual spellings too.
var castTypes = map[string]Evaluator{
	"int": castToInteger, "integer": castToInteger, "bigint": castToInteger,
	"float": castToFloat, "double": castToFloat,
	"string": castToString, "varchar": castToString, "text": castToString,
	"boolean": castToBoolean, "bool": castToBoolean,
}

func bindCast(constants []value.Value) (Binding, *ArgumentError) {
	name := getConstantText(constants[1])
	evaluate := castTypes[strings.ToLower(name)]
	if evaluate == nil {
		return Binding{}, newArgumentError(1, "expected int, float, string or boolean, found %.40q", name)
	}
	return Binding{Evaluate: evaluate}, nil
}

// convertToNumber accepts more than a JSON number: white space around it, "+1", "007" and ".5".
func (c *Context) convertToNumber(v value.Value) Number {
	if v.Kind() == value.Bool {
		if v.IsTruthy() {
			return NewInteger(1)
		}
		return NewInteger(0)
	}
	number := c.ParseNumber(v)
	if !number.IsNull() || v.Kind() != value.String {
		return number
	}
	text := bytes.TrimSpace(c.Unquote(v))
	if len(text) == 0 || len(bytes.TrimLeft(text, "0123456789+-.eE")) > 0 {
		return Number{} // without the allocations of ParseDecimal
	}
	if decimal, ok := value.ParseDecimal(string(text)); ok {
		return ParseNumber(decimal)
	}
	return Number{}
}

// castToInteger rounds as DuckDB does: a half in a string away from zero, and in a number to even.
func castToInteger(c *Context, args []Arg) value.Value {
	roundHalf := math.RoundToEven
	if args[0].Value.Kind() == value.String {
		roundHalf = math.Round
	}
	number := c.convertToNumber(args[0].Value)
	if number.kind == floatKind {
		if math.Abs(number.Float) >= 1<<63 {
			return nil
		}
		number = NewInteger(int64(roundHalf(number.Float)))
	}
	return c.FormatNumber(number)
}

func castToFloat(c *Context, args []Arg) value.Value {
	number := c.convertToNumber(args[0].Value)
	if number.IsNull() {
		return nil
	}
	return c.FormatNumber(newFloat(number.Float))
}

func castToString(c *Context, args []Arg) value.Value {
	if v := args[0].Value; v.Kind() != value.String {
		return c.newString(v)
	}
	return args[0].Value
}

var booleanSpellings = map[string]value.Value{
	"true": value.True, "t": value.True, "yes": value.True, "y": value.True, "1": value.True,
	"false": value.False, "f": value.False, "no": value.False, "n": value.False, "0": value.False,
}

func castToBoolean(c *Context, args []Arg) value.Value {
	switch v := args[0].Value; v.Kind() {
	case value.Bool:
		return v
	case value.Number:
		return value.FromBool(v.Float() != 0)
	case value.String:
		text := c.Unquote(v)
		c.scratch = value.AppendLower(c.scratch[:0], text)
		return booleanSpellings[string(c.scratch)]
	}
	return nil
}

var typeNames = [...]value.Value{
	value.Bool: value.Quote("boolean"), value.Number: value.Quote("number"), value.String: value.Quote("string"),
	value.List: value.Quote("array"), value.Object: value.Quote("object"),
}

func evaluateTypeOf(_ *Context, args []Arg) value.Value { return typeNames[args[0].Value.Kind()] }
