package mql_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/mql"
)

// valueCase has events and expected rows, each separated by spaces.
type valueCase struct{ query, events, rows string }

// checkValueCases evaluates each case over its events, and again over what a publisher sends of them.
func checkValueCases(t *testing.T, cases []valueCase) {
	t.Helper()
	for _, c := range cases {
		events, expected := strings.Fields(c.events), strings.Fields(c.rows)
		assertRows(t, c.query, evaluateEvents(t, c.query, mql.Options{}, events...), expected...)
		assertRows(t, "projected: "+c.query, evaluateEvents(t, c.query, mql.Options{}, projectEvents(t, c.query, events...)...), expected...)
	}
}

func TestAggregate_OverflowComparesAsNumber(t *testing.T) {
	const huge, negativeHuge = `{"k":1,"x":1e308} {"k":1,"x":1e308} `, `{"k":2,"x":-1e308} {"k":2,"x":-1e308} `
	checkValueCases(t, []valueCase{
		{"select sum(x) as s having s > 100", huge, `{"s":"+Inf"}`},
		{"select sum(x) as s having s < 100", huge, ``},
		{"select sum(x) as s having s < 100", negativeHuge, `{"s":"-Inf"}`},
		{"select k group by k having sum(x) >= 0", huge + negativeHuge, `{"k":1}`},
		{"select k, sum(x) as s group by k order by s", huge + negativeHuge + `{"k":3,"x":1}`,
			`{"k":2,"s":"-Inf"} {"k":3,"s":1} {"k":1,"s":"+Inf"}`},
		{"select sum(x) as s", huge + negativeHuge + `{"x":0.5}`, `{"s":0.5}`},
		{"select avg(x) as a having a > 100", huge, `{"a":1e+308}`},
		{"select sum(x) as s having s > 100", `{"x":1e999} {"x":-1e999}`, `{"s":"NaN"}`},
		{"select sum(x) as s having s < 100", `{"x":1e999} {"x":-1e999}`, `{"s":"NaN"}`},
		{"select le, count(*) as n group by le having le > 100", `{"le":"+Inf"}`, ``},
	})
}

func TestPercentile_UsesNearestRank(t *testing.T) {
	var hundred []string
	for i := range 100 {
		hundred = append(hundred, fmt.Sprintf(`{"x":%d}`, i+1))
	}
	checkValueCases(t, []valueCase{
		{"select p50(x) as p", `{"x":1} {"x":1000} {"x":2}`, `{"p":2}`},
		{"select p1(x) as a, p5(x) as b, p99(x) as c, p995(x) as d", strings.Join(hundred, " "),
			`{"a":1,"b":5,"c":99,"d":100}`},
		{
			"select p1(x) as a, p25(x) as b, p50(x) as c, p75(x) as d, p99(x) as e",
			`{"x":18446744073709551617} {"x":-18446744073709551619} {"x":0.5} ` +
				`{"x":"18446744073709551619"} {"x":-18446744073709551617}`,
			`{"a":-18446744073709551619,"b":-18446744073709551617,"c":0.5,"d":18446744073709551617,"e":18446744073709551619}`,
		},
	})
}

func TestEvaluator_TreatsNumericStringsAsNumbers(t *testing.T) {
	const statuses = `{"s":"502"} {"s":"\u003502"} {"s":"5.02e2"} {"s":"200"} {"s":"0502"} {"s":"502x"} {"s":""}`
	const serverErrors = `{"s":"502"} {"s":"502"} {"s":"5.02e2"}`
	const others = `{"s":"200"} {"s":"0502"} {"s":"502x"} {"s":""}`
	checkValueCases(t, []valueCase{
		{"select s where s >= 500", statuses, serverErrors},
		{"select s where 500 <= s", statuses, serverErrors},
		{"select s where s in (502, 'x')", statuses, serverErrors},
		{"select s where s between 500 and 599", statuses, serverErrors},
		{"select s where s != 502", statuses, others},
		{"select s where s not in (502)", statuses, others},
		{"select s where s == '502'", `{"s":502} {"s":"502"} {"s":"502.0"}`, `{"s":"502"}`},
		{"select s where s == t or 5 == '5' or '5' in (5)", `{"s":5,"t":"5"}`, ``},
		{"select s where 5 between s and t", `{"s":"1","t":"10"} {"s":"6","t":"10"}`, `{"s":"1"}`},
		{`select i where e["l"][*]["s"] > 9`, `{"i":1,"l":[{"s":"10"}]} {"i":2,"l":[{"s":"9"}]}`, `{"i":1}`},
		{"select min(s) as a, max(s) as b, p50(s) as c, sum(s) as d",
			`{"s":"10"} {"s":"9"} {"s":"-"}`, `{"a":9,"b":10,"c":9,"d":19}`},
		{"select s, count(*) as n group by s having s == 1", `{"s":"1"} {"s":1} {"s":2}`, `{"s":"1","n":1} {"s":1,"n":1}`},
		{"select s anomaly mad s 0 2", `{"s":"1"} {"s":"3"}`, `{"s":"1","anomalous":false} {"s":"3","anomalous":true}`},
	})
}

func TestMatcher_ReportsNumericStringsOnlyForNumericUse(t *testing.T) {
	queries := []*mql.Query{mustParse(t, "select * where 1 < a and b > 1"), mustParse(t, "select * where a == 'x'")}
	matcher := mql.NewIndex(queries).NewMatcher(nil, nil)
	if _, err := matcher.Match([]byte(`{"a":"5","b":"five"}`), 0); err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, kinds := range matcher.AppendFieldKinds(matcher.AppendFieldKinds(nil, 0), 1) {
		names = append(names, strings.Join(kinds.Names(), "+"))
	}
	if expected := []string{"string+numeric string", "string", "string"}; !slices.Equal(names, expected) {
		t.Errorf("found %q, expected %q", names, expected)
	}
}

func TestEvaluator_ExtrapolatesBeforeHaving(t *testing.T) {
	const sample = ` sample {"strategy":"RANDOM","threshold":1,"factor":100,"extrapolate":true}`
	for query, expected := range map[string]string{
		"select g, count(*) as n window 1 group by g having n > 150 order by n limit 1": `"g":1,"n":200`,
		"select g window 1 group by g having sum(g) == 200 and max(g) == 1":             `"g":1`,
	} {
		final, rows := newEvaluator(t, query+sample, mql.Options{Live: true})
		worker, err := mql.NewEvaluator(mustParse(t, query+sample), mql.Options{Live: true, Candidates: true}, final.MergePartial)
		if err != nil {
			t.Fatal(err)
		}
		addEvents(t, worker, 0, `{"g":1}`, `{"g":1}`, `{"g":2}`)
		worker.AdvanceWatermark(1000)
		final.AdvanceWatermark(1000)
		assertRows(t, query, *rows, formatWindowRow(expected, 0, 1000, false))
	}
}

func TestParse_RenamesDistinctAggregateOnConflict(t *testing.T) {
	const events = `{"u":2} {"u":2} {"u":3}`
	checkValueCases(t, []valueCase{
		{"select count(u), count(distinct u)", events, `{"COUNT(u)":3,"COUNT(DISTINCT\u0020u)":2}`},
		{"select sum(distinct u), sum(u) having sum(distinct u) == 5", events, `{"SUM(u)":7,"SUM(DISTINCT\u0020u)":5}`},
		{"select count(distinct u), count(u) as n", events, `{"COUNT(u)":2,"n":3}`},
		{"select count(u), count(u)", events, `{"COUNT(u)":3}`},
	})
}

func TestDottedName_TakesLongestKey(t *testing.T) {
	checkValueCases(t, []valueCase{
		{"select attributes.http.status_code as v", `{"attributes":{"http.status_code":500}}`, `{"v":500}`},
		{"select a.b.c as v where a.b.c > 0", `{"a":{"b":{"c":1},"b.c":2}} {"a.b":{"c":3},"a":{"b.c":4}}`, `{"v":2} {"v":3}`},
		{"select a.b.c as v", `{"a.b":null,"a":{"b.c":1}}`, `{"v":1}`},
		{`select a.b.c as v, e["a"]["b"]["c"] as w`, `{"a.b":{},"a":{"b":{"c":1}}}`, `{"w":1}`},
		{"select a.b.c.d.e.f.g as v where a.b.c.d.e.f.g == 1", `{"a.b":{"c":{"d.e":{"f.g":1}}}}`, `{"v":1}`},
		{"select l.0.x.y as v", `{"l":[{"x.y":1}]}`, `{"v":1}`},
		{"select a, count(*) as n group by a having a.b.c == 1", `{"a":{"b.c":1}} {"a":{"b.c":2}}`, `{"a":{"b.c":1},"n":1}`},
		{"select a, a.b, count(*) as n having a.b == 1", `{"a":5,"a.b":1}`, `{"a":5,"a.b":1,"n":1}`},
	})
	const join = "select x, y from l join r 1s on a.b.c"
	events := []string{`{"s":"l","x":1,"a":{"b.c":7}}`, `{"s":"r","y":2,"a.b":{"c":7}}`}
	sent := projectEvents(t, join+" where s != ''", events...)
	assertRows(t, join, evaluateEvents(t, join, mql.Options{StreamField: "s"}, sent...), `{"x":1,"y":2}`)
}

func TestDottedName_HasLinearWeight(t *testing.T) {
	name := strings.Repeat("k.", mql.MaxDepth-1) + "k"
	query := "select " + name + " as v where " + name + " == 1"
	event := strings.Repeat(`{"k.k":`, mql.MaxDepth/2) + "1" + strings.Repeat("}", mql.MaxDepth/2)
	checkValueCases(t, []valueCase{{query, event, `{"v":1}`}})
	if weight := mustParse(t, query).Weight(); weight > 200_000 {
		t.Errorf("weight is %d", weight)
	}
}

func TestParse_NotNegatesComparison(t *testing.T) {
	const events = `{"a":1} {"a":2} {"a":false}`
	checkValueCases(t, []valueCase{
		{"select a where not a == 1", events, `{"a":2} {"a":false}`},
		{"select a where not a == 1 and not a > 1", events, `{"a":false}`},
		{"select a where not not a == 1", events, `{"a":1}`},
		{"select a where !a == true", events, `{"a":false}`},
		{"select a where not !a == true", events, `{"a":1} {"a":2}`},
		{"select a where not != 1", `{"not":1,"a":1} {"not":2,"a":2}`, `{"a":2}`},
		{`select a where not e["a"][*] == 1`, `{"a":[1,2]} {"a":[2]}`, `{"a":[2]}`},
	})
}
