package artifacts

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"
)

// List returns the hashes of the artifacts that the store holds, in order.
func (s *Store) List() ([]string, error) {
	entries, err := os.ReadDir(s.cfg.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	sums := []string{s.binarySum}
	for _, entry := range entries {
		if isSHA256(entry.Name()) {
			sums = append(sums, entry.Name())
		}
	}
	slices.Sort(sums)
	return slices.Compact(sums), nil
}

// Prune removes the artifacts that have been out of use for a period. A file's
// modification time says when it last was in use, or was stored.
func (s *Store) Prune(used map[string]bool, now time.Time, period time.Duration) error {
	sums, failures := s.List()
	for _, sum := range sums {
		info, err := os.Stat(s.path(sum))
		switch {
		case err != nil || s.cfg.InPlace && sum == s.binarySum:
		case used[sum] || sum == s.binarySum:
			err = os.Chtimes(s.path(sum), now, now)
		case now.Sub(info.ModTime()) > period:
			err = errors.Join(os.RemoveAll(s.path(sum)+".unpacked"), os.Remove(s.path(sum)))
		}
		failures = errors.Join(failures, err)
	}
	return failures
}
