package ingest

import (
	"errors"
	"io"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/publish"
)

// startPipe runs a publisher on a pipe. writeLines returns once the publisher has had time to handle them.
func startPipe(t *testing.T, d *testplane.Directory) (writeLines func(lineCount int), finish func() (string, error)) {
	reader, writer := io.Pipe()
	var summary string
	cfg := Config{
		Publisher: publish.Config{App: "web", Discovery: d, Log: slog.New(slog.DiscardHandler)},
		Notice:    func(text string) { summary = text },
	}
	result := make(chan error)
	go func() { result <- Run(t.Context(), cfg, Input{Reader: reader, IsPipe: true}) }()
	writeLines = func(lineCount int) {
		_, err := io.WriteString(writer, strings.Repeat("{\"n\":1}\n", lineCount))
		testcluster.Must(t, err)
		time.Sleep(10 * time.Second)
	}
	return writeLines, func() (string, error) {
		testcluster.Must(t, writer.Close())
		err := <-result
		return summary, err
	}
}

func TestRun_FailsForEventsPublishedWhileReconnecting(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		d := testplane.NewDirectory()
		worker := d.StartWorker(t, broker.Config{})
		worker.Subscribe("select n")
		writeLines, finish := startPipe(t, d)
		writeLines(2)
		worker.Kill()
		writeLines(0)
		writeLines(5)
		summary, err := finish()
		if !strings.Contains(summary, " 0 with no subscriber") || !strings.Contains(summary, " 5 dropped") || err == nil {
			t.Errorf("got %q and error %v; expected 5 dropped events and an error", summary, err)
		}
	})
}

func TestRun_FailsIfQueryBeganBeforeFirstConnection(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		d := testplane.NewDirectory()
		d.StartWorker(t, broker.Config{}).Subscribe("select n")
		d.Fail(errors.New("discovery is unavailable"))
		writeLines, finish := startPipe(t, d)
		writeLines(5)
		d.Fail(nil)
		writeLines(0)
		writeLines(2)
		summary, err := finish()
		if !strings.Contains(summary, " 2 delivered") || err == nil || !strings.Contains(err.Error(), "up to 5 events") {
			t.Errorf("got %q and error %v; expected an error about 5 events", summary, err)
		}
	})
}
