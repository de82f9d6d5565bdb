package streams

import (
	"bytes"
	"io"
	"testing"
	"testing/iotest"
)

// However a worker's bytes arrive, whole messages are passed on unchanged, and a torn one is not.
func FuzzScanMessages(f *testing.F) {
	for _, seed := range []string{"", "data: 1\n\ndata: 2\n\n", "data: 1\n\ndata: {\"to", ": note\n\n\n", "\n\n\n\n\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, sent []byte) {
		for _, body := range []io.Reader{bytes.NewReader(sent), iotest.OneByteReader(bytes.NewReader(sent))} {
			var passed []byte
			for scanner := scanMessages(body); scanner.Scan(); {
				passed = append(passed, scanner.Bytes()...)
				if !bytes.HasSuffix(scanner.Bytes(), []byte("\n\n")) {
					t.Fatalf("%q is no whole message", scanner.Bytes())
				}
			}
			if rest, ok := bytes.CutPrefix(sent, passed); !ok || bytes.Contains(rest, []byte("\n\n")) {
				t.Fatalf("of %q, %q was passed on", sent, passed)
			}
		}
	})
}
