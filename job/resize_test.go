package job_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/jobbridge"
	"github.com/mantid-io/mantid/internal/testing/enginesim"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/job"
)

// countChecker is the source and the sink of a job that counts by key. It compares what goes in with what comes out.
type countChecker struct {
	mu              sync.Mutex
	isInputFinished bool
	eventCount      int
	input, output   map[string]int64
	rowIDs          map[string]bool
	// inexactRows are repeated or partial.
	inexactRows []string
}

func newCountChecker() *countChecker {
	return &countChecker{input: map[string]int64{}, output: map[string]int64{}, rowIDs: map[string]bool{}}
}

// newSource returns a source that emits an event each time that wait returns true.
func (c *countChecker) newSource(wait func(ctx context.Context, draining <-chan struct{}) bool) job.Source {
	run := func(ctx context.Context, source *engine.SourceContext) error {
		source.MarkStarted()
		for wait(ctx, source.Draining) {
			if key, ok := c.takeKey(); ok {
				source.EmitBatch(func(emit func(*engine.Record)) { emit(&engine.Record{Data: []byte(key)}) })
			}
		}
		return nil
	}
	return jobbridge.NewSource(func(bool) engine.Source { return engine.Source{Run: run} })
}

func (c *countChecker) takeKey() (key string, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isInputFinished {
		return "", false
	}
	c.eventCount++
	key = strconv.Itoa(c.eventCount % 10)
	c.input[key]++
	return key, true
}

func (c *countChecker) Send(_ context.Context, batch []job.Output) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, output := range batch {
		var row job.Row[int64]
		if err := json.Unmarshal(output.JSON, &row); err != nil {
			return err
		}
		if c.rowIDs[output.ID] || row.Partial {
			c.inexactRows = append(c.inexactRows, string(output.JSON))
		}
		c.rowIDs[output.ID] = true
		if row.Value > 0 { // a marker has no value
			c.output[row.Key] += row.Value
		}
	}
	return nil
}

func (*countChecker) Close() {}

func (c *countChecker) checkTotals() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	isEqual := maps.Equal(c.input, c.output) && len(c.input) > 0
	return testcluster.Expect(isEqual, "the input is %v, and the output %v", c.input, c.output)
}

// simulateResizes adds and drains workers in all four stages of a job in which one window feeds another. It does not
// wait for a change to finish before the next.
func simulateResizes(seed uint64) (err error) {
	const stageCount, changeCount = 4, 16
	checker := newCountChecker()
	build := func(w *enginesim.Worker, assignment workerapi.Assignment) (*engine.Pipeline, error) {
		source := checker.newSource(func(ctx context.Context, draining <-chan struct{}) bool {
			timer, cancel := w.WithTimeout(ctx, 10*time.Millisecond)
			defer cancel()
			return w.Wait(timer, draining) != nil && ctx.Err() == nil
		})
		pipeline, _, err := jobbridge.Compile(func(j *job.Job) {
			j.From[string](source).Shuffle().
				KeyBy(identity).Aggregate(job.Tumbling(50*time.Millisecond), job.Count[string]()).
				KeyBy(func(row job.Row[int64]) string { return row.Key }).
				Aggregate(job.Tumbling(200*time.Millisecond), job.Sum(func(row job.Row[int64]) int64 { return row.Value })).
				To(checker)
		}, assignment, slog.New(slog.DiscardHandler))
		return pipeline, err
	}
	cluster := enginesim.NewCluster(enginesim.Config{
		Seed: seed, StageCount: stageCount, Build: build,
		MaxDelay: 100 * time.Millisecond, MaxStall: 20 * time.Millisecond,
	})
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	for stage := 1; stage <= stageCount; stage++ {
		cluster.AddWorker(stage)
	}
	cluster.RunUntil(cluster.IsSteady)
	for range changeCount {
		cluster.ResizeRandomly(1+cluster.Random().IntN(stageCount), 4)
		cluster.Run(time.Duration(cluster.Random().IntN(50)) * time.Millisecond)
	}
	if !cluster.RunUntil(cluster.IsSteady) {
		return errors.New("the resizes did not finish")
	}
	checker.isInputFinished = true
	cluster.RunUntil(func() bool { return checker.checkTotals() == nil })
	for _, w := range cluster.Workers() {
		err = errors.Join(err, w.ExitErr)
	}
	if len(checker.inexactRows) > 0 {
		err = errors.Join(err, fmt.Errorf("repeated or partial rows: %.500s", fmt.Sprint(checker.inexactRows)))
	}
	return errors.Join(err, checker.checkTotals())
}

func TestResize_OverlappingChangesKeepCountsExact(t *testing.T) {
	seedCount := uint64(30)
	if testing.Short() {
		seedCount = 5
	}
	for seed := range seedCount {
		if err := simulateResizes(seed); err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
	}
}

// The window stays open until the job stops, so the totals do not depend on timing.
func TestResize_TransfersStateOverTCP(t *testing.T) {
	checker := newCountChecker()
	source := checker.newSource(func(ctx context.Context, draining <-chan struct{}) bool {
		select {
		case <-ctx.Done():
		case <-draining:
		case <-time.After(time.Millisecond):
			return true
		}
		return false
	})
	cluster, workers := startFakeCluster(t, 2, func(j *job.Job) {
		j.From[string](source).KeyBy(identity).Aggregate(job.Tumbling(time.Hour), job.Count[string]()).To(checker)
	})
	var wg sync.WaitGroup
	for i := range workers {
		wg.Go(func() {
			for range 4 {
				replacement := cluster.addWorker(i + 1)
				replacement.waitForStart()
				if err := workers[i].drain(); err != nil {
					t.Errorf("drain worker %d: %v", workers[i].Number, err)
				}
				workers[i] = replacement
			}
		})
	}
	wg.Wait()
	for _, w := range workers {
		if w.drain() == nil {
			t.Errorf("worker %d reports a state transfer, but has no peer", w.Number)
		}
	}
	testcluster.Must(t, checker.checkTotals())
}
