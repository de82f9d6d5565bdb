package main

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestProgressBar_DrawsAfterDelayAndErasesBeforeOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var terminal strings.Builder
		bar := newProgressBar(&terminal, "reading")
		expectOutput := func(step, expected string) {
			t.Helper()
			if terminal.String() != expected {
				t.Errorf("%s: the output is %q, expected %q", step, &terminal, expected)
			}
			terminal.Reset()
		}
		bar.terminal = &terminal
		bar.update(1<<20, 4<<20)
		expectOutput("before the delay", "")

		time.Sleep(progressDelay)
		bar.update(2<<20, 4<<20)
		bar.update(3<<20, 4<<20)
		expectOutput("two updates", eraseLineSequence+"reading [===============               ]  50% of 4.0 MiB")

		time.Sleep(progressDelay)
		fmt.Fprint(erasingWriter{&terminal, bar}, "row")
		bar.update(3<<20, 4<<20)
		expectOutput("other output", eraseLineSequence+"row")

		time.Sleep(progressDelay)
		bar.update(3<<20, 0)
		bar.close()
		time.Sleep(progressDelay)
		bar.update(4<<20, 0)
		expectOutput("an unknown total, then close", eraseLineSequence+"reading 3.0 MiB"+eraseLineSequence)
	})
}
