package render

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"

	"github.com/mantid-io/mantid/mql"
)

const (
	// sparklineLength is how many windows a sparkline shows.
	sparklineLength = 20
	// maxRows bounds the rows that are kept of one window. It is more than a screen has lines.
	maxRows      = 500
	maxCellWidth = 48
)

// Table shows the rows of a summary's latest window, with a sparkline of each aggregate over the earlier windows.
type Table struct {
	screen  *Screen
	columns []mql.Column
	slide   time.Duration
	ordered bool

	// The screen's lock guards the remaining fields.
	start, end time.Time
	partial    bool
	rows       []tableRow
	rowCount   int
	dirty      bool
	// history has each group's rows of the last sparklineLength windows.
	history map[string][]tableRow
}

type tableRow struct {
	group   string
	end     time.Time
	cells   []string
	numbers []float64 // NaN for a cell that is not a numeric aggregate
}

// IsTabular reports whether a [Table] can show a query's rows. It cannot show anomalies, since the next window would
// overwrite them.
func IsTabular(q *mql.Query) bool {
	s := q.Shape()
	return s.Summary && s.Size > 0 && !s.Sequential && q.Columns() != nil
}

// NewTable adds a table to screen. [IsTabular] must be true of q.
func NewTable(screen *Screen, q *mql.Query) *Table {
	shape := q.Shape()
	t := &Table{
		screen: screen, columns: q.Columns(), slide: time.Duration(shape.Slide) * time.Millisecond, ordered: shape.Ordered,
		history: map[string][]tableRow{},
	}
	screen.mu.Lock()
	defer screen.mu.Unlock()
	screen.table = t
	return t
}

// Row implements [Rows].
func (t *Table) Row(line []byte) error {
	r := parseRecord(line)
	t.screen.mu.Lock()
	defer t.screen.mu.Unlock()
	end := r.getTime("@window.end")
	if end.Before(t.end) && len(r.keys) == 0 {
		return nil // the marker of a window that is no longer shown; a notice reports its loss
	}
	if !end.Equal(t.end) {
		t.start, t.end, t.partial, t.rows, t.rowCount = r.getTime("@window.start"), end, false, nil, 0
		maps.DeleteFunc(t.history, func(_ string, rows []tableRow) bool {
			return t.getWindowAge(rows[len(rows)-1]) >= sparklineLength
		})
	}
	t.partial, t.dirty = t.partial || r.values["@partial"] == "true", true
	if len(r.keys) == 0 {
		return nil // a marker
	}
	t.rowCount++
	if t.rowCount > maxRows {
		return nil
	}
	row := tableRow{end: t.end}
	for _, c := range t.columns {
		text, isString := r.getText(c.Name)
		number, err := strconv.ParseFloat(text, 64)
		if !c.Measure {
			row.group += r.values[c.Name] + ","
		}
		if err != nil || isString || !c.Measure {
			number = math.NaN()
		} else if number != math.Trunc(number) {
			text = strconv.FormatFloat(number, 'f', min(max(3-int(math.Floor(math.Log10(math.Abs(number)))), 0), 12), 64)
		}
		row.cells = append(row.cells, runewidth.Truncate(Escape(cmp.Or(text, "-")), maxCellWidth, "…"))
		row.numbers = append(row.numbers, number)
	}
	past := t.history[row.group]
	t.rows, t.history[row.group] = append(t.rows, row), append(past[max(len(past)-sparklineLength+1, 0):], row)
	return nil
}

// Flush implements [Rows].
func (t *Table) Flush() error {
	t.screen.mu.Lock()
	defer t.screen.mu.Unlock()
	if t.dirty {
		t.dirty = false
		t.screen.draw("")
	}
	return nil
}

// getWindowAge returns the number of windows between row and the latest.
func (t *Table) getWindowAge(row tableRow) int { return int(t.end.Sub(row.end) / t.slide) }

// formatSparkline draws a column's last values against 0, with a blank for a window that had none.
func (t *Table) formatSparkline(group string, column, length int) string {
	bars, line := []rune("▁▂▃▄▅▆▇█"), []rune(strings.Repeat(" ", length))
	shown := slices.DeleteFunc(slices.Clone(t.history[group]), func(row tableRow) bool {
		return t.getWindowAge(row) >= length || t.getWindowAge(row) < 0 || math.IsNaN(row.numbers[column])
	})
	low, high := 0.0, 0.0
	for _, row := range shown {
		low, high = min(low, row.numbers[column]), max(high, row.numbers[column])
	}
	for _, row := range shown {
		fraction := (row.numbers[column]/2 - low/2) / cmp.Or(high/2-low/2, 1) // halves cannot overflow
		line[length-1-t.getWindowAge(row)] = bars[int(math.Round(fraction*float64(len(bars)-1)))]
	}
	return string(line)
}

func (t *Table) formatLines(width, height int) []string {
	if t.end.IsZero() {
		return nil
	}
	title := t.start.Format(time.TimeOnly) + " to " + t.end.Format(time.TimeOnly)
	if t.partial {
		title += ", partial"
	}
	rows := t.rows
	if !t.ordered { // otherwise the order would change with each window
		rows = slices.SortedStableFunc(slices.Values(rows), func(a, b tableRow) int { return cmp.Compare(a.group, b.group) })
	}
	if availableRows := max(height-2, 1); t.rowCount > min(availableRows, len(rows)) {
		rows = rows[:min(availableRows, len(rows))]
		title += fmt.Sprintf(", %d of %d rows: add order by and limit, or --format json", len(rows), t.rowCount)
	}
	header, widths, measures := tableRow{}, make([]int, len(t.columns)), 0
	for i, c := range t.columns {
		header.cells = append(header.cells, runewidth.Truncate(Escape(c.Name), maxCellWidth, "…"))
		widths[i] = runewidth.StringWidth(header.cells[i])
		for _, row := range rows {
			widths[i] = max(widths[i], runewidth.StringWidth(row.cells[i]))
		}
		width -= widths[i] + 2
		if c.Measure {
			measures++
		}
	}
	length := min(max(width/max(measures, 1)-1, 0), sparklineLength)
	lines := []string{title}
	for n, row := range append([]tableRow{header}, rows...) {
		var cells []string
		for i, cell := range row.cells {
			switch {
			case !t.columns[i].Measure:
				cell = runewidth.FillRight(cell, widths[i])
			case n == 0:
				cell = runewidth.FillLeft(cell, widths[i]) + strings.Repeat(" ", 1+length)
			default:
				cell = runewidth.FillLeft(cell, widths[i]) + " " + t.formatSparkline(row.group, i, length)
			}
			cells = append(cells, cell)
		}
		lines = append(lines, strings.TrimRight(strings.Join(cells, "  "), " "))
	}
	return lines
}
