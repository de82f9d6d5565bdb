package jsonl

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/mantid-io/mantid/internal/testing/testmem"
)

func readEvents(t *testing.T, live bool, in io.Reader) (events, notices []string, err error) {
	reader := Reader{Name: "f", Live: live, Notice: func(text string) { notices = append(notices, text) }}
	_, err = reader.Read(t.Context(), in, func(event []byte) error {
		if !json.Valid(event) {
			return errors.New("invalid")
		}
		events = append(events, string(event))
		return nil
	})
	return events, notices, err
}

func TestReader_EveryLayoutGivesSameEvents(t *testing.T) {
	expected := []string{`{"a":"],\"{é<"}`, `{"b":[{"c":1},{}],"b":2.50}`, `{}`}
	array := "[" + strings.Join(expected, ",") + "]"
	indent := func(text, unit string) string {
		var out bytes.Buffer
		if err := json.Indent(&out, []byte(text), "", unit); err != nil {
			t.Fatal(err)
		}
		return out.String()
	}
	var compressed bytes.Buffer
	for _, event := range expected {
		member := gzip.NewWriter(&compressed)
		fmt.Fprintln(member, event)
		member.Close()
	}
	for name, text := range map[string]string{
		"array on one line": array,
		"object per line":   "[\n" + strings.Join(expected, ",\n") + "\n]\n",
		"inline brackets":   "[" + strings.Join(expected, ",\r\n ") + "]",
		"leading commas":    "[ " + strings.Join(expected, "\n, ") + "\n]",
		"indented array":    indent(array, "\t"),
		"indented objects":  indent(expected[0], "  ") + "\n" + indent(expected[1], "  ") + "\n{}",
		"two arrays":        "[" + expected[0] + "]\n[]\n[" + expected[1] + ",{}]",
		"nested arrays":     "[[" + expected[0] + "],[[" + expected[1] + ",{}]]]",
		"empty element":     "[" + expected[0] + ",[]," + expected[1] + ",\n[],\n{}]",
		"indented nested":   indent("["+array+",[]]", " "),
		"concatenated":      strings.Join(expected, ""),
		"CR line endings":   strings.Join(expected, "\r"),
		"leading NULs":      strings.Repeat("\x00", 3<<20) + strings.Join(expected, "\n"),
		"gzip members":      compressed.String(),
	} {
		for _, live := range []bool{false, true} {
			var in io.Reader = strings.NewReader(text)
			if live && len(text) < 1000 {
				in = iotest.OneByteReader(in)
			}
			events, notices, err := readEvents(t, live, in)
			if !slices.Equal(events, expected) || notices != nil || err != nil {
				t.Errorf("%s, live=%v: got %q, %q, %v", name, live, events, notices, err)
			}
		}
	}
	if _, _, err := readEvents(t, false, bytes.NewReader(compressed.Bytes()[:compressed.Len()-4])); err == nil {
		t.Error("truncated gzip data gave no error")
	}
}

func TestReader_BadValueCostsOnlyItself(t *testing.T) {
	oversized := "{\n \"a\": [\n" + strings.Repeat("  {\"nested\":1},\n", 100_000) + "  {}\n ]\n}\n"
	for text, expectedNotice := range map[string]string{
		`[{"n":1},5,{"n":2}]`:                     "line 1: event is not a JSON object",
		"[\n{\"n\":1},\n{\"n\":,\n{\"n\":2}\n]":   `line 3: event is not a JSON object: unexpected "," at byte 6`,
		"[\n{\"n\":1},\n{\"n\":2},\n":             `line 1: "[" starts an array that is never closed`,
		`[{"n":1},{"n":2},{"n":"x},{"n":4}]`:      "the line's last 17 bytes are left out",
		"{\"n\":1}\n{\"n\":3} text\n{\"n\":2}":    `line 2: event is not a JSON object: unexpected "t" at byte 9`,
		"{\"n\":1}\n" + oversized + "{\n\"n\":2}": "line 2: the event is over the limit",

		"[{\n \"n\": 1\n}, {\n \"n\": x,\n \"a\": [\n  {}\n ]\n}, {\n \"n\": 2\n}]": `unexpected "x" on line 4`,
	} {
		events, notices, err := readEvents(t, false, strings.NewReader(text))
		if !slices.Equal(events, []string{`{"n":1}`, `{"n":2}`}) || err != nil ||
			len(notices) != 2 || !strings.Contains(notices[0], expectedNotice) {
			t.Errorf("%.80q gave %.80q, %q, %v", text, events, notices, err)
		}
	}
}

var badLines = []string{
	"{", "[", "}", `{"a":`, `{"a":[`, `{"a":[1,`, `{"a":"x`, `{"a":{}`, "[INFO] x", `[{"a":`, `"a":`,
}

func TestReader_BadLinesNeverDelayOrCostLiveEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, out := io.Pipe()
		defer out.Close()
		var lastEvent string
		go func() {
			_, _ = Reader{Live: true, Notice: func(string) {}}.Read(t.Context(), in, func(event []byte) error {
				if !json.Valid(event) {
					return errors.New("invalid")
				}
				lastEvent = string(event)
				return nil
			})
		}()
		random := rand.New(rand.NewPCG(1, 2))
		for n := range 2000 {
			var text string
			for range random.IntN(4) {
				text += badLines[random.IntN(len(badLines))] + "\n"
			}
			expected := fmt.Sprintf(`{"n":%d}`, n)
			fmt.Fprintln(out, text+expected)
			synctest.Wait()
			if lastEvent != expected {
				t.Fatalf("after %q the last event is %s, expected %s", text, lastEvent, expected)
			}
		}
	})
}

func TestReader_BadLineInFileCostsOnlyThatLine(t *testing.T) {
	for _, bad := range badLines {
		events, notices, err := readEvents(t, false, strings.NewReader(bad+"\n{\"n\":1}\n{\"n\":2}\n"))
		if len(events) != 2 || len(notices) != 2 || !strings.HasPrefix(notices[0], "f, line 1: ") || err != nil {
			t.Errorf("%q gave %q, %q, %v", bad, events, notices, err)
		}
	}
}

func TestReader_StreamsArrayOnOneLine(t *testing.T) {
	const eventCount = 40_000
	text := "[" + strings.Repeat(`{"a":"`+strings.Repeat("x", 500)+`"},`, eventCount-1) + "{}]"
	testmem.AtMost(t, 4<<20, "an array of 20 MB", func() {
		counts, err := Reader{}.Read(t.Context(), strings.NewReader(text), func([]byte) error { return nil })
		if counts != (Counts{Good: eventCount}) || err != nil {
			t.Errorf("got %+v, %v", counts, err)
		}
	})
}
