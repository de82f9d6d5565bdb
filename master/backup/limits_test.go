package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testmem"
)

func pack(t testing.TB, plain io.Reader) []byte {
	var compressed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&compressed, gzip.BestSpeed)
	_, err := io.Copy(w, plain)
	testcluster.Must(t, errors.Join(err, w.Close()))
	return compressed.Bytes()
}

// newTarPrefix returns a tar as far as the header of its second file.
func newTarPrefix(t testing.TB, sums, name string, size int64) *bytes.Buffer {
	var plain bytes.Buffer
	w := writer{tar.NewWriter(&plain), time.UnixMilli(0)}
	testcluster.Must(t,
		errors.Join(w.addFile(sumsName, int64(len(sums)), strings.NewReader(sums)),
			w.addFile(name, size, strings.NewReader(""))))
	return &plain
}

func TestRead_RejectsABadArchiveInBoundedMemory(t *testing.T) {
	stateLine := missingSum + "  state\n"
	var names strings.Builder
	for i := range 300_000 {
		fmt.Fprintf(&names, "0  %x\n", i)
	}
	for expected, plain := range map[string]io.Reader{
		`"state" has 1073741825 bytes`: newTarPrefix(t, stateLine, stateName, maxStateBytes+1),
		"has 536870913 bytes": newTarPrefix(t, missingSum+"  "+artifactPrefix+missingSum,
			artifactPrefix+missingSum, api.MaxArtifactBytes+1),
		"SHA256SUMS has the line": newTarPrefix(t, names.String(), stateName, 0),
		"state does not match its SHA-2": io.MultiReader(newTarPrefix(t, stateLine, stateName, 24<<20),
			io.LimitReader(testmem.Endless(' '), 24<<20)),
	} {
		compressed := pack(t, plain)
		testmem.AtMost(t, 22<<20, expected, func() { expectRejection(t, "the archive", compressed, expected) })
	}
}

// The input is tried as a tar, and as the state in a sound one. What is taken must survive being written again.
func FuzzArchive(f *testing.F) {
	absent := func(string) (*os.File, error) { return nil, fs.ErrNotExist }
	wrap := func(t testing.TB, state []byte) io.Reader {
		return io.MultiReader(
			newTarPrefix(t, fmt.Sprintf("%x  state\n", sha256.Sum256(state)), stateName, int64(len(state))),
			bytes.NewReader(state))
	}
	state := testcluster.Read(f, "../../raftstore/testdata/v1.snapshot")
	whole, err := io.ReadAll(wrap(f, state))
	testcluster.Must(f, err)
	f.Add(state, true)
	f.Add(whole, false)
	f.Fuzz(func(t *testing.T, data []byte, isState bool) {
		var plain io.Reader = bytes.NewReader(data)
		if isState {
			plain = wrap(t, data)
		}
		got, summary, err := Read(bytes.NewReader(pack(t, plain)), nil)
		if err != nil {
			if api.StatusOf(err) != http.StatusBadRequest {
				t.Errorf("got %v, expected a 400", err)
			}
			return
		}
		var again bytes.Buffer
		testcluster.Must(t, Write(&again, got.Clone(), absent, time.UnixMilli(0)))
		if _, second, err := Read(&again, nil); err != nil || second.Index != summary.Index ||
			second.Clusters != summary.Clusters || second.LiveJobs != summary.LiveJobs {
			t.Errorf("%+v came back as %+v, %v", summary, second, err)
		}
	})
}
