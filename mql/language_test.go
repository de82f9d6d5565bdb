package mql_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/mql"
)

// These cases cover where MQL departs from Mantis, and what it adds. Events
// and rows are separated by spaces.
func TestEvaluator_LanguageCases(t *testing.T) {
	const abc = `{"a":1,"g":"x"} {"a":3,"g":"y"} {"a":2,"g":"x"} {"g":"y"}`
	for _, c := range []struct{ query, events, rows string }{
		// Spelling.
		{"Select a FROM Stream Where not(a == 1) and a is NOT null Order  By a asc;", abc, `{"a":2} {"a":3}`},
		{"select count( a ) from stream group\n by g order by g", abc, `{"COUNT(a)":2} {"COUNT(a)":1}`},
		{"select * where a == TRUE or b == NULL and a==1&&a<2", `{"a":true,"b":1} {"a":1} {}`, `{"a":true,"b":1} {"a":1}`},
		{"select a where a == 010 or a == 1e3 or a == .5 or a == +7 or a == 08",
			`{"a":8} {"a":10} {"a":1000} {"a":0.5} {"a":7} {"a":1}`, `{"a":8} {"a":10} {"a":1000} {"a":0.5} {"a":7}`},
		{"select a sample {\n'strategy': 'RANDOM',\n'threshold': 10000 }\nlimit 1", abc, `{"a":1}`},
		{"select from, not, select where not == 1 and where == 2", `{"from":1,"select":2,"not":1,"where":2}`,
			`{"from":1,"select":2,"not":1}`},
		{"\ufeffselect\u00a0a\r\nlimit 1\r\n", abc, `{"a":1}`},

		// Paths.
		{`select e["s"][0], e["o"][0], e["l"]["0"]`, `{"s":"abc","o":{"0":5},"l":[7]}`, `{"o":{"0":5}}`},
		{`select id where e["m"][*][*] == 2`,
			`{"id":1,"m":[[1],[2]]} {"id":2,"m":[2]} {"id":3,"m":"2"} {"id":4,"m":{"k":{"j":2}}}`, `{"id":1} {"id":4}`},
		{`select id where e["t"][*] ==~ /r.d/`, `{"id":1,"t":["x","red"]} {"id":2,"t":"red"}`, `{"id":1}`},
		{`select geo.country where geo.country != "x"`,
			`{"geo":{"country":"a"}} {"geo.country":"b","geo":{"country":"c"}}`, `{"geo.country":"a"} {"geo.country":"b"}`},
		{`select l.0.id, e["geo.country"]`, `{"l":[{"id":4}],"geo":{"country":"a"}}`, `{"l.0.id":4}`},
		{`select e["a"]["b"], c`, `{"a":{"b":1},"c":1,"a":{"x":2},"c":2} {"\u0061":{"b":3}}`, `{"c":2} {"a":{"b":3}}`},

		// Comparison.
		{"select a where a == 1", `{"a":1.0} {"a":1e0} {"a":"1"} {"a":"01"}`, `{"a":1} {"a":1} {"a":"1"}`},
		{"select a where a > 18446744073709551614",
			`{"a":18446744073709551615} {"a":18446744073709551614} {"a":1e20}`, `{"a":18446744073709551615} {"a":1e20}`},
		{`select a where a > 1 or not (a < 1) and a >= "b"`, `{"a":"c"} {"a":"a"} {"a":[2]}`, `{"a":"c"}`},
		{"select a where a ==+ 1", `{"a":"x1"} {"a":21} {"a":2}`, `{"a":"x1"} {"a":21}`},
		{`select a where a ==~ /1\.0E7|3\.0|\[1, x\]|\{k=null\}/`,
			`{"a":1e7} {"a":3.00} {"a":3} {"a":[1,"x"]} {"a":{"k":null}}`, `{"a":1e7} {"a":3} {"a":[1,"x"]} {"a":{"k":null}}`},
		{`select a where a ==~ /503/ or a ==~ /x|y/ or a ==~ /.*(p|q)\.z.*/`,
			`{"a":503} {"a":"y"} {"a":"xy"} {"a":"_q.z"}`, `{"a":503} {"a":"y"} {"a":"_q.z"}`},
		{`select a where a ==~ /\p{Alpha}+\s\u00e9[\p{Digit}\h]\P{Lower}/`, `{"a":"ab\u000bé1X"} {"a":"ab\té1x"}`,
			`{"a":"ab\u000bé1X"}`},
		{`select a where a ==~ /ab.*ba/`, `{"a":"aba"} {"a":"abba"} {"a":"ab\nba"}`, `{"a":"abba"} {"a":"ab\nba"}`},

		// From SQL.
		{`select a where a in (1, "3", 2.0)`, abc, `{"a":1} {"a":2}`},
		{`select a where a not in (1, null)`, abc, `{"a":3} {"a":2}`},
		{`select a where not a in (1, 2) and not a is null`, abc, `{"a":3}`},
		{"select a where a between 2 and 3 and g == 'x' or a not between 0 and 9", abc, `{"a":2} {}`},
		{`select id where e["l"][*] between 3 and 4`, `{"id":1,"l":[1,9]} {"id":2,"l":[4]}`, `{"id":2}`},
		{`select p where p like '/a.i/_/%' and p not like '%\%'`,
			`{"p":"/a.i/1/x"} {"p":"/api/1/x"} {"p":"/a.i/1/%"} {"p":"/a.i/12/"}`, `{"p":"/a.i/1/x"}`},
		{"select g, avg(a) as mean from stream window 10s group by g order by mean desc", abc,
			`{"g":"y","mean":3} {"g":"x","mean":1.5}`},
		{"select a, g order by g desc, a", abc, `{"g":"y"} {"a":3,"g":"y"} {"a":1,"g":"x"} {"a":2,"g":"x"}`},

		// Output.
		{`select a as "x", tick() as t, !b, not a as n, null limit 1`, abc, `{"x":1,"t":1800000000000,"!b":true,"n":false}`},
		{`select a as k, b as k`, `{"a":1,"b":2} {"a":1}`, `{"k":2} {"k":1}`},
		{`select a as o, e["o"]["p"]`, `{"a":1,"o":{"p":2}} {"a":1}`, `{"o":{"p":2}} {"o":1}`},
		{"select count(*), 7, null where a > 9", abc, `{"COUNT(*)":0,"7":7}`},
		{"select * order by a desc limit 1", abc, `{"a":3,"g":"y"}`},
		{"select g order by a desc limit 2", abc, `{"g":"y"} {"g":"x"}`},
		{"select v order by v", `{"v":[1]} {"v":"a"} {"v":2} {"v":true} {"v":false} {} {"v":"\uff21"} {"v":"😀"}`,
			`{} {"v":false} {"v":true} {"v":2} {"v":"a"} {"v":"😀"} {"v":"\uff21"} {"v":[1]}`},

		// Aggregates.
		{"select k, count(*) as n group by k",
			`{"k":1} {"k":1.0} {"k":"1"} {"k":{"a":1,"b":2}} {"k":{"b":2.0,"a":1}}`,
			`{"k":1,"n":2} {"k":"1","n":1} {"k":{"a":1,"b":2},"n":2}`},
		{"select sum(v), min(v), max(v), average(v), count(distinct v)",
			`{"v":"9"} {"v":1} {"v":1.0} {"v":4} {"v":[5]}`,
			`{"SUM(v)":15,"MIN(v)":1,"MAX(v)":9,"AVERAGE(v)":3.75,"COUNT(v)":4}`},
		{"select sum(v)", `{"v":9223372036854775807} {"v":9223372036854775807} {"v":3}`, `{"SUM(v)":18446744073709551617}`},
		{"select p95(a), p1(a), p50(none)", abc, `{"P95(a)":3,"P1(a)":1,"P50(none)":null}`},
		{"select p50(t), p99(t)", `{"t":1700000000000000003} {"t":1700000000000000001} {"t":5}`,
			`{"P50(t)":1700000000000000001,"P99(t)":1700000000000000003}`},
		{"select g group by g having sum(a) > 2 and count(*) == 2 order by max(a) desc", abc, `{"g":"y"} {"g":"x"}`},
		{`select count(*) as n group by g having g == "x"`, abc, `{"n":2}`},
		{`select sum(a) as s, count(a) as n, max(a) having s > 6 ` +
			`sample {"strategy":"STICKY","keys":["g"],"threshold":9999,"factor":10000,"extrapolate":true}`,
			abc, `{"s":6.0006000600060005,"n":3.0003000300030003,"MAX(a)":3}`},

		// Windows and anomalies.
		{"select a window |2| order by a desc", abc, `{"a":3} {"a":1} {"a":2} {}`},
		{"select a window 5 group by g", abc, `{"a":1} {"a":3} {"a":2} {}`},
		{"select count(*) as n window |1| limit 2", abc, `{"n":1} {"n":1}`},
		{"select g, count(*) as n window |2| group by g order by g desc limit 1", abc, `{"g":"y","n":1} {"g":"y","n":1}`},
		{"select g anomaly mad a 0 2", abc,
			`{"g":"x","anomalous":false} {"g":"y","anomalous":true} {"g":"x","anomalous":false} {"g":"y","anomalous":false}`},
		{
			"select g, sum(v) as s window |2| group by g anomaly mad s 1 2 having anomalous == true",
			`{"g":1,"v":1} {"g":2,"v":100} {"g":1,"v":9} {"g":2,"v":110}`, `{"g":1,"s":9,"anomalous":true}`,
		},
	} {
		assertRows(t, c.query, evaluateEvents(t, c.query, mql.Options{}, strings.Fields(c.events)...),
			strings.Fields(c.rows)...)
	}
}

func TestMatcher_ProjectsOnlyReferencedFields(t *testing.T) {
	const event = `{"a":1,"b":{"c":2,"d":3},"l":[{"x":1},{"x":2}],"z":9}`
	for query, expected := range map[string]string{
		"select count(*) window 1":                             `{}`,
		"select !none":                                         `{}`,
		"select 1 where none == null":                          `{}`,
		"select count(1) window 1 where a == 1":                `{"a":1}`,
		"select sum(none) window 1":                            ``,
		"select none, sum(gone) window 1 group by none":        `{}`,
		"select b.c as n order by n, z":                        `{"b.c":2,"z":9}`,
		"select a group by a having max(z) > 1":                `{"a":1,"z":9}`,
		"select a where e[*] == 9":                             event,
		`select e["l"][-1]["x"] where e["l"][0]["x"] == 1`:     `{"l":{"-1":{"x":2},"0":{"x":1}}}`,
		`select a from s join r 5 seconds on b.c where z == 0`: `{"a":1,"b":{"c":2,"d":3},"z":9}`,
	} {
		assertRows(t, query, projectEvents(t, query, event), strings.Fields(expected)...)
	}
}

func TestParse_ReportsErrorPosition(t *testing.T) {
	for query, expected := range map[string]struct {
		column  int
		message string
	}{
		"select * where a >": {19,
			"expected a field, a number or a string, found the end"},
		"select * wher a == 1":                                      {10, `expected from, window, where, group by`},
		"select é where é == “x”":                                   {21, "is no quote"},
		"select * where a + 1":                                      {21, "expected a comparison"},
		"select * where sum(a) > 1":                                 {16, "use having"},
		`select * where a ==~ /(?=x)y/`:                             {22, "look-around"},
		`select * where a ==~ /(a)\1/`:                              {22, "back-references"},
		`select * where a ==~ /[a-z&&[^b]]/`:                        {22, "nested classes"},
		`select * where a ==~ /a)(b/`:                               {22, "expected a regular expression"},
		`select * where a ==~ /(abcdefghijklmnopqrstuvwxyz){1000}/`: {22, "limit of 20000 steps"},
		`select * sample {"strategy":"sticky"}`:                     {17, `"RANDOM", "RPS" or "STICKY"`},
		`select * sample {"treshold":1}`:                            {17, `unknown field "treshold"`},
		"select count(a) group by g order by other":                 {37, "neither selected nor grouped"},
		"select count(a) window 0":                                  {24, "from 1ms"},
		"select count(a) window 1h 1ms":                             {27, "over 600 windows"},
		"select count(*) as n group by n":                           {31, "which is the aggregate"},
		"select sum(a) as x, max(a) as x":                           {21, "its own alias"},
		`select sum(a.b), sum(e["a"]["b"])`:                         {18, "named SUM(a.b)"},
		"select sum(*)":                                             {12, "only count"},
		"select * where " + strings.Repeat("(", 65):                 {81, "limit of 64 levels"},
	} {
		_, err := mql.Parse(query)
		if syntaxError, ok := errors.AsType[*mql.SyntaxError](err); !ok || syntaxError.Column != expected.column ||
			!strings.Contains(syntaxError.Message, expected.message) {
			t.Errorf("%s: got %v, expected %+v", query, err, expected)
		}
	}
	_, err := mql.Parse("select a\nwhere a = = 1")
	const expected = "query, line 2, column 11: expected a field, a number or a string, found \"=\"\n" +
		"  where a = = 1\n            ^"
	if err.Error() != expected {
		t.Errorf("got\n%v\nexpected\n%s", err, expected)
	}
	if _, err := mql.Parse("select " + strings.Repeat("a", mql.MaxQueryBytes)); err == nil ||
		!strings.Contains(err.Error(), "limit of 16384") {
		t.Errorf("a long query returned %v", err)
	}
}

func TestParse_WarnsOfLikelyMistakes(t *testing.T) {
	for query, expected := range map[string]string{
		"select * where !a == 1":               `write "not"`,
		"select * where not a == 1":            "",
		"select a as s where s == 1":           "not the alias",
		"select * where l[0] == 1":             `e["l"][0]`,
		"select count(*) as n having cnt > 1":  "cnt is always null",
		"select * where not (a == 1) or a > b": "",
	} {
		if actual := strings.Join(mustParse(t, query).Warnings(), "\n"); !strings.Contains(actual, expected) ||
			(expected == "") != (actual == "") {
			t.Errorf("%s: warned %q, expected %q", query, actual, expected)
		}
	}
}

func TestCheckLive_RequiresWindowForSummaryOrOrder(t *testing.T) {
	for query, ok := range map[string]bool{
		"select count(*)": false, "select a order by a": false, "select count(*) window |5|": true, "select a limit 1": true,
	} {
		if err := mustParse(t, query).CheckLive(); (err == nil) != ok || !ok && !strings.Contains(err.Error(), "window 10s") {
			t.Errorf("%s: %v", query, err)
		}
	}
}

func TestMatcher_RandomSamplePassesItsPercentage(t *testing.T) {
	events := strings.Fields(strings.Repeat(`{"a":1} `, 40_000))
	// 2,000 expected, with a standard deviation of 44.
	if n := len(projectEvents(t, "select * sample 5%", events...)); n < 1650 || n > 2350 {
		t.Errorf("%d of 40000 passed", n)
	}
}

func TestMatcher_RateSampleCountsBeforeWhereAcrossRebuilds(t *testing.T) {
	q := mustParse(t, `select * where a == 1 sample {"strategy":"RPS","threshold":2}`)
	var m *mql.Matcher
	for i, step := range []struct {
		event string
		now   int64
		pass  bool
	}{{`{"a":0}`, 500, false}, {`{"a":1}`, 600, true}, {`{"a":1}`, 1499, false}, {`{"a":1}`, 1500, true},
		{`{"a":1}`, 2400, true}, {`{"a":1}`, 2401, false}, {`{"a":1}`, 9000, true}} {
		m = mql.NewIndex([]*mql.Query{q}).NewMatcher(nil, m)
		if matched, _ := m.Match([]byte(step.event), step.now); (len(matched) == 1) != step.pass {
			t.Errorf("step %d: matched %v", i, matched)
		}
	}
}
