package mqltest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Window is a time window's length and period, in milliseconds.
type Window struct{ Size, Slide int64 }

// Query is a generated query with a time window, for events from [Generator.GenerateEvents].
// Every row has the least id of its events under "i".
type Query struct {
	Text    string
	window  Window
	where   Condition
	summary bool
	columns []column
	groupBy []Path
	having  func(events []any) bool
	// limit applies only to an ordered query. It is 0 if there is none.
	ordered bool
	limit   int
}

// GenerateQuery returns a plain query or a summary, with a random choice of the other clauses.
func (g Generator) GenerateQuery(window Window) *Query {
	q := &Query{window: window, where: g.GenerateCondition(2), summary: g.IntN(4) > 0, ordered: g.IntN(3) == 0}
	if where := q.where; g.IntN(2) == 0 { // most conditions accept few events
		q.where = Condition{"not " + where.Text, func(event any) bool { return !where.Holds(event) }}
	}
	items, order := []string{"id as i"}, "i desc"
	clauses := []string{fmt.Sprintf("window %dms %dms", window.Size, window.Slide), "where " + q.where.Text}
	if g.IntN(3) > 0 {
		q.groupBy = []Path{g.GeneratePath(false)}
		clauses = append(clauses, "group by "+q.groupBy[0].Text)
	}
	if q.summary {
		items, order = []string{"min(id) as i"}, "count(*) desc, i"
	}
	for i := range 1 + g.IntN(5) {
		c := column{argument: g.GeneratePath(false)}
		if q.summary {
			c.function = g.Choose("", "count", "count", "sum", "avg", "min", "max", "list", "p1", "p10", "p50", "p75", "p995")
			c.distinct = c.function != "" && g.IntN(3) == 0
		}
		q.columns = append(q.columns, c)
		items = append(items, fmt.Sprintf("%s as c%d", c.formatText(), i))
	}
	if q.summary && g.IntN(3) == 0 {
		c := column{function: g.Choose("count", "min", "max"), argument: g.GeneratePath(false)}
		operator, bound := g.generateOperator(), json.Number(g.Choose("1", "2.5", "12"))
		q.having = func(events []any) bool { return !applyOperator(c.evaluate(events), operator, bound) }
		clauses = append(clauses, fmt.Sprintf("having not %s %s %s", c.formatText(), operator, bound))
	}
	if q.ordered {
		clauses = append(clauses, "order by "+order)
	}
	if q.ordered && q.groupBy != nil && g.IntN(2) == 0 {
		q.limit = 1 + g.IntN(4)
		clauses = append(clauses, "limit "+strconv.Itoa(q.limit))
	}
	q.Text = "select " + strings.Join(items, ", ") + " " + strings.Join(clauses, " ")
	return q
}

// expectedRow holds the decoded events that a row stands for. id is the least of their ids.
type expectedRow struct {
	start, id int64
	events    []any
}

func getInteger(object any, key string) int64 {
	number, _ := getChild(object, key, false).(json.Number)
	n, _ := number.Int64() // 0 if it is absent
	return n
}

// evaluate returns the rows of the windows that have a matching event. It adds each event to each of its windows.
func (q *Query) evaluate(events []Event) (rows []expectedRow) {
	windows := map[int64][]expectedRow{}
	for _, event := range events {
		decoded := Decode(event.JSON)
		if !q.where.Holds(decoded) {
			continue
		}
		for start := event.Time / q.window.Slide * q.window.Slide; start+q.window.Size > event.Time; start -= q.window.Slide {
			i := slices.IndexFunc(windows[start], func(row expectedRow) bool { return q.shareRow(row.events[0], decoded) })
			if i < 0 {
				i = len(windows[start])
				windows[start] = append(windows[start], expectedRow{start: start, id: getInteger(decoded, "id")})
			}
			windows[start][i].events = append(windows[start][i].events, decoded)
		}
	}
	for _, window := range windows {
		window = slices.DeleteFunc(window, func(row expectedRow) bool { return q.having != nil && !q.having(row.events) })
		if q.ordered && q.summary {
			slices.SortStableFunc(window, func(a, b expectedRow) int { return cmp.Compare(len(b.events), len(a.events)) })
		} else if q.ordered {
			slices.Reverse(window)
		}
		rows = append(rows, window[:min(len(window), cmp.Or(q.limit, len(window)))]...)
	}
	slices.SortStableFunc(rows, func(a, b expectedRow) int { return cmp.Compare(a.start, b.start) })
	return rows
}

// shareRow reports whether two events of one window are in the same row.
func (q *Query) shareRow(a, b any) bool {
	return q.summary && !slices.ContainsFunc(q.groupBy, func(p Path) bool {
		return Canonicalize(p.Resolve(a)[0]) != Canonicalize(p.Resolve(b)[0])
	})
}

// Tolerance names the differences from the naive result that [Query.Check] accepts.
type Tolerance struct {
	// Unordered is for events that took several routes, so lists and first values may have any order.
	Unordered bool
	// Sketches accepts rows flagged as approximate, with percentiles within 1%.
	Sketches bool
	// Partial accepts rows flagged as partial. They must be complete all the same.
	Partial bool
}

// Check compares rows, as JSON, with the naive result over events, whose times must be positive.
// It ignores the rows of empty windows, and returns how many others it compared.
func (q *Query) Check(events []Event, rows []string, tolerance Tolerance) (rowCount int, err error) {
	var actual []any
	for _, text := range rows {
		if row := Decode(text); getChild(row, "i", false) != nil {
			actual = append(actual, row)
		}
	}
	getStart := func(row any) int64 { return getInteger(getChild(row, "@window", false), "start") }
	slices.SortStableFunc(actual, func(a, b any) int {
		if q.ordered {
			return cmp.Compare(getStart(a), getStart(b))
		}
		return cmp.Or(cmp.Compare(getStart(a), getStart(b)), cmp.Compare(getInteger(a, "i"), getInteger(b, "i")))
	})
	expected := q.evaluate(events)
	if len(actual) != len(expected) {
		return 0, fmt.Errorf("%s: %d rows, expected %d", q.Text, len(actual), len(expected))
	}
	for i, row := range actual {
		if err := q.checkRow(row, expected[i], tolerance); err != nil {
			return 0, fmt.Errorf("%s: row %v: %w", q.Text, row, err)
		}
	}
	return len(expected), nil
}

func (q *Query) checkRow(row any, expected expectedRow, tolerance Tolerance) error {
	window, approximate := getChild(row, "@window", false), getChild(row, "@approximate", false) != nil
	switch {
	case getInteger(window, "start") != expected.start || getInteger(window, "end") != expected.start+q.window.Size:
		return fmt.Errorf("expected the window that starts at %d", expected.start)
	case getInteger(row, "i") != expected.id:
		return fmt.Errorf("expected i to be %d", expected.id)
	case approximate && !tolerance.Sketches, getChild(row, "@partial", false) != nil && !tolerance.Partial:
		return fmt.Errorf("expected an exact, complete row for window %d", expected.start)
	}
	for i, c := range q.columns {
		actual := getChild(row, "c"+strconv.Itoa(i), false)
		if err := c.check(actual, expected.events, approximate, tolerance.Unordered); err != nil {
			return err
		}
	}
	return nil
}
