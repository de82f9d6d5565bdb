package autoscaler

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
)

// pipelineFixture simulates a job of several stages whose workers take two seconds to start.
type pipelineFixture struct {
	fixture
	stages []Stage
	// processingRate is the events that a stage's worker does in a busy second, and maxBusyFraction the share of its time
	// that can be busy.
	processingRate, maxBusyFraction func(stage int) float64
	// queueSeconds is the seconds of events that can wait at the source.
	queueSeconds, queued, shed float64
	random                     *rand.Rand
}

func newPipelineFixture(t *testing.T, rate float64, policyText string, workers ...int) *pipelineFixture {
	c := &pipelineFixture{
		fixture: *newFixture(t, 0, rate, policyText), queueSeconds: 2, maxBusyFraction: func(int) float64 { return 1 },
		random: rand.New(rand.NewPCG(1, 0)),
	}
	for _, n := range workers {
		c.stages = append(c.stages, Stage{
			Policy: c.stage.Policy, Workers: n, Since: c.now, Startup: 2 * time.Second, Signals: api.Signals{Working: n},
		})
	}
	return c
}

func (c *pipelineFixture) getWorkingCount(stage int) float64 {
	return float64(c.stages[stage].Signals.Working)
}

// run returns the events that were dropped.
func (c *pipelineFixture) run(seconds int) (dropped float64) {
	for range seconds {
		c.now = c.now.Add(time.Second)
		passed, limit, speeds := c.queued+c.rate, -1, make([]float64, len(c.stages))
		for i := range c.stages {
			if st := &c.stages[i]; st.Changing && c.now.Sub(st.Since) >= st.Startup {
				st.Changing, st.Since, st.Signals.Working = false, c.now, st.Workers
			}
		}
		for i := range c.stages {
			speeds[i] = c.processingRate(i) * (1 + 0.02*c.random.NormFloat64())
			if maxWorkers := c.getWorkingCount(i) * speeds[i] * c.maxBusyFraction(i); maxWorkers < passed {
				passed, limit = maxWorkers, i
			}
		}
		waiting := c.queued + c.rate - passed
		c.queued, c.shed = min(waiting, c.queueSeconds*c.rate), max(waiting-c.queueSeconds*c.rate, 0)
		dropped += c.shed
		for i := range c.stages {
			s := &c.stages[i].Signals
			s.Reporting, s.Arrived, s.In, s.Out, s.Effort = s.Working, passed, passed, passed, passed/speeds[i]
			s.Busy, s.Blocked = s.Effort/c.getWorkingCount(i), 0
			if i < limit {
				s.Blocked = 1 - s.Busy
			}
			s.Idle = 1 - s.Busy - s.Blocked
			if i == 0 {
				s.Arrived, s.Queued, s.Shed = c.rate, c.queued, c.shed
			}
		}
		for _, d := range c.Decide(c.t.Context(), c.now, c.stages) {
			c.decisions = append(c.decisions, d)
			if d.Outcome == api.OutcomeScaled {
				st := &c.stages[d.Stage-1]
				st.Workers, st.Changing, st.Since = d.To, true, c.now
			}
		}
	}
	return dropped
}

func (c *pipelineFixture) expectStageWorkers(stage, minWorkers, maxWorkers int, phrases ...string) {
	c.t.Helper()
	c.stage.Workers = c.stages[stage-1].Workers
	c.expectWorkers(minWorkers, maxWorkers, phrases...)
}

// newKeyedFixture has a second stage whose workers do 50 events a second. With 16 of them the
// busiest has 30% more than the mean, and they can be kept only 69% busy.
func newKeyedFixture(t *testing.T, rate float64, policyText string) *pipelineFixture {
	c := newPipelineFixture(t, rate, policyText, 1, 1)
	c.processingRate = func(stage int) float64 { return []float64{1e5, 50}[stage] }
	c.maxBusyFraction = func(stage int) float64 {
		spread := math.Sqrt((c.getWorkingCount(stage) - 1) / 15)
		c.stages[stage].Signals.Unevenness = 0.3 * spread
		return 1 / (1 + 0.45*spread)
	}
	return c
}

func TestParallelOverhead_ScalesUpUntilBusiestWorkerKeepsUp(t *testing.T) {
	for rate := 200.0; rate <= 1000; rate += 50 {
		c := newKeyedFixture(t, rate, autoPolicy)
		c.run(45)
		if dropped := c.run(3600); dropped > 0 {
			t.Fatalf("at %v events/s, %.0f were dropped after the first 45 s:\n%s", rate, dropped, c.transcript())
		}
		capacityRatio := c.getWorkingCount(1) * 50 * c.maxBusyFraction(1) / rate
		if capacityRatio > 1.25 ||
			c.stages[0].Workers != 1 {
			t.Fatalf("at %v events/s, the stage can pass %.2f times that:\n%s", rate, capacityRatio, c.transcript())
		}
		c.rate = 60
		c.run(600)
		c.expectStageWorkers(2, 2, 2)
	}
}

func TestScaler_ReportsBottleneckStage(t *testing.T) {
	c := newKeyedFixture(t, 600, `{"min": 16, "max": 30, "strategies": {"RPS": {"scaleUpAbovePct": 45}}}`)
	c.run(60)
	c.expectStageWorkers(2, 16, 16, "The count holds: this stage limits the job", "they are 69% busy, and the busiest 90%")
}

func TestParallelOverhead_IgnoresTransientStall(t *testing.T) {
	c := newKeyedFixture(t, 300, autoPolicy)
	c.run(120)
	before, usable := c.stages[1].Workers, c.maxBusyFraction
	c.maxBusyFraction = func(stage int) float64 { return []float64{1, 0.1}[stage] }
	c.run(2)
	c.maxBusyFraction = usable
	c.run(60)
	c.expectStageWorkers(2, before, before+2)

	// A longer stall cannot be told from overhead, but that estimate decays quickly.
	c.maxBusyFraction = func(stage int) float64 { return []float64{1, 0.1}[stage] }
	c.run(8)
	c.maxBusyFraction = usable
	c.run(300)
	c.expectStageWorkers(2, before, 2*before)
}

// newContendedFixture needs 3, 11 and 6 workers for 900 events a second, on a machine that can serve 750 however many
// there are.
func newContendedFixture(t *testing.T) *pipelineFixture {
	c := newPipelineFixture(t, 180, autoPolicy, 1, 3, 2)
	c.processingRate = func(stage int) float64 {
		return min([]float64{333, 83, 167}[stage], 750/c.getWorkingCount(stage))
	}
	c.run(20)
	c.rate = 900
	return c
}

func TestScaleUpProbe_StopsScalingWithoutGain(t *testing.T) {
	c := newContendedFixture(t)
	c.run(120)
	c.expectStageWorkers(1, 3, 7)
	c.expectStageWorkers(2, 11, 19, "did not help", "so no more are tried for")
	c.expectStageWorkers(3, 6, 12)
	c.run(1800)
	if strings.Contains(c.transcript(), "the maximum is") || strings.Contains(c.transcript(), "falling") {
		t.Errorf("after half an hour:\n%s", c.transcript())
	}

	// Once the contention has ended, the job meets more load in one step.
	c.processingRate = func(stage int) float64 { return []float64{333, 83, 167}[stage] }
	c.run(600)
	c.expectStageWorkers(2, 11, 13)
	c.rate = 3000
	c.run(5)
	c.expectStageWorkers(2, 37, 42)
}

func TestScaleUpProbe_RecoversFromCoincidentalCostRise(t *testing.T) {
	c, speed := newPipelineFixture(t, 900, autoPolicy, 10), 100.0
	c.processingRate = func(int) float64 { return speed }
	c.run(30)
	for c.rate = 1200; !c.stages[0].Changing; {
		c.run(1)
	}
	speed = 40
	c.run(30)
	c.expectStageWorkers(1, 30, 35)
}

func TestAuto_DoesNotReportOtherStageLimitAsDemand(t *testing.T) {
	c, speed := newPipelineFixture(t, 900, autoPolicy, 10, 10), 100.0
	c.stages[1].Policy, c.processingRate = nil, func(stage int) float64 { return []float64{100, speed}[stage] }
	for c.run(30); speed > 30; speed-- {
		c.run(1)
	}
	c.expectStageWorkers(1, 10, 10, "Demand is 900 events/s, of which stage 2 lets")
	if strings.Contains(c.transcript(), "falling") {
		t.Error(c.transcript())
	}
	// Removing the limit is not reported as rising demand either.
	for c.stages[0].Workers, c.stages[0].Signals.Working = 4, 4; speed < 100; speed++ {
		c.run(1)
	}
	c.run(200)
	c.expectStageWorkers(1, 10, 10)
	if strings.Contains(c.transcript(), "rising") {
		t.Error(c.transcript())
	}
}

func TestScaleUpProbe_IgnoresNoiseInSmallSteps(t *testing.T) {
	c := newPipelineFixture(t, 10_000, `{"max": 500}`, 100)
	c.processingRate = func(int) float64 { return 100 }
	for range 1800 {
		c.rate += 5
		c.run(1)
	}
	c.expectStageWorkers(1, 190, 210)
	if strings.Contains(c.transcript(), "did not help") {
		t.Error(c.transcript())
	}
}

func TestFindBottleneck_HandlesAlternatingStages(t *testing.T) {
	c := newPipelineFixture(t, 900, `{"min": 10, "max": 50}`, 10, 10, 10)
	c.processingRate = func(stage int) float64 { return []float64{1e4, 100, 105}[stage] }
	c.maxBusyFraction = func(stage int) float64 { return []float64{1, 0.6}[(int(c.now.Unix())+stage)%2] }
	c.run(12)
	c.expectStageWorkers(3, 11, 18)
	c.run(20)
	c.expectStageWorkers(2, 11, 18)
}

// Each of a source's workers has its own queue, so one can overflow while their sum is below the limit.
func TestAuto_TreatsDroppingQueueAsFull(t *testing.T) {
	c := newKeyedFixture(t, 600, autoPolicy)
	c.queueSeconds = 0.8
	c.run(45)
	if c.run(600) > 0 {
		t.Errorf("it still drops:\n%s", c.transcript())
	}
}
