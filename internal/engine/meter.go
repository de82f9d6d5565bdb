package engine

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/wire"
)

// keyedIdleTimeout is how long a keyed worker must have had no event to be reported as idle.
const keyedIdleTimeout = 3 * time.Second

// stopwatch sums the time during which any goroutine is between start and stop. Both do nothing on a nil stopwatch.
type stopwatch struct {
	runtime      Runtime
	mu           sync.Mutex
	runningCount int
	startTime    time.Time
	total        time.Duration
}

func (s *stopwatch) start() *stopwatch {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runningCount++
	if s.runningCount == 1 {
		s.startTime = s.runtime.Now()
	}
	return s
}

func (s *stopwatch) stop() {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runningCount--
	if s.runningCount == 0 {
		s.total += s.runtime.Since(s.startTime)
	}
}

func (s *stopwatch) read(now time.Time) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.runningCount > 0 {
		return s.total + now.Sub(s.startTime)
	}
	return s.total
}

// meter holds a worker's totals since it started, across generations.
type meter struct {
	// hasLostMarkers is [api.Report.HasLostMarkers].
	hasLostMarkers atomic.Bool

	runtime   Runtime
	log       *slog.Logger
	startTime time.Time

	eventsIn, eventsOut, keyCount atomic.Int64
	stateTransferNanos            atomic.Int64
	workingTime, blockedTime      stopwatch // the first includes the second
	demand                        demandEstimator
	readCompleteness              atomic.Pointer[func() api.Completeness]

	mu            sync.Mutex
	droppedCounts map[string]int64 // by reason
	shedCount     int64
	// A report shows the first of these that is not empty.
	sourceProblem, sinkProblem, lastLoss string
	lastLossLogTime                      time.Time
	// lastInputTime is that of the first report in which eventsIn had the value lastEventsIn.
	lastEventsIn  int64
	lastInputTime time.Time
}

func newMeter(runtime Runtime, log *slog.Logger) *meter {
	now := runtime.Now()
	return &meter{
		runtime: runtime, log: log, startTime: now, droppedCounts: map[string]int64{},
		workingTime: stopwatch{runtime: runtime}, blockedTime: stopwatch{runtime: runtime},
		demand: demandEstimator{lastReportTime: now},
	}
}

func (m *meter) recordLoss(loss wire.Loss) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if loss.Count > 0 {
		m.droppedCounts[string(loss.Reason)] += loss.Count
		if loss.Reason.IsOverload() {
			m.shedCount += loss.Count
		}
	}
	if m.runtime.Since(m.lastLossLogTime) > time.Second { // there may be a loss for each event
		m.lastLoss, m.lastLossLogTime = loss.String(), m.runtime.Now()
		m.log.Warn(m.lastLoss)
	}
}

// setSinkProblem shows text in the job's status in place of the latest loss, until it is called with "".
func (m *meter) setSinkProblem(text string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sinkProblem = text
}

func (m *meter) setSourceProblem(err error) {
	text := ""
	if err != nil {
		text = err.Error()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if text != "" && m.sourceProblem == "" {
		m.log.Warn("the source has a problem", "error", err)
	}
	m.sourceProblem = text
}

func (m *meter) buildReport(isKeyed bool) api.Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.runtime.Now()
	working, blocked := m.workingTime.read(now), m.blockedTime.read(now)
	report := api.Report{
		EventsIn: m.eventsIn.Load(), EventsOut: m.eventsOut.Load(), Keys: m.keyCount.Load(),
		Dropped: maps.Clone(m.droppedCounts), Shed: m.shedCount,
		BusySeconds: max(working-blocked, 0).Seconds(), BlockedSeconds: blocked.Seconds(),
		IdleSeconds: (now.Sub(m.startTime) - working).Seconds(),
		Problem:     fmt.Sprintf("%.500s", cmp.Or(m.sourceProblem, m.sinkProblem, m.lastLoss)),
	}
	if read := m.readCompleteness.Load(); read != nil {
		report.Input = new((*read)())
	}
	if report.EventsIn != m.lastEventsIn {
		m.lastEventsIn, m.lastInputTime = report.EventsIn, now
	}
	report.Idle = isKeyed && report.Keys == 0 && now.Sub(m.lastInputTime) > keyedIdleTimeout
	return report
}
