package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/artifacts"
	"github.com/mantid-io/mantid/raftstore"
)

// Save has the masters write an archive to path.
func Save(ctx context.Context, client *api.Client, path string) (Summary, error) {
	return createArchive(path, func(w io.Writer) error { return client.SaveSnapshot(ctx, w) })
}

// Salvage writes an archive to path from the data directory of a stopped master; see [raftstore.Salvage].
func Salvage(dataDir, path string, stopAtDamage bool, now time.Time) (Summary, error) {
	state, err := raftstore.Salvage(dataDir, stopAtDamage)
	if err != nil {
		return Summary{}, err
	}
	open := func(sum string) (*os.File, error) { return artifacts.OpenIn(filepath.Join(dataDir, "artifacts"), sum) }
	return createArchive(path, func(w io.Writer) error { return Write(w, state, open, now) })
}

// createArchive writes a temporary file, and renames it to path only after verifying it.
func createArchive(path string, write func(io.Writer) error) (Summary, error) {
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-*")
	if err != nil {
		return Summary{}, fmt.Errorf("cannot write %s: %w", path, err)
	}
	defer os.Remove(f.Name())
	defer f.Close()
	if err := write(f); err != nil {
		return Summary{}, fmt.Errorf("%s was not written: %w", path, err)
	}
	if _, err := f.Seek(0, io.SeekStart); err != nil {
		return Summary{}, err
	}
	_, summary, err := Read(f, nil)
	if err != nil {
		return summary, fmt.Errorf("%s was not written: %w", path, err)
	}
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return summary, err
	}
	return summary, os.Rename(f.Name(), path)
}

// Inspect checks the archive at path.
func Inspect(path string) (Summary, error) {
	f, err := os.Open(path)
	if err != nil {
		return Summary{}, err
	}
	defer f.Close()
	_, summary, err := Read(f, nil)
	if err != nil {
		return summary, fmt.Errorf("%s: %w", path, err)
	}
	return summary, nil
}

// Restore verifies the archive at path, and then sends it to the masters.
func Restore(
	ctx context.Context, client *api.Client, path string, opts api.RestoreOptions,
) (Summary, []api.RestoredJob, error) {
	summary, err := Inspect(path)
	if err != nil {
		return summary, nil, err
	}
	f, err := os.Open(path)
	if err != nil {
		return summary, nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return summary, nil, err
	}
	jobs, err := client.RestoreSnapshot(ctx, f, info.Size(), opts)
	return summary, jobs, err
}
