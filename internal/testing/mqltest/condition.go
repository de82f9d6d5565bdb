package mqltest

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Path is a path's text and its meaning.
type Path struct {
	Text string
	// Resolve returns the values that it leads to in a decoded event: exactly one, unless it has a star.
	Resolve func(event any) []any
}

// getChild follows one key of an object, or one index of a list.
func getChild(v any, key string, mayIndex bool) any {
	list, isList := v.([]any)
	index, err := strconv.Atoi(key)
	if isList && mayIndex && err == nil && len(list) > 0 {
		return list[(index+len(list))%len(list)] // generated indexes are 0 and -1
	}
	object, _ := v.(map[string]any)
	return object[key]
}

// resolveDotted takes, at each level, the longest key that has a value.
func resolveDotted(v any, name []string) any {
	if len(name) == 0 {
		return v
	}
	for count := len(name); count > 0; count-- {
		if child := getChild(v, strings.Join(name[:count], "."), true); child != nil {
			return resolveDotted(child, name[count:])
		}
	}
	return nil
}

// GeneratePath returns a bare name, dotted or not, or a path in brackets.
func (g Generator) GeneratePath(allowStar bool) Path {
	if g.IntN(3) == 0 {
		name := slices.Clone(segments[:1+g.IntN(len(segments))])
		if len(name) > 1 && g.IntN(6) == 0 {
			name[1+g.IntN(len(name)-1)] = g.Choose("0", "-1")
		}
		return Path{strings.Join(name, "."), func(event any) []any { return []any{resolveDotted(event, name)} }}
	}
	var steps []string
	for range 1 + g.IntN(2)*g.IntN(3) {
		step := g.Choose(`"a"`, `"a"`, `"b"`, `"b"`, `"c"`, `"0"`, `"a.b"`, `"b.c"`, `"token"`, "0", "-1", "*", "*")
		if step == "*" && !allowStar || step == `"token"` && !g.Secrets {
			step = `"a"`
		}
		steps = append(steps, step)
	}
	return Path{"e[" + strings.Join(steps, "][") + "]", func(event any) []any { return resolveSteps(event, steps) }}
}

func resolveSteps(v any, steps []string) (values []any) {
	switch {
	case len(steps) == 0:
		return []any{v}
	case steps[0] != "*":
		return resolveSteps(getChild(v, strings.Trim(steps[0], `"`), steps[0][0] != '"'), steps[1:])
	}
	list, _ := v.([]any)
	object, _ := v.(map[string]any)
	for _, child := range slices.AppendSeq(slices.Clone(list), maps.Values(object)) {
		values = append(values, resolveSteps(child, steps[1:])...)
	}
	return values
}

// Condition is a condition's text and its meaning.
type Condition struct {
	Text  string
	Holds func(event any) bool
}

func (g Generator) generateOperator() string { return g.Choose("==", "==", "!=", "<", "<=", ">", ">=") }

// generatePredicate returns what follows a test's left side, and whether it holds for the left side's value.
func (g Generator) generatePredicate() (text string, holds func(event, v any) bool) {
	first, second := g.generateLiteral(), g.generateLiteral()
	x, y := Decode(first), Decode(second)
	not := g.Choose("", "", "not ")
	switch g.IntN(9) {
	case 0:
		return fmt.Sprintf("%sin (%s, %s)", not, first, second), func(_, v any) bool {
			return (applyOperator(coerceFor(x, v), "==", x) || applyOperator(coerceFor(y, v), "==", y)) == (not == "")
		}
	case 1:
		return fmt.Sprintf("%sbetween %s and %s", not, first, second), func(_, v any) bool {
			return (applyOperator(coerceFor(x, v), ">=", x) && applyOperator(coerceFor(y, v), "<=", y)) == (not == "")
		}
	case 2:
		return "==+ " + first, func(_, v any) bool {
			return v != nil && x != nil && strings.Contains(FormatText(v), FormatText(x))
		}
	case 3:
		pattern := g.Choose("ab", "ab.*", ".*ab", "ab.*ab", ".*12.*", "(ab)+", "ab|ba",
			`\d+`, "(?i)AB", "[é]12", "tr(u)e", ".*")
		re := regexp.MustCompile("^(?s:" + pattern + ")$")
		return "==~ /" + pattern + "/", func(_, v any) bool { return v != nil && re.MatchString(FormatText(v)) }
	case 4:
		operator, right := g.generateOperator(), g.GeneratePath(false)
		return operator + " " + right.Text, func(event, v any) bool {
			return applyOperator(v, operator, right.Resolve(event)[0])
		}
	}
	operator := g.generateOperator()
	return operator + " " + first, func(_, v any) bool { return applyOperator(coerceFor(x, v), operator, x) }
}

func (g Generator) generateTest() Condition {
	if g.IntN(8) == 0 {
		text, operator, right := g.generateLiteral(), g.generateOperator(), g.GeneratePath(false)
		literal := Decode(text)
		return Condition{text + " " + operator + " " + right.Text, func(event any) bool {
			return applyOperator(literal, operator, coerceFor(literal, right.Resolve(event)[0]))
		}}
	}
	left := g.GeneratePath(true)
	text, holds := g.generatePredicate()
	return Condition{left.Text + " " + text, func(event any) bool {
		return slices.ContainsFunc(left.Resolve(event), func(v any) bool { return holds(event, v) })
	}}
}

// GenerateCondition returns a condition with up to depth levels of "and", "or" and "not".
func (g Generator) GenerateCondition(depth int) Condition {
	if depth == 0 || g.IntN(3) == 0 {
		return g.generateTest()
	}
	a, b := g.GenerateCondition(depth-1), g.GenerateCondition(depth-1)
	switch g.IntN(7) {
	case 0:
		text := fmt.Sprintf(g.Choose("not (%s)", "not %s", "!(%s)"), a.Text)
		return Condition{text, func(event any) bool { return !a.Holds(event) }}
	case 1, 2, 3:
		return Condition{"(" + a.Text + " or " + b.Text + ")",
			func(event any) bool { return a.Holds(event) || b.Holds(event) }}
	}
	return Condition{"(" + a.Text + " and " + b.Text + ")",
		func(event any) bool { return a.Holds(event) && b.Holds(event) }}
}
