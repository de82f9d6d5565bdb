package ingest

import (
	"context"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/publish"
)

// publishAfterSignal runs a publisher whose context has already ended, and returns what a subscriber and the user see.
func publishAfterSignal(t *testing.T, in Input) (events []string, comments, notices string, err error) {
	directory := testplane.NewDirectory()
	worker := directory.StartWorker(t, broker.Config{})
	subscriber := worker.Subscribe("select n")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var mu sync.Mutex
	cfg := Config{Publisher: publish.Config{App: "web", Discovery: directory}, Name: "input", Notice: func(text string) {
		mu.Lock()
		defer mu.Unlock()
		notices += text + "\n"
	}}
	err = Run(ctx, cfg, in)
	testcluster.Must(t, worker.Drain(testplane.Context(t)))
	events = subscriber.Rest()
	return events, strings.Join(subscriber.Comments, "\n"), notices, err
}

func TestRun_DrainsPipeAfterSignal(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		idle, writer := io.Pipe()
		defer writer.Close()
		pipe := io.MultiReader(strings.NewReader(strings.Repeat("{\"n\":1}\n", 1000)+"not JSON\n{\n{\"n\":2}"), idle)
		events, comments, notices, err := publishAfterSignal(t, Input{Reader: pipe, IsPipe: true})
		if len(events) != 1001 || err != nil || !strings.HasSuffix(notices, "0 dropped, 0 unconfirmed; 2 bad lines\n") {
			t.Errorf("got %d events, %q, %v", len(events), notices, err)
		}
		if !strings.Contains(comments, "could not be read") {
			t.Errorf("the subscriber was not told of invalid events: %q", comments)
		}
	})
}

func TestRun_ReportsInputOfOnlyBadLines(t *testing.T) {
	_, comments, _, err := publishAfterSignal(t, Input{Reader: strings.NewReader("not JSON\n"), IsPipe: true})
	if !strings.Contains(comments, "1 event: not evaluated") || err == nil {
		t.Errorf("got %q, %v", comments, err)
	}
}

func TestRun_WritesCountsOfOneInTheSingular(t *testing.T) {
	_, comments, notices, err := publishAfterSignal(t, Input{Reader: strings.NewReader("{}\nnot JSON\n"), IsPipe: true})
	if !strings.Contains(notices, "read 1 event:") || !strings.HasSuffix(notices, "; 1 bad line\n") ||
		strings.Contains(comments, "they") || err != nil {
		t.Errorf("got %q, %q, %v", notices, comments, err)
	}
}

func TestRun_ReportsRemovedLogFile(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		log := newLog(t)
		writeLog(t, log, ".0", 0, "{\"n\":1}\n")
		writeLog(t, log, ".2", 0, "\x00\x00\x00{\"n\":3}\n")
		events, comments, notices, err := publishAfterSignal(t, Input{Log: &log})
		if len(events) != 2 || !strings.Contains(comments, "removed 1 log file") ||
			!strings.Contains(notices, "0 bad lines; 1 gap") || err == nil {
			t.Errorf("got %q, %q, %q, %v", events, comments, notices, err)
		}
	})
}

func TestRun_ReportsInterruptedFile(t *testing.T) {
	_, _, notices, err := publishAfterSignal(t, Input{Reader: strings.NewReader("{\"n\":1}\n")})
	if !strings.Contains(notices, "stopped before the end of its input") || err != nil {
		t.Errorf("got %q, %v", notices, err)
	}
}

func TestPipeReader_EndsAsInterruptedWhileStillWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipe, writer := io.Pipe()
		defer pipe.Close()
		drainDone := make(chan struct{})
		close(drainDone)
		go func() {
			for err := error(nil); err == nil; {
				_, err = io.WriteString(writer, "{}\n")
			}
		}()
		text, err := io.ReadAll(&pipeReader{pipe: pipe, drainDone: drainDone})
		if len(text) == 0 || err != errInterrupted { //nolint:errorlint // it is not wrapped
			t.Errorf("got %q, %v", text, err)
		}
	})
}

func TestRun_ReportsUnreadableRestOfArrayAsGap(t *testing.T) {
	in := Input{Reader: strings.NewReader(`[{"n":1},{"n":"x},{"n":3}]`), IsPipe: true}
	events, comments, _, err := publishAfterSignal(t, in)
	if len(events) != 1 || !strings.Contains(comments, "unknown number of events") || err == nil {
		t.Errorf("got %q, %q, %v", events, comments, err)
	}
}

func TestRun_PublishesPartialLineOnceAfterRestart(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		for _, c := range []struct{ before, after, expected string }{
			{`{"n":`, "2}\n", `{"n":2}`},
			{`[{"n":2},{"n":`, "3}]\n", `{"n":2}{"n":3}`},
		} {
			log := newLog(t)
			writeLog(t, log, ".0", 0, "{\"n\":1}\n"+c.before)
			events, comments, notices, err := publishAfterSignal(t, Input{Log: &log})
			if len(events) != 1 || comments != "" || !strings.HasSuffix(notices, " 0 bad lines\n") || err != nil {
				t.Errorf("%s gave %q, %q, %q, %v", c.before, events, comments, notices, err)
			}
			writeLog(t, log, ".0", os.O_APPEND, c.after)
			events, comments, _, err = publishAfterSignal(t, Input{Log: &log})
			if strings.Join(events, "") != c.expected || comments != "" || err != nil {
				t.Errorf("the restart after %s gave %q, %q, %v", c.before, events, comments, err)
			}
		}
	})
}
