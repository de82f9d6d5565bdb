package mql_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/mql"
)

const expressionEvent = `{"i":7,"j":2,"f":2.5,"n":"12","b":true,"s":"Héllo wörld","l":[1,2,3],"o":{"k":"v"},` +
	`"big":9007199254740993,"user-agent":"curl","a/b":5,"case":1,"end":2,"ip":"10.1.2.3","time":"2026-03-04T10:20:30.5Z",` +
	`"url":"https://Shop.example:8443/cart/7?q=a+b%21&id=9#top","json":"{\"a\":{\"b\":[4,{\"c\":null}]}}",` +
	`"line":"retrying level=warn msg=\"no \\\"route\\\"\" took=7ms"}`

// expressionCases holds the value of each expression for [expressionEvent].
var expressionCases = []struct{ expression, value string }{
	// Arithmetic and names.
	{"1 + 2 * 3 - -4", "11"}, {"(i + j) * 2", "18"}, {"i / j", "3.5"}, {"-i % j", "-1"}, {"i - j - 1", "4"},
	{"i / 0", "null"}, {"i % 0", "null"}, {"1e308 * 10", "null"}, {"i + missing", "null"}, {"i + s", "null"},
	{"i + b", "null"}, {"n * 2", "24"}, {"big + 2", "9007199254740995"}, {"big * big", "81129638414606699710187514626049"},
	{"i/j", "3.5"}, {"i+j*j", "11"}, {"100*j/f", "80"}, {"i%j", "1"}, {"(i)-(j)", "5"}, {"abs(i)-abs(j)", "5"},
	{"a/b", "5"}, {"user-agent", `"curl"`}, {"i-j", "null"}, {"case + end", "3"},

	// Conditions as values.
	{"i > j and not b", "false"}, {"missing + 1 != 3", "true"}, {"missing + 1 > 3", "false"},
	{`s ilike "hÉ%"`, "true"}, {`s not ilike "%x%"`, "true"}, {`ilike(missing, "%")`, "false"},
	{`case when i < 5 then "low" when i < 10 then "middle" else "high" end`, `"middle"`},
	{`case j when 1 then "one" when 2 then "two" end`, `"two"`}, {"case missing when null then 1 end", "null"},
	{"n > i/j", "true"}, {"i/j < n", "true"}, {"n between 20/2 and 26/2", "true"}, {"n > a/b", "false"},
	{"if(i - 7, 1, 2)", "2"}, {`if(not concat("fal", "se"), 1, 2)`, "1"}, {"if(s, 1, 2)", "1"}, {"!(i - 7)", "false"},
	{"if(missing > 1, 1, 2)", "2"}, {"coalesce(missing, null, j)", "2"}, {"nullif(j, 2)", "null"}, {"nullif(i, 2)", "7"},

	// Conversion and numbers.
	{"cast(n as int)", "12"}, {"cast(s as int)", "null"}, {"cast(i as string)", `"7"`}, {`cast("no" as boolean)`, "false"},
	{"cast(b as float)", "1"}, {"typeof(l)", `"array"`}, {"typeof(o)", `"object"`}, {"typeof(n)", `"string"`},
	{"floor(-f)", "-3"}, {"ceil(f)", "3"}, {"round(f)", "3"}, {"round(1234.567, 1)", "1234.6"}, {"round(1250, -2)", "1300"},
	{"floor(big)", "9007199254740993"}, {"sqrt(-1)", "null"}, {"ln(0)", "null"}, {"floor(log10(1e15))", "15"},
	{"pow(j, 10)", "1024"}, {"least(missing, i, j)", "2"}, {"greatest(n, i)", "12"},

	// Strings.
	{"upper(s)", `"HÉLLO WÖRLD"`}, {`upper("ß")`, `"ẞ"`},
	{"length(s)", "11"}, {"length(l)", "3"}, {"length(i)", "null"}, {"lower(i)", "null"},
	{"substr(s, 2, 4)", `"éllo"`}, {"substr(s, -5)", `"wörld"`}, {`trim("  a ")`, `"a"`},
	{`replace(s, "l", '"')`, `"Hé\"\"o wör\"d"`}, {`concat(s, missing, ":", i)`, `"Héllo wörld:7"`},
	{`split_part(ip, ".", -1)`, `"3"`}, {`split_part(ip, ".", 9)`, `""`},
	{`starts_with(s, "Hé")`, "true"}, {`ends_with(s, "Hé")`, "false"}, {`contains(missing, "")`, "false"},

	// Patterns, and text that holds data.
	{`regexp_matches(s, "w.r")`, "true"}, {`regexp_extract(line, "took=(\d+)", 1)`, `"7"`},
	{`regexp_extract(s, "\d")`, "null"}, {`regexp_replace(ip, "\d+", "n")`, `"n.1.2.3"`},
	{`regexp_replace(ip, "(\d)\.", "\1-", "g")`, `"10-1-2-3"`},
	{`json_extract(json, "$.a.b[0]") + 1`, "5"}, {`json_extract(json, "$.a.b[1]")`, `{"c":null}`},
	{`json_extract(s, "$.a")`, "null"}, {`json_extract(o, "$.k")`, `"v"`},
	{`logfmt_extract(line, "msg")`, `"no \"route\""`}, {`logfmt_extract(line, "took")`, `"7ms"`},
	{`logfmt_extract(line, "route")`, "null"},
	{"url_path(url)", `"/cart/7"`}, {"url_host(url)", `"shop.example"`}, {`url_param(url, "q")`, `"a b!"`},
	{`url_param(url, "top")`, "null"},

	// Time and operations.
	{"epoch_ms(time)", "1772619630500"}, {"epoch_ms(1772619630)", "1772619630000"}, {"epoch_ms(s)", "null"},
	{`strftime(time, "%Y-%m-%d %H:%M")`, `"2026-03-04 10:20"`}, {"hour(time)", "10"}, {"now()", "1800000000000"},
	{`cidr_contains("10.0.0.0/8", ip)`, "true"}, {`cidr_contains("10.0.0.0/16", ip)`, "false"},
	{`cidr_contains("::/0", s)`, "false"}, {`search("WÖRLD")`, "true"}, {`search("user-agent")`, "false"},
	{`log_pattern("GET /users/42 took 7ms")`, `"GET /users/<*> took <*>ms"`},
	{`log_pattern("10.0.0.1:80 sent 0x1f at 2026-03-04T10:20:30Z")`, `"<*> sent <*> at <*>"`},
	{`log_pattern("job 123e4567-e89b-12d3-a456-426614174000 of a8f3k2m9: sha256")`, `"job <*> of <*>: sha256"`},
}

// Each expression must have its value on a file, and also after a publisher has projected the event.
func TestEvaluator_ComputesExpressions(t *testing.T) {
	for _, c := range expressionCases {
		query, expected := "select "+c.expression+" as v", `{"v":`+c.value+"}"
		if c.value == "null" {
			expected = "{}"
		}
		assertRows(t, query, evaluateEvents(t, query, mql.Options{}, expressionEvent), expected)
		query += " where i == 7"
		sent := projectEvents(t, query, expressionEvent)
		assertRows(t, "live "+query, evaluateEvents(t, query, mql.Options{Live: true}, sent...), expected)
	}
}

func TestEvaluator_UsesExpressionsInEveryClause(t *testing.T) {
	const events = `{"g":"x","a":1,"id":"p"} {"g":"y","a":30,"id":"q"} {"g":"X","a":8,"id":"r"} {"g":"y"}`
	for query, rows := range map[string]string{
		"select a*2, floor( a/4 ) limit 1":                         `{"a\u0020*\u00202":2,"floor(a/4)":0}`,
		"select (a+a)/2 limit 1":                                   `{"(a+a)\u0020/\u00202":1}`,
		"select *, a + 1 as b limit 1":                             `{"g":"x","a":1,"id":"p","b":2}`,
		"select id where a % 2 == 0 order by -a":                   `{"id":"q"} {"id":"r"}`,
		"select distinct lower(g) as g order by 1":                 `{"g":"x"} {"g":"y"}`,
		"select lower(g) as g, sum(a) as s group by g order by s":  `{"g":"x","s":9} {"g":"y","s":30}`,
		"select a > 5 as big, count(*) as n group by 1 order by 1": `{"big":false,"n":2} {"big":true,"n":2}`,
		"select count_if(a > 5) / count(*) as r, avg(a > 9) as s":  `{"r":0.5,"s":0.25}`,
		"select sum(a) filter (where g != 'y') as s":               `{"s":9}`,
		"select median(a) as m, percentile(a, 1) as p":             `{"m":8,"p":30}`,
		"select variance(a) as v, stddev(id) as s":                 `{"v":229,"s":null}`,
		"select first(id) as f, last(id) as l":                     `{"f":"p","l":"r"}`,
		"select arg_min(id, a) as l, arg_max(id, a) as h":          `{"l":"p","h":"q"}`,
		"select histogram(a, 1, 10) as h":                          `{"h":{"1":1,"10":2,"+Inf":3}}`,
		"select id -- the key\nwhere id != '-- q' limit 1 -- last": `{"id":"p"}`,

		"select g, count(a) as e, count(*) as n group by g having e/n < 1": `{"g":"y","e":1,"n":2}`,
	} {
		assertRows(t, query, evaluateEvents(t, query, mql.Options{}, strings.Fields(events)...), strings.Fields(rows)...)
	}
	tenths := slices.Repeat([]string{`{"a":0.1}`}, 1000)
	assertRows(t, "sum of tenths", evaluateEvents(t, "select sum(a) as s", mql.Options{}, tenths...), `{"s":100}`)
}

func TestEvaluator_UsesEventTimeInRateAndFirst(t *testing.T) {
	const query = "select rate() as r, rate(a) as s, first(a) as f, last(a) as l window 2s"
	actual := evaluateEvents(t, query, mql.Options{TimeField: "t"},
		`{"t":1800000001000,"a":1}`, `{"t":1800000000000,"a":2}`, `{"t":1800000000500,"a":4}`)
	assertRows(t, query, actual, `{"r":1.5,"s":3.5,"f":2,"l":1,"@window":{"start":1800000000000,"end":1800000002000}}`)
}

func TestParse_ShowsTheRightSpelling(t *testing.T) {
	for query, expected := range map[string]string{
		"select * where route = /pay":                 `write "/pay"`,
		"select * where responseTime > 50ms":          "numbers have no units",
		"select * where t between 5ms and 1s":         "numbers have no units",
		"select lowr(a)":                              `there is "lower"`,
		"select substr(a)":                            "too few arguments: write substr(s, start [, length])",
		`select regexp_extract(a, "(x)", 2)`:          "no group 2",
		`select regexp_matches(a, "(")`:               "missing closing )",
		`select strftime(a, "%Q")`:                    `found "%Q"`,
		`select * where cidr_contains("10.0.0/8", a)`: "network",
		`select a || "x"`:                             "write concat(a, b)",
		"select percentile(a, 99)":                    "0 to 1",
		"select rate()":                               "window 10s",
		"select a, b group by 3":                      "no item 3",
		"select count(*) n, a":                        `write "as"`,
		"select * where a is not true":                `"== true"`,
		"select a /* b */":                            "a comment begins",
		"select 'it''s'":                              "no escapes",
		"select * from a left join b 1s on k":         "inner",
		"select sum(count(*))":                        "aggregate",
		"select " + strings.Repeat("a + ", 300) + "1": "limit of 256",
	} {
		_, err := mql.Parse(query)
		if located, ok := errors.AsType[*mql.SyntaxError](err); !ok || !strings.Contains(located.Message, expected) {
			t.Errorf("%.60s: got %v, expected %s", query, err, expected)
		}
	}
	for query, expected := range map[string]string{
		`select * where "route" = '/pay'`:           "for the field, write route",
		`select sum("ms")`:                          "for the field, write ms",
		`select lower("route")`:                     "for the field, write route",
		`select * where "m" like 'a%'`:              "for the field, write m",
		`select regexp_replace(a, "(x)", "$1")`:     `write \1`,
		"select count(*) as n having n-1 > 0":       "write n - 1",
		"select a, count(*) group by all":           "list the grouping keys",
		"select * where ts > '2027-01-10 09:45:00'": `epoch_ms(ts) and epoch_ms("2027-01-10 09:45:00")`,
		"select a || b":                             "write concat(a, b)",
		"select status::int":                        "cast(status as int)",
		"select a group by a":                       "select distinct",
		"select a, count(*) group by b":             "first value",
		"select a + 1 as x where x > 1000":          "where sees the event",
	} {
		if warnings := mustParse(t, query).Warnings(); !strings.Contains(fmt.Sprint(warnings), expected) {
			t.Errorf("%s: the warnings are %q, expected %s", query, warnings, expected)
		}
	}
}

func TestEvaluator_MatchesGroupingKeyWithOrWithoutSpaces(t *testing.T) {
	for _, query := range []string{
		"select floor(a/2) as k, count(*) as n group by floor(a / 2) having floor(a/2) > 0",
		"select floor(a / 2) as k, count(*) as n group by floor(a/2) having floor(a / 2) > 0",
	} {
		if warnings := mustParse(t, query).Warnings(); len(warnings) > 0 {
			t.Errorf("%s: got the warnings %q", query, warnings)
		}
		assertRows(t, query, evaluateEvents(t, query, mql.Options{}, `{"a":1}`, `{"a":2}`, `{"a":3}`), `{"k":1,"n":2}`)
	}
}

func TestQuery_CheckLiveRefusesHavingThatCannotHold(t *testing.T) {
	for having, isRefused := range map[string]bool{"e/n > 0.05": false, "errors/n > 0.05": true, "status > 1": true} {
		q := mustParse(t, "select count_if(status >= 500) as e, count(*) as n window 1s having "+having)
		if err := q.CheckLive(); isRefused != (err != nil) {
			t.Errorf("having %s: got %v", having, err)
		}
	}
}

func TestField_NeedsNumberUnlessBooleansAreSummed(t *testing.T) {
	for query, expected := range map[string]bool{
		"select avg(b)": false, "select avg(b), max(b)": true, "select b * 2": true,
	} {
		m := newMatcher(t, query)
		matchEvent(t, m, []byte(`{"b":true}`))
		if actual := mustParse(t, query).Fields()[0].NeedsNumber(m.AppendFieldKinds(nil, 0)[0]); actual != expected {
			t.Errorf("%s: got %v, expected %v", query, actual, expected)
		}
	}
}

func TestEvaluator_JoinsOnKeysWithDifferentNames(t *testing.T) {
	const query = "select id, ms - queued as own from a join b 10s on id = parent"
	actual := evaluateEvents(t, query, mql.Options{StreamField: "s"},
		`{"s":"a","id":1,"ms":9}`, `{"s":"b","id":1,"parent":2,"queued":1}`, `{"s":"b","id":3,"parent":1,"queued":4}`)
	assertRows(t, query, actual, `{"id":1,"own":5}`)
}

func TestEvaluator_ReadsFlagsInAnySpelling(t *testing.T) {
	const query = "select count_if(e) as set, count(*) filter (where not e) as clear"
	events := strings.Fields(`{"e":1} {"e":true} {"e":"true"} {"e":"timeout"} {"e":0} {"e":"False"} {"e":""} {"e":"0"} {}`)
	assertRows(t, query, evaluateEvents(t, query, mql.Options{}, events...), `{"set":4,"clear":5}`)
}

// A condition with search() is never pushed down.
func TestEvaluator_FiltersBeforeAJoinAsAfterIt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	choose := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var events []string
	for i := range 60 {
		events = append(events, fmt.Sprintf(`{"i":%d,"s":"%s","k":%d%s%s}`, i, choose("l", "r"), random.IntN(6),
			choose("", `,"a":null`, `,"a":1`, `,"a":2`), choose("", `,"b":1`, `,"b":{"c":1}`, `,"b":{"c":2}`, `,"b.c":2`)))
	}
	tests := []string{"a == 1", "a != 1", "a is null", "a == b", "b.c == 2", `e["b"]["c"] == 1`, "a+i > 30"}
	for range 100 {
		from := "select i, a from l join " + choose("r", "l", "r 1s on k join l") + " 1s on k where "
		condition := choose(tests...) + choose(" and ", " or ") + choose(tests...)
		options := mql.Options{StreamField: "s"}
		expected := evaluateEvents(t, from+"("+condition+`) or search("absent")`, options, events...)
		assertRows(t, from+condition, evaluateEvents(t, from+condition, options, events...), expected...)
	}
}
