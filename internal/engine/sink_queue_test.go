package engine

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mantid-io/mantid/internal/wire"
)

// fakeSink counts the rows and markers that it accepts, by the start of their window.
type fakeSink struct {
	// respond decides the outcome of each call, numbered from 1.
	respond func(ctx context.Context, callNumber int) error

	mu        sync.Mutex
	callCount int
	rowCounts map[int64]int
	hasMarker map[int64]bool
}

func (s *fakeSink) Send(ctx context.Context, batch []Output) error {
	s.callCount++
	if err := s.respond(ctx, s.callCount); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, out := range batch {
		if metadata := wire.ReadRowMetadata(out.JSON); metadata.Marker {
			s.hasMarker[metadata.Window.From] = true
		} else {
			s.rowCounts[metadata.Window.From]++
		}
	}
	return nil
}

func (*fakeSink) Close() {}

func startSinkQueue(t *testing.T, abort func(error), respond func(context.Context, int) error) (*sinkQueue, *fakeSink) {
	sink := &fakeSink{respond: respond, rowCounts: map[int64]int{}, hasMarker: map[int64]bool{}}
	m := newMeter(systemRuntime{}, slog.New(slog.DiscardHandler))
	q := newSinkQueue(sink, "Errors", m, abort)
	q.start(t.Context(), &waitGroup{runtime: systemRuntime{}})
	return q, sink
}

// writeWindow queues the rows of the window [start, start+1), and returns the acknowledged watermark.
func writeWindow(t *testing.T, q *sinkQueue, start int64, rowCount int) int64 {
	window := wire.Span{From: start, To: start + 1}
	row := wire.AppendRow(nil, []byte(`{"n":1}`), wire.RowMetadata{Window: window})
	for range rowCount {
		q.enqueue(t.Context(), queuedRow{Output{JSON: row}, window})
	}
	return q.advance(window.To)
}

var errRefused = Permanent{errors.New("the webhook answered 401")}

func TestSinkQueue_MarksTheWindowOfARefusedBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, sink := startSinkQueue(t, nil, func(_ context.Context, callNumber int) error {
			if callNumber == 2 {
				return errRefused
			}
			return nil
		})
		writeWindow(t, q, 1, 1500)
		if err := q.flush(t.Context()); err != nil || sink.rowCounts[1] != 1000 || !sink.hasMarker[1] {
			t.Errorf("the sink has %v and %v, and flush gave %v", sink.rowCounts, sink.hasMarker, err)
		}
		if dropped := q.sender.meter.droppedCounts[string(wire.SinkFailed)]; dropped != 500 {
			t.Errorf("%d rows are counted as dropped", dropped)
		}
	})
}

func TestSinkQueue_BlocksOnceForAHangingSink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rowCount = 60_000 // a few windows fill the queue
		startTime := time.Now()
		q, sink := startSinkQueue(t, nil, func(ctx context.Context, _ int) error {
			if time.Since(startTime) < time.Minute {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		for start := int64(1); start <= 4; start++ {
			if acked := writeWindow(t, q, start, rowCount); acked != NoTime {
				t.Errorf("%d is acknowledged while the sink hangs", acked)
			}
		}
		if delay := time.Since(startTime); delay > sinkStallTimeout {
			t.Errorf("the job waited for %v", delay)
		}
		time.Sleep(2 * time.Minute)
		synctest.Wait()
		for start := int64(1); start <= 4; start++ {
			if sink.hasMarker[start] != (sink.rowCounts[start] < rowCount) {
				t.Errorf("window %d has %d rows, and hasMarker is %v", start, sink.rowCounts[start], sink.hasMarker[start])
			}
		}
		if acked := q.advance(5); acked != 5 || !sink.hasMarker[4] {
			t.Errorf("after recovery %d is acknowledged, and the markers are %v", acked, sink.hasMarker)
		}
	})
}

func TestSinkQueue_DeliversAWindowLargerThanItselfToASlowSink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rowCount = 200_000
		q, sink := startSinkQueue(t, nil, func(context.Context, int) error {
			time.Sleep(time.Second)
			return nil
		})
		writeWindow(t, q, 1, rowCount)
		if err := q.flush(t.Context()); err != nil || sink.rowCounts[1] != rowCount || len(sink.hasMarker) > 0 {
			t.Errorf("the sink has %v and %v, and flush gave %v", sink.rowCounts, sink.hasMarker, err)
		}
	})
}

func TestSinkQueue_ReplayableAcknowledgesNothingPastAFailedBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		aborts := make(chan error, 1)
		q, _ := startSinkQueue(t, func(err error) { aborts <- err }, func(_ context.Context, callNumber int) error {
			if callNumber == 2 {
				return errRefused
			}
			return nil
		})
		for start := int64(1); start <= 3; start++ {
			writeWindow(t, q, start, 10)
			synctest.Wait()
		}
		if problem := q.sender.meter.buildReport(false).Problem; len(aborts) > 0 || !strings.Contains(problem, "401") {
			t.Errorf("before the worker ends, its problem is %q, with %d aborts", problem, len(aborts))
		}
		cause := <-aborts
		if acked := q.advance(4); acked != 2 || cause == nil || q.flush(t.Context()) == nil {
			t.Errorf("%d is acknowledged, and the worker ended with %v", acked, cause)
		}
	})
}

func TestSinkQueue_ReplayableWaitsForAHangingSinkUntilDrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, _ := startSinkQueue(t, func(error) {}, func(ctx context.Context, _ int) error {
			<-ctx.Done()
			return ctx.Err()
		})
		acked := make(chan int64, 1)
		go func() { acked <- writeWindow(t, q, 1, 200_000) }()
		time.Sleep(2 * sendTimeout)
		if len(acked) > 0 || !q.isBackpressured() {
			t.Fatal("a full queue applies no backpressure")
		}
		startTime := time.Now()
		q.startDrain()
		if watermark := <-acked; watermark != NoTime || q.flush(t.Context()) == nil || time.Since(startTime) > 0 {
			t.Errorf("%d is acknowledged, %v into the drain", watermark, time.Since(startTime))
		}
	})
}

// Whatever a sink does, each acknowledged window has reached it with all its rows or with a marker.
func TestSinkQueue_AcknowledgesOnlyCompleteOrMarkedWindows(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			faults, sizes := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
			q, sink := startSinkQueue(t, nil, func(ctx context.Context, _ int) error {
				switch faults.IntN(6) {
				case 0:
					<-ctx.Done()
					return ctx.Err()
				case 1:
					return nil
				}
				return errors.New("the webhook answered 503")
			})
			expectedCounts, acked := map[int64]int{}, int64(NoTime)
			for start := int64(1); start < 20; start++ {
				expectedCounts[start] = sizes.IntN(1500)
				acked = writeWindow(t, q, start, expectedCounts[start])
				sink.mu.Lock()
				for earlier := int64(1); earlier < acked; earlier++ {
					if sink.rowCounts[earlier] != expectedCounts[earlier] && !sink.hasMarker[earlier] {
						t.Errorf("seed %d: window %d is acknowledged, incomplete and unmarked", seed, earlier)
					}
				}
				sink.mu.Unlock()
				time.Sleep(time.Duration(sizes.IntN(60)) * time.Second)
			}
			if acked == NoTime {
				t.Errorf("seed %d: nothing was acknowledged", seed)
			}
		})
	}
}
