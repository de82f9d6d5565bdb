package sim

import (
	"encoding/xml"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
)

func TestReadTrace_ParsesCommonCSVVariants(t *testing.T) {
	const clean = "[{0 1} {2 3.5}]"
	for text, expected := range map[string]string{
		"seconds,rate\n0,1\n2,3.5\n":                       clean,
		"0,1\r\n\r\n 2 , 3.5 ":                             clean,
		"# mine\n\"Rate\",note,Seconds\n1,a,0\n3.5,,2\n,,": clean,
		"seconds;rate\n0;1\n":                              "line 1: the header",
		"seconds,rate\n0,1\n2,3,5\n":                       "line 3",
		"seconds,rate\n0,1,5\n2,3,5\n":                     "line 2",
		"0,1\n2,NaN\n":                                     `line 2: rate is "NaN"`,
		"0,1\n2,-1\n":                                      `line 2: rate is "-1"`,
		"5,1\n5,1\n":                                       "line 2: seconds is 5, which is not after",
		"0,1\n1e12,1\n":                                    "is it in milliseconds",
		"seconds,rate\n":                                   "at least two rows",
		"1700000000000,1\n1700000060000,1\n":               "line 1: seconds is 1700000000000, too large",
		"1700000000,1\n1700000060,1\n":                     "[{1.7e+09 1} {1.70000006e+09 1}]",
	} {
		if trace, err := ReadTrace(strings.NewReader(text)); !strings.Contains(fmt.Sprint(trace, err), expected) {
			t.Errorf("%q gave %v, %v; expected %s", text, trace, err, expected)
		}
	}
	var csv strings.Builder
	_ = WriteTrace(&csv, []api.LoadPoint{{Time: 7000, Rate: 1}, {Time: 9000, Rate: 3}})
	trace, err := ReadTrace(strings.NewReader(csv.String()))
	got := fmt.Sprint(slices.Collect(trace.Rates(2, false)), slices.Collect(trace.Rates(1, true)),
		err)
	if got != "[2 2 6 6] [1 2 3 3] <nil>" {
		t.Errorf("an exported history plays as %s", got)
	}
}

func TestTraceRates_AveragesRowsWithinSecond(t *testing.T) {
	trace := Trace{{0, 100}, {0.25, 900}, {0.5, 100}, {1, 100}, {2.5, 300}}
	if got := fmt.Sprint(slices.Collect(trace.Rates(1, false))); got != "[300 100 200 300]" {
		t.Errorf("held, it plays as %s", got)
	}
	if got := fmt.Sprintf("%.0f", slices.Collect(trace.Rates(1, true))); got != "[300 100 283 300]" {
		t.Errorf("interpolated, it plays as %s", got)
	}
}

func TestReplay_ReportsInvalidSettings(t *testing.T) {
	lag := map[string]api.Strategy{"KafkaLag": {ScaleUpAbovePct: 50}, "Auto": {}}
	for expected, change := range map[string]func(*Replay){
		"--scale is 1e+308; give a number from 1e-09 to 1e+12": func(r *Replay) { r.Scale = 1e308 },
		"stage 2: --capacity is +Inf; give a number from":      func(r *Replay) { r.Capacities = []float64{1, math.Inf(1)} },
		"stage 1: --selectivity is 0":                          func(r *Replay) { r.Selectivities = []float64{0} },
		"has recommendOnly, so no count changes":               func(r *Replay) { r.Policy.RecommendOnly = true },
		"after stage 1, strategy KafkaLag can never fire": func(r *Replay) {
			r.Capacities, r.Policy.Strategies = []float64{1, 1}, lag
		},
	} {
		r := Replay{Trace: Trace{{0, 100}, {10, 700}}, Scale: 1, Policy: &api.ScalingPolicy{Max: 5}}
		change(&r)
		if o, err := r.Run(t.Context()); !strings.Contains(fmt.Sprint(o.Notes, err), expected) {
			t.Errorf("got %q and %v; expected %s", o.Notes, err, expected)
		}
	}
}

func TestSimulatedJob_ConservesEventsAndWorkerSeconds(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		p := NewSimulatedJob([]Stage{{100, 0.5, 3}, {20, 1, 3}}, random.IntN(12), 2)
		var served, workerTotal float64
		for range 300 {
			stage := random.IntN(2)
			p.Resize(stage, max(p.Stages[stage].Workers+random.IntN(7)-3, 1))
			workerTotal += float64(p.Stages[0].Workers + p.Stages[1].Workers)
			p.Step(600 * random.Float64())
			served += p.Served
			if p.Served > float64(min(100*p.Stages[0].Ready, 40*p.Stages[1].Ready)) ||
				p.Stages[stage].Ready > p.Stages[stage].Workers {
				t.Fatalf("seed %d: %+v", seed, p)
			}
		}
		if math.Abs(p.Events-served-p.Dropped-p.Queued) > 1e-6 || workerTotal != p.WorkerSeconds {
			t.Errorf("seed %d: served %v and paid %v, of %+v", seed, served, workerTotal, p)
		}
	}
}

func TestReplay_ReportsAndChartsFixedCount(t *testing.T) {
	r := Replay{
		Trace:  Trace{{0, 100}, {100, 700}},
		Scale:  1,
		Policy: &api.ScalingPolicy{Min: 5, Max: 5},
		Queue:  2 * time.Second,
	}
	o, err := r.Run(t.Context())
	if err != nil || o.Dropped != 19_000 || o.WorkerSeconds != 1000 || o.UnderSeconds != 100 || o.OverSeconds != 100 ||
		o.Resizes != 0 {
		t.Fatalf("got %+v, %v", o.Result, err)
	}
	var svg strings.Builder
	var drawn struct {
		Paths []struct{} `xml:"g>path"`
	}
	_ = o.Chart.WriteSVG(&svg)
	if xml.Unmarshal([]byte(svg.String()), &drawn) != nil || len(drawn.Paths) < 3 || strings.Contains(svg.String(),
		"NaN") {
		t.Errorf("the chart is %s", svg.String())
	}
}

func TestRun_DoesNotScaleStageBlockedByFixedStage(t *testing.T) {
	var reasons []string
	result := Run(t.Context(), Config{
		Stages: []Stage{{1000, 1, 1}, {100, 1, 2}, {150, 1, 2}}, QueueSeconds: 2,
		Policies: []*api.ScalingPolicy{
			(&api.ScalingPolicy{Max: 99}).Normalized(1), nil, (&api.ScalingPolicy{Max: 99}).Normalized(3),
		},
		Watch: func(_ *SimulatedJob, decisions []api.ScalingDecision) {
			for _, d := range decisions {
				reasons = append(reasons, d.Reason)
			}
		},
	}, slices.Values(slices.Repeat([]float64{5000}, 300)))
	if result.Resizes > 0 || len(reasons) != 1 || !strings.Contains(reasons[0], "waits 80% of the time for stage 2") {
		t.Errorf("%d resizes, and %q", result.Resizes, reasons)
	}
}
