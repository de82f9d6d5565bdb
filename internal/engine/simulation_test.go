package engine_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/testing/enginesim"
	"github.com/mantid-io/mantid/internal/wire"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first seed of the simulation")
	seedCount = flag.Uint64("seeds", 1000, "the number of seeds to simulate; -short runs a tenth")
)

const (
	simulatedWindowMillis = 100
	pollInterval          = 40 * time.Millisecond
	keyCount              = 12
	logMillis             = 1000
	changeCount           = 5
	maxChangeInterval     = 100 * time.Millisecond
)

// layouts holds the operators after the source. A replayable job uses only those with one window operator.
var layouts = [][]engine.OperatorSpec{
	{{Stage: 2, Route: engine.ByGroup}},
	{{Stage: 2, Route: engine.Single}},
	{{Stage: 2, Route: engine.Spread}, {Stage: 3, Route: engine.ByGroup}},
	{{Stage: 2, Route: engine.ByGroup}, {Stage: 3, Route: engine.ByGroup}},
	{{Stage: 2, Route: engine.ByGroup}, {Stage: 2, Route: engine.Single}},
}

const singleWindowLayoutCount = 3

// scenario is the kind of a schedule. Every one has overlapping resizes, and delays and reorders messages.
type scenario string

const (
	// resizes must deliver every count exactly once, and flag no window.
	resizes scenario = "resizes"
	// sinkRetries adds sink errors that a retry fixes, and must do the same.
	sinkRetries scenario = "sink retries"
	// replays adds crashes and broken connections to a replayable job, which must deliver every count at least once.
	replays scenario = "replays"
	// losses adds those faults, and sink errors, to a job that cannot replay. Each window must be exact or flagged.
	losses scenario = "losses"
)

var scenarios = []scenario{resizes, resizes, resizes, resizes, sinkRetries, replays, losses}

// schedule is one simulated run.
type schedule struct {
	*countJob
	scenario        scenario
	isInputFinished bool
}

func newSchedule(seed uint64) *schedule {
	s := &schedule{scenario: scenarios[seed%uint64(len(scenarios))]}
	layout := layouts[seed%uint64(len(layouts))]
	if s.scenario == replays {
		layout = layouts[seed%singleWindowLayoutCount]
	}
	cfg := enginesim.Config{Seed: seed, MaxDelay: 100 * time.Millisecond, MaxStall: 20 * time.Millisecond}
	s.countJob = newCountJob(cfg, simulatedWindowMillis, layout...)
	s.buildSource = func(w *enginesim.Worker) engine.Source { return s.newPollingSource(w, pollInterval, s.drawKeys) }
	switch s.scenario {
	case sinkRetries:
		s.getSinkError = s.newFlakySink(errors.New("status 503"))
	case losses:
		s.getSinkError = s.newFlakySink(engine.Permanent{Err: errors.New("status 401")})
	case replays:
		log := s.generateLog()
		s.buildSource = func(w *enginesim.Worker) engine.Source { return log.newSource(w, pollInterval) }
	}
	return s
}

func (s *schedule) drawKey() string { return strconv.Itoa(s.Random().IntN(keyCount)) }

// drawKeys returns a few keys or, sometimes, more than a link's initial send window holds.
func (s *schedule) drawKeys() (keys []string) {
	if s.isInputFinished {
		return nil
	}
	eventCount := s.Random().IntN(5)
	if s.Random().IntN(32) == 0 {
		eventCount = 150
	}
	for range eventCount {
		keys = append(keys, s.drawKey())
	}
	return keys
}

func (s *schedule) generateLog() *eventLog {
	log := &eventLog{committedTime: engine.NoTime}
	startTime := s.Now().UnixMilli()
	for eventTime := startTime; eventTime < startTime+logMillis; eventTime += s.Random().Int64N(20) {
		key := s.drawKey()
		log.events = append(log.events, newEvent(key, eventTime))
		s.expectEvent(key, eventTime)
	}
	return log
}

// newFlakySink returns a getSinkError that returns err for up to two calls, at random.
func (s *schedule) newFlakySink(err error) func() error {
	remainingCount := 2
	return func() error {
		if remainingCount == 0 || s.Random().IntN(8) > 0 {
			return nil
		}
		remainingCount--
		return err
	}
}

// change resizes a random stage or, in a scenario with faults, sometimes injects one there.
func (s *schedule) change() {
	stage := 1 + s.Random().IntN(s.stageCount())
	active := s.ListActive(stage)
	hasFaults := s.scenario == replays || s.scenario == losses
	switch draw := s.Random().IntN(8); {
	case hasFaults && draw < 2 && len(active) > 0:
		victim := active[s.Random().IntN(len(active))]
		if draw == 0 && s.scenario == losses {
			victim.ResetConnection()
			return
		}
		victim.Crash()
		victim.Evict(victim.RandomDuration(200 * time.Millisecond))
	case s.scenario != replays || stage > 1: // the log has one partition, and no consumer group
		s.ResizeRandomly(stage, 3)
	}
}

// fillEmptyStages does what the masters do after a crash.
func (s *schedule) fillEmptyStages() {
	for stage := 1; stage <= s.stageCount(); stage++ {
		if len(s.ListActive(stage)) == 0 {
			s.AddWorker(stage)
		}
	}
}

// run returns the first violation of the scenario's guarantee.
func (s *schedule) run() (err error) {
	defer func() { err = errors.Join(err, s.Stop()) }()
	isSteady := func() bool {
		s.fillEmptyStages()
		return s.IsSteady()
	}
	if !s.RunUntil(isSteady) {
		return errors.New("the job did not start")
	}
	for range changeCount {
		s.change()
		s.Run(time.Duration(s.Random().Int64N(int64(maxChangeInterval))))
		s.fillEmptyStages()
	}
	if !s.RunUntil(func() bool { return isSteady() && len(s.expected) > 0 }) {
		return errors.New("the job did not become steady")
	}
	s.isInputFinished = true
	s.RunUntil(func() bool { return isSteady() && s.checkRows() == nil })
	if s.scenario == resizes || s.scenario == sinkRetries {
		return errors.Join(s.checkWorkers(), s.checkRows())
	}
	return s.checkRows()
}

func (s *schedule) checkWorkers() error {
	for _, w := range s.Workers() {
		if dropped := w.Report().Dropped; len(dropped) > 0 {
			return fmt.Errorf("worker %d of stage %d dropped %v", w.Number, w.Stage, dropped)
		}
		if w.ExitErr != nil {
			return fmt.Errorf("worker %d of stage %d exited: %w", w.Number, w.Stage, w.ExitErr)
		}
	}
	return nil
}

func (s *schedule) checkRows() error {
	var flagged []wire.Span
	for _, row := range s.rows {
		// A partitioned job flags some exact rows when resizes overlap: see stateTransfer.advanceToPeerWatermark.
		if row.metadata.Partial && s.scenario != replays {
			flagged = append(flagged, row.metadata.Window)
		}
	}
	if len(flagged) > 0 && s.scenario != losses {
		return fmt.Errorf("the windows %v are flagged as partial", flagged)
	}
	isFlagged := func(c cell) bool {
		return slices.ContainsFunc(flagged, func(w wire.Span) bool { return w.From <= c.Start && c.Start < w.To })
	}
	undelivered := maps.Clone(s.expected)
	for _, row := range s.rows {
		c := cell{row.metadata.Window.From, row.Key}
		switch {
		case isFlagged(c):
		case row.Count != s.expected[c]:
			return fmt.Errorf("worker %d emitted %d for %+v, expected %d", row.workerNumber, row.Count, c, s.expected[c])
		case undelivered[c] == 0 && s.scenario != replays:
			return fmt.Errorf("worker %d repeated the row of %+v", row.workerNumber, c)
		}
		delete(undelivered, c)
	}
	maps.DeleteFunc(undelivered, func(c cell, _ int64) bool { return isFlagged(c) })
	if len(undelivered) > 0 {
		return fmt.Errorf("of %d results, these have neither a row nor a flag: %v", len(s.expected), undelivered)
	}
	return nil
}

func TestSimulation_CountsAreExactOrFlagged(t *testing.T) {
	const shardCount = 4
	// The heap is so small that the default would spend much of the time on collections.
	gcPercent := debug.SetGCPercent(1000)
	t.Cleanup(func() { debug.SetGCPercent(gcPercent) })
	count := *seedCount
	if testing.Short() {
		count = max(count/10, 1)
	}
	for shard := range uint64(shardCount) {
		t.Run(fmt.Sprint("shard", shard), func(t *testing.T) {
			t.Parallel()
			for seed := *firstSeed + shard; seed < *firstSeed+count; seed += shardCount {
				s := newSchedule(seed)
				if err := s.run(); err != nil {
					t.Errorf("%s (repeat with -seed %d -seeds 1): %v", s.scenario, seed, err)
				}
			}
		})
	}
}

func TestSimulation_RepeatsExactlyForASeed(t *testing.T) {
	seedsByChecksum := map[uint32]uint64{}
	seedCount := len(scenarios) * len(layouts)
	if testing.Short() {
		seedCount = len(scenarios)
	}
	for seed := range uint64(seedCount) {
		first, second := newSchedule(seed), newSchedule(seed)
		firstErr, secondErr := first.run(), second.run()
		if first.Checksum() != second.Checksum() || !slices.Equal(first.rows, second.rows) {
			t.Errorf("two runs of seed %d differ; their errors are %v and %v", seed, firstErr, secondErr)
		}
		if other, isRepeated := seedsByChecksum[first.Checksum()]; isRepeated {
			t.Errorf("seeds %d and %d have the same checksum", other, seed)
		}
		seedsByChecksum[first.Checksum()] = seed
	}
}
