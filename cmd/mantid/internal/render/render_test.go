package render

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/mantid-io/mantid/mql"
)

func mustParseQuery(t *testing.T, text string) *mql.Query {
	q, err := mql.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return q
}

func writeLines(t *testing.T, rows Rows, lines ...string) {
	// A byte at a time, since a write may end anywhere.
	out := NewLineWriter(rows)
	for _, b := range []byte(strings.Join(lines, "\n") + "\n") {
		if _, err := out.Write([]byte{b}); err != nil {
			t.Fatal(err)
		}
	}
}

func TestCSV_WritesHeaderAndEscapedRows(t *testing.T) {
	for _, c := range []struct {
		query    string
		rows     []string
		expected string
	}{
		{
			`select a, e["b"]["c"]`, []string{
				`{"a":"=1+1","b":{"c":-5}}`, `{"b":{"c":" @x"}}`, `{"a":"x,\"y\"\nz","b":{"c":[1]}}`,
			}, "a,b.c\n'=1+1,-5\n,' @x\n\"x,\"\"y\"\"\nz\",[1]\n",
		},
		{`select a`, []string{`{}`, `{"a":"-1"}`}, "a\n\"\"\n'-1\n"},
		{`select *`, []string{`{"=a":1}`, `{"b":2,"=a":3}`}, "'=a,other_fields\n1,\n3,\"{\"\"b\"\":2}\"\n"},
		{`select *`, []string{`{"a":1,"b":2,"a":3}`, `{"c":1,"c":2}`}, "a,b,other_fields\n3,2,\n,,\"{\"\"c\"\":2}\"\n"},
		{`select *`, []string{`{"other_fields":1}`}, "other_fields,_other_fields\n1,\n"},
		{`select count(*) as partial`, []string{`{"partial":7}`}, "partial,_partial,approximate\n7,false,false\n"},
		{`select *`, []string{"{\"k\xfc\":[\"M\xfcn\"]}"}, "k\ufffd,other_fields\n\"[\"\"M\ufffdn\"\"]\",\n"},
		{`select * window 1s`,
			[]string{`{"@window":{"start":0,"end":1000},"@partial":true}`, `{"a":1,"@window":{"start":1000,"end":2000}}`},
			"window_start,window_end,a,other_fields,partial\n1970-01-01T00:00:00.000Z,1970-01-01T00:00:01.000Z,,,true\n" +
				"1970-01-01T00:00:01.000Z,1970-01-01T00:00:02.000Z,1,,false\n"},
		{`select * window |2|`, []string{`{"@partial":true}`, `{"a":1}`}, "a,other_fields,partial\n,,true\n1,,false\n"},
		{`select count(*) as n window |2|`, []string{`{"@partial":true}`}, "n,partial,approximate\n,true,false\n"},
		{`select count(*) as n window 1s`, []string{`{"n":2,"@window":{"start":0,"end":1000},"@partial":true}`},
			"window_start,window_end,n,partial,approximate\n1970-01-01T00:00:00.000Z,1970-01-01T00:00:01.000Z,2,true,false\n"},
	} {
		var out strings.Builder
		writeLines(t, NewCSV(&out, mustParseQuery(t, c.query), false), c.rows...)
		if out.String() != c.expected {
			t.Errorf("%s gave\n%s\nexpected\n%s", c.query, &out, c.expected)
		}
	}
}

func TestRows_EscapeTerminalControlsAndFormulas(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 7))
	alphabet := []rune("a=+-@ \t\r\n\"\\,\x1b\x07\x7f\u009b\u202e\u2028é世\U000e0001")
	q := mustParseQuery(t, "select text, count(*) as n window 1s group by text")
	for range 500 {
		var text string
		for range random.IntN(6) {
			text += string(alphabet[random.IntN(len(alphabet))])
		}
		quoted, _ := json.Marshal(text)
		row := fmt.Sprintf("{\"text\":\r%s,\"n\":1,\"@window\":{\"start\":0,\"end\":1000}}", quoted)
		var asJSON, asCSV, piped strings.Builder
		table := NewTable(NewScreen(io.Discard, nil), q)
		for _, rows := range []Rows{NewJSON(&asJSON), NewCSV(&asCSV, q, true), NewCSV(&piped, q, false), table} {
			writeLines(t, rows, row)
		}
		shown := asJSON.String() + asCSV.String() + strings.Join(table.formatLines(80, 24),
			"")
		if strings.ContainsFunc(shown, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Fatalf("%q is shown as %q", text, shown)
		}
		var decoded struct{ Text string }
		if err := json.Unmarshal([]byte(asJSON.String()), &decoded); err != nil || decoded.Text != text {
			t.Fatalf("%q became %s: %v", text, &asJSON, err)
		}
		records, err := csv.NewReader(strings.NewReader(piped.String())).ReadAll()
		if err != nil || len(records) != 2 || strings.IndexAny(strings.TrimSpace(records[1][2]), "=+-@") == 0 {
			t.Fatalf("%q became %q: %v", text, records, err)
		}
	}
}

func TestTable_RedrawsLatestWindowInPlace(t *testing.T) {
	var out strings.Builder
	screen := NewScreen(&out, func() (int, int) { return 20, 6 })
	table := NewTable(screen, mustParseQuery(t, "select k, count(*) as n window 1s group by k"))
	row := func(second int, key string, n float64, more string) string {
		return fmt.Sprintf(`{"k":%q,"n":%v,"@window":{"start":%d,"end":%d}%s}`, key, n, second*1000, second*1000+1000, more)
	}
	writeLines(t, table, row(0, "世", 7, ""), row(0, "a", 1, ""), row(1, "a", 4, ""),
		row(2, "世", 1.23456, `,"@partial":true`), row(2, "a", 7, ""))
	writeLines(t, table, `{"@window":{"start":0,"end":1000},"@partial":true}`) // a late marker replaces no window
	title := time.UnixMilli(2000).Format(time.TimeOnly) + " to " + time.UnixMilli(3000).Format(time.TimeOnly) + ", partial"
	if got, expected := table.formatLines(16, 10), []string{
		title, "k       n", "a       7  ▂▅█", "世  1.235  █ ▂",
	}; !slices.Equal(got, expected) {
		t.Errorf("got %q, expected %q", got, expected)
	}
	if got := table.formatLines(80, 3); len(got) != 3 || !strings.Contains(got[0], "1 of 2 rows") {
		t.Errorf("on a short screen: %q", got)
	}
	screen.SetStatus("all is well")
	out.Reset()
	screen.PrintLine("a\x1b[2J")
	if !strings.HasPrefix(out.String(), "\x1b[5F\x1b[Ja\\u001b[2J\n") || !strings.HasSuffix(out.String(),
		"\nall is well\n") {
		t.Errorf("a message gave %q", &out)
	}
}
