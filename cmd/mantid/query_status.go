package main

import (
	"fmt"
	"regexp"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/cmd/mantid/internal/render"
	"github.com/mantid-io/mantid/internal/humanize"
)

// queryStatusPrinter prints a live query's completeness, notes and losses.
type queryStatusPrinter struct {
	screen *render.Screen
	// samples holds the last few statuses, from which the current cost is computed.
	firstStatusTime time.Time
	samples         []statusSample
	// printedNotes maps a note without its counts to the text that was last printed for it.
	printedNotes map[string]string
}

type statusSample struct {
	api.Completeness
	time time.Time
}

func (w *queryStatusPrinter) printNotice(text string) { w.screen.PrintLine("mantid: " + text) }

func (w *queryStatusPrinter) handleStatus(c api.Completeness) {
	// Notes are delayed until the publishers' counts have had time to arrive.
	const maxSamples, noteDelay = 7, 2 * time.Second
	now := time.Now()
	if w.firstStatusTime.IsZero() {
		w.firstStatusTime = now
	}
	w.samples = append(w.samples[max(len(w.samples)-maxSamples+1, 0):], statusSample{c, now})
	text := c.String()
	if old := w.samples[0]; c.Known > 0 && now.Sub(old.time) > time.Second {
		seconds := now.Sub(old.time).Seconds()
		text += fmt.Sprintf("; costs %s/s and %.1f%% of a core",
			formatBytes(float64(c.Bytes-old.Bytes)/seconds), 100*(c.CPUSeconds-old.CPUSeconds)/seconds)
	}
	w.screen.SetStatus(text)
	if now.Sub(w.firstStatusTime) >= noteDelay {
		w.printNotes(c, false)
	}
}

// printNotes prints the notes that are new. If the query has ended, it also prints those whose counts have changed.
func (w *queryStatusPrinter) printNotes(c api.Completeness, ended bool) {
	for _, note := range c.Notes {
		noteKey := countPattern.ReplaceAllString(note, "")
		if w.printedNotes[noteKey] == "" ||
			ended && w.printedNotes[noteKey] != note {
			w.printedNotes[noteKey] = note
			w.printNotice(note)
		}
	}
}

// handleLoss prints a loss, unless a similar one has been printed and the status line shows the count.
func (w *queryStatusPrinter) handleLoss(text string) {
	if noteKey := countPattern.ReplaceAllString(text, ""); w.printedNotes[noteKey] == "" || !w.screen.IsTerminal() {
		w.printedNotes[noteKey] = text
		w.printNotice(text)
	}
}

var countPattern = regexp.MustCompile(`\b[\d,]+ (event|publisher)s?`)

// printSummary prints the totals, and the notes that explain why they may be lower than expected.
func (w *queryStatusPrinter) printSummary(rows int64) {
	w.screen.Close()
	if len(w.samples) == 0 {
		return
	}
	c := w.samples[len(w.samples)-1].Completeness
	text := humanize.Quantity(rows, "row") + "; " + c.String()
	if c.Bytes > 0 || c.CPUSeconds > 0 {
		text += fmt.Sprintf("; cost publishers %s and %.3f s of CPU", formatBytes(float64(c.Bytes)), c.CPUSeconds)
	}
	w.printNotice(text)
	w.printNotes(c, true)
}

func formatBytes(n float64) string {
	switch {
	case n >= 1e6:
		return fmt.Sprintf("%.1f MB", n/1e6)
	case n >= 1e3:
		return fmt.Sprintf("%.1f kB", n/1e3)
	}
	return fmt.Sprintf("%.0f B", n)
}
