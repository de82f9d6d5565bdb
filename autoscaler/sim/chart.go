package sim

import (
	"fmt"
	"io"
	"math"
	"strings"
	"time"
)

// The chart's dimensions, in pixels.
const (
	chartColumns, chartLeft, chartRight = 900, 56, 24
	panelHeight, panelTop, panelBottom  = 200, 34, 30
)

// Chart plots each stage's required and actual worker counts. It keeps one value for each column of pixels, however
// long the run.
type Chart struct {
	seconds int
	columns [][]column // by stage
}

// column holds the peak of the required workers, so that no spike is averaged away, and the mean of the actual ones.
type column struct {
	requiredWorkers, workerSeconds, seconds float64
	dropped                                 bool
}

// newChart returns a chart for a run of the given length in seconds.
func newChart(stages, seconds int) *Chart {
	c := &Chart{seconds: seconds, columns: make([][]column, stages)}
	for i := range c.columns {
		c.columns[i] = make([]column, min(chartColumns, seconds))
	}
	return c
}

// add records the job's state after a step.
func (c *Chart) add(p *SimulatedJob) {
	for i, columns := range c.columns {
		col := &columns[(p.Seconds-1)*len(columns)/c.seconds]
		col.requiredWorkers, col.dropped = max(col.requiredWorkers, p.computeRequiredWorkers(i)), col.dropped || p.Shed > 0
		col.workerSeconds, col.seconds = col.workerSeconds+float64(p.Stages[i].Workers), col.seconds+1
	}
}

// WriteSVG writes the chart, with a panel for each stage.
func (c *Chart) WriteSVG(w io.Writer) error {
	const width, height = chartLeft + chartColumns + chartRight, panelTop + panelHeight + panelBottom
	var b strings.Builder
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" height="%[2]d" `+
		`font-family="sans-serif" font-size="12" fill="#333">`+"\n", width, height*len(c.columns))
	b.WriteString(`<title>Demand against workers</title><rect width="100%" height="100%" fill="#fff"/>` + "\n")
	for i, columns := range c.columns {
		fmt.Fprintf(&b, `<g transform="translate(%d %d)">`+"\n", chartLeft, i*height+panelTop)
		c.writePanel(&b, i+1, columns)
		b.WriteString("</g>\n")
	}
	_, err := io.WriteString(w, b.String()+"</svg>\n")
	return err
}

func (c *Chart) writePanel(b *strings.Builder, stage int, columns []column) {
	workers := func(col column) float64 { return col.workerSeconds / max(col.seconds, 1) }
	top := 1.0
	for _, col := range columns {
		top = max(top, col.requiredWorkers, workers(col))
	}
	step := max(roundUpToTick(top/5), 1)
	top = step * math.Ceil(top/step)
	y, columnWidth := func(v float64) float64 { return panelHeight * (1 - v/top) }, chartColumns/float64(len(columns))
	for v := 0.0; v <= top; v += step {
		fmt.Fprintf(b, `<path d="M0 %.1fH%d" stroke="#ddd"/><text x="-6" y="%.1f" text-anchor="end">%g</text>`+"\n", y(v),
			chartColumns, y(v)+4, v)
	}
	unit, suffix := time.Second, "s"
	for _, u := range []struct {
		time.Duration
		suffix string
	}{{time.Minute, "min"}, {time.Hour, "h"}, {24 * time.Hour, "d"}} {
		if float64(c.seconds) >= 5*u.Seconds() {
			unit, suffix = u.Duration, u.suffix
		}
	}
	span := float64(c.seconds) / unit.Seconds()
	for t := 0.0; t <= span; t += max(roundUpToTick(span/10), 1) {
		fmt.Fprintf(b, `<text x="%.1f" y="%d" text-anchor="middle">%g %s</text>`+"\n", chartColumns*t/span, panelHeight+20, t,
			suffix)
	}
	var need, workerTotal, drops strings.Builder
	for i, col := range columns {
		fmt.Fprintf(&need, "V%.1fH%.1f", y(col.requiredWorkers), columnWidth*float64(i+1))
		fmt.Fprintf(&workerTotal, "V%.1fH%.1f", y(workers(col)), columnWidth*float64(i+1))
		if col.dropped {
			fmt.Fprintf(&drops, "M%.1f %dh%.1f", columnWidth*float64(i), panelHeight+4, columnWidth)
		}
	}
	fmt.Fprintf(b, `<path d="M0 %d%sV%[1]dZ" fill="#f3b562"/>`+"\n", panelHeight, need.String())
	fmt.Fprintf(b, `<path d="M0 %.1f%s" fill="none" stroke="#1f5fa8" stroke-width="1.5"/>`+"\n", y(workers(columns[0])),
		workerTotal.String())
	fmt.Fprintf(b, `<path d="%s" stroke="#c62828" stroke-width="4"/>`+"\n", drops.String())
	fmt.Fprintf(b, `<text y="-12"><tspan font-weight="bold">Stage %d</tspan><tspan dx="16" fill="#b36b00">■ demand, `+
		`in workers (peak)</tspan>`+
		`<tspan dx="16" fill="#1f5fa8">— workers</tspan><tspan dx="16" fill="#c62828">▬ events dropped</tspan></text>`+
		"\n", stage)
}

// roundUpToTick returns the smallest 1, 2 or 5 times a power of ten that is not below v.
func roundUpToTick(v float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(v)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= v {
			return factor * power
		}
	}
	return 10 * power
}
