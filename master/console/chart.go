package console

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mantid-io/mantid/api"
)

// chartPoints is about the number of points that a chart can show.
const chartPoints = 400

// chart is what static/chart.js draws. A point is a time and a value.
type chart struct {
	Series      []series     `json:"series"`
	Annotations []annotation `json:"marks"`
}

type series struct {
	Name   string       `json:"name"`
	Points [][2]float64 `json:"points"`
	// Steps marks a count of workers, which has an axis of its own.
	Steps bool `json:"steps,omitempty"`
}

type annotation struct {
	Time int64  `json:"time"`
	Tone string `json:"tone"`
	Text string `json:"text"`
}

// buildScalingChart keeps the peak of each run of points that it joins, since peaks are what a stage must be sized for.
func buildScalingChart(job api.Job, load []api.LoadPoint, decisions []api.ScalingDecision, from, to int64) chart {
	arrivals := series{Name: "records/s", Points: [][2]float64{}}
	load = slices.DeleteFunc(slices.Clone(load), func(p api.LoadPoint) bool { return p.Time < from })
	for run := range slices.Chunk(load, len(load)/chartPoints+1) {
		peak := slices.MaxFunc(run, func(a, b api.LoadPoint) int { return cmp.Compare(a.Rate, b.Rate) })
		arrivals.Points = append(arrivals.Points, [2]float64{float64(peak.Time), peak.Rate})
	}
	c := chart{Series: []series{arrivals}, Annotations: []annotation{}}
	for _, stage := range job.Stages {
		// Counts are worked back from the present one.
		count := stage.NumWorkers
		points := [][2]float64{{float64(to), float64(count)}}
		for _, d := range slices.Backward(decisions) {
			if d.Stage == stage.Stage && d.Outcome == api.OutcomeScaled && d.Time >= from {
				points, count = append(points, [2]float64{float64(d.Time), float64(d.To)}), d.From
			}
		}
		points = append(points, [2]float64{float64(from), float64(count)})
		slices.Reverse(points)
		c.Series = append(c.Series, series{fmt.Sprintf("stage %d workers", stage.Stage), points, true})
	}
	for _, d := range decisions {
		if d.Time >= from {
			c.Annotations = append(c.Annotations, annotation{d.Time, getStateClass(d.Outcome),
				fmt.Sprintf("Stage %d, %s, %d to %d: %s", d.Stage, d.Outcome, d.From, d.To, d.Reason)})
		}
	}
	return c
}
