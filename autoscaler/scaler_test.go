package autoscaler

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/plugins"
)

var request = api.Machine{CPUCores: 1, MemoryMB: 100, NetworkMbps: 8}

// fixture simulates a one-stage job whose workers each take 100 events a second, and start at once.
type fixture struct {
	Scaler
	t     *testing.T
	now   time.Time
	stage Stage
	meter Meter
	// rate is the arrival rate. Each second, editTotals changes a worker's counters and editReport the report that it
	// sends, unless they are nil.
	rate             float64
	editTotals       func(index int, r *api.Report)
	editReport       func(index int, w *Worker)
	totals           []api.Report
	sent             []Worker
	lastWorkerNumber int
	decisions        []api.ScalingDecision
}

func parsePolicy(t *testing.T, text string) *api.ScalingPolicy {
	t.Helper()
	var p api.ScalingPolicy
	if _, err := api.Decode([]byte(text), &p); err != nil || p.Validate() != nil {
		t.Fatal(text, err, p.Validate())
	}
	return p.Normalized(1)
}

func newFixture(t *testing.T, workers int, rate float64, policyText string) *fixture {
	now := time.Unix(0, 0)
	return &fixture{
		t: t, now: now, rate: rate, stage: Stage{
			Policy: parsePolicy(t, policyText), Workers: workers, Since: now, Startup: time.Second,
		},
	}
}

func (r *fixture) run(seconds int) *fixture {
	for range seconds {
		r.now = r.now.Add(time.Second)
		n := r.stage.Workers
		for len(r.totals) < n {
			r.lastWorkerNumber++
			r.totals, r.sent = append(r.totals, api.Report{}), append(r.sent, Worker{Number: r.lastWorkerNumber, Working: true})
		}
		r.totals, r.sent = r.totals[:n], r.sent[:n]
		for i := range n {
			total, share := &r.totals[i], r.rate/float64(n)
			in := math.Round(min(share, 100))
			total.UptimeSeconds++
			total.Arrived += share
			total.EventsIn += int64(in)
			total.Shed += int64(max(share-100, 0))
			total.BusySeconds += in / 100
			total.IdleSeconds += 1 - in/100
			total.CPUSeconds += in / 100
			if r.editTotals != nil {
				r.editTotals(i, total)
			}
			before := r.sent[i]
			r.sent[i].Report, r.sent[i].At = new(*total), r.now
			if r.editReport != nil {
				r.editReport(i, &r.sent[i])
				if r.sent[i].Report == nil {
					r.sent[i] = before
				}
			}
		}
		r.stage.Signals = r.meter.Read(r.now, request, r.sent)
		for _, d := range r.Decide(r.t.Context(), r.now, []Stage{r.stage}) {
			r.decisions = append(r.decisions, d)
			if d.Outcome == api.OutcomeScaled {
				r.stage.Workers, r.stage.Since = d.To, r.now
			}
		}
	}
	return r
}

func (r *fixture) transcript() string {
	var b strings.Builder
	for _, d := range r.decisions {
		fmt.Fprintf(&b, "%d s: %s %d to %d: %s\n", d.Time/1000, d.Outcome, d.From, d.To, d.Reason)
	}
	return b.String()
}

func (r *fixture) expectWorkers(minWorkers, maxWorkers int, phrases ...string) *fixture {
	r.t.Helper()
	ok := r.stage.Workers >= minWorkers && r.stage.Workers <= maxWorkers
	for _, phrase := range phrases {
		ok = ok && strings.Contains(r.transcript(), phrase)
	}
	if !ok {
		r.t.Fatalf("expected %d to %d workers and %q, got %d and\n%s",
			minWorkers, maxWorkers, phrases, r.stage.Workers, r.transcript())
	}
	return r
}

const autoPolicy = `{"min": 1, "max": 50}`

func TestScaler_IgnoresInvalidReports(t *testing.T) {
	faults := map[string]func(*Worker){
		"missing":        func(w *Worker) { w.Report = nil },
		"frozen":         func(w *Worker) { w.Report = &api.Report{UptimeSeconds: 9, EventsIn: 5} },
		"stale":          func(w *Worker) { w.At = w.At.Add(-time.Minute) },
		"NaN":            func(w *Worker) { w.Report.BusySeconds, w.Report.Arrived = math.NaN(), math.NaN() },
		"infinite":       func(w *Worker) { w.Report.CPUSeconds = math.Inf(1) },
		"negative":       func(w *Worker) { w.Report.EventsIn, w.Report.Arrived = -w.Report.EventsIn, -w.Report.Arrived },
		"negative queue": func(w *Worker) { w.Report.Queued = -1 },
		"huge":           func(w *Worker) { w.Report.Arrived += 1e15 * w.Report.UptimeSeconds },
		"reset": func(w *Worker) {
			if int(w.Report.UptimeSeconds)%2 == 0 {
				w.Report = &api.Report{UptimeSeconds: w.Report.UptimeSeconds}
			}
		},
	}
	for _, text := range []string{
		autoPolicy, `{"min": 1, "max": 50, "increment": 50, "strategies": {"CPU": {"scaleDownBelowPct": 1, ` +
			`"scaleUpAbovePct": 99}, "RPS": {"scaleDownBelowPct": 70, "scaleUpAbovePct": 99}}}`,
	} {
		for name, fault := range faults {
			t.Run(name, func(t *testing.T) {
				for seed := range uint64(12) {
					random, r := rand.New(rand.NewPCG(seed, 0)), newFixture(t, 10, 880, text).run(60)
					stableWorkers := r.stage.Workers
					faultyWorkerCount := []int{1, 6, 50}[seed%3]
					probability := []float64{1, 0.5, 0.1, 0.02}[seed/3]
					r.decisions, r.editReport = nil, func(index int, w *Worker) {
						if index < faultyWorkerCount && random.Float64() < probability {
							fault(w)
						}
					}
					r.run(120).editReport = nil
					r.run(10).expectWorkers(stableWorkers, stableWorkers)
					if strings.Contains(r.transcript(), "scaled") {
						t.Fatalf("seed %d:\n%s", seed, r.transcript())
					}
					if probability == 1 {
						r.expectWorkers(stableWorkers, stableWorkers, "lacks a fresh and sane report from worker")
					}
				}
			})
		}
	}
}

func TestScaler_ScalesUpDespiteMissingReport(t *testing.T) {
	r := newFixture(t, 4, 300, autoPolicy).run(10)
	r.rate, r.editReport = 1200, func(index int, w *Worker) {
		if index == 0 {
			w.Report = nil
		}
	}
	r.run(20).expectWorkers(9, 15)
}

func TestScaler_NamesWorkerWithMissingReport(t *testing.T) {
	r := newFixture(t, 3, 280, autoPolicy).run(10)
	r.editReport = func(index int, w *Worker) {
		if index == 1 {
			w.Report = nil
		}
	}
	r.run(10).expectWorkers(3, 3, "stage 1 lacks a fresh and sane report from worker 2, of the 3 at work")
}

func TestThresholdRule_FailsWithoutKafka(t *testing.T) {
	for _, reason := range []string{"KafkaLag", "KafkaProcessed"} {
		text := fmt.Sprintf(`{"max": 9, "strategies": {%q: {"scaleDownBelowPct": 40, "scaleUpAbovePct": 1000}}}`, reason)
		r := newFixture(t, 4, 50, text).run(60).expectWorkers(4, 4,
			"no worker of the stage reports on a Kafka topic")
		if len(r.Faults()) != 1 {
			t.Errorf("the faults are %q", r.Faults())
		}
		notes := Review(api.Stage{Scalable: true, ScalingPolicy: parsePolicy(t, text).Normalized(2)},
			"")
		if !strings.Contains(fmt.Sprint(notes), "only a job's first stage reads Kafka") {
			t.Errorf("in stage 2, %s gave %q", reason, notes)
		}
	}
}

func TestScaler_RoundsRemainingCooldownUp(t *testing.T) {
	r := newFixture(t, 1, 95, `{"max": 2, "coolDownSecs": 3, "strategies": {"CPU": {"scaleUpAbovePct": 70, `+
		`"rollingCount": {"count": 1, "of": 3}}}}`)
	r.stage.Since = r.now.Add(100 * time.Millisecond)
	r.run(3).expectWorkers(1, 1, "the cooldown has 1s left")
}

func TestScaler_DoesNotScaleDownWithBacklog(t *testing.T) {
	r := newFixture(t, 10, 100, `{"max": 10, "strategies": {"RPS": {"scaleDownBelowPct": 40, "scaleUpAbovePct": 90}}}`)
	r.editTotals = func(_ int, report *api.Report) { report.Queued = max(600-10*r.now.Unix(), 0) }
	r.run(55).expectWorkers(10, 10,
		"refused 10 to 9: RPS is 10 events/s a worker, and was below 40 in 1 of 1 reading, but the job is behind")
	r.run(30).expectWorkers(2, 2)
}

func TestThresholdRule_CountsReadingsAndWaitsForCooldown(t *testing.T) {
	r := newFixture(t, 2, 190, `{"min": 2, "max": 9, "increment": 3, "coolDownSecs": 60,
		"strategies": {"CPU": {"scaleDownBelowPct": 20, "scaleUpAbovePct": 70, "rollingCount": {"count": 4, "of": 6}}}}`)
	r.run(130).rate = 50
	expected := `42 s: refused 2 to 5: CPU is 95%, and was above 70 in 4 of the last 4 readings, ` +
		`but the cooldown has 18s left.
60 s: scaled 2 to 5: CPU is 95%, and was above 70 in 5 of the last 5 readings.
171 s: scaled 5 to 4: CPU is 10%, and was below 20 in 4 of the last 6 readings.
`
	if got := r.run(60).transcript(); got != expected {
		t.Errorf("got\n%sexpected\n%s", got, expected)
	}
}

func TestThresholdRule_ReadsOwnMetric(t *testing.T) {
	for reason, expected := range map[string]string{
		"CPU": "100%", "Memory": "50%", "JVMMemory": "50%", "Network": "25%", "DataDrop": "20%", "KafkaLag": "71 records",
		"KafkaProcessed": "100 records/s",
		"RPS":            "100 events/s", "SourceJobDrop": "25 events/s", "UserDefined": "8,",
	} {
		r := newFixture(t, 2, 250, fmt.Sprintf(`{"max": 3, "strategies": {%q: {"scaleUpAbovePct": 1}}}`, reason))
		r.Metric, r.editTotals = "group::depth::MAX", func(i int, report *api.Report) {
			report.MemoryBytes, report.BytesRead, report.BytesWritten = 50<<20, report.BytesRead+250_000, report.BytesWritten+100
			report.Kafka, report.WorstLag, report.Gauges = true, int64(70+i), map[string]float64{"depth": float64(7 + i)}
		}
		r.run(3).expectWorkers(3, 3, " is "+expected)
	}
}

func TestScaler_TakesLargestRecommendation(t *testing.T) {
	const rules = `{"max": 9, "strategies": {"Memory": {"scaleDownBelowPct": 10, "scaleUpAbovePct": 90},
		"DataDrop": {"scaleUpAbovePct": 1}, "CPU": {"scaleDownBelowPct": 30, "scaleUpAbovePct": 80}}}`
	r := newFixture(t, 2, 380, rules).run(30).expectWorkers(5, 5, "refused 5 to 4: Memory is 0%",
		"but CPU objects: CPU is 76%")
	r.rate = 50
	r.run(30).expectWorkers(1, 1)
}

func TestScaler_StopsAtMaxParallelism(t *testing.T) {
	for _, text := range []string{
		autoPolicy, `{"max": 50, "increment": 5, "strategies": {"KafkaLag": {"scaleUpAbovePct": 1000}}}`,
	} {
		r := newFixture(t, 2, 100, text)
		r.editTotals = func(i int, report *api.Report) {
			report.Kafka, report.Parts = true, 32
			if i == 0 {
				report.Queued, report.WorstLag, report.Hot = 1e6, 1e6, api.Hot{Name: "partition 7", Rate: 3, Queued: 1e6}
			}
		}
		r.run(300).expectWorkers(2, 3, "partition 7 has 100% of the work")
	}
	r := newFixture(t, 1, 2000, autoPolicy)
	r.editTotals = func(_ int, report *api.Report) { report.Parts = 6 }
	r.run(60).expectWorkers(6, 6, "its input has only 6 partitions")
}

func TestScaler_DoesNotScaleUpStalledOrBlockedStage(t *testing.T) {
	for _, text := range []string{autoPolicy, `{"max": 50, "strategies": {"DataDrop": {"scaleUpAbovePct": 1}}}`} {
		r := newFixture(t, 1, 500, text)
		r.editTotals = func(_ int, report *api.Report) {
			report.BusySeconds, report.BlockedSeconds = report.BusySeconds-0.9, report.BlockedSeconds+0.9
		}
		r.run(120).expectWorkers(1, 1, "the stage waits 90% of the time for what follows it")
	}
	r := newFixture(t, 1, 50, autoPolicy).run(30)
	r.editTotals = func(_ int, report *api.Report) {
		report.EventsIn, report.BusySeconds = report.EventsIn-50, report.BusySeconds+0.5
	}
	r.run(120).editTotals = nil
	r.run(10)
	if strings.Contains(r.transcript(), "scaled") {
		t.Errorf("a worker that hung for two minutes made\n%s", r.transcript())
	}
}

func TestScaler_KeepsCountWhenPinnedHeldOrRecommendOnly(t *testing.T) {
	r := newFixture(t, 1, 450, `{"max": 9, "recommendOnly": true}`).run(50).expectWorkers(1, 1, "recommended 1 to ")
	r.stage.Policy, r.stage.Pinned = parsePolicy(t, autoPolicy), true
	r.run(50).expectWorkers(1, 1, "but the count is pinned")
	r.stage.Pinned, r.Hold = false, "the scheduler cannot be reached"
	r.run(50).expectWorkers(1, 1, "but the scheduler cannot be reached")
	if len(r.decisions) > 5 {
		t.Errorf("the same decisions were recorded again and again:\n%s", r.transcript())
	}
	r.Hold = ""
	r.run(3).expectWorkers(5, 6).stage.Policy = parsePolicy(t, `{"min": 8, "max": 9}`)
	r.run(1).expectWorkers(8, 8)
}

type strategyFunc func() (plugins.Wish, error)

func (f strategyFunc) Decide(context.Context, *api.Observation) (plugins.Wish, error) { return f() }

func TestScaler_ClampsPluginAndKeepsCountOnPluginError(t *testing.T) {
	wish, err := plugins.Wish{Workers: 5000}, error(nil)
	r := newFixture(t, 2, 50, `{"max": 12, "strategies": {"Auto": {}, "mine": {"reason": "Plugin"}}}`)
	r.Plugins = func(string, []byte) plugins.Strategy {
		return strategyFunc(func() (plugins.Wish, error) { return wish, err })
	}
	r.run(3).expectWorkers(12, 12, "scaled 2 to 12: mine asks for 5000, but the maximum is 12.")
	err = errors.New("no luck")
	r.run(300).expectWorkers(12, 12, "strategy mine failed: no luck.")
	if len(r.Faults()) != 1 {
		t.Errorf("the faults are %q", r.Faults())
	}
	wish, err = plugins.Wish{Abstain: true}, nil
	r.run(60).expectWorkers(1, 1)
}

func TestReview_WarnsOfUnworkablePolicies(t *testing.T) {
	cpu := func(settings string) string { return `{"min": 1, "max": 9, "strategies": {"CPU": {` + settings + `}}}` }
	withStrategies := func(strategies string) string { return `{"max": 9, "strategies": {` + strategies + `}}` }
	const withLower = `{"scaleDownBelowPct": 1, "scaleUpAbovePct": 5}`
	for _, testCase := range []struct{ policy, expected string }{
		{autoPolicy, ""},
		{cpu(`"scaleDownBelowPct": 30, "scaleUpAbovePct": 70`), ""},
		{cpu(`"scaleDownBelowPct": 40, "scaleUpAbovePct": 70`),
			"would oscillate: a load just above 70 at a count of 1 is 35 at 2"},
		{cpu(`"scaleDownBelowPct": 80, "scaleUpAbovePct": 70`),
			"scaleUpAbovePct is not above its scaleDownBelowPct, and both are taken as 80"},
		{cpu(`"scaleDownBelowPct": 9, "scaleUpAbovePct": 70, "rollingCount": {"count": 7, "of": 6}`),
			"can never fire, since it needs 7 of 6"},
		{cpu(`"scaleUpAbovePct": 70`), "can never shrink"},
		{cpu(``), "would grow the stage to its maximum"},
		{`{"min": 5, "max": 2}`, "can never fire, since it allows only 5"},
		{withStrategies(`"DataDrop": {"scaleUpAbovePct": 100}`), "can never fire to grow"},
		{withStrategies(`"userdefined": {}`), "names no gauge"},
		{withStrategies(`"x": {"reason": "ClutchRps"}`), "strategy x is served by Auto"},
		{withStrategies(`"DataDrop": ` + withLower), "would oscillate: DataDrop is near 0"},
		{withStrategies(`"CPU": {"scaleUpAbovePct": 70}, "KafkaLag": ` + withLower), "would oscillate: KafkaLag is near 0"},
		{withStrategies(`"Auto": {}, "DataDrop": ` + withLower), ""},
		{withStrategies(`"UserDefined": {"metric": "q::P99", "scaleUpAbovePct": 5}, "Auto": {}`), `a gauge named "P99"`},
		{withStrategies(`"UserDefined": {"metric": "g::q::MAX", "scaleUpAbovePct": 5}, "Auto": {}`), ""},
	} {
		text, expected := testCase.policy, testCase.expected
		got := strings.Join(Review(api.Stage{Scalable: true, ScalingPolicy: parsePolicy(t, text)}, ""), "; ")
		if !strings.Contains(got, expected) || expected == "" && got != "" {
			t.Errorf("%s gave %q, expected %q", text, got, expected)
		}
	}
}

func TestHistory_DownsamplesOldPointsAndKeepsMean(t *testing.T) {
	var h History
	const seconds = 8 * 24 * 3600
	for second := range int64(seconds) {
		h.Add(time.Unix(second+1, 0), float64(second%2*10))
	}
	points := h.Points()
	last := points[len(points)-1]
	if len(points) > retainedMinutes+retainedSeconds+60 || last != (api.LoadPoint{
		Time: 1000 * (seconds - 1), Rate: 10,
	}) || points[0].Rate != 5 || points[0].Time > 24*3600*1000 {
		t.Errorf("%d points go from %v to %v", len(points), points[0], last)
	}
}
