package job_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/jobbridge"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/job"
)

const paddedRowBytes = 16 << 10

// hangingSink accepts nothing until released is closed.
type hangingSink struct {
	released chan struct{}
	rowCount atomic.Int64
}

func (s *hangingSink) Send(ctx context.Context, batch []job.Output) error {
	select {
	case <-s.released:
	case <-ctx.Done():
		return ctx.Err()
	}
	s.rowCount.Add(int64(len(batch)))
	return nil
}

func (*hangingSink) Close() {}

// replayingSource emits a record for each value that it receives from requests.
type replayingSource struct {
	requests    chan struct{}
	pausedCount atomic.Int64
}

func (s *replayingSource) open(bool) engine.Source {
	return engine.Source{IsReplayable: true, Run: func(ctx context.Context, source *engine.SourceContext) error {
		source.MarkStarted()
		for ctx.Err() == nil {
			select {
			case <-source.Draining:
				return source.Sync(ctx)
			default:
				s.poll(ctx, source)
			}
		}
		return nil
	}}
}

func (s *replayingSource) poll(ctx context.Context, source *engine.SourceContext) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
	defer cancel()
	if source.WaitForCapacity(ctx) != nil {
		s.pausedCount.Add(1)
		return
	}
	select {
	case <-s.requests:
		source.EmitBatch(func(emit func(*engine.Record)) { emit(&engine.Record{Data: []byte("x")}) })
	case <-ctx.Done():
	}
}

type hangingSinkFixture struct {
	*fakeCluster
	workers      []*fakeWorker // by stage, from 0
	source       replayingSource
	sink         hangingSink
	emittedCount atomic.Int64
}

// startHangingSinkJob starts a job of four stages, of which the last makes rowsPerRecord rows of each record.
func startHangingSinkJob(t *testing.T, rowsPerRecord int) *hangingSinkFixture {
	f := &hangingSinkFixture{}
	f.source.requests, f.sink.released = make(chan struct{}, 1), make(chan struct{})
	rows := slices.Repeat([]string{strings.Repeat("x", paddedRowBytes)}, rowsPerRecord)
	f.fakeCluster, f.workers = startFakeCluster(t, 4, func(j *job.Job) {
		j.From[string](jobbridge.NewSource(f.source.open)).Shuffle().Shuffle().KeyBy(identity).
			FlatMap(func(string) []string { return rows }).
			Filter(func(string) bool { return f.emittedCount.Add(1) > 0 }).
			To(&f.sink)
	})
	return f
}

func TestBackpressure_ReplayableJobResizesWhileItsSinkHangs(t *testing.T) {
	const rowsPerRecord = (10 << 20) / paddedRowBytes
	f := startHangingSinkJob(t, rowsPerRecord)
	f.source.requests <- struct{}{}
	testcluster.WaitUntil(t, "the source to pause", func() error {
		return testcluster.Expect(f.source.pausedCount.Load() > 0, "it is reading")
	})
	f.addWorker(4).waitForStart()
	for stage := 1; stage <= 3; stage++ {
		f.addWorker(stage).waitForStart()
		testcluster.Must(t, f.workers[stage-1].drain())
	}
	close(f.sink.released)
	f.source.requests <- struct{}{}
	testcluster.WaitUntil(t, "the rows of both records", func() error {
		rowCount := f.sink.rowCount.Load()
		return testcluster.Expect(rowCount == 2*rowsPerRecord, "the sink has %d", rowCount)
	})
}

func TestBackpressure_WorkerWithAFullQueueAdmitsSendersAndStops(t *testing.T) {
	const queueRowCount = (16 << 20) / paddedRowBytes
	f := startHangingSinkJob(t, 4*queueRowCount)
	f.source.requests <- struct{}{}
	last := f.workers[3].getService()
	testcluster.WaitUntil(t, "a report of the rows that fill the queue", func() error {
		rowCount := last.Report().EventsOut
		return testcluster.Expect(rowCount > queueRowCount*9/10, "it counts %d", rowCount)
	})
	f.addWorker(3).waitForStart()
	if rowCount := f.emittedCount.Load(); rowCount > queueRowCount {
		t.Errorf("%d rows are held, and the queue takes %d", rowCount, queueRowCount)
	}
	f.allowsAbort.Store(true) // a drain that is cut short breaks the links to the worker
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := last.Drain(ctx); err == nil {
		t.Error("the worker has drained cleanly, with rows that its sink never took")
	}
}
