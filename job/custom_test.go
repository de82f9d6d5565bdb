package job_test

// This file imports no package of Mantid but job, so its sources and sinks could be written in another module.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mantid-io/mantid/job"
)

// recordingSink keeps the batches for which check returns nil.
type recordingSink struct {
	check func(batch []job.Output) error

	mu      sync.Mutex
	outputs []job.Output
}

func (s *recordingSink) Send(_ context.Context, batch []job.Output) error {
	if s.check != nil {
		if err := s.check(batch); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outputs = append(s.outputs, batch...)
	return nil
}

func (*recordingSink) Close() {}

func (s *recordingSink) getRows() (rows []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, output := range s.outputs {
		rows = append(rows, string(output.JSON))
	}
	return rows
}

// declareOneBatch declares a job whose sink gets events in one batch: they are emitted while a first Send, which sink
// does not see, is blocked.
func declareOneBatch(sink job.Sink, events []string) func(*job.Job) {
	source := job.NewSource(func(ctx context.Context, source *job.SourceContext) error {
		source.Emit([]byte(`{}`))
		time.Sleep(time.Second)
		for _, event := range events {
			source.Emit([]byte(event))
		}
		<-ctx.Done()
		return ctx.Err()
	})
	return func(j *job.Job) { j.From[[]byte](source).To(&slowStartSink{Sink: sink}) }
}

// slowStartSink takes two seconds to discard its first batch, and passes the others on.
type slowStartSink struct {
	job.Sink
	isStarted bool
}

func (s *slowStartSink) Send(ctx context.Context, batch []job.Output) error {
	if s.isStarted {
		return s.Sink.Send(ctx, batch)
	}
	s.isStarted = true
	time.Sleep(2 * time.Second)
	return nil
}

func TestCustomSink_ErrorTypeDecidesWhatIsSentAgain(t *testing.T) {
	events := []string{`{"n":1}`, `{"n":2}`, `{"n":3}`}
	cause := errors.New("no capacity")
	failFirstCall := func(err error) func([]job.Output) error {
		return func([]job.Output) error {
			defer func() { err = nil }()
			return err
		}
	}
	rejectSecondRow := func(batch []job.Output) error {
		if slices.ContainsFunc(batch, func(output job.Output) bool { return string(output.JSON) == events[1] }) {
			return fmt.Errorf("insert: %w", job.RejectedError{})
		}
		return nil
	}
	for name, testCase := range map[string]struct {
		check                        func([]job.Output) error
		rowsAfter10s, rowsAfter1m10s []string
		droppedCount                 int64
	}{
		"plain":      {failFirstCall(cause), events, events, 0},
		"RetryAfter": {failFirstCall(job.RetryAfterError{Err: cause, Delay: time.Minute}), nil, events, 0},
		"Permanent":  {failFirstCall(job.PermanentError{Err: cause}), nil, nil, 3},
		"Rejected":   {rejectSecondRow, []string{events[0], events[2]}, []string{events[0], events[2]}, 1},
		"Undelivered out of range": {
			failFirstCall(job.RejectedError{Err: cause, Undelivered: []int{3}}), events, events, 0,
		},
		"Undelivered": {
			failFirstCall(job.RejectedError{Err: cause, Undelivered: []int{2}}), events[2:], events[2:], 0,
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			sink := &recordingSink{check: testCase.check}
			run := startLocalJob(t, 1, declareOneBatch(sink, events))
			synctest.Sleep(10 * time.Second)
			if rows := sink.getRows(); !slices.Equal(rows, testCase.rowsAfter10s) {
				t.Errorf("%s: rows after 10s are %v, expected %v", name, rows, testCase.rowsAfter10s)
			}
			synctest.Sleep(time.Minute)
			rows, droppedCount := sink.getRows(), run.getDroppedCount("sink_failed")
			if !slices.Equal(rows, testCase.rowsAfter1m10s) || droppedCount != testCase.droppedCount {
				t.Errorf("%s: rows are %v and %d are dropped, expected %+v", name, rows, droppedCount, testCase)
			}
		})
	}
}

func TestCustomSource_DrainCancelsReadAndKeepsLastEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := job.NewSource(func(ctx context.Context, source *job.SourceContext) error {
			source.MarkStarted()
			<-ctx.Done()
			source.Emit(fmt.Appendf(nil, `{"owns":%v}`, source.Owns("shard")))
			return ctx.Err()
		})
		sink := &recordingSink{}
		run := startLocalJob(t, 1, func(j *job.Job) { j.From[[]byte](source).To(sink) })
		synctest.Sleep(time.Second)
		run.drain()
		if rows := sink.getRows(); !slices.Equal(rows, []string{`{"owns":true}`}) {
			t.Errorf("rows are %v, expected the one that was emitted during the drain", rows)
		}
	})
}

func TestCustomSource_ReportLossCountsEventsAndFlagsWindow(t *testing.T) {
	losses := make(chan job.Loss)
	source := job.NewSource(func(ctx context.Context, source *job.SourceContext) error {
		for {
			source.Emit([]byte("key"))
			select {
			case <-ctx.Done():
				return nil
			case loss := <-losses:
				source.ReportLoss(loss)
			case <-time.After(5 * time.Millisecond):
			}
		}
	})
	sink := &recordingSink{}
	run := startLocalJob(t, 2, func(j *job.Job) {
		keyed := j.From[string](source).KeyBy(func(event string) string { return event })
		keyed.Aggregate(job.Tumbling(50*time.Millisecond), job.Count[string]()).To(sink)
	})
	// hasRow reports whether the sink has a row, with the given flag, of a window that ends after a time.
	hasRow := func(isPartial bool, after time.Time) bool {
		return slices.ContainsFunc(sink.getRows(), func(text string) bool {
			var row job.Row[int64]
			return json.Unmarshal([]byte(text), &row) == nil && row.Partial == isPartial && row.Window.End > after.UnixMilli()
		})
	}
	run.waitUntil("a complete row", func() bool { return hasRow(false, time.Time{}) })
	if first := sink.getRows()[0]; !strings.Contains(first, `"@partial":true`) {
		t.Errorf("the first row is %s, expected a partial one, since the source started inside its window", first)
	}
	lossTime := time.Now()
	losses <- job.Loss{Reason: job.LossJobSlow, Count: 7}
	losses <- job.Loss{Reason: "unknown", Count: 2}
	run.waitUntil("a partial row and both counts", func() bool {
		return hasRow(true, lossTime) && run.getDroppedCount("job_slow") == 7 && run.getDroppedCount("input_gap") == 2
	})
}

// ackQueue is a message queue of the integers below messageCount. Each consumer starts at the first unacknowledged one.
type ackQueue struct{ messageCount, ackedCount atomic.Int64 }

func (q *ackQueue) read(ctx context.Context, source *job.ReplayableSourceContext) error {
	for next := q.ackedCount.Load(); ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		if next < q.messageCount.Load() {
			next++
			count := next
			source.Emit(func() { q.ackedCount.Store(count) }, fmt.Appendf(nil, `{"n":%d}`, count))
		}
	}
	return ctx.Err()
}

func TestReplayableSource_AcksAfterDeliveryAndReplaysAfterFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var queue ackQueue
		var isSinkDown atomic.Bool
		sink := &recordingSink{check: func([]job.Output) error {
			if isSinkDown.Load() {
				return errors.New("connection refused")
			}
			return nil
		}}
		run := startLocalJob(t, 1, func(j *job.Job) { j.From[[]byte](job.NewReplayableSource(queue.read)).To(sink) })
		checkCounts := func(when string, expected int) {
			t.Helper()
			rows, ackedCount := sink.getRows(), int(queue.ackedCount.Load())
			if ackedCount != expected || len(rows) != expected {
				t.Fatalf("%s: %d messages are acknowledged and the rows are %v, expected %d", when, ackedCount, rows, expected)
			}
		}
		queue.messageCount.Store(2)
		synctest.Sleep(time.Second)
		checkCounts("at the start", 2)

		isSinkDown.Store(true)
		queue.messageCount.Store(4)
		synctest.Sleep(2 * time.Second)
		checkCounts("while the sink is down", 2)

		run.reportWorkerFailure()
		isSinkDown.Store(false)
		synctest.Sleep(2 * time.Second)
		checkCounts("after the replay", 4)

		queue.messageCount.Store(5)
		synctest.Sleep(15 * time.Millisecond)
		run.drain()
		checkCounts("after the drain", 5)
	})
}
