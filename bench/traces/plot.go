package main

import (
	"bytes"
	"cmp"
	"fmt"
	"html"
	"math"
	"slices"
)

// A panel's size in pixels, and the room around it for labels.
const panelWidth, panelHeight, marginX, marginY, legendHeight = 380.0, 150.0, 70.0, 66.0, 64.0

// colours has one for each name among the baselines, in order.
var colours = []string{"#e69f00", "#cc79a7", "#009e73", "#0072b2", "#d55e00", "#888888"}

// plot draws drops against worker-hours, with a row for each trace and a column for each shape.
func plot(results []result) []byte {
	var svg bytes.Buffer
	width, height := 2*(panelWidth+marginX)+20, legendHeight+float64(len(results)/2)*(panelHeight+marginY)
	fmt.Fprintf(&svg,
		`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %g %g" font-family="sans-serif" font-size="12">`+"\n", width,
		height)
	fmt.Fprintln(&svg, `<rect width="100%" height="100%" fill="white"/>`)
	text(&svg, marginX, 20, "start",
		"Events dropped against worker-hours; lower left is better. Solid lines are as published, and dashed ones given the backlog.")
	fmt.Fprintf(&svg, `<circle cx="%g" cy="40" r="5"/>`+"\n", marginX+5)
	text(&svg, marginX+15, 44, "start", "Auto")
	colour, x := map[string]string{}, marginX+65
	for _, b := range baselines {
		if colour[b.name] == "" {
			colour[b.name] = colours[len(colour)%len(colours)]
			fmt.Fprintf(&svg, `<path d="M%g 40h18" stroke="%s" stroke-width="3"/>`+"\n", x, colour[b.name])
			text(&svg, x+23, 44, "start", b.name)
			x += 45 + 6.5*float64(len(b.name))
		}
	}
	for i, r := range results {
		fmt.Fprintf(&svg, `<g transform="translate(%g %g)">`+"\n", marginX+float64(i%2)*(panelWidth+marginX),
			legendHeight+20+float64(i/2)*(panelHeight+marginY))
		panel(&svg, r, colour)
		fmt.Fprintln(&svg, "</g>")
	}
	fmt.Fprintln(&svg, "</svg>")
	return svg.Bytes()
}

func text(svg *bytes.Buffer, x, y float64, anchor, s string) {
	fmt.Fprintf(svg, `<text x="%.0f" y="%.0f" text-anchor="%s">%s</text>`+"\n", x, y, anchor, html.EscapeString(s))
}

// panel spans from the worker-hours that demand needs to three times Auto's excess over them.
func panel(svg *bytes.Buffer, r result, colour map[string]string) {
	left := min(r.auto.Events/capacity/hour, 0.98*r.auto.workerHours())
	span := 3 * (r.auto.workerHours() - left)
	x := func(o outcome) float64 { return panelWidth * (o.workerHours() - left) / span }
	y := func(drops float64) float64 { return (panelHeight - 8) * math.Log(drops) / math.Log(dropFloor) }
	text(svg, 0, -6, "start", r.trace+", "+string(r.shape))
	for drops := 1.0; drops > dropFloor/2; drops /= 10 {
		fmt.Fprintf(svg, `<path d="M0 %.0fh%g" stroke="#e4e4e4"/>`+"\n", y(drops), panelWidth)
		text(svg, -6, y(drops)+4, "end", fmt.Sprintf("%.3g%%", 100*drops))
	}
	for i := range 5 {
		text(svg, panelWidth*float64(i)/4, panelHeight+15, "middle", fmt.Sprintf("%.0f", left+span*float64(i)/4))
	}
	text(svg, panelWidth/2, panelHeight+30, "middle", "worker-hours")
	fmt.Fprintf(svg, `<svg width="%g" height="%g"><rect width="%[1]g" height="%[2]g" fill="none" stroke="#999"/>`+"\n",
		panelWidth, panelHeight)
	for i, front := range r.fronts {
		dash := "none"
		if baselines[i].backlog {
			dash = "4 3"
		}
		fmt.Fprintf(svg, `<polyline fill="none" stroke="%s" stroke-width="1.5" stroke-dasharray="%s" points="`,
			colour[baselines[i].name], dash)
		last := ""
		for _, o := range byWorkerTime(front) {
			if at := fmt.Sprintf("%.0f,%.0f ", x(o), y(o.drops())); at != last {
				svg.WriteString(at)
				last = at
			}
			if x(o) > panelWidth {
				break
			}
		}
		fmt.Fprintln(svg, `"/>`)
	}
	fmt.Fprintf(svg, `<circle cx="%.0f" cy="%.0f" r="5"/></svg>`+"\n", x(r.auto), y(r.auto.drops()))
}

func byWorkerTime(front []outcome) []outcome {
	return slices.SortedFunc(slices.Values(front),
		func(a, b outcome) int { return cmp.Compare(a.WorkerSeconds, b.WorkerSeconds) })
}
