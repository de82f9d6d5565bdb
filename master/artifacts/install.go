package artifacts

import (
	"archive/zip"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/mantid-io/mantid/api"
)

// Install returns the path of an artifact's program on this machine and, for a
// zip, the directory that it is unpacked in, which all its users share.
func (s *Store) Install(ref api.ArtifactRef) (program, dir string, err error) {
	f, err := s.OpenFile(ref.SHA256)
	if err != nil {
		return "", "", fmt.Errorf("%w; upload it again", err)
	}
	f.Close()
	if ref.Executable == "" {
		return s.path(ref.SHA256), "", nil
	}
	s.unpackMu.Lock()
	defer s.unpackMu.Unlock()
	dir = s.path(ref.SHA256) + ".unpacked"
	if _, err = os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		err = s.unpack(ref, dir)
	}
	return filepath.Join(dir, ref.Executable), dir, err
}

func (s *Store) unpack(ref api.ArtifactRef, dir string) error {
	archive, err := zip.OpenReader(s.path(ref.SHA256))
	if err != nil {
		return err
	}
	defer archive.Close()
	tmp, err := os.MkdirTemp(s.cfg.Dir, partialPattern)
	if err != nil {
		return err
	}
	defer os.RemoveAll(tmp)
	for _, e := range archive.File {
		if err := unpackEntry(filepath.Join(tmp, e.Name), e); err != nil {
			return err
		}
	}
	if err := os.Chmod(filepath.Join(tmp, ref.Executable), 0o700); err != nil {
		return err
	}
	return os.Rename(tmp, dir)
}

func unpackEntry(target string, e *zip.File) error {
	if e.Mode().IsDir() {
		return os.MkdirAll(target, 0o700)
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, e.Mode().Perm()|0o600)
	if err != nil {
		return err
	}
	return errors.Join(decompressEntry(f, e), f.Close())
}
