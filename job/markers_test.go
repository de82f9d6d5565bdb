package job_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/job"
	"github.com/mantid-io/mantid/job/jobtest"
)

// markerEmitter keeps only the windows that are marked.
type markerEmitter struct{ windows wire.WindowSet }

func (*markerEmitter) Emit(*engine.Record)           {}
func (*markerEmitter) RecordLoss(wire.Loss)          {}
func (*markerEmitter) CountLoss(wire.Loss)           {}
func (*markerEmitter) MarkOutputIncomplete(int64)    {}
func (e *markerEmitter) MarkWindow(window wire.Span) { e.windows.Add(window) }

func TestStream_MarksWindowOfRemovedUpstreamRow(t *testing.T) {
	complete, partial := wire.Span{From: 10, To: 20}, wire.Span{From: 20, To: 30}
	reject := func(string) bool { return false }
	for name, c := range map[string]struct {
		declare  func(*job.Job)
		expected []wire.Span
	}{
		"Filter": {func(j *job.Job) { readTexts(j).Filter(reject).To(job.SSE()) }, []wire.Span{partial}},
		"FlatMap": {
			func(j *job.Job) { readTexts(j).FlatMap(func(string) []int { return nil }).To(job.SSE()) },
			[]wire.Span{partial},
		},
		"a panic": {
			func(j *job.Job) { readTexts(j).Map(func(string) int { panic("failure") }).To(job.SSE()) },
			[]wire.Span{complete, partial},
		},
		"a job with windows of its own": {func(j *job.Job) {
			readTexts(j).Filter(reject).KeyBy(identity).Aggregate(job.Tumbling(1e7), job.Count[string]()).To(job.SSE())
		}, nil},
	} {
		pipeline, err := compile(c.declare)
		if err != nil {
			t.Fatal(err)
		}
		var out markerEmitter
		operator := pipeline.Operators[0].Open(&out)
		for _, metadata := range []wire.RowMetadata{{Window: complete}, {Window: partial, Partial: true}} {
			operator.Process(&engine.Record{Data: []byte("row"), Metadata: metadata})
		}
		if !slices.Equal(out.windows, c.expected) {
			t.Errorf("%s marked %v, expected %v", name, out.windows, c.expected)
		}
	}
}

func TestFilter_SendsMarkerForRemovedPartialCountRow(t *testing.T) {
	source := job.NewSource(func(ctx context.Context, source *job.SourceContext) error {
		source.Emit([]byte("kept"), []byte("removed"))
		<-ctx.Done()
		return nil
	})
	sink := &recordingSink{}
	run := startLocalJob(t, 2, func(j *job.Job) {
		j.From[string](source).KeyBy(identity).Aggregate(job.Every(2), job.Count[string]()).
			Filter(func(row job.Row[int64]) bool { return row.Key == "kept" }).To(sink)
	})
	run.waitUntil("both events in stage 2", func() bool { return run.workers[1].service.Report().EventsIn == 2 })
	run.drain() // which closes both windows as partial
	expected := []string{`{"key":"kept","value":1,"@partial":true}`, `{"@partial":true}`}
	if rows := sink.getRows(); !slices.Equal(rows, expected) {
		t.Errorf("the rows are %s, expected %s", rows, expected)
	}
}

// A panic makes the open count window partial. That window closes 10 s later, in another window of the next stage.
func TestAggregate_FlagsWindowAfterPartialCountRow(t *testing.T) {
	const flaggedWindow = `"@window":{"start":10000,"end":11000},"@partial":true}`
	for name, c := range map[string]struct {
		window     job.Window
		removedKey string
		expected   string
	}{
		"time window":              {job.Tumbling(time.Second), "", `{"key":"all","value":2,` + flaggedWindow},
		"time window, row removed": {job.Tumbling(time.Second), "a", `{"key":"all","value":1,` + flaggedWindow},
		"count window":             {job.Every(2), "", `{"key":"all","value":2,"@partial":true}`},
	} {
		declare := func(j *job.Job) {
			readTexts(j).
				Map(func(key string) string {
					if key == "panic" {
						panic("failure")
					}
					return key
				}).
				KeyBy(identity).Aggregate(job.Every(2), job.Count[string]()).
				Filter(func(row job.Row[int64]) bool { return row.Key != c.removedKey }).
				Map(func(job.Row[int64]) string { return "all" }).
				KeyBy(identity).Aggregate(c.window, job.Count[string]()).To(job.SSE())
		}
		events := []jobtest.Event{{At: 0, Value: "a"}, {At: 0, Value: "panic"}}
		for _, key := range []string{"b", "b", "a"} {
			events = append(events, jobtest.Event{At: 10 * time.Second, Value: key})
		}
		if rows := jobtest.Run(t, declare, nil, events...).Rows; !slices.Equal(rows, []string{c.expected}) {
			t.Errorf("%s: the rows are %s, expected %s", name, rows, c.expected)
		}
	}
}
