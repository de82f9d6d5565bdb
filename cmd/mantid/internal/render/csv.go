package render

import (
	"cmp"
	"encoding/csv"
	"io"
	"strings"

	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

type csvRows struct {
	lineBuffer
	csv *csv.Writer
	// names are the columns that come from the row, and isColumn is the same as a set. Both are fixed at the first row.
	names    []string
	isColumn map[string]bool
	// hasDynamicColumns is set if the columns are the first row's keys, plus one column for all other keys.
	hasDynamicColumns                     bool
	hasWindow, hasPartial, hasApproximate bool
	escapeControls                        bool
	// earlyMarkers are buffered until the first row fixes the dynamic columns, since a marker has no keys.
	earlyMarkers wire.WindowSet
}

// NewCSV returns rows that are written as CSV with a header. Text that a
// spreadsheet would take for a formula gets an apostrophe in front.
func NewCSV(out io.Writer, q *mql.Query, terminal bool) Rows {
	shape := q.Shape()
	c := &csvRows{
		out: out, escapeControls: terminal,
		hasWindow: shape.Size > 0, hasPartial: shape.Size > 0 || shape.Count > 0 || shape.Summary,
		hasApproximate: shape.Summary,
	}
	for _, column := range q.Columns() {
		c.names = append(c.names, column.Name)
	}
	c.csv, c.hasDynamicColumns = csv.NewWriter(&c.Buffer), c.names == nil
	return c
}

func (c *csvRows) escapeFormula(text string) string {
	// Spreadsheets skip leading whitespace, and some also accept the full-width characters.
	if strings.IndexAny(strings.TrimSpace(text), "=+-@＝＋－＠") == 0 || strings.IndexAny(text, "\t\r") == 0 {
		return "'" + text
	}
	return text
}

func (c *csvRows) Row(row []byte) error {
	r := parseRecord(row)
	if c.isColumn == nil && c.hasDynamicColumns && wire.IsMarker(row) {
		c.earlyMarkers.AddMarker(wire.ReadRowMetadata(row).Window)
		return nil
	}
	if c.isColumn == nil {
		c.writeHeader(r)
		for _, window := range c.earlyMarkers {
			c.writeRecord(parseRecord(wire.AppendMarker(nil, window)))
		}
	}
	c.writeRecord(r)
	return c.flushIfFull()
}

func (c *csvRows) writeRecord(r record) {
	var cells []string
	if c.hasWindow {
		cells = append(cells, formatWindowEdge(r, "@window.start"), formatWindowEdge(r, "@window.end"))
	}
	for _, name := range c.names {
		text, isString := r.getText(name)
		if isString {
			text = c.escapeFormula(text)
		}
		cells = append(cells, text)
	}
	if c.hasDynamicColumns {
		cells = append(cells, r.encodeOtherFields(c.isColumn))
	}
	if c.hasPartial {
		cells = append(cells, cmp.Or(r.values["@partial"], "false"))
	}
	if c.hasApproximate {
		cells = append(cells, cmp.Or(r.values["@approximate"], "false"))
	}
	c.writeCells(cells)
}

func formatWindowEdge(r record, name string) string {
	if r.values["@window"] == "" {
		return ""
	}
	return r.getTime(name).UTC().Format("2006-01-02T15:04:05.000Z")
}

// writeHeader fixes the columns. A column that Mantid adds is prefixed with "_" until its name is unique.
func (c *csvRows) writeHeader(first record) {
	if c.hasDynamicColumns {
		c.names = first.keys
	}
	c.isColumn = make(map[string]bool, len(c.names))
	for _, name := range c.names {
		c.isColumn[name] = true
	}
	var header []string
	addColumn := func(applies bool, name string) {
		for c.isColumn[name] {
			name = "_" + name
		}
		if applies {
			header = append(header, name)
		}
	}
	addColumn(c.hasWindow, "window_start")
	addColumn(c.hasWindow, "window_end")
	for _, name := range c.names {
		header = append(header, c.escapeFormula(name))
	}
	addColumn(c.hasDynamicColumns, "other_fields")
	addColumn(c.hasPartial, "partial")
	addColumn(c.hasApproximate, "approximate")
	c.writeCells(header)
}

func (c *csvRows) writeCells(cells []string) {
	for i, cell := range cells {
		if c.escapeControls {
			cells[i] = Escape(cell)
		}
	}
	if len(cells) == 1 && cells[0] == "" {
		c.WriteString("\"\"\n") // readers skip a blank line
		return
	}
	_ = c.csv.Write(cells) // it writes to memory, and cannot fail
	c.csv.Flush()
}
