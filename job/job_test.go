package job_test

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/jobbridge"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/job"
	"github.com/mantid-io/mantid/job/jobtest"
)

func readTexts(j *job.Job) *job.Stream[string] { return j.From[string](job.Query(j, "select *")) }
func identity(s string) string                 { return s }

func declareCount(window job.Window) func(*job.Job) {
	return func(j *job.Job) { readTexts(j).KeyBy(identity).Aggregate(window, job.Count[string]()).To(job.SSE()) }
}

// parseEvents makes an event of each word, such as "1500a": a time in milliseconds and a value.
func parseEvents(script string) (events []jobtest.Event) {
	for word := range strings.FieldsSeq(script) {
		var ms int
		var value string
		_, _ = fmt.Sscanf(word, "%d%s", &ms, &value)
		events = append(events, jobtest.Event{At: time.Duration(ms) * time.Millisecond, Value: value})
	}
	return events
}

func expectRows(t *testing.T, got jobtest.Result, expected ...string) {
	t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(got.Rows)), slices.Sorted(slices.Values(expected))) {
		t.Errorf("got %s\nexpected %s\nproblems: %v", got.Rows, expected, got.Problems)
	}
}

func formatCountRow(key string, n, start, end int) string {
	return fmt.Sprintf(`{"key":%q,"value":%d,"@window":{"start":%d,"end":%d}}`, key, n, start, end)
}

func TestAggregate_EmitsRowPerKeyAndWindow(t *testing.T) {
	events := parseEvents("0x 999x 999y 1000x 5x 2500x")
	tumbling := jobtest.Run(t, declareCount(job.Tumbling(time.Second)), nil, events...)
	expectRows(t, tumbling, formatCountRow("x", 2, 0, 1000), formatCountRow("y", 1, 0, 1000),
		formatCountRow("x", 1, 1000, 2000), formatCountRow("x", 1, 2000, 3000))
	if tumbling.Lost["late"] != 1 {
		t.Errorf("lost %v", tumbling.Lost)
	}
	expectRows(t, jobtest.Run(t, declareCount(job.Sliding(2*time.Second, time.Second)), nil, parseEvents("500x 1500x")...),
		formatCountRow("x", 1, -1000, 1000), formatCountRow("x", 2, 0, 2000), formatCountRow("x", 1, 1000, 3000))
	expectRows(t, jobtest.Run(t, declareCount(job.Every(2)), nil, events...), `{"key":"x","value":2}`,
		`{"key":"x","value":2}`)
}

func TestStream_PanicDropsOneValueAndFlagsWindow(t *testing.T) {
	got := jobtest.Run(t, func(j *job.Job) {
		letters := readTexts(j).FlatMap(func(s string) []string { return strings.Split(s, "") })
		checked := letters.Map(func(s string) string { return map[bool][]string{true: {s}}[s != "!"][0] })
		counts := checked.Shuffle().KeyBy(identity).Aggregate(job.Tumbling(time.Second), job.Count[string]())
		counts.Map(func(r job.Row[int64]) int64 { return r.Value }).To(job.SSE())
	}, nil, parseEvents("0x!x 1000x")...)
	expectRows(t, got, `{"value":2,"@window":{"start":0,"end":1000},"@partial":true}`,
		`{"value":1,"@window":{"start":1000,"end":2000}}`)
	if got.Lost["panic"] != 1 || !strings.Contains(got.Problems[0], "job_test.go:") || !strings.Contains(got.Problems[0],
		"index out of range") {
		t.Errorf("lost %v: %v", got.Lost, got.Problems)
	}
}

// opaqueText has only a hidden field, and the methods of encoding/json/v2.
type opaqueText struct{ text string }

func (s opaqueText) MarshalJSONTo(e *jsontext.Encoder) error { return json.MarshalEncode(e, s.text) }

func (s *opaqueText) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	return json.UnmarshalDecode(d, &s.text)
}

func TestShuffle_UsesCustomJSONMethods(t *testing.T) {
	got := jobtest.Run(t, func(j *job.Job) {
		readTexts(j).Map(func(string) opaqueText { return opaqueText{"kept"} }).Shuffle().To(job.SSE())
	}, nil, jobtest.Event{Value: "a"})
	expectRows(t, got, `{"value":"kept"}`)
}

func TestTo_TakesPartialFlagOnlyFromRow(t *testing.T) {
	emit := func(declare func(*job.Job)) wire.RowMetadata {
		pipeline, _, err := jobbridge.Compile(declare, workerapi.Assignment{}, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		var out metadataEmitter
		pipeline.Operators[0].Open(&out).Process(&engine.Record{Data: []byte(`{"@partial":true}`)})
		return out.metadata
	}
	if emit(func(j *job.Job) { j.From[[]byte](job.Query(j, "select *")).To(job.SSE()) }).Partial {
		t.Error("an event's own member has flagged its row")
	}
	if !emit(func(j *job.Job) { j.From[job.Row[int]](job.Query(j, "select *")).To(job.SSE()) }).Partial {
		t.Error("Row.Partial is lost")
	}
}

// metadataEmitter keeps the metadata of the last record.
type metadataEmitter struct {
	engine.Emitter
	metadata wire.RowMetadata
}

func (e *metadataEmitter) Emit(r *engine.Record) { e.metadata = r.Metadata }

func TestFrom_CountsUndecodableEvents(t *testing.T) {
	type order struct{ Total float64 }
	got := jobtest.Run(t, func(j *job.Job) {
		orders := j.From[order](job.Query(j, "select total")).Filter(func(o order) bool { return o.Total > 1 })
		orders.KeyBy(func(order) string { return "" }).Aggregate(job.Every(2),
			job.Sum(func(o order) float64 { return o.Total })).To(job.SSE())
	}, nil, jobtest.Event{Value: `{"total":"much"}`}, jobtest.Event{At: 1e6, Value: order{1}},
		jobtest.Event{At: 1e6, Value: order{2}}, jobtest.Event{At: 1e6, Value: order{2.5}})
	expectRows(t, got, `{"key":"","value":4.5}`)
	if got.Lost["invalid_event"] != 1 {
		t.Errorf("lost %v", got.Lost)
	}
}

func compile(declare func(*job.Job), parameters ...api.Pair) (*engine.Pipeline, error) {
	p, _, err := jobbridge.Compile(declare, workerapi.Assignment{Parameters: parameters}, slog.New(slog.DiscardHandler))
	return p, err
}

func TestCompile_ReportsDeclarationErrors(t *testing.T) {
	type hidden struct{ Inner []struct{ n int } }
	for expected, declare := range map[string]func(*job.Job){
		`no parameter "given"; it takes target`: func(j *job.Job) { readTexts(j).To(job.SSE()) },
		`given is "soon": expected a period`:    func(j *job.Job) { j.Duration("given", 0, "") },
		"parameter key is missing: the key":     func(j *job.Job) { j.Required("key", "the key") },
		"field n would be lost":                 func(j *job.Job) { j.From[hidden](job.Query(j, "select *")).Shuffle() },
		"used twice":                            func(j *job.Job) { s := readTexts(j); s.Shuffle(); s.Shuffle() },
		"has no sink":                           func(j *job.Job) { j.String("given", "", "") },
		"at least 1ms":                          declareCount(job.Tumbling(0)),
		"column 15":                             func(j *job.Job) { job.Query(j, "select * where") },
		"HOST:PORT":                             func(j *job.Job) { job.Fixed(j, "shop") },
		"http or https":                         func(j *job.Job) { job.Webhook(j, "example.org/hook") },
		"panicked at job_test.go":               func(*job.Job) { panic("boom") },
	} {
		_, err := compile(declare, api.Pair{Name: "given", Value: "soon"})
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %s", err, expected)
		}
	}
}

func TestCompile_RejectsUnusableSource(t *testing.T) {
	replayable := job.NewReplayableSource(func(context.Context, *job.ReplayableSourceContext) error { return nil })
	for _, testCase := range []struct {
		source   job.Source
		window   job.Window
		expected string
	}{
		{job.Source{}, job.Every(2), "zero Source"},
		{replayable, job.Every(2), "cannot use Aggregate"},
		{replayable, job.Tumbling(time.Second), "cannot use Aggregate"},
	} {
		_, err := compile(func(j *job.Job) {
			j.From[string](testCase.source).KeyBy(identity).Aggregate(testCase.window, job.Count[string]()).To(job.SSE())
		})
		if err == nil || !strings.Contains(err.Error(), testCase.expected) {
			t.Errorf("the error is %v, expected %q", err, testCase.expected)
		}
	}
}

func TestQuery_ParsesMantisTargets(t *testing.T) {
	declare := func(j *job.Job) { readTexts(j).To(job.SSE()) }
	if _, err := compile(declare, api.Pair{
		Name:  "target",
		Value: `{"targets":[{"sourceJobName":"A","criterion":"select a","isBroadcastMode":"true"},{"sourceJobName":"B"}]}`,
	}); err != nil {
		t.Error(err)
	}
	if _, err := compile(declare, api.Pair{
		Name: "target", Value: `{"targets":[{"sourceJobName":"A","criterion":"select"}]}`,
	}); err == nil {
		t.Error("a bad criterion was taken")
	}
}

func TestLogSink_WritesRow(t *testing.T) {
	var log bytes.Buffer
	sink := job.Log(&job.Job{Log: slog.New(slog.NewTextHandler(&log, nil))})
	err := sink.Send(t.Context(), []job.Output{{JSON: []byte(`{"a":1}`)}})
	if err != nil || !strings.Contains(log.String(), `row="{\"a\":1}"`) {
		t.Errorf("%v: %s", err, &log)
	}
}

type recordingEmitter struct{ rows *[]string }

func (c recordingEmitter) Emit(r *engine.Record) { *c.rows = append(*c.rows, string(r.Data)) }
func (c recordingEmitter) MarkWindow(w wire.Span) {
	*c.rows = append(*c.rows, fmt.Sprint("marker ", w))
}
func (c recordingEmitter) RecordLoss(l wire.Loss)   { *c.rows = append(*c.rows, l.String()) }
func (c recordingEmitter) CountLoss(l wire.Loss)    { c.RecordLoss(l) }
func (recordingEmitter) MarkOutputIncomplete(int64) {}

// Key groups move at random among three workers, and records reach the new owner before the state does. The rows must
// equal those of a single worker.
func TestAggregate_StateTransferChangesNoRow(t *testing.T) {
	for seed := range uint64(60) {
		r := rand.New(rand.NewPCG(seed, 0))
		window := []job.Window{
			job.Tumbling(50 * time.Millisecond), job.Sliding(60*time.Millisecond, 20*time.Millisecond), job.Every(3),
		}[seed%3]
		var rows []string
		var workers []engine.Operator
		owners, changes := map[int]int{}, 0
		for range 3 {
			p, err := compile(func(j *job.Job) {
				keyed := readTexts(j).KeyBy(identity).OnKeysChanged(func(func(string) bool) { changes++ })
				keyed.Aggregate(window, job.Count[string]()).To(job.SSE())
			})
			if err != nil {
				t.Fatal(err)
			}
			workers = append(workers, p.Operators[1].Open(recordingEmitter{&rows}))
		}
		var events []jobtest.Event
		for now := int64(0); now < 400; now += 40 {
			for key := range 8 {
				owners[engine.GroupOf(fmt.Append(nil, key))] = r.IntN(3)
			}
			for range r.IntN(30) {
				key := fmt.Append(nil, r.IntN(8))
				group := engine.GroupOf(key)
				events = append(events, jobtest.Event{At: time.Duration(now) * time.Millisecond, Value: key})
				workers[owners[group]].Process(&engine.Record{Time: now, Group: group, Key: key, Data: key})
			}
			for i, w := range workers {
				for group, owner := range owners {
					if owner != i {
						w.ExtractState(group, func(chunk []byte) {
							if err := workers[owner].MergeState(group, chunk); err != nil {
								t.Fatal(err)
							}
						})
					}
				}
			}
			for i, w := range workers {
				w.SetOwnedGroups(func(group int) bool { owner, used := owners[group]; return used && owner == i })
				w.Advance(now)
			}
		}
		for _, w := range workers {
			w.Advance(10_000)
		}
		expectRows(t, jobtest.Result{Rows: rows}, jobtest.Run(t, declareCount(window), nil, events...).Rows...)
		if changes < 10 {
			t.Errorf("seed %d: %d changes of keys were announced", seed, changes)
		}
	}
}
