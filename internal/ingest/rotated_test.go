package ingest

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// logFixture is a log and its reader. Its methods need a synctest bubble.
type logFixture struct {
	RotatedLog
	t      *testing.T
	reader *logReader
	cancel context.CancelFunc
	done   chan struct{}
	text   strings.Builder
	gaps   []gap
	// byteCount is the length of text, which may be read while the reader runs.
	byteCount atomic.Int64
}

func newLog(t *testing.T) RotatedLog {
	directory := t.TempDir()
	return RotatedLog{Path: filepath.Join(directory, "web.stdout"), CheckpointPath: filepath.Join(directory, "checkpoint")}
}

func writeLog(t *testing.T, log RotatedLog, suffix string, flag int, text string) {
	file, err := os.OpenFile(log.Path+suffix, os.O_CREATE|os.O_WRONLY|flag, 0o600)
	testcluster.Must(t, err)
	defer file.Close()
	_, err = file.WriteString(text)
	testcluster.Must(t, err)
}

func (f *logFixture) appendText(suffix, text string) {
	writeLog(f.t, f.RotatedLog, suffix, os.O_APPEND, text)
}
func (f *logFixture) rewrite(suffix, text string) {
	writeLog(f.t, f.RotatedLog, suffix, os.O_TRUNC, text)
}

func (f *logFixture) startReader() {
	ctx, cancel := context.WithCancel(f.t.Context())
	f.reader = &logReader{RotatedLog: f.RotatedLog, ctx: ctx, notice: func(string) {}}
	f.reader.reportGap = func(g gap) { f.gaps = append(f.gaps, g) }
	f.reader.hasSubscriber = func() bool { return true }
	f.cancel, f.done = cancel, make(chan struct{})
	testcluster.Must(f.t, f.reader.start())
	go func() {
		defer close(f.done)
		if _, err := io.Copy(f, f.reader); err != nil {
			f.t.Error(err)
		}
	}()
	synctest.Wait()
}

func (f *logFixture) Write(p []byte) (int, error) {
	f.byteCount.Add(int64(len(p)))
	return f.text.Write(p)
}

func (f *logFixture) waitForPoll() {
	time.Sleep(pollInterval)
	synctest.Wait()
}

// stopReader checks what was read since startReader. Each expected gap is a part of its detail.
func (f *logFixture) stopReader(expectedText string, expectedGaps ...string) {
	f.t.Helper()
	f.cancel()
	<-f.done
	f.reader.close()
	hasDetail := func(g gap, part string) bool { return strings.Contains(g.detail, part) }
	if f.text.String() != expectedText || !slices.EqualFunc(f.gaps, expectedGaps, hasDetail) {
		f.t.Errorf("got %.99q and %v, expected %.99q and %q", f.text.String(), f.gaps, expectedText, expectedGaps)
	}
	f.text.Reset()
	f.gaps = nil
}

func TestLogReader_FollowsRotationAndRestarts(t *testing.T) {
	for name, scenario := range map[string]func(*logFixture){
		"first and last lines, and one cut between files": func(f *logFixture) {
			f.appendText(".0", "first\ncut in")
			f.appendText(".fifo", "no log\n")
			f.startReader()
			f.appendText(".1", " two\n")
			f.cancel()
			time.Sleep(100 * time.Millisecond) // as Nomad buffers
			f.appendText(".2", "last\n")
			f.stopReader("first\ncut in two\nlast\n")
		},
		"a backlog is throttled until the signal": func(f *logFixture) {
			backlog := strings.Repeat("{}\n", 1<<20)
			f.appendText(".0", backlog)
			f.startReader()
			f.waitForPoll()
			expected := backlogBytesPerSecond / int64(time.Second/pollInterval)
			if byteCount := f.byteCount.Load(); byteCount > expected {
				f.t.Errorf("%d bytes were read in %v, expected at most %d", byteCount, pollInterval, expected)
			}
			f.stopReader(backlog)
		},
		"a restart repeats and skips no line": func(f *logFixture) {
			f.startReader()
			f.appendText(".0", "a\n{\"b\"")
			f.stopReader("a\n")
			f.appendText(".1", ":1}\n{}")
			f.startReader()
			f.stopReader("{\"b\":1}\n{}")
			f.startReader()
			f.stopReader("")
		},
		"a restart after a kill reports a gap": func(f *logFixture) {
			f.appendText(".0", "a\n")
			f.startReader()
			atKill, err := os.ReadFile(f.CheckpointPath)
			testcluster.Must(f.t, err)
			f.stopReader("a\n")
			testcluster.Must(f.t, os.WriteFile(f.CheckpointPath, atKill, 0o600))
			f.appendText(".0", "b\n")
			f.startReader()
			f.stopReader("b\n", "was killed")
		},
		"truncation, also when the file grows back": func(f *logFixture) {
			f.appendText(".0", "a long line\ntorn")
			f.startReader()
			f.rewrite(".0", "b\n")
			f.waitForPoll()
			f.rewrite(".0", "longer than before\n")
			f.stopReader("a long line\ntorn\nb\n\nlonger than before\n", "truncated", "truncated")
			f.rewrite(".0", "while no reader was running\n")
			f.startReader()
			f.stopReader("while no reader was running\n", "truncated")
		},
		"removed files": func(f *logFixture) {
			f.appendText(".9", "a\n")
			f.startReader()
			f.appendText(".12", "b\n")
			f.stopReader("a\n\nb\n", "first files were removed", "removed 2 log files")
			testcluster.Must(f.t, os.Remove(f.Path+".12"))
			f.appendText(".13", "c\n")
			f.startReader()
			f.stopReader("\nc\n", "removed 1 log file")
		},
		"a replaced file": func(f *logFixture) {
			f.appendText(".0", "a\n")
			f.startReader()
			f.appendText(".0", "b\n")
			testcluster.Must(f.t, os.Rename(f.Path+".0", f.Path+".old"))
			f.appendText(".0", "c\n")
			f.stopReader("a\nb\n\nc\n")
		},
		"an unusable checkpoint": func(f *logFixture) {
			testcluster.Must(f.t, os.WriteFile(f.CheckpointPath, []byte("{}"), 0o600))
			f.appendText(".0", "old\nbe")
			f.startReader()
			f.appendText(".0", "gun\n")
			f.stopReader("begun\n", "skipped the log's existing lines")
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { scenario(&logFixture{RotatedLog: newLog(t), t: t}) })
		})
	}
}
