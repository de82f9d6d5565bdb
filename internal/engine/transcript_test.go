package engine_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/testing/enginesim"
)

var update = flag.Bool("update", false, "rewrite the transcripts in testdata")

// TestEngine_Transcripts runs each file in testdata. A line is a comment, a command of [transcript.execute] or,
// indented, the output of the command above it.
func TestEngine_Transcripts(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("testdata has no transcript")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			expected, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			actual := runTranscript(t, string(expected))
			if *update {
				err = os.WriteFile(path, []byte(actual), 0o600)
			} else if actual != string(expected) {
				err = fmt.Errorf("the transcript is now:\n%s", actual)
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
}

// transcript drives a job of two stages: sources, and a count by key in windows of one second. Messages take 1 ms.
// Times are in milliseconds from the start.
type transcript struct {
	*countJob
	t      *testing.T
	output strings.Builder

	log         *eventLog        // nil unless the job is replayable
	pendingKeys map[int][]string // by worker number
	sinkErr     error
	// printedRowCount and isExitPrinted track what output already has.
	printedRowCount int
	isExitPrinted   map[int]bool
}

func runTranscript(t *testing.T, text string) string {
	const sourceInterval = 10 * time.Millisecond
	s := &transcript{t: t, pendingKeys: map[int][]string{}, isExitPrinted: map[int]bool{}}
	s.countJob = newCountJob(enginesim.Config{}, 1000, engine.OperatorSpec{Stage: 2, Route: engine.ByGroup})
	s.getSinkError = func() error { return s.sinkErr }
	s.buildSource = func(w *enginesim.Worker) engine.Source {
		if s.log != nil {
			return s.log.newSource(w, sourceInterval)
		}
		return s.newPollingSource(w, sourceInterval, func() []string {
			defer delete(s.pendingKeys, w.Number)
			return s.pendingKeys[w.Number]
		})
	}
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		s.output.WriteString(line)
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			s.execute(words[0], words[1:])
		}
	}
	if err := s.Stop(); err != nil {
		t.Error(err)
	}
	return s.output.String()
}

func (s *transcript) execute(command string, args []string) {
	parseNumber := func() int {
		number, err := strconv.Atoi(args[0])
		if err != nil {
			s.t.Fatalf("%s: %v", command, err)
		}
		return number
	}
	getWorker := func() *enginesim.Worker { return s.Workers()[parseNumber()-1] }
	switch command {
	case "replayable": // the source is a log
		s.log = &eventLog{committedTime: engine.NoTime}
	case "add": // STAGE
		s.printf("worker %d", s.AddWorker(parseNumber()).Number)
	case "emit": // WORKER KEY...
		s.pendingKeys[parseNumber()] = args[1:]
	case "append": // KEY...: to the log
		for _, key := range args {
			s.log.events = append(s.log.events, newEvent(key, s.Now().UnixMilli()))
		}
	case "drain": // WORKER
		getWorker().Drain()
	case "crash": // WORKER
		getWorker().Crash()
		s.isExitPrinted[parseNumber()] = true
	case "evict": // WORKER
		getWorker().Evict(0)
	case "pause-assignments", "resume-assignments": // WORKER
		getWorker().PauseAssignments(command == "pause-assignments")
	case "sink": // STATUS: of each request from now on
		s.sinkErr = newSinkError(parseNumber())
	case "until": // TIME: prints the rows that the sink accepts, and the workers that exit
		s.Run(enginesim.StartTime.Add(time.Duration(parseNumber()) * time.Millisecond).Sub(s.Now()))
		s.printEvents()
	case "status":
		s.printStatus()
	default:
		s.t.Fatalf("unknown command %q", command)
	}
}

func newSinkError(status int) error {
	err := fmt.Errorf("status %d", status)
	switch status {
	case 200:
		return nil
	case 401:
		return engine.Permanent{Err: err}
	case 429:
		return engine.RetryAfter{Err: err, Delay: time.Second}
	}
	return err
}

func (s *transcript) printf(format string, args ...any) {
	fmt.Fprintf(&s.output, "  "+format+"\n", args...)
}

func (s *transcript) printEvents() {
	rowsByHeading := map[string][]string{}
	for _, row := range s.rows[s.printedRowCount:] {
		heading := fmt.Sprintf("window %5d from worker %d", row.metadata.Window.From-enginesim.StartTime.UnixMilli(),
			row.workerNumber)
		text := fmt.Sprint(row.Key, "=", row.Count)
		if row.metadata.Marker {
			text = "marker"
		} else if row.metadata.Partial {
			text += "(partial)"
		}
		rowsByHeading[heading] = append(rowsByHeading[heading], text)
	}
	s.printedRowCount = len(s.rows)
	for _, heading := range slices.Sorted(maps.Keys(rowsByHeading)) {
		s.printf("%s: %s", heading, strings.Join(rowsByHeading[heading], " "))
	}
	for _, w := range s.Workers() {
		if w.HasExited && !s.isExitPrinted[w.Number] {
			s.isExitPrinted[w.Number] = true
			s.printf("worker %d exited: %v", w.Number, cmp.Or(w.ExitErr, errors.New("drained")))
		}
	}
}

func (s *transcript) printStatus() {
	for _, w := range s.Workers() {
		if w.HasExited {
			continue
		}
		report := w.Report()
		line := fmt.Sprintf("worker %d: %v at epoch %d, %d in, %d out",
			w.Number, w.Phase(), w.AssignedEpoch(), report.EventsIn, report.EventsOut)
		if len(report.Dropped) > 0 {
			line += fmt.Sprint(", dropped ", report.Dropped)
		}
		if report.Problem != "" {
			line += "; " + report.Problem
		}
		s.printf("%s", line)
	}
}
