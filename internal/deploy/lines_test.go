package deploy

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

func TestLineWriter_EscapesControlCharacters(t *testing.T) {
	const log, expected = "café\tok\r\n\x1b[2Jgone\rover\u009b\u202e\xff\n\nlast", "> café\tok\n> " +
		"\\x1b[2Jgone\\rover\\u009b\\u202e\\xff\n> \n> last\n"
	for _, in := range []io.Reader{strings.NewReader(log), iotest.OneByteReader(strings.NewReader(log))} {
		var out strings.Builder
		w := &lineWriter{out: &sharedOutput{w: &out}, prefix: "> "}
		_, err := io.Copy(w, in)
		testcluster.Must(t, err)
		testcluster.Must(t, w.flush())
		if out.String() != expected {
			t.Errorf("got %q, expected %q", out.String(), expected)
		}
	}
}
