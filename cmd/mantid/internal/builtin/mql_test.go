package builtin

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/jobbridge"
	"github.com/mantid-io/mantid/internal/testing/mqltest"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/job"
	"github.com/mantid-io/mantid/mql"
)

const workerCount = 3

// fakeCluster runs the operators of builtin:mql on several workers, in one goroutine and with a watermark that the test
// sets.
type fakeCluster struct {
	operators []engine.OperatorSpec
	workers   [][]engine.Operator // by operator
	// rotation shifts the key groups from worker to worker.
	rotation      int
	rows          []string
	lost          map[wire.Reason]int64
	markedWindows wire.WindowSet
	recordCount   int // between operators
	// isSingleWorker routes all key groups to the first worker.
	isSingleWorker bool
}

// operatorOutput routes the records of the operator at an index.
type operatorOutput struct {
	*fakeCluster
	operatorIndex int
}

func (o operatorOutput) RecordLoss(l wire.Loss) { o.lost[l.Reason] += l.Count }
func (o operatorOutput) CountLoss(l wire.Loss)  { o.RecordLoss(l) }

func (o operatorOutput) MarkWindow(window wire.Span) { o.markedWindows.AddMarker(window) }
func (operatorOutput) MarkOutputIncomplete(int64)    {}

func (o operatorOutput) Emit(r *engine.Record) {
	next := o.operatorIndex + 1
	if next == len(o.operators) {
		row := engine.AppendRow(nil, r)
		o.rows = append(o.rows, string(row))
		return
	}
	o.recordCount++
	index := 0
	if o.operators[next].Route == engine.ByGroup && !o.isSingleWorker {
		index = (r.Group + o.rotation) % workerCount
	}
	o.workers[next][index].Process(r)
}

// newFakeCluster reads as if from Kafka, so that the reader also matches and projects.
func newFakeCluster(t *testing.T, query string, parameters ...api.Pair) *fakeCluster {
	parameters = append(parameters, api.Pair{Name: "query", Value: query},
		api.Pair{Name: "kafka.brokers", Value: "127.0.0.1:1"}, api.Pair{Name: "kafka.topic", Value: "events"})
	declare := func(j *job.Job) { declareMQL(j) }
	pipeline, _, err := jobbridge.Compile(declare, workerapi.Assignment{Parameters: parameters},
		slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	c := &fakeCluster{operators: pipeline.Operators, workers: make([][]engine.Operator, len(pipeline.Operators)),
		lost: map[wire.Reason]int64{}}
	for i, spec := range c.operators {
		for index := range workerCount {
			operator := spec.Open(operatorOutput{c, i})
			operator.SetOwnedGroups(func(int) bool { return index == 0 })
			c.workers[i] = append(c.workers[i], operator)
		}
	}
	return c
}

func (c *fakeCluster) add(reader int, at int64, event string) {
	c.workers[0][reader].Process(&engine.Record{Time: at, Data: []byte(event)})
}

func (c *fakeCluster) advance(watermark int64) {
	for _, operator := range slices.Concat(c.workers...) {
		operator.Advance(watermark)
	}
}

// rotateKeyGroups transfers every key group of the second operator to the next worker.
func (c *fakeCluster) rotateKeyGroups(t *testing.T) {
	if c.operators[1].Route != engine.ByGroup {
		return
	}
	for group := range engine.KeyGroups {
		from, to := c.workers[1][(group+c.rotation)%workerCount], c.workers[1][(group+c.rotation+1)%workerCount]
		from.ExtractState(group, func(chunk []byte) {
			if err := to.MergeState(group, chunk); err != nil {
				t.Fatal(err)
			}
		})
	}
	c.rotation++
}

func TestMQL_AgreesWithNaiveEvaluationAcrossResizes(t *testing.T) {
	windows := []mqltest.Window{{Size: 100, Slide: 100}, {Size: 100, Slide: 20}, {Size: 100, Slide: 30},
		{Size: 20, Slide: 50}}
	seedCount := 100
	if testing.Short() {
		seedCount = 20
	}
	totalRows := 0
	for seed := range uint64(seedCount) {
		g := mqltest.NewGenerator(seed)
		query, events := g.GenerateQuery(windows[g.IntN(len(windows))]), g.GenerateEvents(g.GenerateTimes(60, 1000, 400))
		cluster := newFakeCluster(t, query.Text)
		for _, event := range events {
			if g.IntN(5) == 0 {
				cluster.advance(event.Time)
			}
			if g.IntN(20) == 0 {
				cluster.rotateKeyGroups(t)
			}
			cluster.add(g.IntN(workerCount), event.Time, event.JSON)
		}
		cluster.advance(2000)
		rowCount, err := query.Check(events, cluster.rows, mqltest.Tolerance{Unordered: true})
		if err != nil || len(cluster.lost) > 0 {
			t.Fatalf("seed %d: lost %v, error %v", seed, cluster.lost, err)
		}
		totalRows += rowCount
	}
	if totalRows < 10*seedCount {
		t.Errorf("only %d rows were compared", totalRows)
	}
}

func TestMQL_SendsOnePartialPerEventForSlidingWindows(t *testing.T) {
	cluster := newFakeCluster(t, "select k, count(*) window 10m 1s group by k")
	cluster.add(0, 1_000_000, `{"k":1}`)
	cluster.advance(2_000_000)
	if cluster.recordCount != 1 || len(cluster.rows) != 600 {
		t.Errorf("%d records gave %d rows, expected 1 and 600", cluster.recordCount, len(cluster.rows))
	}
}

func TestMQL_TruncatesAndCountsOversizedRow(t *testing.T) {
	const eventCount = 3000
	cluster := newFakeCluster(t, "select list(m) window 10s")
	for i := range eventCount {
		cluster.add(i%workerCount, 10_000, `{"m":"`+strings.Repeat("x", 1000)+`"}`)
	}
	cluster.advance(20_000)
	if len(cluster.rows) != 1 {
		t.Fatalf("%d rows, expected 1", len(cluster.rows))
	}
	row := mqltest.Decode(cluster.rows[0]).(map[string]any)
	kept, lost := len(row["LIST(m)"].([]any)), int(cluster.lost[wire.OverLimit])
	size := len(cluster.rows[0])
	if size > mql.MaxEventBytes || row["@partial"] != true ||
		kept < 1000 || kept+lost != eventCount {
		t.Errorf("a row of %d bytes has %d values, %d are counted, and @partial is %v", size, kept, lost, row["@partial"])
	}
}

// The events that do not fit may belong to key groups that give no row at all.
func TestMQL_FlagsEveryKeyGroupPastMemoryLimit(t *testing.T) {
	cluster := newFakeCluster(t, "select k, count(*) window 10s group by k", api.Pair{Name: "maxMemoryMB", Value: "1"})
	for i := range 1500 {
		cluster.add(0, 10_000, fmt.Sprintf(`{"k":"%01000d"}`, i))
		if i%100 == 0 {
			cluster.advance(10_000)
		}
	}
	cluster.advance(20_000)
	isComplete := func(row string) bool { return !strings.Contains(row, `"@partial":true`) }
	if cluster.lost[wire.OverLimit] == 0 || len(cluster.rows) == 0 || slices.ContainsFunc(cluster.rows, isComplete) {
		t.Errorf("lost %v, and not all of the %d rows are partial", cluster.lost, len(cluster.rows))
	}
}

func TestMQL_MarksWindowWhenHavingRemovesPartialGroup(t *testing.T) {
	for _, tail := range []string{"", " order by n", " order by n limit 1"} {
		cluster := newFakeCluster(t, "select password, count(*) as n window 10s group by password having n > 1"+tail)
		cluster.add(0, 10_000, `{"password":"a"}`)
		cluster.advance(30_000)
		if len(cluster.rows) > 0 || !slices.Equal(cluster.markedWindows, wire.WindowSet{{From: 10_000, To: 20_000}}) {
			t.Errorf("with %q: rows %v, marked windows %v", tail, cluster.rows, cluster.markedWindows)
		}
	}
}

func TestMQL_MarksCountWindowWhenHavingRemovesPartialRow(t *testing.T) {
	cluster := newFakeCluster(t, "select sum(n) as s window |2| having s > 10")
	for range 3 {
		cluster.add(0, 10_000, `{"n":1}`)
	}
	if len(cluster.markedWindows) > 0 {
		t.Errorf("a complete window marked %v", cluster.markedWindows)
	}
	cluster.workers[1][0].MarkIncomplete(10_000)
	cluster.add(0, 10_001, `{"n":1}`)
	if len(cluster.rows) > 0 || !slices.Equal(cluster.markedWindows, wire.WindowSet{{}}) {
		t.Errorf("rows %v and marked windows %v, expected only the zero window", cluster.rows, cluster.markedWindows)
	}
}

// addLargeGroups adds groups that are each charged about 2 KiB, so that some 500 fill a limit of 1 MiB.
func (c *fakeCluster) addLargeGroups(at int64, groupCount int) {
	for i := range groupCount {
		c.add(0, at, fmt.Sprintf(`{"k":"%0600d"}`, i))
	}
}

func TestMQL_OperatorsShareOneMemoryLimit(t *testing.T) {
	const groupCount = 400
	const query = "select k, count(*) as n window 10s group by k order by n"
	oneMiB := api.Pair{Name: "maxMemoryMB", Value: "1"}

	cluster := newFakeCluster(t, query, oneMiB)
	cluster.addLargeGroups(10_000, groupCount)
	cluster.advance(20_000)
	if len(cluster.rows) != groupCount || len(cluster.lost) > 0 {
		t.Errorf("one window that fits gave %d rows and lost %v", len(cluster.rows), cluster.lost)
	}

	// The sorting operator still holds the first window when the second comes.
	cluster = newFakeCluster(t, query, oneMiB)
	for _, at := range []int64{10_000, 20_000} {
		cluster.addLargeGroups(at, groupCount)
		for _, operator := range slices.Concat(cluster.workers[:2]...) {
			operator.Advance(at + 10_000)
		}
	}
	cluster.advance(30_000)
	if lostCount := int(cluster.lost[wire.OverLimit]); lostCount == 0 || len(cluster.rows) >= 2*groupCount {
		t.Errorf("two windows that do not fit together gave %d rows and lost %v", len(cluster.rows), cluster.lost)
	}
}

func TestMQL_ReaderFlushesStateEarly(t *testing.T) {
	oneMiB := api.Pair{Name: "maxMemoryMB", Value: "1"}
	cluster := newFakeCluster(t, "select k, count(*) window 10s group by k", oneMiB)
	cluster.addLargeGroups(10_000, 400)
	if heldBytes := cluster.workers[0][0].(*readerOperator).ev.UsedBytes(); heldBytes > 1<<20/8 {
		t.Errorf("it holds %d bytes", heldBytes)
	}
}

func TestMQL_MasksKafkaEventsAndCountsInvalidOnes(t *testing.T) {
	cluster := newFakeCluster(t, "select password, card, n", api.Pair{Name: "mask", Value: "card"})
	cluster.add(0, 1000, `{"password":"hunter2","card":"4111","n":1}`)
	cluster.add(0, 1000, `{"n":`)
	cluster.advance(2000)
	rows := strings.Join(cluster.rows, "\n")
	if len(cluster.rows) != 1 || strings.Contains(rows, "hunter2") || strings.Contains(rows, "4111") {
		t.Errorf("the rows are %s, expected one with both values masked", rows)
	}
	if cluster.lost[wire.InvalidEvent] != 1 {
		t.Errorf("the losses are %v, expected one invalid event", cluster.lost)
	}
}

func TestMQL_CountsLateEvents(t *testing.T) {
	cluster := newFakeCluster(t, "select count(*) as n window 1s")
	cluster.add(0, 1500, `{}`)
	cluster.advance(2000)
	cluster.add(0, 1600, `{}`)
	cluster.advance(2001)
	if cluster.lost[wire.Late] != 1 || len(cluster.rows) != 1 || !strings.Contains(cluster.rows[0], `"n":1`) {
		t.Errorf("the rows are %v and the losses %v, expected one event in each", cluster.rows, cluster.lost)
	}
}

func TestMQL_TransfersRowCountOfLimitBeforeNewOwnerEmits(t *testing.T) {
	cluster := newFakeCluster(t, "select n limit 3")
	oldOwner, newOwner := cluster.workers[1][0], cluster.workers[1][1]
	for n := range 2 {
		oldOwner.Process(&engine.Record{Time: 1000, Data: fmt.Appendf(nil, `{"n":%d}`, n)})
	}
	for n := 2; n < 5; n++ {
		newOwner.Process(&engine.Record{Time: 1000, Data: fmt.Appendf(nil, `{"n":%d}`, n)})
	}
	if watermark := newOwner.Acknowledge(2000); watermark != engine.NoTime {
		t.Errorf("with buffered events, the new owner acknowledges %d, expected nothing", watermark)
	}
	oldOwner.ExtractState(0, func(chunk []byte) {
		if err := newOwner.MergeState(0, chunk); err != nil {
			t.Fatal(err)
		}
	})
	newOwner.SetOwnedGroups(func(int) bool { return true })
	if expected := []string{`{"n":0}`, `{"n":1}`, `{"n":2}`}; !slices.Equal(cluster.rows, expected) {
		t.Errorf("the rows are %v, expected %v", cluster.rows, expected)
	}
}

// A Kafka source commits up to the acknowledged time, so that must not pass an event whose row is still to come.
func TestMQL_AcknowledgesNoEventOfOpenWindow(t *testing.T) {
	for query, expected := range map[string]int64{
		"select n":                      12_500,
		"select count(*) window 10s":    10_000,
		"select count(*) window 10s 5s": 5000,
		"select count(*) window |2|":    11_000,
	} {
		cluster := newFakeCluster(t, query)
		cluster.add(0, 11_000, `{"n":1}`)
		cluster.advance(12_500)
		if watermark := cluster.workers[1][0].Acknowledge(12_500); watermark != expected {
			t.Errorf("%s acknowledges %d, expected %d", query, watermark, expected)
		}
	}
}

func TestMQL_FlagsIncompleteWindowsAndSkipsEmittedOnes(t *testing.T) {
	cluster := newFakeCluster(t, "select count(*) as n window 1s")
	operator := cluster.workers[1][0]
	operator.SkipWindowsBefore(2000)
	operator.MarkIncomplete(2500)
	for _, eventTime := range []int64{1500, 2500, 3500, 4500} {
		cluster.add(0, eventTime, `{}`)
	}
	cluster.advance(4000)
	operator.Close()
	expected := []string{
		`{"n":1,"@window":{"start":2000,"end":3000},"@partial":true}`,
		`{"n":1,"@window":{"start":3000,"end":4000}}`,
		`{"n":1,"@window":{"start":4000,"end":5000},"@partial":true}`,
	}
	if !slices.Equal(cluster.rows, expected) {
		t.Errorf("the rows are %v, expected %v", cluster.rows, expected)
	}
}
