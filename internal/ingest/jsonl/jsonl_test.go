package jsonl

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func readLines(ctx context.Context, in io.Reader) (lines, notices []string, err error) {
	_, err = Reader{
		Name: "f", Notice: func(text string) { notices = append(notices, text) },
	}.Read(ctx, in, func(line []byte) error {
		if line[0] != '{' || !json.Valid(line) {
			return errors.New("bad")
		}
		lines = append(lines, string(line))
		return nil
	})
	return lines, notices, err
}

func TestReader_AcceptsLineEndingsAndEncodings(t *testing.T) {
	const a, b = `{"a":"é"}`, `{"b":2}`
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(a + "\r\n" + b + "\r\n")
	for _, text := range []string{
		a + "\n" + b, a + "\r\n" + b + "\r\n", "\ufeff" + a + "\n\ufeff" + b + "\n", "\n \t\r\n " + a + " \n\n" + b + "\n\n",
		utf16,
	} {
		lines, notices, err := readLines(t.Context(), strings.NewReader(text))
		if !slices.Equal(lines, []string{a, b}) || notices != nil || err != nil {
			t.Errorf("%q gave %q, %q, %v", text, lines, notices, err)
		}
	}
}

func TestReader_ReportsBadLinesAndContinues(t *testing.T) {
	lines, notices, err := readLines(t.Context(),
		strings.NewReader("{}\n\nnot json\n"+strings.Repeat("x", 3<<20)+"\n{}\n"+strings.Repeat("1\n", 20)))
	if len(lines) != 2 || err != nil || len(notices) != 11 || notices[0] != "f, line 3: event is not a JSON object" ||
		notices[1] != "f, line 4: the line is over the limit of 1048576 bytes" ||
		notices[10] != "f: left out 22 of 24 lines" {
		t.Errorf("got %q, %q, %v", lines, notices, err)
	}
}

func TestReader_StopsWhenContextEnds(t *testing.T) {
	in, idleWriter := io.Pipe()
	defer idleWriter.Close()
	go func() { _, _ = io.WriteString(idleWriter, "{}\n") }()
	for _, in := range []io.Reader{in, strings.NewReader(strings.Repeat("{}\n", blockBytes))} {
		_, isLive := in.(*io.PipeReader)
		ctx, cancel := context.WithCancel(t.Context())
		_, err := Reader{Live: isLive}.Read(ctx, in, func([]byte) error {
			cancel()
			return nil
		})
		cancel()
		if !errors.Is(err, context.Canceled) {
			t.Errorf("with Live %t, got %v", isLive, err)
		}
	}
}
