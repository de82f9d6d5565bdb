package subscriber

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/internal/discovery"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

// Each script drives a tracker over one-second windows. The result has a character for each window that closed: P if
// it is partial, and otherwise a dot.
func TestWatermarkTracker_ClosesAndFlagsWindows(t *testing.T) {
	const bothReady = "open a 0; open b 0; ready a 0; ready b 0; "
	const slowStart = "open a 0; open b 0; ready a 10; at a 2500; at b 2500; ready b 2500; "
	for name, c := range map[string]struct {
		cfg              Config
		script, expected string
	}{
		"windows wait for the slowest input": {
			script: "open a 500; open b 510; ready a 520; ready b 530; at a 4000; at b 2999", expected: "P.",
		},
		"joining others misses nothing": {
			cfg: Config{Joining: true}, script: slowStart + "at a 4000; at b 4000", expected: "....",
		},
		"a slow start is partial": {script: slowStart + "at a 5000; at b 5000", expected: "PPP.."},
		"a new version is read once launched": {
			script:   "replica a 0; ready a 0; replica b 100; ready b 100; at a 3100; at b 3100; launch b; at b 7000",
			expected: "P..PP..",
		},
		"a stalled input is skipped": {
			script:   bothReady + "at a 2000; at b 2000; at a 9500; at b 9500; at a 11000; at b 11000",
			expected: "P.PPP......",
		},
		"workers start and stop cleanly": {
			script:   "open a 0; ready a 0; at a 1500; open b 1600; ready b 1700; at a 2500; close a; at b 5000",
			expected: "P....",
		},
		"a failed input makes nearby windows partial": {
			script: bothReady + "at a 2100; at b 2200; fail a; at b 6000", expected: "P.PP..",
		},
		"a period with no worker is partial": {
			script:   "open a 0; ready a 0; at a 2100; close a; open b 4000; ready b 4100; at b 9000",
			expected: "P.PPPPPP.",
		},
		"all publishers disconnect": {
			script: bothReady + "disconnected a; connected b; at a 3000; at b 3000; " +
				"disconnected b; at a 5000; at b 5000; connected a; at a 7000; at b 7000",
			expected: "P..PPP.",
		},
		"resuming with a new worker waits for its publishers": {
			cfg: Config{Resuming: true}, script: "start a 500; ready a 600; at a 6000", expected: "PPPP..",
		},
		"resuming with an old worker does not": {
			cfg: Config{Resuming: true}, script: "open a 500; ready a 600; at a 6000", expected: "P.....",
		},
	} {
		if actual := runScript(t, c.cfg, c.script); actual != c.expected {
			t.Errorf("%s: got %s, expected %s", name, actual, c.expected)
		}
	}
}

// runScript runs steps of the form "COMMAND WORKER [TIME]".
func runScript(t *testing.T, cfg Config, script string) (windows string) {
	query, err := mql.Parse("select count(*) window 1")
	if err != nil {
		t.Fatal(err)
	}
	evaluator, err := mql.NewEvaluator(query, mql.Options{Live: true}, func(row []byte) error {
		windows += map[bool]string{true: "P", false: "."}[strings.Contains(string(row), "@partial")]
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	cfg.OnOutage = func(int64) {}
	tracker := newWatermarkTracker(cfg, evaluator)
	inputs, startTimes := map[string]*input{}, map[string]int64{}
	view := discovery.View{Clusters: []string{"C"}}
	for step := range strings.SplitSeq(script, ";") {
		var command, worker string
		var time int64
		_, _ = fmt.Sscan(step, &command, &worker, &time) // the time is optional
		tracker.setView(view)
		switch command {
		case "open", "replica", "start":
			inputs[worker] = &input{cluster: "C", jobID: worker, isReplicated: command == "replica", watermark: time}
			startTimes[worker] = -rediscoveryMillis
			if command == "start" {
				startTimes[worker] = time
			}
			tracker.addInput(inputs[worker])
		case "launch":
			view.Current = map[string]string{"C": worker}
		case "ready":
			tracker.markReady(inputs[worker], wire.Ready{Time: time, StartTime: startTimes[worker]})
			view.IsSynced = true
		case "at":
			inputs[worker].watermark = time
		case "connected":
			inputs[worker].lastHeartbeat = wire.Heartbeat{HasPublishers: true}
		case "disconnected":
			inputs[worker].lastHeartbeat = wire.Heartbeat{AllPublishersDisconnected: true}
		case "fail":
			evaluator.MarkIncomplete(tracker.estimateFailurePeriod(inputs[worker]))
			tracker.removeInput(inputs[worker])
		case "close":
			tracker.removeInput(inputs[worker])
		default:
			t.Fatalf("unknown command in %q", step)
		}
		tracker.setView(view)
		tracker.advance()
	}
	return windows
}

// outageRecorder is a tracker that records the ends of its outages, and ignores its windows.
type outageRecorder struct {
	*watermarkTracker
	outages []int64
}

func newOutageRecorder(isResuming bool) *outageRecorder {
	r := &outageRecorder{}
	cfg := Config{Resuming: isResuming, OnOutage: func(until int64) { r.outages = append(r.outages, until) }}
	r.watermarkTracker = newWatermarkTracker(cfg, r)
	return r
}

func (*outageRecorder) SetStartTime(int64)        {}
func (*outageRecorder) MarkIncomplete(_, _ int64) {}
func (*outageRecorder) AdvanceWatermark(int64)    {}

// startWorker adds a ready input whose worker started at the time now.
func (r *outageRecorder) startWorker(now int64) *input {
	in := &input{cluster: "C", watermark: now}
	r.addInput(in)
	r.markReady(in, wire.Ready{Time: now, StartTime: now})
	r.setView(discovery.View{IsSynced: true})
	return in
}

func (r *outageRecorder) expectOutages(t *testing.T, expected ...int64) {
	t.Helper()
	if !slices.Equal(r.outages, expected) {
		t.Errorf("outages end at %v, expected %v", r.outages, expected)
	}
}

func TestWatermarkTracker_ReportsOutageForPeriodWithNoWorker(t *testing.T) {
	tracker := newOutageRecorder(false)
	first, second := tracker.startWorker(1000), tracker.startWorker(2000)
	tracker.removeInput(first)
	tracker.removeInput(second)
	tracker.expectOutages(t)
	tracker.startWorker(9000)
	tracker.expectOutages(t, 9000+rediscoveryMillis)

	resumed := newOutageRecorder(true)
	resumed.startWorker(5000)
	resumed.expectOutages(t, 5000+rediscoveryMillis)
}

func TestWatermarkTracker_ReportsOutageForWindowsClosedWithoutFrozenWorker(t *testing.T) {
	tracker := newOutageRecorder(false)
	frozen, replacement := tracker.startWorker(1000), tracker.startWorker(1000)
	for _, step := range []struct {
		watermark       int64
		expectedOutages []int64
	}{{1000 + maxInputLagMillis, nil}, {3000 + maxInputLagMillis, []int64{3000}}} {
		replacement.watermark = step.watermark
		tracker.advance()
		tracker.expectOutages(t, step.expectedOutages...)
		if isStalled := tracker.isStalled(frozen); isStalled != (step.expectedOutages != nil) {
			t.Errorf("at %d, isStalled is %v", step.watermark, isStalled)
		}
	}
}
