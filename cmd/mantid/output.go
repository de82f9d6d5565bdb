package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/cmd/mantid/internal/render"
	"github.com/mantid-io/mantid/internal/ingest/jsonl"
	"github.com/mantid-io/mantid/mql"
)

func addJSONFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON instead of text")
}

func printValue[T any](cmd *cobra.Command, asJSON bool, value T, show func(*textTable, T)) error {
	if asJSON {
		return writeJSON(cmd.OutOrStdout(), value, isTerminal(cmd.OutOrStdout()))
	}
	out := bufio.NewWriter(cmd.OutOrStdout()) // a tabwriter writes each cell by itself
	t := &textTable{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	show(t, value)
	return cmp.Or(t.Flush(), out.Flush())
}

// writeJSON writes value as indented JSON. For a terminal it also escapes the control characters that JSON allows in a
// string, such as U+009B, which starts an escape sequence.
func writeJSON[T any](out io.Writer, value T, terminal bool) error {
	encode := func(w io.Writer) error {
		return jsonv2.MarshalEncode(jsontext.NewEncoder(w, json.DefaultOptionsV1(), jsontext.EscapeForHTML(false),
			jsontext.WithIndent("  ")), value)
	}
	if !terminal {
		return encode(out)
	}
	var text strings.Builder
	if err := encode(&text); err != nil {
		return err
	}
	lines := strings.Split(text.String(), "\n")
	for i, line := range lines {
		lines[i] = render.Escape(line)
	}
	_, err := io.WriteString(out, strings.Join(lines, "\n"))
	return err
}

// textTable aligns rows. A row with no cells starts a new table.
type textTable struct{ *tabwriter.Writer }

func (t *textTable) addRow(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = sanitizeText(cmp.Or(fmt.Sprint(cell), "-"))
	}
	fmt.Fprintln(t, strings.Join(texts, "\t"))
}

// sanitizeText replaces non-graphic characters, so that users' text cannot break a layout or control the terminal.
func sanitizeText(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return ' '
		}
		return r
	}, text)
}

func formatTime(millis int64) string { return time.UnixMilli(millis).Format(time.DateTime) }

// printMessages writes a line to standard error for each text.
func printMessages(cmd *cobra.Command, kind string, texts ...string) {
	for _, text := range texts {
		cmd.PrintErrln(kind, sanitizeText(text))
	}
}

func newNotePrinter(cmd *cobra.Command) func(string) {
	return func(text string) { printMessages(cmd, "note:", text) }
}

func newNoticePrinter(cmd *cobra.Command) func(string) {
	return func(text string) { printMessages(cmd, "mantid:", text) }
}

func isTerminal(w io.Writer) bool { return render.TerminalOf(w) != nil }

// newRowWriter returns a writer of rows in the given format. out must lead to the command's standard output.
func newRowWriter(cmd *cobra.Command, out io.Writer, q *mql.Query, format string) render.Rows {
	terminal := isTerminal(cmd.OutOrStdout())
	switch {
	case format == "csv":
		return render.NewCSV(out, q, terminal)
	case terminal:
		return render.NewJSON(out)
	}
	return jsonl.NewWriter(out)
}
