package main

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
)

const (
	// progressDelay is how long a progress bar stays hidden at the start, and after other output.
	progressDelay          = 300 * time.Millisecond
	progressRedrawInterval = 200 * time.Millisecond
	eraseLineSequence      = "\r\x1b[K"
)

// progressBar shows on a terminal how many bytes an upload or a read has covered. It is safe for concurrent use.
type progressBar struct {
	label string

	mu sync.Mutex
	// terminal is nil if the output is not a terminal, or the bar is closed.
	terminal     io.Writer
	nextDrawTime time.Time
	isDrawn      bool
}

// newProgressBar returns a bar that draws nothing unless out is a terminal.
func newProgressBar(out io.Writer, label string) *progressBar {
	bar := &progressBar{label: label, nextDrawTime: time.Now().Add(progressDelay)}
	if isTerminal(out) {
		bar.terminal = out
	}
	return bar
}

// update redraws the bar, at most once per progressRedrawInterval. totalBytes is 0 if it is unknown.
func (b *progressBar) update(doneBytes, totalBytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.terminal == nil || time.Now().Before(b.nextDrawTime) {
		return
	}
	b.nextDrawTime, b.isDrawn = time.Now().Add(progressRedrawInterval), true
	fmt.Fprint(b.terminal, eraseLineSequence, b.label, " ", formatProgress(doneBytes, totalBytes))
}

func formatProgress(doneBytes, totalBytes int64) string {
	const width, mebibyte = 30, 1 << 20
	if totalBytes == 0 {
		return fmt.Sprintf("%.1f MiB", float64(doneBytes)/mebibyte)
	}
	percent := int(min(100*doneBytes/totalBytes, 100)) // a file can grow while it is read
	filled := strings.Repeat("=", percent*width/100)
	return fmt.Sprintf("[%-*s] %3d%% of %.1f MiB", width, filled, percent, float64(totalBytes)/mebibyte)
}

// erase hides the bar for progressDelay, since the output that follows may end in the middle of a line.
func (b *progressBar) erase() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.eraseLocked()
}

func (b *progressBar) eraseLocked() {
	b.nextDrawTime = time.Now().Add(progressDelay)
	if b.isDrawn {
		b.isDrawn = false
		fmt.Fprint(b.terminal, eraseLineSequence)
	}
}

// close erases the bar, and makes later updates do nothing.
func (b *progressBar) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.eraseLocked()
	b.terminal = nil
}

// erasingWriter erases a progress bar before each write to the same terminal.
type erasingWriter struct {
	out io.Writer
	bar *progressBar
}

func (w erasingWriter) Write(data []byte) (int, error) {
	w.bar.erase()
	return w.out.Write(data)
}
