// Package mqltest generates random events and MQL queries, and evaluates the
// queries naively over decoded JSON. It shares no code with package mql, so
// tests use it as the reference for files, live queries and jobs.
package mqltest

import (
	"encoding/json"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Decode returns the value of valid JSON text, with numbers as [json.Number]. It panics on other text.
func Decode(text string) (v any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&v); err != nil {
		panic(fmt.Sprintf("decode %q: %v", text, err))
	}
	return v
}

// Canonicalize returns a text that is the same for two decoded values exactly when they are equal.
func Canonicalize(v any) string {
	var parts []string
	switch v := v.(type) {
	case json.Number:
		if integer, err := v.Int64(); err == nil {
			return strconv.FormatInt(integer, 10)
		}
		return parseRational(v).RatString()
	case string:
		return strconv.Quote(v)
	case []any:
		for _, element := range v {
			parts = append(parts, Canonicalize(element))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case map[string]any:
		for key, member := range v {
			parts = append(parts, Canonicalize(key)+":"+Canonicalize(member))
		}
		slices.Sort(parts)
		return "{" + strings.Join(parts, ",") + "}"
	}
	return fmt.Sprint(v) // nil or a boolean
}

func parseRational(n json.Number) *big.Rat {
	r, _ := new(big.Rat).SetString(string(n))
	return r
}

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)

// coerceNumber returns the number of a string that is wholly a JSON number, and any other value unchanged.
func coerceNumber(v any) any {
	if s, ok := v.(string); ok && jsonNumber.MatchString(s) {
		return json.Number(s)
	}
	return v
}

// coerceFor returns v as a comparison with literal sees it.
func coerceFor(literal, v any) any {
	if _, ok := literal.(json.Number); ok {
		return coerceNumber(v)
	}
	return v
}

// Compare orders two numbers or two strings. ok is false for any other pair.
func Compare(a, b any) (order int, ok bool) {
	x, xIsNumber := a.(json.Number)
	y, yIsNumber := b.(json.Number)
	if xIsNumber && yIsNumber {
		return parseRational(x).Cmp(parseRational(y)), true
	}
	s, sIsString := a.(string)
	t, tIsString := b.(string)
	return strings.Compare(s, t), sIsString && tIsString
}

// applyOperator evaluates "a operator b" without coercion.
func applyOperator(a any, operator string, b any) bool {
	if operator == "==" || operator == "!=" {
		return (Canonicalize(a) == Canonicalize(b)) == (operator == "==")
	}
	order, ok := Compare(a, b)
	return ok && (order < 0 && operator[0] == '<' || order > 0 && operator[0] == '>' || order == 0 && len(operator) == 2)
}

// FormatText returns the text of a generated value. An object's members are
// in any order, since no generated pattern spans two.
func FormatText(v any) string {
	switch v := v.(type) {
	case nil:
		return "null"
	case json.Number:
		return strings.Replace(string(v), "120e-1", "12.0", 1)
	case []any:
		text := "["
		for _, element := range v {
			text += FormatText(element) + ", "
		}
		return text + "]"
	case map[string]any:
		text := "{"
		for key, member := range v {
			text += key + "=" + FormatText(member) + ", "
		}
		return text + "}"
	}
	return fmt.Sprint(v)
}
