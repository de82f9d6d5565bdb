//go:build integration

package duckdb

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/internal/testing/cookbook"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/mql"
)

var seed = flag.Uint64("seed", 1, "the seed of the expressions and the events")

// differential compares queries on one set of events.
type differential struct {
	generator
	t       *testing.T
	events  [][]byte
	queries []expression
}

func newDifferential(t *testing.T) *differential {
	d := &differential{generator: generator{rand.New(rand.NewPCG(*seed, 0))}, t: t}
	for id := range 40 {
		d.events = append(d.events, d.generateEvent(id))
	}
	return d
}

// runDuckDB returns the rows of each query, from one process.
func (d *differential) runDuckDB() [][]string {
	var script strings.Builder
	fmt.Fprintf(&script, "%s create table events as from read_json('%s', format = 'newline_delimited', columns = %s);\n",
		macros, writeEvents(d.t, d.events), columns)
	for _, query := range d.queries {
		fmt.Fprintf(&script, "select coalesce(to_json(list(r)), '[]') from (%s) r;\n", query.sql)
	}
	var results [][]string
	flags := append(cookbook.DuckDBFlags(), "-list", "-noheader")
	for _, line := range runCommand(d.t, script.String(), "duckdb", flags...) {
		var rows []json.RawMessage
		if err := json.Unmarshal([]byte(line), &rows); err != nil {
			d.t.Fatalf("%s gave %.500s: %v", d.queries[len(results)].sql, line, err)
		}
		var texts []string
		for _, row := range rows {
			texts = append(texts, string(row))
		}
		results = append(results, texts)
	}
	return results
}

// runMQL returns the rows of a query as a file gives them or, if isLive is set, through a publisher's index.
func (d *differential) runMQL(text string, isLive bool) (rows []string) {
	query, err := mql.Parse(text)
	testcluster.Must(d.t, err)
	ev, err := mql.NewEvaluator(query, mql.Options{Live: isLive}, func(row []byte) error {
		rows = append(rows, string(row))
		return nil
	})
	testcluster.Must(d.t, err)
	matcher := mql.NewIndex([]*mql.Query{query}).NewMatcher(nil, nil)
	for _, event := range d.events {
		if isLive {
			matched, err := matcher.Match(event, 0)
			testcluster.Must(d.t, err)
			event = matcher.Project(matched)
		}
		if event != nil {
			testcluster.Must(d.t, ev.Add(mql.DefaultStream, event, 0))
		}
	}
	testcluster.Must(d.t, ev.Close())
	return rows
}

// compare runs each query once for each element of isLiveModes.
func (d *differential) compare(isLiveModes ...bool) {
	results, rowCount := d.runDuckDB(), 0
	for i, query := range d.queries {
		rowCount += len(results[i])
		for _, isLive := range isLiveModes {
			if err := cookbook.CompareRows(d.runMQL(query.mql, isLive), results[i]); err != nil {
				d.t.Errorf("seed %d, live %v: %s\n%v", *seed, isLive, query.mql, err)
			}
		}
	}
	if rowCount < len(d.queries) {
		d.t.Errorf("only %d rows were compared", rowCount)
	}
}

func TestExpressions_AgreeWithDuckDB(t *testing.T) {
	d := newDifferential(t)
	for range 200 {
		for _, typeName := range []string{"int", "float", "text"} {
			v := d.generate(typeName, 1+d.IntN(3))
			query := expression{"select id, " + v.mql + " as v", "select id, " + v.sql + " as v from events"}
			d.queries = append(d.queries, query)
		}
		where := d.generate("bool", 1+d.IntN(3))
		d.queries = append(d.queries, expression{"select id where " + where.mql, "select id from events where " + where.sql})
	}
	d.compare(false, true)
}

func TestAggregates_AgreeWithDuckDB(t *testing.T) {
	d := newDifferential(t)
	for range 300 {
		key, v := d.generate(d.choose("bool", "text", "int"), 1), d.expand(d.choose(aggregates...), 2)
		const selectList = "select %s as key, %s as v, count(*) as n "
		d.queries = append(d.queries, expression{
			fmt.Sprintf(selectList+"group by key", key.mql, v.mql),
			fmt.Sprintf(selectList+"from events group by key", key.sql, v.sql),
		})
	}
	d.compare(false)
}
