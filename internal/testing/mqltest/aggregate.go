package mqltest

import (
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// column is one item of a generated select list.
type column struct {
	// function is "" for a path that is in no call.
	function string
	distinct bool
	argument Path
}

func (c column) formatText() string {
	switch {
	case c.function == "":
		return c.argument.Text
	case c.distinct:
		return c.function + "(distinct " + c.argument.Text + ")"
	}
	return c.function + "(" + c.argument.Text + ")"
}

var quantiles = map[string]*big.Rat{
	"p1": big.NewRat(1, 100), "p10": big.NewRat(1, 10), "p50": big.NewRat(1, 2), "p75": big.NewRat(3, 4),
	"p995": big.NewRat(199, 200),
}

// collectValues returns the column's non-null values in events, in order.
func (c column) collectValues(events []any) (values []any) {
	seen := map[string]bool{}
	for _, event := range events {
		v := c.argument.Resolve(event)[0]
		if isTrue, isBoolean := v.(bool); isBoolean && (c.function == "sum" || c.function == "avg") {
			v = map[bool]json.Number{false: "0", true: "1"}[isTrue]
		}
		if v != nil && (!c.distinct || !seen[Canonicalize(v)]) {
			values = append(values, v)
			seen[Canonicalize(v)] = true
		}
	}
	return values
}

// evaluate returns the column's value over the decoded events of one group.
func (c column) evaluate(events []any) any {
	values := c.collectValues(events)
	var numbers []json.Number
	sum := new(big.Rat)
	for _, v := range values {
		if number, ok := coerceNumber(v).(json.Number); ok {
			numbers = append(numbers, number)
			sum.Add(sum, parseRational(number))
		}
	}
	slices.SortFunc(numbers, func(a, b json.Number) int { return parseRational(a).Cmp(parseRational(b)) })
	switch {
	case c.function == "count":
		return json.Number(strconv.Itoa(len(values)))
	case c.function == "sum":
		return json.Number(sum.FloatString(20))
	case c.function == "" && len(values) > 0:
		return values[0]
	case c.function == "list" && len(values) > 0:
		return values
	case len(numbers) == 0:
		return nil
	case c.function == "avg":
		return json.Number(sum.Quo(sum, big.NewRat(int64(len(numbers)), 1)).FloatString(20))
	case c.function == "min":
		return numbers[0]
	case c.function == "max":
		return numbers[len(numbers)-1]
	}
	// The nearest rank is the first at which the share of the values reaches the quantile.
	rank := 1
	for big.NewRat(int64(rank), int64(len(numbers))).Cmp(quantiles[c.function]) < 0 {
		rank++
	}
	return numbers[rank-1]
}

// check compares actual, the column's value in a row, with its value over events.
func (c column) check(actual any, events []any, approximate, unordered bool) error {
	expected := c.evaluate(events)
	tolerance := 0.0
	isFraction := func(v any) bool {
		number, _ := coerceNumber(v).(json.Number)
		return strings.ContainsAny(string(number), ".e")
	}
	switch {
	case c.function == "avg",
		c.function == "sum" && slices.ContainsFunc(column{argument: c.argument}.collectValues(events), isFraction):
		tolerance = 1e-12
	case quantiles[c.function] != nil && approximate:
		tolerance = 0.01
	case c.function == "list" && unordered:
		actual, expected = sortElements(actual), sortElements(expected)
	case c.function == "" && unordered:
		isActual := func(v any) bool { return Canonicalize(v) == Canonicalize(actual) }
		if slices.ContainsFunc(c.collectValues(events), isActual) {
			return nil
		}
	}
	if Canonicalize(actual) != Canonicalize(expected) && !isWithin(actual, expected, tolerance) {
		return fmt.Errorf("%s is %v, expected %v", c.formatText(), actual, expected)
	}
	return nil
}

func sortElements(v any) any {
	list, isList := v.([]any)
	if !isList {
		return v
	}
	return slices.SortedFunc(slices.Values(list), func(a, b any) int {
		return strings.Compare(Canonicalize(a), Canonicalize(b))
	})
}

// isWithin reports whether two numbers differ by at most a share of expected.
func isWithin(actual, expected any, tolerance float64) bool {
	a, aIsNumber := actual.(json.Number)
	e, eIsNumber := expected.(json.Number)
	if !aIsNumber || !eIsNumber {
		return false
	}
	difference := new(big.Rat).Sub(parseRational(a), parseRational(e))
	bound := new(big.Rat).Mul(parseRational(e), new(big.Rat).SetFloat64(tolerance))
	return difference.Abs(difference).Cmp(bound.Abs(bound)) <= 0
}
