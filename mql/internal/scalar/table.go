package scalar

import (
	"bytes"
	"math"
	"slices"
	"time"
)

// The operators. [Negation] is the unary minus.
var (
	Addition       = newOperator("+", add)
	Subtraction    = newOperator("-", subtract)
	Multiplication = newOperator("*", multiply)
	Division       = newOperator("/", divide)
	Remainder      = newOperator("%", computeRemainder)
	Negation       = &Function{Name: "-", Params: oneNumber, Result: NumberResult, Compute: negate}
)

func newOperator(symbol string, compute func(a, b Number) Number) *Function {
	return &Function{Name: symbol, Params: twoNumbers, Result: NumberResult, Compute: compute}
}

// The common lists of parameters.
var (
	oneNumber  = []Param{NumberParam}
	twoNumbers = []Param{NumberParam, NumberParam}
	oneText    = []Param{TextParam}
	twoTexts   = []Param{TextParam, TextParam}
	oneValue   = []Param{AnyParam}
	nullables  = []Param{NullableParam}
)

// Functions is the table of functions, in the order of the reference page.
var Functions = []*Function{
	{
		Name: "if", Usage: "if(c, a, b)", Description: "`a` if the condition `c` holds, and otherwise `b`",
		Params: []Param{ConditionParam, NullableParam, NullableParam}, Evaluate: evaluateIf,
	}, {
		Name: "coalesce", Usage: "coalesce(a, b, …)", Description: "The first argument that is not null",
		Params: nullables, IsVariadic: true, Evaluate: evaluateCoalesce,
	}, {
		Name: "nullif", Usage: "nullif(a, b)", Description: "Null if `a` equals `b`, and otherwise `a`",
		Params: []Param{AnyParam, AnyParam}, Evaluate: evaluateNullIf,
	}, {
		Name: "cast", Usage: "cast(x as TYPE)",
		Description: "`x` as an `int` (rounded), `float`, `string` or `boolean`, or null if it cannot be converted",
		Params:      []Param{AnyParam, ConstantTextParam}, Bind: bindCast,
	}, {
		Name: "typeof", Usage: "typeof(x)", Description: "`boolean`, `number`, `string`, `array` or `object`",
		Params: oneValue, Result: StringResult, Evaluate: evaluateTypeOf,
	}, {
		Name: "abs", Usage: "abs(x)", Description: "The absolute value",
		Params: oneNumber, Result: NumberResult, Compute: computeAbsolute,
	}, {
		Name: "floor", Usage: "floor(x)", Description: "The greatest integer that is not above `x`",
		Params: oneNumber, Result: NumberResult, Compute: applyToFraction(math.Floor),
	}, {
		Name: "ceil", Usage: "ceil(x)", Description: "The least integer that is not below `x`",
		Params: oneNumber, Result: NumberResult, Compute: applyToFraction(math.Ceil),
	}, {
		Name: "round", Usage: "round(x [, digits])",
		Description: "`x` rounded, with halves away from zero. Negative `digits` round to tens, hundreds and so on",
		Params:      twoNumbers, OptionalCount: 1, Result: NumberResult, Compute: round,
	}, {
		Name: "sqrt", Usage: "sqrt(x)", Description: "The square root",
		Params: oneNumber, Result: NumberResult, Compute: applyFloat(math.Sqrt),
	}, {
		Name: "pow", Usage: "pow(x, y)", Description: "`x` to the power `y`",
		Params: twoNumbers, Result: NumberResult, Compute: computePower,
	}, {
		Name: "ln", Usage: "ln(x)", Description: "The natural logarithm",
		Params: oneNumber, Result: NumberResult, Compute: applyFloat(math.Log),
	}, {
		Name: "log2", Usage: "log2(x)", Description: "The logarithm to base 2",
		Params: oneNumber, Result: NumberResult, Compute: applyFloat(math.Log2),
	}, {
		Name: "log10", Usage: "log10(x)", Description: "The logarithm to base 10",
		Params: oneNumber, Result: NumberResult, Compute: applyFloat(computeLog10),
	}, {
		Name: "least", Usage: "least(a, b, …)",
		Description: "The least argument that is not null. If one is a number, only numbers count",
		Params:      nullables, IsVariadic: true, Evaluate: selectExtreme(-1),
	}, {
		Name: "greatest", Usage: "greatest(a, b, …)", Description: "The greatest, by the same rules",
		Params: nullables, IsVariadic: true, Evaluate: selectExtreme(+1),
	}, {
		Name: "lower", Usage: "lower(s)", Description: "`s` in lower case",
		Params: oneText, Result: StringResult, Evaluate: evaluateLower,
	}, {
		Name: "upper", Usage: "upper(s)", Description: "`s` in upper case",
		Params: oneText, Result: StringResult, Evaluate: evaluateUpper,
	}, {
		Name: "length", Usage: "length(x)", Description: "The characters of a string, or the elements of a list",
		Params: oneValue, Result: NumberResult, Evaluate: evaluateLength,
	}, {
		Name: "trim", Usage: "trim(s [, characters])", Description: "`s` without spaces, or those characters, at its ends",
		Params: twoTexts, OptionalCount: 1, Result: StringResult, Evaluate: evaluateTrim, ReturnsSubstring: true,
	}, {
		Name: "substr", Usage: "substr(s, start [, length])",
		Description: "Part of `s`. The first character is 1, and a negative `start` counts from the end",
		Params:      []Param{TextParam, IntegerParam, IntegerParam}, OptionalCount: 1,
		Result: StringResult, Evaluate: evaluateSubstring, ReturnsSubstring: true,
	}, {
		Name: "replace", Usage: "replace(s, old, new)", Description: "`s` with each `old` replaced",
		Params: []Param{TextParam, TextParam, TextParam}, Result: StringResult, Bind: bindReplace,
	}, {
		Name: "concat", Usage: "concat(a, b, …)",
		Description: "The arguments joined, without nulls. One that is not a string is written as JSON",
		Params:      nullables, IsVariadic: true, Result: StringResult, Evaluate: evaluateConcat,
	}, {
		Name: "split_part", Usage: "split_part(s, separator, n)",
		Description: "The nth part of `s`, or an empty string. A negative `n` counts from the end",
		Params:      []Param{TextParam, TextParam, IntegerParam}, Result: StringResult, Evaluate: evaluateSplitPart,
		ReturnsSubstring: true,
	}, {
		Name: "starts_with", Usage: "starts_with(s, text)", Description: "Whether `s` begins with `text`",
		Params: twoTexts, Result: BooleanResult, Bind: bindSubstringTest(bytes.HasPrefix),
	}, {
		Name: "ends_with", Usage: "ends_with(s, text)", Description: "Whether `s` ends with `text`",
		Params: twoTexts, Result: BooleanResult, Bind: bindSubstringTest(bytes.HasSuffix),
	}, {
		Name: "contains", Usage: "contains(s, text)", Description: "Whether `text` occurs in `s`",
		Params: twoTexts, Result: BooleanResult, Bind: bindSubstringTest(bytes.Contains),
	}, {
		Name: "ilike", Usage: `ilike(s, "pattern")`, Description: "The same as `s ilike \"pattern\"`",
		Params: []Param{AnyParam, ConstantTextParam}, Result: BooleanResult,
	}, {
		Name: "regexp_matches", Usage: `regexp_matches(s, "pattern")`,
		Description: "Whether the regular expression matches anywhere in `s`",
		Params:      []Param{TextParam, ConstantTextParam}, Result: BooleanResult, Bind: bindRegexpMatches,
	}, {
		Name: "regexp_extract", Usage: `regexp_extract(s, "pattern" [, group])`,
		Description: "The first match, or that group of it. Null if there is no match",
		Params:      []Param{TextParam, ConstantTextParam, ConstantIntegerParam}, OptionalCount: 1,
		Result: StringResult, Bind: bindRegexpExtract, ReturnsSubstring: true,
	}, {
		Name: "regexp_replace", Usage: `regexp_replace(s, "pattern", "new" [, "g"])`,
		Description: "`s` with the first match replaced, or with `\"g\"` every match. In `new`, `\\1` is the first group",
		Params:      []Param{TextParam, ConstantTextParam, ConstantTextParam, ConstantTextParam}, OptionalCount: 1,
		Result: StringResult, Bind: bindRegexpReplace,
	}, {
		Name: "json_extract", Usage: `json_extract(s, "$.a.b[0]")`,
		Description: "The value at that path of the JSON in `s`, or of a list or an object",
		Params:      []Param{AnyParam, ConstantTextParam}, Bind: bindJSONExtract,
	}, {
		Name: "logfmt_extract", Usage: "logfmt_extract(s, key)",
		Description: "The string after the first `key=` in `s`, without its quotes",
		Params:      twoTexts, Result: StringResult, Evaluate: evaluateLogfmtExtract,
	}, {
		Name: "url_path", Usage: "url_path(s)", Description: "A URL without its scheme, host, query and fragment",
		Params: oneText, Result: StringResult, Evaluate: evaluateURLPath, ReturnsSubstring: true,
	}, {
		Name: "url_host", Usage: "url_host(s)", Description: "The host after `://`, in lower case and without its port",
		Params: oneText, Result: StringResult, Evaluate: evaluateURLHost,
	}, {
		Name: "url_param", Usage: "url_param(s, name)", Description: "The first value of that query parameter, decoded",
		Params: twoTexts, Result: StringResult, Evaluate: evaluateURLParam,
	}, {
		Name: "epoch_ms", Usage: "epoch_ms(time)",
		Description: "The Unix milliseconds of any time that `--time-field` reads. One with no offset is in UTC",
		Params:      oneValue, Result: NumberResult, Evaluate: extractFromTime(time.Time.UnixMilli),
	}, {
		Name: "strftime", Usage: `strftime(time, "format")`,
		Description: "The time in UTC, with the specifiers `%a %A %b %B %c %d %f %F %g %G %H %I %j %m %M %p %S %T %u %V %w " +
			"%x %X %y %Y %z %%`. `%g` is milliseconds, and `%-d` has no padding",
		Params: []Param{AnyParam, ConstantTextParam}, Result: StringResult, Bind: bindStrftime,
	}, {
		Name: "hour", Usage: "hour(time)", Description: "The hour in UTC, from 0 to 23",
		Params: oneValue, Result: NumberResult, Evaluate: extractFromTime(getHour),
	}, {
		Name: "now", Usage: "now()", Description: "The time in Unix milliseconds. With `--time-field` it is the event's",
		Result: NumberResult, Evaluate: evaluateNow, ReadsClock: true,
	}, {
		Name: "tick", Usage: "tick()", Description: "Mantis's name for `now()`",
		Result: NumberResult, Evaluate: evaluateNow, ReadsClock: true,
	}, {
		Name: "cidr_contains", Usage: `cidr_contains("10.0.0.0/8", ip)`,
		Description: "Whether the IPv4 or IPv6 address is in the network",
		Params:      []Param{ConstantTextParam, TextParam}, Result: BooleanResult, Bind: bindCIDRContains,
	}, {
		Name: "search", Usage: `search("text")`,
		Description: "Whether any string value of the event, at any depth, contains the text, ignoring case",
		Params:      []Param{ConstantTextParam}, Result: BooleanResult, Bind: bindSearch, ReadsEvent: true,
	}, {
		Name: "log_pattern", Usage: "log_pattern(s)",
		Description: "`s` with `<*>` for each number, UUID, address, time and id: " +
			"`GET /users/42 took 7ms` gives `GET /users/<*> took <*>ms`",
		Params: oneText, Result: StringResult, Evaluate: evaluateLogPattern,
	},
}

// Lookup returns the function with this lower-case name, or nil.
func Lookup(name string) *Function {
	index := slices.IndexFunc(Functions, func(f *Function) bool { return f.Name == name })
	if index < 0 {
		return nil
	}
	return Functions[index]
}
