package engine

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mantid-io/mantid/internal/wire"
)

func TestSinkQueue_AdoptsTheLossOfADrainingPeer(t *testing.T) {
	for name, respond := range map[string]func(context.Context, int) error{
		"hangs": func(ctx context.Context, _ int) error {
			<-ctx.Done()
			return ctx.Err()
		},
		"answers 503": func(context.Context, int) error { return errors.New("the webhook answered 503") },
	} {
		synctest.Test(t, func(t *testing.T) {
			draining, _ := startSinkQueue(t, nil, respond)
			remaining, sink := startSinkQueue(t, nil, func(context.Context, int) error { return nil })
			writeWindow(t, draining, 1, 2500)
			writeWindow(t, draining, 2, 1500)
			draining.startDrain()
			if draining.flush(t.Context()) == nil {
				t.Fatalf("a sink that %s was flushed", name)
			}
			loss := draining.abandon()
			if draining.adoptLoss(loss) || !remaining.adoptLoss(loss) {
				t.Fatal("only a queue that is not draining may adopt a loss")
			}
			err := remaining.flush(t.Context())
			reason := string(wire.SinkFailed)
			counts := [2]int64{draining.sender.meter.droppedCounts[reason], remaining.sender.meter.droppedCounts[reason]}
			if err != nil || counts != [2]int64{0, 4000} || !sink.hasMarker[1] || !sink.hasMarker[2] {
				t.Errorf("a sink that %s: counts %v, markers %v, error %v", name, counts, sink.hasMarker, err)
			}
		})
	}
}

func TestSinkQueue_OutwaitsAPauseUntilTheWorkerIsSignalled(t *testing.T) {
	for _, isSignalled := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			q, sink := startSinkQueue(t, nil, func(_ context.Context, callNumber int) error {
				if callNumber%2 == 1 {
					return RetryAfter{errors.New("the webhook answered 429"), time.Minute}
				}
				return nil
			})
			writeWindow(t, q, 1, 2500)
			synctest.Wait()
			if rowCount := q.countThrottledRows(); rowCount != 2500 {
				t.Errorf("%d rows count as throttled", rowCount)
			}
			q.startDrain()
			expectedCount, expectedDuration := 2500, 3*time.Minute
			if isSignalled {
				expectedCount, expectedDuration = 1000, 90*time.Second
				time.AfterFunc(expectedDuration, q.setDeadline)
			}
			startTime := time.Now()
			err := q.flush(t.Context())
			loss := q.abandon()
			if (err != nil) != isSignalled || sink.rowCounts[1] != expectedCount || time.Since(startTime) != expectedDuration {
				t.Errorf("the sink had %d rows after %v, and flush gave %v", sink.rowCounts[1], time.Since(startTime), err)
			}
			if int(loss.RowCount) != 2500-expectedCount || q.countThrottledRows() != 0 {
				t.Errorf("%d rows are lost, and %d count as throttled", loss.RowCount, q.countThrottledRows())
			}
		})
	}
}

func TestSinkQueue_RecordsThatTheSinkRefusedMarkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, _ := startSinkQueue(t, nil, func(context.Context, int) error { return Permanent{errors.New("status 403")} })
		q.adoptLoss(wire.SinkLoss{Windows: wire.WindowSet{{From: 0, To: 1000}}})
		synctest.Wait()
		if q.sender.meter.hasLostMarkers.Load() {
			t.Error("a marker that is still pending counts as lost")
		}
		q.sendMarkers(t.Context(), true)
		if !q.sender.meter.hasLostMarkers.Load() {
			t.Error("a marker that was given up does not count as lost")
		}
	})
}
