package host

import (
	"bytes"
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// A file that exists gives an error or its checksum. It never disables the verification.
func FuzzChecksumFile(f *testing.F) {
	sum := strings.Repeat("aB", 32)
	for _, seed := range []string{"", " \n", sum, "\uFEFF" + sum + " *plugin\r\n", sum[2:], sum + "00"} {
		f.Add([]byte(seed))
	}
	path := filepath.Join(f.TempDir(), "plugin.sha256")
	f.Fuzz(func(t *testing.T, text []byte) {
		testcluster.Must(t, os.WriteFile(path, text, 0o600))
		got, err := readChecksum(path)
		if err == nil && (got == nil || len(got.Checksum) != 32 || !bytes.Contains(bytes.ToLower(text),
			hex.AppendEncode(nil, got.Checksum))) {
			t.Errorf("%q gave %+v", text, got)
		}
	})
}
