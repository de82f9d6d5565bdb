package sim

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/mantid-io/mantid/api"
)

// Limits of a trace.
const (
	maxSeconds  = 400 * 24 * 3600
	maxRate     = 1e12
	maxPoints   = 10_000_000
	maxRowBytes = 1 << 20
	// maxTime is in the year 5138 as Unix seconds, and in 1973 as milliseconds.
	maxTime = 1e11
)

// Point is the rate, in events a second, from a time on.
type Point struct{ Seconds, Rate float64 }

// Trace has at least two points, in order of time. The last lasts as long as the one before it.
type Trace []Point

// ReadTrace reads CSV with the columns seconds and rate. With a header they may
// be in any order among others; without one they are the first two.
func ReadTrace(r io.Reader) (trace Trace, err error) {
	rows := &io.LimitedReader{R: r}
	in := csv.NewReader(rows)
	in.FieldsPerRecord, in.TrimLeadingSpace, in.ReuseRecord, in.Comment = -1, true, true, '#'
	seconds, rate := 0, 1
	for first := true; ; {
		rows.N = maxRowBytes
		row, err := in.Read()
		switch {
		case rows.N == 0:
			return nil, fmt.Errorf("a row is over the limit of %d bytes; write lines of seconds,rate", maxRowBytes)
		case errors.Is(err, io.EOF) && len(trace) < 2:
			return nil, fmt.Errorf("it needs at least two rows of seconds,rate, and has %d", len(trace))
		case errors.Is(err, io.EOF):
			return trace, nil
		case row != nil && strings.TrimSpace(strings.Join(row, "")) == "":
			continue
		case errors.Is(err, csv.ErrFieldCount):
			return nil, fmt.Errorf("%w; write numbers with a decimal point, and no other comma", err)
		case err != nil:
			return nil, err
		}
		line, _ := in.FieldPos(0)
		if _, notNumber := strconv.ParseFloat(strings.TrimSpace(row[0]), 64); first && notNumber != nil {
			column := func(name string) int {
				return slices.IndexFunc(row, func(cell string) bool { return strings.EqualFold(strings.TrimSpace(cell), name) })
			}
			first, in.FieldsPerRecord, seconds, rate = false, len(row), column("seconds"), column("rate")
			if seconds < 0 || rate < 0 {
				return nil, fmt.Errorf("line %d: the header is %.60q; it must name the columns seconds and rate, "+
					"separated by a comma", line, strings.Join(row, ","))
			}
			continue
		}
		first, in.FieldsPerRecord = false, len(row)
		if trace, err = trace.appendRow(row, seconds, rate); err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
	}
}

func (t Trace) appendRow(row []string, secondsAt, rateAt int) (Trace, error) {
	if len(row) <= max(secondsAt, rateAt) {
		return nil, fmt.Errorf("%.60q lacks a column; write seconds,rate", strings.Join(row, ","))
	}
	seconds, secondsErr := strconv.ParseFloat(strings.TrimSpace(row[secondsAt]), 64)
	rate, rateErr := strconv.ParseFloat(strings.TrimSpace(row[rateAt]), 64)
	switch {
	case secondsErr != nil || math.IsNaN(seconds) || math.IsInf(seconds, 0):
		return nil, fmt.Errorf("seconds is %.40q; expected a number", row[secondsAt])
	case math.Abs(seconds) >= maxTime:
		return nil, fmt.Errorf("seconds is %.40s, too large for a time in seconds; is it in milliseconds? If so, divide "+
			"the column by 1000", row[secondsAt])
	case rateErr != nil || !(rate >= 0 && rate <= maxRate):
		return nil, fmt.Errorf("rate is %.40q; expected events a second, from 0 to %g", row[rateAt], maxRate)
	case len(t) > 0 && seconds <= t[len(t)-1].Seconds:
		return nil, fmt.Errorf("seconds is %s, which is not after the row before; sort the rows by time", row[secondsAt])
	case len(t) > 0 && seconds-t[0].Seconds > maxSeconds:
		return nil, fmt.Errorf("seconds is %s, over %d days after the first row; is it in milliseconds?",
			row[secondsAt], maxSeconds/24/3600)
	case len(t) == maxPoints:
		return nil, fmt.Errorf("the trace is over the limit of %d rows", maxPoints)
	}
	return append(t, Point{seconds, rate}), nil
}

// WriteTrace writes a job's history as CSV that [ReadTrace] reads.
func WriteTrace(w io.Writer, history []api.LoadPoint) error {
	rows := [][]string{{"seconds", "rate"}}
	for _, p := range history {
		rows = append(rows, []string{
			strconv.FormatInt((p.Time-history[0].Time+500)/1000, 10), strconv.FormatFloat(p.Rate, 'f', -1, 32),
		})
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// Seconds returns the trace's length.
func (t Trace) Seconds() int {
	last := t[len(t)-1].Seconds
	return int(math.Ceil(2*last - t[len(t)-2].Seconds - t[0].Seconds))
}

// Rates gives the rate of each second times scale, held until the next point or interpolated
// towards it. A second that has points inside it gets their mean over time.
func (t Trace) Rates(scale float64, interpolate bool) iter.Seq[float64] {
	return func(yield func(float64) bool) {
		i := 0
		for second := range t.Seconds() {
			at := t[0].Seconds + float64(second)
			for i+1 < len(t) && t[i+1].Seconds <= at {
				i++
			}
			rate := t.rateAt(i, at, interpolate)
			if i+1 < len(t) && t[i+1].Seconds < at+1 {
				rate = t.countEvents(i, at, at+1, interpolate)
			}
			if !yield(scale * rate) {
				return
			}
		}
	}
}

// rateAt returns the rate at a time between point i and the next.
func (t Trace) rateAt(i int, at float64, interpolate bool) float64 {
	if !interpolate || i+1 == len(t) {
		return t[i].Rate
	}
	return t[i].Rate + (t[i+1].Rate-t[i].Rate)*(at-t[i].Seconds)/(t[i+1].Seconds-t[i].Seconds)
}

// countEvents integrates the rate over [from, to). from lies between point i and the next.
func (t Trace) countEvents(i int, from, to float64, interpolate bool) (sum float64) {
	for ; from < to; i++ {
		end := to
		if i+1 < len(t) {
			end = min(t[i+1].Seconds, to)
		}
		sum, from = sum+(end-from)*t.rateAt(i, (from+end)/2, interpolate), end
	}
	return sum
}
