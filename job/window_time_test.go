package job_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/jobbridge"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/job"
	"github.com/mantid-io/mantid/job/jobtest"
)

func declareSliding[A any](size, slide int64, aggregator job.Aggregator[string, A],
	total func(A) int64) func(*job.Job) {
	window := job.Sliding(time.Duration(size)*time.Millisecond, time.Duration(slide)*time.Millisecond)
	return func(j *job.Job) {
		j.From[string](job.Query(j, "select *")).KeyBy(func(key string) string { return key }).
			Aggregate(window, aggregator).
			Map(func(row job.Row[A]) job.Row[int64] {
				return job.Row[int64]{Key: row.Key, Value: total(row.Value), Window: row.Window, Partial: row.Partial}
			}).To(job.SSE())
	}
}

// rowCollector is the output of a job's last step. It keeps each row's value by window start and key.
type rowCollector struct {
	t      *testing.T
	values map[string]int64
}

func (*rowCollector) MarkWindow(wire.Span)       {}
func (*rowCollector) MarkOutputIncomplete(int64) {}

func (c *rowCollector) RecordLoss(l wire.Loss) { c.t.Errorf("unexpected loss: %v", l) }
func (c *rowCollector) CountLoss(l wire.Loss)  { c.RecordLoss(l) }

func (c *rowCollector) Emit(r *engine.Record) {
	var row job.Row[int64]
	testcluster.Must(c.t, json.Unmarshal(r.Data, &row))
	id := fmt.Sprint(row.Window.Start, row.Key)
	if _, repeated := c.values[id]; repeated || row.Partial {
		c.t.Errorf("row %s is repeated or partial", r.Data)
	}
	c.values[id] = row.Value
}

// At random times, the state is transferred to a worker whose watermark is behind.
func TestTimeWindows_AgreeWithNaiveCounts(t *testing.T) {
	// This Merge changes its first argument and destroys its second.
	mutating := job.Aggregator[string, *int64]{
		Add: func(n *int64, _ string) *int64 {
			if n == nil {
				n = new(int64)
			}
			*n++
			return n
		},
		Merge: func(a, b *int64) *int64 {
			*a, *b = *a+*b, -1
			return a
		},
	}
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 0))
		size, slide := 1+r.Int64N(100), 1+r.Int64N(40)
		declare := declareSliding(size, slide, job.Count[string](), func(n int64) int64 { return n })
		if seed%4 == 0 {
			declare = declareSliding(size, slide, mutating, func(n *int64) int64 { return *n })
		}
		actual, expected := &rowCollector{t, map[string]int64{}}, map[string]int64{}
		openWorker := func() engine.Operator {
			pipeline, _, err := jobbridge.Compile(declare, workerapi.Assignment{}, slog.New(slog.DiscardHandler))
			testcluster.Must(t, err)
			return pipeline.Operators[1].Open(actual)
		}
		worker, watermark := openWorker(), int64(1000)
		for range 100 {
			watermark += r.Int64N(8)
			worker.Advance(watermark)
			group, at := r.IntN(3), watermark+r.Int64N(30)
			key := fmt.Sprint("k", group, r.IntN(2))
			worker.Process(&engine.Record{Time: at, Group: group, Key: []byte(key), Data: []byte(key)})
			for start := at / slide * slide; start+size > at; start -= slide {
				expected[fmt.Sprint(start, key)]++
			}
			if r.IntN(20) == 0 {
				replacement := openWorker()
				replacement.Advance(watermark - r.Int64N(50))
				for group := range 3 {
					worker.ExtractState(group, func(piece []byte) { testcluster.Must(t, replacement.MergeState(group, piece)) })
				}
				worker = replacement
			}
		}
		worker.Advance(watermark + 1000)
		if !maps.Equal(actual.values, expected) {
			t.Fatalf("seed %d, window %d every %d: got %v, expected %v", seed, size, slide, actual.values, expected)
		}
	}
}

func TestTimeWindows_AddValueOnceWhenSliding(t *testing.T) {
	addCount := 0
	aggregator := job.Count[string]()
	aggregator.Add = func(n int64, _ string) int64 {
		addCount++
		return n + 1
	}
	result := jobtest.Run(t, declareSliding(600, 1, aggregator, func(n int64) int64 { return n }), nil,
		jobtest.Event{At: time.Second, Value: "k"})
	if addCount != 1 || len(result.Rows) != 600 {
		t.Errorf("Add was called %d times for %d rows, expected 1 and 600", addCount, len(result.Rows))
	}
}

func TestTimeWindows_PanicInMergeMakesWindowPartial(t *testing.T) {
	aggregator := job.Count[string]()
	aggregator.Merge = func(int64, int64) int64 { panic("merge failed") }
	result := jobtest.Run(t, declareSliding(2000, 1000, aggregator, func(n int64) int64 { return n }), nil,
		jobtest.Event{At: 10 * time.Second, Value: "k"}, jobtest.Event{At: 11 * time.Second, Value: "k"})
	if len(result.Rows) != 3 || !strings.Contains(result.Rows[1], `"@partial":true`) || result.Lost["panic"] != 1 {
		t.Errorf("got %+v", result)
	}
}
