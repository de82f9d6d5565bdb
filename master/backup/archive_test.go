package backup

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/raftstore"
)

const program = "the bytes of a program"

var programSum, missingSum = fmt.Sprintf("%x", sha256.Sum256([]byte(program))), strings.Repeat("0", 64)

// newArchive has two clusters, and the artifact of one, which the disk holds as content.
func newArchive(t *testing.T, content string) []byte {
	t.Helper()
	state, dir := raftstore.NewState(), t.TempDir()
	for name, sum := range map[string]string{"Held": programSum, "Lost": missingSum} {
		_, err := state.Apply(7, raftstore.Command{
			CreateCluster: &raftstore.Define{
				ClusterDefinition: testcluster.SourceDefinition(t, name, 1, nil), ArtifactRef: api.ArtifactRef{SHA256: sum},
			},
		})
		testcluster.Must(t, err)
	}
	testcluster.Must(t, os.WriteFile(filepath.Join(dir, programSum), []byte(content), 0o600))
	var out bytes.Buffer
	testcluster.Must(t,
		Write(&out, state, func(sum string) (*os.File, error) { return os.OpenInRoot(dir, sum) }, time.UnixMilli(1234)))
	return out.Bytes()
}

func TestArchive_RoundTrips(t *testing.T) {
	kept := map[string]string{}
	state, summary, err := Read(bytes.NewReader(newArchive(t, program)), func(sum string, r io.Reader) error {
		data, err := io.ReadAll(r)
		kept[sum] = string(data)
		return err
	})
	testcluster.Must(t, err)
	got, expected := fmt.Sprint(summary), fmt.Sprint(Summary{1234, 7, 2, 0, 1, []string{missingSum}})
	if got != expected || state.Clusters["Held"] == nil || kept[programSum] != program {
		t.Errorf("got %s with %v, expected %s", got, kept, expected)
	}
	full := errors.New("the disk is full")
	if _, _, err := Read(bytes.NewReader(newArchive(t, program)),
		func(string, io.Reader) error { return full }); !errors.Is(err, full) {
		t.Errorf("a failure to keep an artifact gave %v", err)
	}
}

func expectRejection(t *testing.T, what string, data []byte, expected string) {
	t.Helper()
	state, _, err := Read(bytes.NewReader(data), nil)
	if state != nil || api.StatusOf(err) != http.StatusBadRequest || !strings.Contains(err.Error(), expected) {
		t.Fatalf("%s gave %v, expected %q", what, err, expected)
	}
}

func TestRead_RejectsEveryTruncationAndBitFlip(t *testing.T) {
	const gzipHeader = 10 // its time and flags mean nothing
	whole := newArchive(t, program)
	plain := unpack(t, whole)
	step := 1
	if testing.Short() {
		step = 7
	}
	for i := 0; i < len(whole); i += step {
		expectRejection(t, fmt.Sprint("a cut at ", i), whole[:i], "truncated")
		flipped := slices.Clone(whole)
		// Deflate has a few bits that do not affect its output.
		flipped[i] ^= 0x55
		if i >= gzipHeader && !bytes.Equal(unpack(t, flipped), plain) {
			expectRejection(t, fmt.Sprint("a flip at ", i), flipped, "snapshot")
		}
	}
	expectRejection(t, "some text", []byte("this is just some text"), "not a snapshot")
}

// unpack returns nil for data that is not whole.
func unpack(t *testing.T, data []byte) []byte {
	t.Helper()
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil
	}
	if data, err = io.ReadAll(r); err != nil {
		return nil
	}
	return data
}

func TestRead_VerifiesFileHashes(t *testing.T) {
	expectRejection(t, "an artifact that rotted on disk", newArchive(t, "other bytes"), programSum+" does not match")
	var repacked bytes.Buffer
	w := gzip.NewWriter(&repacked)
	_, err := w.Write(bytes.ReplaceAll(unpack(t, newArchive(t, program)), []byte("Held"), []byte("Hold")))
	testcluster.Must(t, errors.Join(err, w.Close()))
	expectRejection(t, "an edited state", repacked.Bytes(), "state does not match")
}

func TestSave_KeepsTheOldFileOnFailure(t *testing.T) {
	path, whole := filepath.Join(t.TempDir(), "s.snap"), newArchive(t, program)
	save := func(data []byte) error {
		_, err := createArchive(path, func(w io.Writer) error { _, err := w.Write(data); return err })
		return err
	}
	testcluster.Must(t, save(whole))
	err := save(whole[:len(whole)/2])
	files, _ := os.ReadDir(filepath.Dir(path))
	if _, inspectErr := Inspect(path); err == nil || inspectErr != nil || len(files) != 1 {
		t.Errorf("the save gave %v, and left %v with %v", err, files, inspectErr)
	}
}
