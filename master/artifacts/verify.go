package artifacts

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"github.com/mantid-io/mantid/api"
)

// ErrCorrupt means that a stored file no longer has its hash. Such a file is treated as
// missing, so the error is also [fs.ErrNotExist].
var ErrCorrupt error = corruptError{}

type corruptError struct{}

func (corruptError) Error() string { return "the stored copy does not match its SHA-256" }
func (corruptError) Unwrap() error { return fs.ErrNotExist }

func isSHA256(sum string) bool {
	_, ok := api.UploadedSHA256(api.ArtifactRef{SHA256: sum}.Location())
	return ok
}

// OpenIn opens an artifact in the directory of a store that is not in use, as
// [Store.OpenFile] does, but changes nothing.
func OpenIn(dir, sum string) (*os.File, error) {
	return openVerified(filepath.Join(dir, sum), sum, func(*os.File) {})
}

// OpenFile opens an artifact, after verifying its hash. The
// error is [fs.ErrNotExist] for one that the store lacks. A corrupt one is
// removed, so that it is fetched again, and the store's own binary is restored at once.
func (s *Store) OpenFile(sum string) (*os.File, error) {
	f, err := openVerified(s.path(sum), sum, s.removeCorrupt)
	if errors.Is(err, fs.ErrNotExist) && sum == s.binarySum && !s.cfg.InPlace && s.addBinary() == nil {
		return openVerified(s.path(sum), sum, s.removeCorrupt)
	}
	return f, err
}

func (s *Store) addBinary() error {
	f, err := os.Open(s.cfg.Binary)
	if err != nil {
		return err
	}
	defer f.Close()
	return s.Add(s.binarySum, f)
}

// removeCorrupt removes a corrupt file, unless it is the running binary, or an intact file has just replaced it.
func (s *Store) removeCorrupt(f *os.File) {
	s.renameMu.Lock()
	defer s.renameMu.Unlock()
	opened, _ := f.Stat() // after an error, SameFile is false
	if present, _ := os.Stat(f.Name()); f.Name() != s.cfg.Binary && os.SameFile(opened, present) {
		_ = os.Remove(f.Name()) // if it stays, it is refused again
	}
}

func openVerified(path, sum string, onDamage func(*os.File)) (*os.File, error) {
	if !isSHA256(sum) {
		return nil, fs.ErrNotExist
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	hash := sha256.New()
	if _, err = io.Copy(hash, io.NewSectionReader(f, 0, math.MaxInt64)); err == nil &&
		hex.EncodeToString(hash.Sum(nil)) != sum {
		onDamage(f)
		err = ErrCorrupt
	}
	if err != nil {
		f.Close()
		return nil, fmt.Errorf("artifact %s: %w", sum, err)
	}
	return f, nil
}
