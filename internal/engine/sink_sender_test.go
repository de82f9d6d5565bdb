package engine

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mantid-io/mantid/internal/wire"
)

// selectiveSink rejects every batch that holds a bad row. A row's key is its number, and a marker has none.
type selectiveSink struct {
	isBad func(number int) bool
	// mode is "atomic", "panic", or "partial" for a sink that takes the good rows of a batch that it rejects.
	mode         string
	accepted     []int
	markerCount  int
	requestCount int
}

func (s *selectiveSink) Send(_ context.Context, batch []Output) error {
	s.requestCount++
	var good, badIndexes []int
	for i, out := range batch {
		switch number, err := strconv.Atoi(out.Key); {
		case err != nil:
			s.markerCount++
		case s.isBad(number):
			badIndexes = append(badIndexes, i)
		default:
			good = append(good, number)
		}
	}
	rejection := Rejected{Err: errors.New("the webhook answered 400")}
	switch {
	case len(badIndexes) == 0:
		s.accepted = append(s.accepted, good...)
		return nil
	case s.mode == "panic":
		panic(rejection)
	case s.mode == "partial":
		s.accepted, rejection.Undelivered = append(s.accepted, good...), badIndexes
	}
	return rejection
}

func (*selectiveSink) Close() {}

func startSelectiveQueue(t *testing.T, sink *selectiveSink, abort func(error)) *sinkQueue {
	m := newMeter(systemRuntime{}, slog.New(slog.DiscardHandler))
	q := newSinkQueue(sink, "Errors", m, abort)
	go q.run(t.Context())
	return q
}

// writeNumberedRows queues the rows from one number up to another, and returns the watermark that is then acknowledged.
func writeNumberedRows(t *testing.T, q *sinkQueue, window wire.Span, from, to int) int64 {
	for number := from; number < to; number++ {
		q.enqueue(t.Context(), queuedRow{Output{Key: strconv.Itoa(number)}, window})
	}
	q.advance(int64(to))
	synctest.Wait()
	return q.advance(int64(to))
}

func TestSinkSender_DropsOnlyRejectedRows(t *testing.T) {
	for seed := range uint64(12) {
		synctest.Test(t, func(t *testing.T) {
			const rowCount = 1500
			random := rand.New(rand.NewPCG(seed, 0))
			bad := random.Perm(rowCount - 1)[:1+random.IntN(30)]
			sink := &selectiveSink{
				isBad: func(number int) bool { return slices.Contains(bad, number) },
				mode:  []string{"atomic", "panic", "partial"}[seed%3],
			}
			var abort func(error)
			if seed%2 == 0 {
				abort = func(err error) { t.Errorf("seed %d: the job replays: %v", seed, err) }
			}
			q := startSelectiveQueue(t, sink, abort)
			acked := writeNumberedRows(t, q, wire.Span{From: 1, To: 2}, 0, rowCount)
			var expected []int
			for number := range rowCount {
				if !sink.isBad(number) {
					expected = append(expected, number)
				}
			}
			if !slices.Equal(sink.accepted, expected) || sink.markerCount == 0 || acked != rowCount {
				t.Errorf("seed %d: %d of %d rows and %d markers arrived, and %d is acknowledged",
					seed, len(sink.accepted), len(expected), sink.markerCount, acked)
			}
			report := q.sender.meter.buildReport(false)
			if report.Dropped["sink_failed"] != int64(len(bad)) || report.Problem == "" {
				t.Errorf("seed %d: the report is %+v, expected %d drops and a problem", seed, report, len(bad))
			}
		})
	}
}

func TestSinkSender_ReplayableAcknowledgesNoRejectionStreak(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		aborts := make(chan error, 1)
		sink := &selectiveSink{isBad: func(number int) bool { return number != 5 }}
		q := startSelectiveQueue(t, sink, func(err error) { aborts <- err })
		for _, step := range []struct {
			from, to int
			expected int64
		}{{0, 1, 1}, {1, 5, 1}, {5, 6, 6}, {6, 6 + 2*maxRejectionStreak, 6}} {
			if acked := writeNumberedRows(t, q, wire.Span{}, step.from, step.to); acked != step.expected {
				t.Errorf("after the rows %+v, %d is acknowledged", step, acked)
			}
		}
		if err := <-aborts; !errors.As(err, new(Rejected)) {
			t.Errorf("the worker ended with %v", err)
		}
	})
}

func TestSinkSender_BoundsRequestsWhileEveryRowIsRejected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const badCount = 20 * sinkBatchRows
		sink := &selectiveSink{isBad: func(number int) bool { return number <= badCount }}
		q := startSelectiveQueue(t, sink, nil)
		writeNumberedRows(t, q, wire.Span{}, 0, badCount)
		writeNumberedRows(t, q, wire.Span{}, badCount, badCount+100)
		if sink.requestCount > 3*maxRejectionStreak || len(sink.accepted) != 99 {
			t.Errorf("%d requests delivered %d rows, expected 99", sink.requestCount, len(sink.accepted))
		}
	})
}

func TestSinkSender_ObeysRetryAfter(t *testing.T) {
	for name, c := range map[string]struct {
		replays          bool
		delay            time.Duration
		expectedInterval time.Duration
		expectedRowCount int
	}{
		"a job that drops":   {false, time.Second, time.Second, 10},
		"a job that replays": {true, 30 * time.Second, 30 * time.Second, 10},
		"a delay of a year":  {true, 8760 * time.Hour, maxRetryAfter, 10},
	} {
		synctest.Test(t, func(t *testing.T) {
			const refusalCount = 25
			var abort func(error)
			if c.replays {
				abort = func(err error) { t.Errorf("%s: the job replays: %v", name, err) }
			}
			var lastCallTime time.Time
			q, sink := startSinkQueue(t, abort, func(_ context.Context, callNumber int) error {
				if interval := time.Since(lastCallTime); callNumber > 1 && interval != c.expectedInterval {
					t.Errorf("%s: call %d came after %v", name, callNumber, interval)
				}
				lastCallTime = time.Now()
				if callNumber > refusalCount {
					return nil
				}
				return RetryAfter{errors.New("the webhook answered 429"), c.delay}
			})
			writeWindow(t, q, 1, 10)
			time.Sleep(3 * time.Hour)
			if acked := q.advance(2); acked != 2 || sink.rowCounts[1] != c.expectedRowCount {
				t.Errorf("%s: %d is acknowledged, and the sink has %v", name, acked, sink.rowCounts)
			}
		})
	}
}

func TestSinkQueue_DropsABatchDespiteRetryAfterOnlyWhenFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, _ := startSinkQueue(t, nil, func(context.Context, int) error {
			return RetryAfter{errors.New("the webhook answered 429"), time.Second}
		})
		countFinishedRows := func() int64 {
			time.Sleep(time.Minute)
			q.mu.Lock()
			defer q.mu.Unlock()
			return q.finishedCount
		}
		writeWindow(t, q, 1, 10)
		if rowCount := countFinishedRows(); rowCount != 0 {
			t.Errorf("%d rows were dropped from a queue that has room", rowCount)
		}
		writeWindow(t, q, 2, sinkQueueBytes/queuedRowOverhead)
		if rowCount := countFinishedRows(); rowCount != 10 {
			t.Errorf("%d rows were dropped from a full queue, expected its first batch of 10", rowCount)
		}
	})
}

func TestSinkQueue_ReportsARetryOnlyWhileItLasts(t *testing.T) {
	for failureCount, expectedProblem := range map[int]string{3: "", 6: "10 events: not taken by the sink"} {
		synctest.Test(t, func(t *testing.T) {
			q, _ := startSinkQueue(t, nil, func(_ context.Context, callNumber int) error {
				if callNumber <= failureCount {
					return errors.New("the webhook answered 503")
				}
				return nil
			})
			writeWindow(t, q, 1, 10)
			synctest.Wait()
			if problem := q.sender.meter.buildReport(false).Problem; !strings.HasPrefix(problem, "the sink is being retried") {
				t.Errorf("during the retries the problem is %q", problem)
			}
			time.Sleep(time.Minute)
			problem, _, _ := strings.Cut(q.sender.meter.buildReport(false).Problem, " (")
			if problem != expectedProblem {
				t.Errorf("after %d failures the problem is %q, expected %q", failureCount, problem, expectedProblem)
			}
		})
	}
}
