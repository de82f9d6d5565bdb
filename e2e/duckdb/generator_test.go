//go:build integration

package duckdb

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
)

// expression is one expression in both languages.
type expression struct{ mql, sql string }

// form is a template of an expression. Each of its placeholders is a type and a number, such as {int1}. The types are
// int, float, text and bool, and count is a small int. An empty sql means that it is the same as mql. Any other shows a
// departure that docs/mql.md lists, or a name that DuckDB spells differently.
type form expression

// finite makes null of a result that is not finite.
func finite(sql string) string { return "finite(" + sql + ")" }

// twoValued makes false of a predicate that is null.
func twoValued(sql string) string { return "coalesce(" + sql + ", false)" }

// macros has those that make null of an argument for which DuckDB would fail.
const macros = `create macro finite(x) as case when isfinite(x) then x end;
create macro positive(x) as case when x > 0 then x end;
create macro nonnegative(x) as case when x >= 0 then x end;`

var leaves = map[string][]form{
	"int":   {{"i", ""}, {"j", ""}, {"i", ""}, {"0", "0::bigint"}, {"3", "3::bigint"}, {"-7", "(-7)::bigint"}},
	"count": {{"k", ""}, {"0", ""}, {"1", ""}, {"2", ""}, {"-1", ""}, {"-3", ""}, {"20", ""}},
	"float": {{"f", ""}, {"g", ""}, {"0.5", "0.5::double"}, {"-2.25", "(-2.25)::double"}},
	"text":  {{"s", ""}, {"u", ""}, {"s", ""}, {"'a'", ""}, {"''", ""}, {"'/'", ""}, {"'É'", ""}},
	"bool":  {{"(b == true)", twoValued("b")}, {"(s is null)", ""}, {"(i > 0)", twoValued("i > 0")}},
}

var branches = map[string][]form{
	"int": {
		{"({int1} + {int2})", ""}, {"({int1} - {int2})", ""}, {"({int1} * {int2})", ""}, {"(- {int1})", ""},
		{"({int1} % {int2})", "({int1} % nullif({int2}, 0))"}, {"abs({int1})", ""}, {"length({text1})", ""},
		{"least({int1}, {int2})", ""}, {"greatest({int1}, {int2}, {int3})", ""}, {"coalesce({int1}, {int2})", ""},
		{"nullif({int1}, 3)", ""}, {"if({bool1}, {int1}, {int2})", ""}, {"round({int1}, -1)", ""},
		{"case {int1} when 3 then {int2} when 0 then {int3} end", ""},
		{"cast(f as int)", "try_cast(f as bigint)"}, {"cast(s as int)", "try_cast(s as bigint)"},
		{"cast({bool1} as int)", ""}, {"hour(t)", "hour(epoch_ms(t))"},
	},
	"count": {{"k", ""}, {"(length({text1}) - 3)", ""}},
	"float": {
		{"({float1} + {int1})", ""}, {"({float1} - {float2})", ""}, {"({float1} * {float2})", finite("{float1} * {float2}")},
		{"({int1} / {int2})", finite("{int1} / {int2}")}, {"({float1} / {float2})", finite("{float1} / {float2}")},
		{"(f % g)", finite("f % g")}, {"floor({float1})", ""}, {"ceil({float1})", ""}, {"round({float1})", ""},
		{"round({float1}, 1)", ""}, {"abs({float1})", ""}, {"sqrt({float1})", "sqrt(nonnegative({float1}))"},
		{"ln({float1})", "ln(positive({float1}))"}, {"log2({int1})", "log2(positive({int1}))"},
		{"log10({int1})", "log10(positive({int1}))"}, {"pow({float1}, k)", finite("pow({float1}, k)")},
		{"least({float1}, {int1})", ""}, {"cast(s as float)", "try_cast(s as double)"},
		{"case when {bool1} then {float1} when {bool2} then {float2} else {float3} end", ""},
	},
	"text": {
		{"lower({text1})", ""}, {"upper({text1})", ""}, {"trim({text1})", ""}, {"trim({text1}, 'a/')", ""},
		{"substr({text1}, {count1})", ""}, {"substr({text1}, 2, 3)", ""},
		// For a start outside the text, DuckDB has one rule for ASCII and another for the rest. MQL has the second.
		{"substr(concat({text1}, 'é'), {count1}, {count2})", ""},
		{"replace({text1}, {text2}, {text3})", ""}, {"concat({text1}, {int1}, {text2})", ""},
		{"split_part({text1}, {text2}, {count1})", "case when {text1} is not null and {text2} is not null and " +
			"{count1} is not null then split_part({text1}, {text2}, {count1}) end"},
		{"coalesce({text1}, {text2})", ""}, {"nullif({text1}, 'a')", ""}, {"if({bool1}, {text1}, {text2})", ""},
		{"cast({int1} as string)", ""}, {"cast({bool1} as string)", ""},
		{`regexp_replace({text1}, '[0-9]+', ':id', 'g')`, ""}, {`regexp_replace({text1}, '(\w)/', '\1\1')`, ""},
		{`regexp_replace({text1}, 'a*', '-', 'g')`, ""}, {`regexp_replace({text1}, '^.|\b\d', '#', 'g')`, ""},
		{`regexp_extract({text1}, '([a-z]+)/?(\d*)', 2)`,
			`case when regexp_matches({text1}, '[a-z]') then regexp_extract({text1}, '([a-z]+)/?(\d*)', 2) end`},
		{"json_extract(d, '$.a[1].b')", "json_extract_string(d, '$.a[1].b')"},
		{"strftime(t, '%Y-%m-%d %H:%M:%S.%g %a %b %j %V %-d %I%p')",
			"strftime(epoch_ms(t), '%Y-%m-%d %H:%M:%S.%g %a %b %j %V %-d %I%p')"},
	},
	"bool": {
		{"({bool1} and {bool2})", ""}, {"({bool1} or {bool2})", ""}, {"(not {bool1})", ""},
		{"({int1} == {int2})", "({int1} is not distinct from {int2})"},
		{"({text1} != {text2})", "({text1} is distinct from {text2})"},
		{"({int1} < {float1})", twoValued("{int1} < {float1}")}, {"({text1} >= {text2})", twoValued("{text1} >= {text2}")},
		{"({int1} between -7 and {int2})", twoValued("{int1} between -7 and {int2}")},
		{"({int1} in (0, 3))", twoValued("{int1} in (0, 3)")}, {"({float1} is not null)", ""},
		{"contains({text1}, {text2})", twoValued("contains({text1}, {text2})")},
		{"contains({text1}, 'a/')", twoValued("contains({text1}, 'a/')")},
		{"starts_with({text1}, {text2})", twoValued("starts_with({text1}, {text2})")},
		{"ends_with({text1}, '12')", twoValued("ends_with({text1}, '12')")},
		{"({text1} ilike '%é_a%')", twoValued("{text1} ilike '%é_a%'")},
		{"({text1} like 'a%')", twoValued("{text1} like 'a%'")},
		{`regexp_matches({text1}, 'ab|/\d+$')`, twoValued(`regexp_matches({text1}, 'ab|/\d+$')`)},
	},
}

// aggregates are forms whose first placeholders are evaluated for each event.
var aggregates = []form{
	{"count({text1})", ""}, {"count(distinct {int1})", ""}, {"count_if({bool1})", "count(*) filter (where {bool1})"},
	{"sum({int1})", "coalesce(sum({int1}), 0)::double"}, {"sum({bool1})", "sum({bool1}::int)::double"},
	{"avg({float1})", ""}, {"avg({bool1})", "avg({bool1}::int)"}, {"min({float1})", ""},
	{"max({int1}) filter (where {bool1})", ""}, {"count(*) filter (where {bool1}) / count(*)", ""},
	{"median({int1})", "quantile_disc({int1}, 0.5)"}, {"percentile({float1}, 0.75)", "quantile_disc({float1}, 0.75)"},
	{"p999({int1})", "quantile_disc({int1}, 0.999)"}, {"stddev({int1})", ""}, {"variance({float1})", ""},
	{"arg_min({text1}, t)", ""}, {"arg_max({int1}, t)", ""},
	{"first({text1})", "arg_min({text1}, id)"}, {"last({int1})", "arg_max({int1}, id)"},
}

type generator struct{ *rand.Rand }

func (g generator) choose[T any](choices ...T) T { return choices[g.IntN(len(choices))] }

// generate returns an expression of a type, with at most depth levels of calls.
func (g generator) generate(typeName string, depth int) expression {
	if depth == 0 || g.IntN(5) == 0 {
		return g.expand(g.choose(leaves[typeName]...), 0)
	}
	return g.expand(g.choose(branches[typeName]...), depth-1)
}

var placeholderPattern = regexp.MustCompile(`\{([a-z]+)\d\}`)

// expand replaces each placeholder of f by an expression of at most depth.
func (g generator) expand(f form, depth int) expression {
	if f.sql == "" {
		f.sql = f.mql
	}
	for _, match := range placeholderPattern.FindAllStringSubmatch(f.mql, -1) {
		operand := g.generate(match[1], depth)
		f.mql = strings.ReplaceAll(f.mql, match[0], operand.mql)
		f.sql = strings.ReplaceAll(f.sql, match[0], operand.sql)
	}
	return expression(f)
}

// columns has the types of the fields of [generator.generateEvent].
const columns = "{id: 'int', i: 'bigint', j: 'bigint', k: 'bigint', f: 'double', g: 'double', s: 'text', u: 'text', " +
	"b: 'boolean', t: 'bigint', d: 'text'}"

// generateEvent returns an event in which any field but id may be missing or null.
func (g generator) generateEvent(id int) []byte {
	texts := []string{"", "a", "ab", " a/12 ", "a/b/12", "Éxa", "éèa/É", "12", "-3", "2.5", "AB//", "aaa", `q"\`}
	event := fmt.Appendf(nil, `{"id":%d`, id)
	for _, member := range []string{
		fmt.Sprintf(`"i":%d`, g.IntN(21)-10), fmt.Sprintf(`"j":%d`, g.choose(0, 3, 15, -25, 99)),
		fmt.Sprintf(`"k":%d`, g.IntN(9)-4), fmt.Sprintf(`"f":%.2f`, float64(g.IntN(81)-40)/4),
		fmt.Sprintf(`"g":%.3f`, g.NormFloat64()*10), fmt.Sprintf(`"s":%q`, g.choose(texts...)),
		fmt.Sprintf(`"u":%q`, g.choose(texts...)), `"b":` + g.choose("true", "false", "null"),
		fmt.Sprintf(`"t":%d`, 1_600_000_000_000+g.Int64N(300_000_000_000)),
		fmt.Sprintf(`"d":%q`, g.choose(`{"a":[0,{"b":"x"}]}`, `{"a":[{"b":"y"}]}`, `{"a":1}`)),
	} {
		if g.IntN(6) > 0 {
			event = append(append(event, ','), member...)
		}
	}
	return append(event, '}')
}
