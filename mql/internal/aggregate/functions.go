// Package aggregate implements MQL's aggregate functions.
//
// To add one, write an [Accumulator] in a file of its own, and add a row to the table in functions.go. The parser, the
// checks, "distinct", sliding windows, aggregation in publishers and state transfer all work from that row.
package aggregate

import (
	"slices"

	"github.com/mantid-io/mantid/mql/internal/value"
)

// Function describes an aggregate function.
type Function struct {
	// Name is in upper case, as in the name of a column that has no alias.
	Name string
	// Usage and Description are for the reference page. A function with no Description shares the row of the previous.
	Usage, Description string
	Input              Input
	// New returns an empty accumulator, which must be a pointer to a struct.
	New func() Accumulator
	// Bind replaces New for a function that takes from one to MaxConstants numbers after its input.
	Bind         func(constants []value.Value) (func() Accumulator, error)
	MaxConstants int

	// IsAdditive is set if the result, or each of its members, is proportional to the number of events, so that a sample
	// can be extrapolated.
	IsAdditive bool
	// IsNumeric is set if the function ignores every value but numbers and numeric strings.
	IsNumeric bool
	// CountsBooleans makes a numeric function take true and false as 1 and 0.
	CountsBooleans bool
	// IsRate divides the result by the seconds of the window. With no argument, such a function counts events.
	IsRate bool
	// AcceptsStar is set if the argument may be "*", which is 1 for every event.
	AcceptsStar bool
}

// Input says what an accumulator is given for each event.
type Input uint8

// The kinds of input.
const (
	ValueInput     Input = iota
	ConditionInput       // true, if the argument holds
	// RankedInput is the first argument with the second as its rank, and TimedInput the argument with the event's time.
	// The accumulator must be a [RankedAccumulator].
	RankedInput
	TimedInput
)

// CountArguments returns the number of expressions that make the input.
func (i Input) CountArguments() int {
	if i == RankedInput {
		return 2
	}
	return 1
}

// Functions is the table of aggregates, in the order of the reference page.
var Functions = []*Function{
	{
		Name: "COUNT", Usage: "count(x)", Description: "The number of values, or with `*` of events",
		New: newCount, IsAdditive: true, AcceptsStar: true,
	}, {
		Name: "COUNT_IF", Usage: "count_if(c)", Description: "The number of events for which the condition holds",
		Input: ConditionInput, New: newCount, IsAdditive: true,
	}, {
		Name: "SUM", Usage: "sum(x)", Description: "The sum, which is exact for integers. True counts as 1, and false as 0",
		New: newSum, IsAdditive: true, IsNumeric: true, CountsBooleans: true,
	}, {
		Name: "AVG", Usage: "avg(x)", Description: "The mean. Of a condition, it is the share of events that meet it",
		New: newAverage, IsNumeric: true, CountsBooleans: true,
	},
	{Name: "AVERAGE", Usage: "average(x)", New: newAverage, IsNumeric: true, CountsBooleans: true},
	{
		Name: "RATE", Usage: "rate([x])", Description: "`count(*)`, or `sum(x)`, for each second of the time window",
		New: newSum, IsAdditive: true, IsNumeric: true, CountsBooleans: true, IsRate: true, AcceptsStar: true,
	},
	{Name: "MIN", Usage: "min(x)", Description: "The least and the greatest number", New: newMin, IsNumeric: true},
	{Name: "MAX", Usage: "max(x)", New: newMax, IsNumeric: true},
	{
		Name: "PERCENTILE", Usage: "percentile(x, q)",
		Description: "The nearest rank, which is the `ceil(n*q)`-th smallest of n values, with `q` from 0 to 1. " +
			"So `median` of 1, 2 and 1000 is 2, and `p995` has a `q` of 0.995",
		Bind: bindPercentile, MaxConstants: 1, IsNumeric: true,
	},
	newPercentileRow("MEDIAN", 0.5), newPercentileRow("P1", 0.01), newPercentileRow("P5", 0.05),
	newPercentileRow("P10", 0.1), newPercentileRow("P25", 0.25), newPercentileRow("P50", 0.5),
	newPercentileRow("P75", 0.75), newPercentileRow("P90", 0.9), newPercentileRow("P95", 0.95),
	newPercentileRow("P99", 0.99), newPercentileRow("P995", 0.995), newPercentileRow("P999", 0.999),
	{
		Name: "STDDEV", Usage: "stddev(x)",
		Description: "The standard deviation and the variance of a sample. Null for fewer than two values",
		New:         newStandardDeviation, IsNumeric: true,
	},
	{Name: "VARIANCE", Usage: "variance(x)", New: newVariance, IsNumeric: true},
	{
		Name: "HISTOGRAM", Usage: "histogram(x, b1, b2, …)",
		Description: "The number of values at or below each bound, as in Prometheus: " +
			"`{\"10\": 3, \"100\": 9, \"+Inf\": 10}`",
		Bind: bindHistogram, MaxConstants: maxHistogramBounds, IsAdditive: true, IsNumeric: true,
	}, {
		Name: "FIRST", Usage: "first(x)", Description: "The value of the earliest and of the latest event",
		Input: TimedInput, New: newArgMin,
	},
	{Name: "LAST", Usage: "last(x)", Input: TimedInput, New: newLast},
	{
		Name: "ARG_MIN", Usage: "arg_min(v, x)", Description: "`v` of the event with the least and with the greatest `x`",
		Input: RankedInput, New: newArgMin,
	},
	{Name: "ARG_MAX", Usage: "arg_max(v, x)", Input: RankedInput, New: newArgMax},
	{
		Name: "LIST", Usage: "list(x)",
		Description: "The values, in order of arrival. Where several processes contribute, each one's are in order",
		New:         newList,
	},
}

// Lookup returns the function with this upper-case name, or nil.
func Lookup(name string) *Function {
	index := slices.IndexFunc(Functions, func(f *Function) bool { return f.Name == name })
	if index < 0 {
		return nil
	}
	return Functions[index]
}
