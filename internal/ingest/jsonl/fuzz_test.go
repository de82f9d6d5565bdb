package jsonl

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/internal/testing/testmem"
)

func TestReader_SkipsLongLineInBoundedMemory(t *testing.T) {
	in := io.MultiReader(io.LimitReader(testmem.Endless('x'), 32<<20), strings.NewReader("\n{}"))
	testmem.AtMost(t, 4<<20, "a line of 32 MiB", func() {
		counts, err := (Reader{Notice: func(string) {}}).Read(t.Context(), in, func([]byte) error { return nil })
		if err != nil || counts != (Counts{1, 1}) {
			t.Errorf("got %+v, %v", counts, err)
		}
	})
}

// Any bytes give only objects on one line, and on live input they never cost the complete line that follows them.
func FuzzLines(f *testing.F) {
	f.Add([]byte("\ufeff{}\r\n\n \ufeff1\n\ufeff2"))
	f.Add([]byte("\xff\xfe{\x00}\x00\n\x00\x00\xd8"))
	f.Add([]byte("[{\n \"a\": [\n  {}\n ]\n}, 5, {\"b\":"))
	f.Fuzz(func(t *testing.T, data []byte) {
		const last = `{"last":true}`
		for _, live := range []bool{false, true} {
			events, _, _ := readEvents(t, live, strings.NewReader("{}\n"+string(data)+"\n"+last+"\n"))
			if strings.Contains(strings.Join(events, ""), "\n") || events[len(events)-1] != last {
				t.Errorf("live=%v: %q gave %q", live, data, events)
			}
			_, _, _ = readEvents(t, live, bytes.NewReader(data)) // UTF-16 and gzip must not panic
		}
	})
}
