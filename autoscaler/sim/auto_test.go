package sim

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/api"
)

// simulateAuto runs stages under Auto, and returns the changes and the counts at each second.
func simulateAuto(
	t *testing.T, stages []Stage, startup int, cooldown int64, arrivals []float64,
) (changes []api.ScalingDecision, counts [][]int, r Result) {
	t.Helper()
	cfg := Config{Stages: stages, StartupSeconds: startup, QueueSeconds: 2,
		Watch: func(p *SimulatedJob, decisions []api.ScalingDecision) {
			var now []int
			for _, s := range p.Stages {
				now = append(now, s.Workers)
			}
			counts = append(counts, now)
			for _, d := range decisions {
				if d.Outcome == api.OutcomeScaled {
					changes = append(changes, d)
					t.Logf("%4d s: stage %d from %d to %d: %s", d.Time/1000, d.Stage, d.From, d.To, d.Reason)
				}
			}
		}}
	for i := range stages {
		cfg.Policies = append(cfg.Policies, (&api.ScalingPolicy{Min: 1, Max: 200, CoolDownSecs: cooldown}).Normalized(i+1))
	}
	r = Run(t.Context(), cfg, slices.Values(arrivals))
	return changes, counts, r
}

func constantRate(rate float64, seconds int) []float64 {
	return slices.Repeat([]float64{rate}, seconds)
}

func filterDecisions(changes []api.ScalingDecision, from, to int) []api.ScalingDecision {
	return slices.DeleteFunc(slices.Clone(changes), func(d api.ScalingDecision) bool {
		return d.Time <= int64(from)*1000 || d.Time > int64(to)*1000
	})
}

// A real step falls inside a second, so the first report after it shows only part of it.
func TestAuto_FollowsFivefoldStepInOneDecision(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 1))
		startup, before, part := []int{1, 2, 5}[seed%3], []int{4, 15, 120}[seed/3%3], random.Float64()
		t.Run(fmt.Sprintf("seed %d", seed), func(t *testing.T) {
			needs := []float64{0.25 + random.Float64()/4, 1 + random.Float64()*0.7, 0.6 + random.Float64()/4}
			var stages []Stage
			for _, need := range needs {
				stages = append(stages, Stage{Capacity: 100 / need, Selectivity: 1, Workers: int(math.Ceil(need * 1.1))})
			}
			arrivals := slices.Concat(constantRate(100, before), []float64{100 + 400*part}, constantRate(500, 60),
				constantRate(100, 90))
			for i := range arrivals {
				arrivals[i] *= 1 + 0.01*random.NormFloat64() // a live worker's timing jitters
			}
			changes, counts, _ := simulateAuto(t, stages, startup, 0, arrivals)
			up := filterDecisions(changes, before, before+61)
			if len(up) != 3 || up[0].Time != up[2].Time || up[0].Time > int64(before+3)*1000 {
				t.Errorf("the step at %d s took the changes %+v, expected one for each stage, together and within 3 s", before, up)
			}
			for i, need := range needs {
				if got, minimum := counts[before+60][i], int(math.Ceil(5*need)); got < minimum || got > minimum+1 {
					t.Errorf("stage %d has %d workers for a need of %.2f", i+1, got, 5*need)
				}
				if got := counts[before+61+45][i]; got > int(math.Ceil(need))+1 {
					t.Errorf("45 s after the load went, stage %d has %d workers for a need of %.2f", i+1, got, need)
				}
			}
		})
	}
}

func TestAuto_CorrectsInitialWorkerCount(t *testing.T) {
	for _, workers := range []int{1, 20} {
		changes, counts, _ := simulateAuto(t, []Stage{{Capacity: 100, Selectivity: 1, Workers: workers}}, 1, 0,
			constantRate(650, 600))
		if got := counts[45][0]; len(changes) != 1 || got < 7 || got > 8 || workers == 1 && changes[0].Time > 3000 {
			t.Errorf("from %d workers, a need of 6.5 took the changes %+v", workers, changes)
		}
	}
}

func TestAuto_ScalesUpDuringCooldown(t *testing.T) {
	stages := []Stage{{Capacity: 100, Selectivity: 1, Workers: 20}}
	changes, _, _ := simulateAuto(t, stages, 10, 300, constantRate(250, 900))
	if len(changes) == 0 || changes[0].Time < 300_000 {
		t.Fatalf("expected a scale-in once the cooldown is over, got %+v", changes)
	}
	at := int(changes[0].Time / 1000)
	_, counts, _ := simulateAuto(t, stages, 10, 300, slices.Concat(constantRate(250, at+1), constantRate(1500, 10)))
	if counts[at][0] > 5 || counts[at+4][0] < 15 {
		t.Errorf("around the spike the counts are %v", counts[at-1:])
	}
}

func TestAuto_PropagatesDemandThroughSelectivity(t *testing.T) {
	stages := []Stage{
		{Capacity: 400, Selectivity: 0.1, Workers: 1},
		{Capacity: 22, Selectivity: 30, Workers: 1},
		{Capacity: 900, Selectivity: 1, Workers: 1},
	}
	changes, counts, _ := simulateAuto(t, stages, 2, 0, constantRate(1000, 60))
	for i, minimum := range []int{3, 5, 4} {
		if got := counts[59][i]; got < minimum || got > minimum+1 || len(changes) != 3 {
			t.Errorf("stage %d has %d workers after %d changes, expected %d or one more after 3",
				i+1, got, len(changes), minimum)
		}
	}
}

func singleStage(capacity float64, workers int) []Stage {
	return []Stage{{Capacity: capacity, Selectivity: 1, Workers: workers}}
}

// addNoise draws each second's rate with the standard deviation that sigma gives for it.
func addNoise(seed uint64, rates []float64, sigma func(rate float64) float64) []float64 {
	random, arrivals := rand.New(rand.NewPCG(seed, 2)), make([]float64, len(rates))
	for i, rate := range rates {
		arrivals[i] = max(rate+sigma(rate)*random.NormFloat64(), 0)
	}
	return arrivals
}

func linearRamp(from, to float64, seconds int) (rates []float64) {
	for i := range seconds {
		rates = append(rates, from+(to-from)*float64(i)/float64(seconds))
	}
	return rates
}

func TestAuto_ScalesAheadOfRamp(t *testing.T) {
	for _, startup := range []int{1, 10, 60} {
		t.Run(fmt.Sprintf("start-up %d s", startup), func(t *testing.T) {
			rates := slices.Concat(constantRate(2000, 120), linearRamp(2000, 8000, 900), constantRate(8000, 120),
				linearRamp(8000, 2000, 900), constantRate(2000, 300))
			arrivals := addNoise(1, rates, math.Sqrt)
			changes, counts, r := simulateAuto(t, singleStage(100, 21), startup, 0, arrivals)
			workerTotal := 100 * r.WorkerSeconds / r.Events
			if r.Dropped > 0.003*r.Events || workerTotal > 1.12 ||
				counts[len(counts)-1][0] > 22 {
				t.Errorf("it dropped %.0f of %.0f events, paid %.2f times the need and ended with %v",
					r.Dropped, r.Events, workerTotal, counts[len(counts)-1])
			}
			// The start of a ramp cannot be forecast, but after it workers must be ready in time.
			_, _, rampStart := simulateAuto(t, singleStage(100, 21), startup, 0, arrivals[:300])
			_, _, top := simulateAuto(t, singleStage(100, 21), startup, 0,
				arrivals[:1020])
			if top.Dropped-rampStart.Dropped > 1e-4*top.Events {
				t.Errorf("it dropped %.0f events during the climb", top.Dropped-rampStart.Dropped)
			}
			up := filterDecisions(changes, 300, 1000)
			if len(up) == 0 || len(up) > 20 || !strings.Contains(up[0].Reason,
				"rising by") {
				t.Errorf("the climb took the changes %+v, expected a few that name the trend", up)
			}
		})
	}
}

func TestAuto_DoesNotFlapOnNoise(t *testing.T) {
	share := func(s float64) func(float64) float64 { return func(rate float64) float64 { return s * rate } }
	for name, c := range map[string]struct {
		capacity float64
		sigma    func(float64) float64
	}{
		"Poisson":          {100, math.Sqrt},
		"Poisson and slow": {5, math.Sqrt},
		"5% of millions":   {1e6, share(0.05)},
		"30%":              {1000, share(0.3)},
	} {
		for _, need := range []float64{0.5, 2.97, 5, 6.5, 20.1, 80.7} {
			t.Run(fmt.Sprintf("%s, need %g", name, need), func(t *testing.T) {
				changes, _, r := simulateAuto(t, singleStage(c.capacity, int(need)+1), 3, 0,
					addNoise(2, constantRate(need*c.capacity, 600+3600), c.sigma))
				if late := filterDecisions(changes, 600, 600+3600); len(late) > 6 || r.Dropped > 0.002*r.Events {
					t.Errorf("an hour of steady demand took %d resizes, and %.2f%% was dropped", len(late), 100*r.Dropped/r.Events)
				}
			})
		}
	}
}

func TestAuto_DoesNotFlapOnSparseTraffic(t *testing.T) {
	for _, c := range []struct{ batch, capacity float64 }{{1, 1000}, {1, 2}, {1, 0.5}, {30, 30}, {5000, 4000}} {
		t.Run(fmt.Sprintf("%g at a time for a capacity of %g", c.batch, c.capacity), func(t *testing.T) {
			random, arrivals := rand.New(rand.NewPCG(3, 3)), make([]float64, 2*3600)
			for i := range arrivals {
				if random.IntN(10) == 0 {
					arrivals[i] = c.batch
				}
			}
			changes, _, r := simulateAuto(t, singleStage(c.capacity, 1), 2, 0, arrivals)
			if mean := r.WorkerSeconds / float64(r.Seconds); len(changes) > 4 || mean > 2 {
				t.Errorf("two hours took %d resizes and a mean of %.1f workers", len(changes), mean)
			}
		})
	}
}

func TestAuto_LimitsResizeRateUnderVolatileDemand(t *testing.T) {
	const hours = 12
	random := rand.New(rand.NewPCG(4, 4))
	var rates []float64
	for range hours * 3600 / 40 {
		rates = append(rates, constantRate(1000+2000*random.Float64(), 40)...)
	}
	changes, _, r := simulateAuto(t, singleStage(100, 20), 5, 0, addNoise(4, rates, math.Sqrt))
	if late := filterDecisions(changes, 2*3600, hours*3600); len(late) > 30*(hours-2) || r.Dropped > 0.02*r.Events {
		t.Errorf("%d hours took %d resizes, and %.2f%% was dropped", hours-2, len(late), 100*r.Dropped/r.Events)
	}
}

func TestAuto_ReservesCapacityForShortBursts(t *testing.T) {
	bursts := slices.Repeat(slices.Concat(constantRate(0, 50), constantRate(2000, 10)), 30)
	changes, counts, _ := simulateAuto(t, singleStage(100, 1), 15, 0,
		addNoise(5, slices.Concat(bursts, constantRate(2600, 120), constantRate(100, 3*3600)), math.Sqrt))
	if late := filterDecisions(changes, 600, len(bursts)); len(late) > 2 || counts[len(bursts)-15][0] < 14 {
		t.Errorf("between bursts that need 20 there are %v workers, after the changes %+v", counts[len(bursts)-15], late)
	}
	if got := counts[len(bursts)+60][0]; got < 26 {
		t.Errorf("a minute into a burst that lasts there are %d workers for a need of 26", got)
	}
	if got := counts[len(counts)-1][0]; got > 2 {
		t.Errorf("hours after the bursts there are %d workers for a need of 1", got)
	}
}

func TestAuto_IgnoresShortInputPause(t *testing.T) {
	changes, _, _ := simulateAuto(t, singleStage(100, 7), 2, 0,
		slices.Concat(constantRate(650, 300), constantRate(0, 5), constantRate(650, 300)))
	if len(changes) != 0 {
		t.Errorf("a pause of 5 s took the changes %+v", changes)
	}
}

func TestAuto_ScalesIdleJobDownAndUpAgain(t *testing.T) {
	changes, counts, _ := simulateAuto(t, singleStage(100, 8), 2, 0,
		slices.Concat(constantRate(0, 3*3600), constantRate(650, 600)))
	if idle, awake := counts[30][0], counts[3*3600+3][0]; idle != 1 || awake < 7 || awake > 8 || len(changes) != 2 {
		t.Errorf("it had %d workers when idle and %d for a need of 6.5, after the changes %+v", idle, awake, changes)
	}
}

func TestAuto_FollowsEventCost(t *testing.T) {
	var counts []int
	Run(t.Context(), Config{
		Stages: singleStage(100, 5), Policies: []*api.ScalingPolicy{
			(&api.ScalingPolicy{Min: 1, Max: 200}).Normalized(1),
		}, StartupSeconds: 2, QueueSeconds: 2,
		Watch: func(p *SimulatedJob, _ []api.ScalingDecision) {
			counts = append(counts, p.Stages[0].Workers)
			switch p.Seconds {
			case 100:
				p.Stages[0].Capacity = 40
			case 200:
				p.Stages[0].Capacity = 100
			}
		},
	}, slices.Values(constantRate(450, 400)))
	highCostWorkers, lowCostWorkers := counts[130], counts[399]
	if highCostWorkers < 12 || highCostWorkers > 13 ||
		lowCostWorkers != 5 {
		t.Errorf("it had %d workers for a need of 11.25, and then %d for 4.5", highCostWorkers, lowCostWorkers)
	}
}

// Workers report at different moments, which can spread a step over three samples.
func TestAuto_DoesNotTreatSpreadStepAsRamp(t *testing.T) {
	changes, counts, _ := simulateAuto(t, singleStage(10_000, 2), 2, 0,
		slices.Concat(constantRate(15_000, 60), []float64{30_000, 60_000}, constantRate(75_000, 60)))
	if maximum := slices.MaxFunc(counts, slices.Compare)[0]; len(changes) > 2 || maximum < 8 || maximum > 9 {
		t.Errorf("a need of 7.5 took the changes %+v", changes)
	}
}

func TestAuto_ReservesCapacityForFrequentSteps(t *testing.T) {
	rates := slices.Repeat(slices.Concat(constantRate(1000, 45), constantRate(2000, 45)), 60)
	changes, counts, _ := simulateAuto(t, singleStage(100, 11), 10, 0, addNoise(6, rates, math.Sqrt))
	if idleWorkers := counts[len(rates)-46][0]; idleWorkers < 15 || idleWorkers > 24 {
		t.Errorf("at the end of a lull there are %d workers, after the changes %+v", idleWorkers, changes)
	}
}

func TestAuto_BoundsRecommendation(t *testing.T) {
	maximum := 0
	Run(t.Context(), Config{
		Stages: singleStage(1, 200), Policies: []*api.ScalingPolicy{
			(&api.ScalingPolicy{Min: 1, Max: 200}).Normalized(1),
		}, StartupSeconds: 2, QueueSeconds: 2,
		Watch: func(_ *SimulatedJob, decisions []api.ScalingDecision) {
			for _, d := range decisions {
				maximum = max(maximum, d.To)
			}
		},
	}, slices.Values(constantRate(1e12, 10)))
	if maximum != 100_000 {
		t.Errorf("the largest wish is for %d workers, expected 100000", maximum)
	}
}
