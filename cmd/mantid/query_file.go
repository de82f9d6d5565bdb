package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/cmd/mantid/internal/filequery"
	"github.com/mantid-io/mantid/cmd/mantid/internal/render"
	"github.com/mantid-io/mantid/mql"
)

var timeUnits = map[string]time.Duration{
	"": 0, "s": time.Second, "ms": time.Millisecond, "us": time.Microsecond, "ns": time.Nanosecond,
}

func (f *queryFlags) runFile(cmd *cobra.Command, q *mql.Query) error {
	var known bool
	f.options.TimeUnit, known = timeUnits[f.timeUnit]
	if !known {
		return fmt.Errorf("--time-unit is %q: use s, ms, us or ns", f.timeUnit)
	}
	inputs, totalBytes, err := listInputs(cmd, f.files)
	if err != nil {
		return err
	}
	bar := newProgressBar(cmd.ErrOrStderr(), "reading")
	defer bar.close()
	out := cmd.OutOrStdout()
	isOutTerminal := isTerminal(out)
	if isOutTerminal {
		out = erasingWriter{out, bar}
	}
	notice := newNoticePrinter(cmd)
	files := filequery.Files{Inputs: inputs, Out: out}
	files.Progress = func(offset int64) {
		const minBytes = 8 << 20 // less takes long only from a slow pipe
		if offset >= minBytes {
			bar.update(offset, totalBytes)
		}
	}
	files.Notice = func(text string) {
		bar.erase()
		notice(text)
	}
	if f.timeZone != "" {
		if files.TimeZone, err = time.LoadLocation(f.timeZone); err != nil {
			return fmt.Errorf("--time-zone: %w: use UTC, Local or a name such as Europe/Paris", err)
		}
	}
	if f.format == "csv" || isOutTerminal {
		files.Out = render.NewLineWriter(newRowWriter(cmd, out, q, f.format))
	}
	if q != nil {
		for _, warning := range q.Warnings() {
			notice(warning)
		}
	}
	if f.edge {
		return f.runEdge(cmd, q, files)
	}
	return files.WriteRows(cmd.Context(), q, f.options)
}

func (f *queryFlags) runEdge(cmd *cobra.Command, q *mql.Query, files filequery.Files) error {
	mask, err := mql.NewMask(f.mask, !f.noDefaultMask)
	if err != nil {
		return err
	}
	if q != nil {
		return files.WriteEdgeEvents(cmd.Context(), []*mql.Query{q}, nil, mask)
	}
	if f.queries == "-" && slices.Contains(f.files, "-") {
		return errors.New("--queries and --file cannot both read standard input")
	}
	lists, _, err := listInputs(cmd, []string{f.queries})
	if err != nil {
		return err
	}
	queries, ids, err := lists[0].ReadQueries(cmd.Context(), files.Notice)
	if err != nil {
		return err
	}
	return files.WriteEdgeEvents(cmd.Context(), queries, ids, mask)
}

// listInputs checks that every path exists, so that a mistake fails before any row is printed.
// totalBytes is 0 unless all are regular files.
func listInputs(cmd *cobra.Command, paths []string) (inputs []filequery.Input, totalBytes int64, err error) {
	for i, path := range paths {
		if slices.Contains(paths[:i], path) {
			return nil, 0, fmt.Errorf("--file %s is given twice, which would count its events twice", path)
		}
		input := filequery.Input{Name: path, Open: func() (io.ReadCloser, error) {
			in, _, err := openInput(cmd, path)
			return in, err
		}}
		var info os.FileInfo
		if path == "-" {
			input.Name = "standard input"
			info, _ = statStream(cmd.InOrStdin()) // a reader that is not a file is treated as a pipe
		} else if info, err = os.Stat(path); err != nil {
			return nil, 0, err
		}
		input.Live = info == nil || !info.Mode().IsRegular()
		if !input.Live {
			totalBytes += info.Size()
		}
		inputs = append(inputs, input)
	}
	if slices.ContainsFunc(inputs, func(input filequery.Input) bool { return input.Live }) {
		totalBytes = 0
	}
	return inputs, totalBytes, nil
}
