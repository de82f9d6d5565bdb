// Package artifacts checks and keeps the binaries and zips that jobs run, by
// SHA-256 and outside the Raft log, and replicates them between masters. A built-in job keeps the binary of
// the master that accepted it, so it can still grow after an upgrade.
package artifacts

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/mantid-io/mantid/api"
)

const partialPattern = "partial-*"

// Config says where a [Store] keeps artifacts, and what it takes.
type Config struct {
	// Dir is made when it is first needed.
	Dir string
	// Binary is the file that runs built-in jobs.
	Binary string
	// InPlace keeps no copy of Binary, for workers that run it where it is.
	InPlace bool
	// StaticOnly refuses dynamically linked programs.
	StaticOnly bool
}

// Store is a directory of artifacts. It is safe for concurrent use.
type Store struct {
	cfg       Config
	binarySum string
	unpackMu  sync.Mutex
	renameMu  sync.Mutex // held to rename an artifact into the directory, or to remove a corrupt one
}

// Open returns a store that holds cfg.Binary. No other process may use cfg.Dir.
func Open(cfg Config) (*Store, error) {
	f, err := os.Open(cfg.Binary)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, f); err != nil {
		return nil, err
	}
	if cfg.Dir, err = filepath.Abs(cfg.Dir); err != nil {
		return nil, err
	}
	temporaryPaths, _ := fs.Glob(os.DirFS(cfg.Dir), partialPattern) // the pattern is well formed
	for _, name := range temporaryPaths {
		_ = os.RemoveAll(filepath.Join(cfg.Dir, name)) // a file that remains only takes disk space
	}
	s := &Store{cfg: cfg, binarySum: hex.EncodeToString(hash.Sum(nil))}
	if s.Has(s.binarySum) {
		return s, nil
	}
	return s, s.addBinary()
}

// Builtin returns the hash of the binary given to [Open].
func (s *Store) Builtin() string { return s.binarySum }

func (s *Store) path(sum string) string {
	if s.cfg.InPlace && sum == s.binarySum {
		return s.cfg.Binary
	}
	return filepath.Join(s.cfg.Dir, sum)
}

// Has reports whether the store holds an artifact, without reading it.
func (s *Store) Has(sum string) bool {
	_, err := os.Stat(s.path(sum))
	return isSHA256(sum) && err == nil
}

// Add stores r's bytes, unchecked, if they have the given hash.
func (s *Store) Add(sum string, r io.Reader) error {
	return s.receive(r, func(_ *os.File, got string) error {
		if got != sum {
			return newBadRequest("artifact %.64s arrived damaged, with the hash %s", sum, got)
		}
		return nil
	})
}

// Admit stores r's bytes if a worker could run them. If not, the error is an
// [*api.Error] that says why.
func (s *Store) Admit(r io.Reader) (ref api.ArtifactRef, err error) {
	err = s.receive(r, func(f *os.File, sum string) (err error) {
		ref, err = s.buildRef(sum, f)
		return err
	})
	return ref, err
}

// Check is [Store.Admit] for an artifact that the store holds.
func (s *Store) Check(sum string) (api.ArtifactRef, error) {
	f, err := s.OpenFile(sum)
	if err != nil {
		return api.ArtifactRef{}, err
	}
	defer f.Close()
	return s.buildRef(sum, f)
}

func (s *Store) buildRef(sum string, f *os.File) (api.ArtifactRef, error) {
	executable, err := s.inspect(f)
	if errors.Is(err, errJVM) {
		return api.ArtifactRef{SHA256: sum, JVM: true}, nil
	}
	return api.ArtifactRef{SHA256: sum, Executable: executable}, err
}

// receive stores r's bytes if accept agrees. Readers see all or nothing.
func (s *Store) receive(r io.Reader, accept func(f *os.File, sum string) error) error {
	return s.withTempFile(func(tmp *os.File) error {
		hash := sha256.New()
		size, err := io.CopyBuffer(io.MultiWriter(tmp, hash), io.LimitReader(r, api.MaxArtifactBytes+1),
			make([]byte, 256<<10))
		if _, isDiskError := errors.AsType[*fs.PathError](err); isDiskError {
			return fmt.Errorf("store the artifact: %w", err)
		} else if err != nil {
			return newBadRequest("the artifact broke off after %d bytes: %v", size, err)
		} else if size > api.MaxArtifactBytes {
			return api.ErrArtifactTooLarge
		}
		sum := hex.EncodeToString(hash.Sum(nil))
		if err := accept(tmp, sum); err != nil {
			return err
		}
		if err := errors.Join(tmp.Chmod(0o700), tmp.Sync(), tmp.Close()); err != nil {
			return fmt.Errorf("store artifact %s: %w", sum, err)
		}
		s.renameMu.Lock()
		defer s.renameMu.Unlock()
		if err := os.Rename(tmp.Name(), filepath.Join(s.cfg.Dir, sum)); err != nil {
			return err
		}
		return syncDir(s.cfg.Dir)
	})
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// withTempFile calls use with a temporary file in the store's directory. A full disk is a 507.
func (s *Store) withTempFile(use func(*os.File) error) (err error) {
	defer func() {
		if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
			err = api.Errorf(http.StatusInsufficientStorage,
				"a master has no room for the artifact: the disk of %s is full; free space there, and try again", s.cfg.Dir)
		}
	}()
	if err := os.MkdirAll(s.cfg.Dir, 0o700); err != nil {
		return err
	}
	tmp, err := os.CreateTemp(s.cfg.Dir, partialPattern)
	if err != nil {
		return err
	}
	defer os.Remove(tmp.Name())
	defer tmp.Close()
	return use(tmp)
}
