// Package render formats a query's rows for display: as CSV, as a table that updates in place, or as JSON lines with
// terminal control characters escaped.
package render

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"unicode"
	"unicode/utf16"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"
)

// Terminal returns a terminal's size in columns and lines. It is nil for any other output.
type Terminal func() (width, height int)

// TerminalOf returns the Terminal of w, or nil if w is not a terminal.
func TerminalOf(w io.Writer) Terminal {
	f, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) {
		return nil
	}
	return func() (int, int) {
		if width, height, err := term.GetSize(int(f.Fd())); err == nil && width > 0 && height > 0 {
			return width, height
		}
		return 80, 24
	}
}

// Escape replaces the characters that a terminal would interpret or hide with JSON escapes. In JSON they occur only in
// strings, whose value stays the same.
func Escape(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r) // invalid UTF-8 becomes U+FFFD
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

// Screen keeps a table and a status line at the bottom of a terminal. It is safe for concurrent use.
type Screen struct {
	out      io.Writer
	terminal Terminal

	mu             sync.Mutex
	table          *Table
	status         string
	drawnLineCount int
}

// NewScreen returns a screen that writes messages to w. If terminal is nil, it draws no table or status.
func NewScreen(w io.Writer, terminal Terminal) *Screen { return &Screen{out: w, terminal: terminal} }

// IsTerminal reports whether there is a terminal.
func (s *Screen) IsTerminal() bool { return s.terminal != nil }

func (s *Screen) takeEraseSequence() string {
	lines := s.drawnLineCount
	s.drawnLineCount = 0
	if lines == 0 {
		return ""
	}
	return fmt.Sprintf("\x1b[%dF\x1b[J", lines)
}

// draw writes the text above, the table and the status. It uses one write, to avoid flicker.
func (s *Screen) draw(above string) {
	text := s.takeEraseSequence() + above
	if s.terminal != nil {
		width, height := s.terminal()
		var lines []string
		if s.status != "" {
			lines = strings.Split(runewidth.Wrap(Escape(s.status), max(width-1, 1)), "\n")
		}
		if s.table != nil {
			lines = append(s.table.formatLines(width-1, height-1-len(lines)), lines...)
		}
		for _, line := range lines[:min(len(lines), max(height-1, 0))] {
			text, s.drawnLineCount = text+runewidth.Truncate(line, width-1, "…")+"\n", s.drawnLineCount+1
		}
	}
	if text != "" {
		_, _ = io.WriteString(s.out, text) // this is standard error, so a failure cannot be reported
	}
}

// PrintLine writes a line that is not redrawn or erased.
func (s *Screen) PrintLine(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draw(Escape(text) + "\n")
}

// SetStatus replaces the status.
func (s *Screen) SetStatus(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status = text
	s.draw("")
}

// Close removes the status, and leaves the table on the terminal.
func (s *Screen) Close() {
	s.SetStatus("")
	s.mu.Lock()
	defer s.mu.Unlock()
	s.table, s.drawnLineCount = nil, 0
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }

// WrapWriter returns a writer of whole lines to out, which is on the same terminal. A write erases the status until its
// next update.
func (s *Screen) WrapWriter(out io.Writer) io.Writer {
	return writerFunc(func(lines []byte) (int, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if erase := s.takeEraseSequence(); erase != "" {
			_, _ = io.WriteString(s.out, erase)
		}
		return out.Write(lines)
	})
}
