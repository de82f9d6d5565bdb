package mql_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/testing/mqltest"
	"github.com/mantid-io/mantid/mql"
)

// propertyCase is one seed's query, among others that share the publisher, and its events in order of time.
type propertyCase struct {
	*testing.T
	generator mqltest.Generator
	query     *mqltest.Query
	index     *mql.Index // the query is at 0
	events    []mqltest.Event
}

// checkProperty compares the rows that evaluate returns with the naive result, for many seeds.
func checkProperty(t *testing.T, tolerance mqltest.Tolerance, evaluate func(c *propertyCase) []string) {
	windows := []mqltest.Window{
		{Size: 100, Slide: 100}, {Size: 100, Slide: 20}, {Size: 100, Slide: 30}, {Size: 70, Slide: 60}, {Size: 20, Slide: 50},
	}
	seedCount := scaleCaseCount(150)
	totalRows := 0
	for seed := range uint64(seedCount) {
		g := mqltest.NewGenerator(seed)
		c := &propertyCase{T: t, generator: g, query: g.GenerateQuery(windows[g.IntN(len(windows))])}
		queries := []*mql.Query{mustParse(t, c.query.Text)}
		for range g.IntN(3) {
			queries = append(queries, mustParse(t, g.GenerateQuery(windows[0]).Text))
		}
		c.index, c.events = mql.NewIndex(queries), g.GenerateEvents(g.GenerateTimes(60, 1000, 50+g.Int64N(800)))
		rows := evaluate(c)
		rowCount, err := c.query.Check(c.events, rows, tolerance)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		totalRows += rowCount
	}
	if totalRows < 10*seedCount {
		t.Errorf("only %d rows were compared", totalRows)
	}
}

func (c *propertyCase) requireNoError(err error) {
	c.Helper()
	if err != nil {
		c.Fatalf("%s: %v", c.query.Text, err)
	}
}

// match returns the queries that accept event, or nil unless the case's own is one.
func (c *propertyCase) match(matcher *mql.Matcher, event mqltest.Event) []int32 {
	matched, err := matcher.Match([]byte(event.JSON), event.Time)
	c.requireNoError(err)
	if !slices.Contains(matched, 0) {
		return nil
	}
	return matched
}

func (c *propertyCase) closeEvaluator(ev *mql.Evaluator) {
	c.requireNoError(ev.Close())
	if counts := ev.Counts(); counts != (mql.Counts{}) {
		c.Fatalf("%s: counts are %+v", c.query.Text, counts)
	}
}

func TestEvaluator_UnorderedFileAgreesWithNaiveEvaluation(t *testing.T) {
	checkProperty(t, mqltest.Tolerance{}, func(c *propertyCase) []string {
		times := c.generator.GenerateTimes(60, 1000, 400)
		c.generator.Shuffle(len(times), func(i, j int) { times[i], times[j] = times[j], times[i] })
		c.events = c.generator.GenerateEvents(times)
		ev, rows := newEvaluator(t, c.query.Text, mql.Options{TimeField: "t", TimeUnit: time.Millisecond})
		for _, event := range c.events {
			addEvents(t, ev, 0, event.JSON)
		}
		c.closeEvaluator(ev)
		return *rows
	})
}

func TestEvaluator_LiveEventsAgreeWithNaiveEvaluation(t *testing.T) {
	checkProperty(t, mqltest.Tolerance{}, func(c *propertyCase) []string {
		matcher := c.index.NewMatcher(nil, nil)
		ev, rows := newEvaluator(t, c.query.Text, mql.Options{Live: true})
		for _, event := range c.events {
			ev.AdvanceWatermark(event.Time - c.generator.Int64N(40))
			if matched := c.match(matcher, event); matched != nil {
				addEvents(t, ev, event.Time, string(matcher.Project(matched)))
			}
		}
		c.closeEvaluator(ev)
		return *rows
	})
}

func TestPane_AgreesWithNaiveEvaluation(t *testing.T) {
	checkProperty(t, mqltest.Tolerance{Sketches: true}, func(c *propertyCase) []string {
		q, matcher := mustParse(t, c.query.Text), c.index.NewMatcher(nil, nil)
		ev, rows := newEvaluator(t, c.query.Text, mql.Options{Live: true})
		var pane mql.Pane
		var paneEnd int64
		sendPane := func() {
			pane.Take(func(chunk []byte) { c.requireNoError(ev.MergePane(chunk, paneEnd-1)) })
		}
		for _, event := range c.events {
			aggregates := q.CanPreAggregate() && c.generator.IntN(5) > 0
			if event.Time >= paneEnd || !aggregates {
				sendPane()
				paneEnd = q.PaneEnd(event.Time)
				ev.AdvanceWatermark(event.Time)
			}
			switch matched := c.match(matcher, event); {
			case matched == nil:
			case aggregates:
				matcher.Aggregate(0, &pane)
			default:
				addEvents(t, ev, event.Time, string(matcher.Project(matched)))
			}
		}
		sendPane()
		c.closeEvaluator(ev)
		return *rows
	})
}

// A reader passes partial results to an owner, which is now and then replaced by one whose watermark is behind.
func TestTakePartials_AgreesWithNaiveEvaluation(t *testing.T) {
	checkProperty(t, mqltest.Tolerance{}, func(c *propertyCase) (rows []string) {
		for !mustParse(t, c.query.Text).CanPreAggregate() {
			c.query = c.generator.GenerateQuery(mqltest.Window{Size: 90, Slide: 20})
		}
		matcher := mql.NewIndex([]*mql.Query{mustParse(t, c.query.Text)}).NewMatcher(nil, nil)
		reader, _ := newEvaluator(t, c.query.Text, mql.Options{Live: true})
		owner, ownerRows := newEvaluator(t, c.query.Text, mql.Options{Live: true})
		transfer := func(from, to *mql.Evaluator) {
			c.requireNoError(from.TakePartials(3, func(_ int, _ int64, chunk []byte) {
				c.requireNoError(to.MergePartial(chunk))
			}))
			if counts := from.Counts(); counts != (mql.Counts{}) {
				t.Fatalf("%s: counts are %+v", c.query.Text, counts)
			}
		}
		var watermark int64
		for _, event := range c.events {
			if c.generator.IntN(4) == 0 {
				transfer(reader, owner)
				watermark = event.Time
				owner.AdvanceWatermark(watermark)
			}
			if c.generator.IntN(15) == 0 {
				replacement, replacementRows := newEvaluator(t, c.query.Text, mql.Options{Live: true})
				replacement.AdvanceWatermark(watermark - c.generator.Int64N(100))
				transfer(owner, replacement)
				rows = append(rows, *ownerRows...)
				owner, ownerRows = replacement, replacementRows
			}
			if matched := c.match(matcher, event); matched != nil {
				addEvents(t, reader, event.Time, string(matcher.Project(matched)))
			}
		}
		transfer(reader, owner)
		c.closeEvaluator(owner)
		return append(rows, *ownerRows...)
	})
}

// Closing a window compacts its panes and caches its groups, and late events must undo both.
func TestSlidingWindow_LateEventsAgreeWithNaiveCounts(t *testing.T) {
	const size, slide = 50, 10
	for seed := range uint64(100) {
		g := mqltest.NewGenerator(seed)
		query := fmt.Sprintf("select k, count(distinct u) as n window %dms %dms group by k order by k", size, slide)
		ev, rows := newEvaluator(t, query, mql.Options{Live: true})
		users := map[[2]int64]map[int]bool{} // by window start and k
		watermark := int64(1000)
		for range 100 {
			watermark += g.Int64N(6)
			ev.AdvanceWatermark(watermark)
			at, k, user := watermark+10-g.Int64N(60)*g.Int64N(2), g.Int64N(3), g.IntN(12)
			addEvents(t, ev, at, fmt.Sprintf(`{"k":%d,"u":%d}`, k, user))
			for start := at / slide * slide; start+size > max(at, watermark); start -= slide {
				key := [2]int64{start, k}
				if users[key] == nil {
					users[key] = map[int]bool{}
				}
				users[key][user] = true
			}
		}
		ev.AdvanceWatermark(watermark + 2*size)
		var expected []string
		for _, key := range slices.SortedFunc(maps.Keys(users),
			func(a, b [2]int64) int { return slices.Compare(a[:], b[:]) }) {
			expected = append(expected,
				formatWindowRow(fmt.Sprintf(`"k":%d,"n":%d`, key[1], len(users[key])), key[0], key[0]+size, false))
		}
		if !slices.Equal(*rows, expected) {
			t.Fatalf("seed %d: got %v, expected %v", seed, *rows, expected)
		}
	}
}
