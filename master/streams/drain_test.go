package streams

import (
	"context"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mantid-io/mantid/internal/wire"
)

func TestRelay_DrainsOrDiscardsReplacedJob(t *testing.T) {
	const never = time.Hour
	for name, c := range map[string]struct {
		endDelay, drainDelay time.Duration
		isSelected           bool
		expectedLoss         string
	}{
		"ends and drains":  {time.Second, drainTimeout - time.Second, true, ""},
		"ends and hangs":   {time.Second, never, true, "not drained 20s after job A-1 ended"},
		"is never stopped": {never, never, false, "job A-1 still runs"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, reply := t.Context(), httptest.NewRecorder()
				rl := &relay{selector: new(jobSelector), started: make(chan struct{})}
				rl.stream, _ = wire.StartSSE(reply)
				close(rl.started)
				rl.job.WaitForEnd = func(ctx context.Context, _ string) error {
					select {
					case <-ctx.Done():
					case <-time.After(c.endDelay):
					}
					return nil
				}
				rl.job.ReadsKafka = func(string) bool { return false }
				rl.connections.add("A-1", 1)
				rl.selector.setCurrent("A-1")
				if rl.selectOutput(ctx, "A-2") {
					t.Error("A-2 is selected before its launch")
				}
				go rl.finishReplacedJob(ctx, rl.selector.setCurrent("A-2"))
				if !rl.selectOutput(ctx, "A-2") || rl.selectOutput(ctx, "A-1") != c.isSelected {
					t.Errorf("expected A-2 to be selected, and A-1: %v", c.isSelected)
				}
				time.Sleep(c.drainDelay)
				rl.connections.add("A-1", -1)
				synctest.Wait()
				if rl.selectOutput(ctx, "A-1") {
					t.Error("A-1 is still selected")
				}
				loss, hasNotice := strings.CutPrefix(reply.Body.String(), ": now reading A-2, in place of A-1\n\n")
				if !hasNotice || !strings.Contains(loss, c.expectedLoss) || c.expectedLoss == "" && loss != "" {
					t.Errorf("got %q, expected the loss %q", reply.Body, c.expectedLoss)
				}
			})
		})
	}
}

func TestRelay_SelectsKafkaSuccessorBeforeLaunch(t *testing.T) {
	rl := &relay{selector: new(jobSelector), job: Job{ReadsKafka: func(string) bool { return true }}}
	rl.selector.setCurrent("A-9")
	if !rl.selectOutput(t.Context(), "A-10") || rl.selectOutput(t.Context(), "A-8") {
		t.Error("expected the successor A-10 to be selected, and not the older A-8")
	}
}
