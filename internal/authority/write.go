package authority

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// replaceFile replaces a file atomically, since a running master may be reading it. It
// keeps the owner and mode, so that a renewal by root does not lock that master out.
func replaceFile(dir, name string, data []byte, mode os.FileMode) error {
	path := filepath.Join(dir, name)
	f, err := os.CreateTemp(dir, "."+name)
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	var chownErr error
	if old, err := os.Stat(path); err == nil {
		owner := old.Sys().(*syscall.Stat_t)
		mode, chownErr = old.Mode().Perm(), f.Chown(int(owner.Uid), int(owner.Gid))
	}
	_, err = f.Write(data)
	err = errors.Join(err, chownErr, f.Chmod(mode), f.Sync(), f.Close())
	if err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
