// Package backup reads and writes the archive of `mantid operator snapshot`.
//
// It is a gzipped tar: SHA256SUMS, in the format of sha256sum, then the files
// that it lists, which are "state" and "artifacts/HASH".
package backup

import (
	"archive/tar"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/raftstore"
)

const (
	sumsName       = "SHA256SUMS"
	stateName      = "state"
	artifactPrefix = "artifacts/"
	maxSumsBytes   = 16 << 20
	maxStateBytes  = 1 << 30
)

// Summary describes an archive.
type Summary struct {
	SavedAt int64 `json:"savedAt"` // Unix milliseconds
	// Index is the state's log index. Of two archives of one installation, the later has the higher index.
	Index     uint64 `json:"index"`
	Clusters  int    `json:"clusters"`
	LiveJobs  int    `json:"liveJobs"`
	Artifacts int    `json:"artifacts"`
	// Missing are the artifacts that the state needs and the archive lacks.
	Missing []string `json:"missingArtifacts"`
}

// Write archives a state and the artifacts that it needs. It omits an artifact for which open returns [fs.ErrNotExist],
// since the rest of the archive is still useful.
func Write(w io.Writer, state *raftstore.State, open func(sum string) (*os.File, error), now time.Time) error {
	data, err := state.Encode()
	if err != nil {
		return err
	}
	sums := fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(data), stateName)
	var included []string
	for _, sum := range slices.Sorted(maps.Keys(state.ListReferencedArtifacts())) {
		if f, err := open(sum); err == nil && f.Close() == nil {
			included, sums = append(included, sum), fmt.Appendf(sums, "%s  %s\n", sum, artifactPrefix+sum)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("artifact %s: %w", sum, err)
		}
	}
	compressor, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	out := writer{tar.NewWriter(compressor), now}
	err = errors.Join(out.addFile(sumsName, int64(len(sums)), bytes.NewReader(sums)),
		out.addFile(stateName, int64(len(data)), bytes.NewReader(data)))
	if err != nil {
		return err
	}
	for _, sum := range included {
		if err := out.addArtifact(sum, open); err != nil {
			return fmt.Errorf("artifact %s: %w", sum, err)
		}
	}
	return errors.Join(out.Close(), compressor.Close())
}

type writer struct {
	*tar.Writer
	now time.Time
}

func (w writer) addFile(name string, size int64, content io.Reader) error {
	header := &tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: w.now, Format: tar.FormatPAX}
	if err := w.WriteHeader(header); err != nil {
		return err
	}
	_, err := io.Copy(w, content)
	return err
}

func (w writer) addArtifact(sum string, open func(string) (*os.File, error)) error {
	f, err := open(sum)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return w.addFile(artifactPrefix+sum, info.Size(), f)
}

// Read returns an archive's state after verifying the whole archive. A corrupt archive is a 400. It passes each
// artifact to storeArtifact as it is read, unless that is nil; storeArtifact must verify the hash itself before it
// stores anything.
func Read(r io.Reader, storeArtifact func(sum string, content io.Reader) error) (*raftstore.State, Summary, error) {
	var compressed bytes.Buffer
	in := reader{storeArtifact: storeArtifact, pendingHashes: map[string]string{}}
	in.state, _ = flate.NewWriter(&compressed, flate.BestSpeed) // the level is valid
	if err := cmp.Or(in.readArchive(r), in.state.Close()); err != nil {
		return nil, Summary{}, err
	}
	data := make([]byte, in.stateBytes)
	if _, err := io.ReadFull(flate.NewReader(&compressed), data); err != nil {
		return nil, Summary{}, err
	}
	state, err := raftstore.DecodeState(data)
	if err != nil {
		return nil, Summary{}, api.Errorf(http.StatusBadRequest, "the snapshot's state cannot be read: %v", err)
	}
	summary := Summary{
		SavedAt: in.savedAt.UnixMilli(), Index: state.Index, Clusters: len(state.Clusters), Artifacts: len(in.artifacts),
		Missing: []string{},
	}
	for _, c := range state.Clusters {
		summary.LiveJobs += len(c.LiveJobs)
	}
	for _, sum := range slices.Sorted(maps.Keys(state.ListReferencedArtifacts())) {
		if !in.artifacts[sum] {
			summary.Missing = append(summary.Missing, sum)
		}
	}
	return state, summary, nil
}

type reader struct {
	storeArtifact func(string, io.Reader) error
	pendingHashes map[string]string // the hashes of the files yet to come, by name
	savedAt       time.Time
	// state is recompressed as it is read, so that it takes its full size in memory only after the whole archive has been
	// verified.
	state      *flate.Writer
	stateBytes int64
	artifacts  map[string]bool
}

func newCorruptionError(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return api.Errorf(http.StatusBadRequest, "the snapshot is truncated; use another copy")
	}
	return api.Errorf(http.StatusBadRequest, "the snapshot is damaged (%v); use another copy", err)
}

func (in *reader) readArchive(r io.Reader) error {
	errNotSnapshot := api.Errorf(http.StatusBadRequest,
		"this is not a snapshot; `mantid operator snapshot save` makes one")
	decompressor, err := gzip.NewReader(r)
	if errors.Is(err, gzip.ErrHeader) {
		return errNotSnapshot
	} else if err != nil {
		return newCorruptionError(err)
	}
	files := tar.NewReader(decompressor)
	header, err := files.Next()
	if err != nil {
		return newCorruptionError(err)
	} else if header.Name != sumsName || header.Size > maxSumsBytes {
		return errNotSnapshot
	}
	sums, err := io.ReadAll(files)
	if err != nil {
		return newCorruptionError(err)
	}
	in.savedAt, in.artifacts = header.ModTime, map[string]bool{}
	for line := range strings.Lines(string(sums)) {
		sum, name, _ := strings.Cut(strings.TrimSpace(line), "  ")
		if len(sum) != 2*sha256.Size || name != stateName && name != artifactPrefix+sum {
			return newCorruptionError(fmt.Errorf("%s has the line %.100q", sumsName, line))
		}
		in.pendingHashes[name] = sum
	}
	for len(in.pendingHashes) > 0 {
		if header, err = files.Next(); err != nil {
			return newCorruptionError(err)
		}
		if err := in.readFile(header, files); err != nil {
			return err
		}
	}
	// gzip verifies its checksum only at the end of the stream.
	if _, err := io.Copy(io.Discard, io.LimitReader(decompressor, maxSumsBytes)); err != nil {
		return newCorruptionError(err)
	}
	return nil
}

func (in *reader) readFile(header *tar.Header, content io.Reader) error {
	expectedHash, listed := in.pendingHashes[header.Name]
	delete(in.pendingHashes, header.Name)
	hash, rest := sha256.New(), io.Discard
	content = io.TeeReader(content, hash)
	var storeErr error
	switch {
	case header.Size > maxStateBytes || header.Name != stateName && header.Size > api.MaxArtifactBytes:
		return newCorruptionError(fmt.Errorf("%.100q has %d bytes, which is over the limit", header.Name, header.Size))
	case listed && header.Name == stateName:
		rest, in.stateBytes = in.state, header.Size
	case listed:
		in.artifacts[expectedHash] = true
		if in.storeArtifact != nil {
			storeErr = in.storeArtifact(expectedHash, content)
		}
	default:
		return newCorruptionError(fmt.Errorf("it has the file %.100q, which %s does not list", header.Name, sumsName))
	}
	// Corruption is reported first, since it would also have made storeArtifact fail.
	if _, err := io.Copy(rest, content); err != nil {
		return newCorruptionError(err)
	} else if hex.EncodeToString(hash.Sum(nil)) != expectedHash {
		return newCorruptionError(fmt.Errorf("%s does not match its SHA-256", header.Name))
	}
	return storeErr
}
