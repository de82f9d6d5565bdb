package raftstore

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// snapshotFiles wraps Raft's snapshot store. It deletes the files of a snapshot that failed, and does not list a
// snapshot that was corrupt when the store was opened.
type snapshotFiles struct {
	*raft.FileSnapshotStore
	dir        string
	corruptIDs []string // ids
	// validIndex is that of the newest snapshot that was intact when the store was opened, or 0.
	validIndex uint64
}

// openSnapshots fails unless an intact snapshot and the log together hold everything that this master has stored.
func openSnapshots(dataDir string, logs raft.LogStore, log hclog.Logger) (*snapshotFiles, error) {
	s := &snapshotFiles{dir: filepath.Join(dataDir, snapshotDirectory)}
	s.removeUnfinished("*")
	var err error
	if s.FileSnapshotStore, err = raft.NewFileSnapshotStoreWithLogger(dataDir, retainedSnapshotCount, log); err != nil {
		return nil, err
	}
	newestFirst, listErr := s.FileSnapshotStore.List()
	first, firstErr := logs.FirstIndex()
	last, lastErr := logs.LastIndex()
	if err := errors.Join(listErr, firstErr, lastErr); err != nil {
		return nil, err
	}
	var needed uint64
	for _, meta := range newestFirst {
		if data, err := openSnapshot(s.FileSnapshotStore, meta); err == nil {
			s.validIndex, _ = meta.Index, data.Close()
			break
		}
		s.corruptIDs, needed = append(s.corruptIDs, meta.ID), max(needed, meta.Index)
	}
	if first > s.validIndex+1 || last < needed {
		return nil, fmt.Errorf("%w: the newest snapshot is damaged or missing, and the log does not make up for it",
			errCorrupt)
	}
	if len(s.corruptIDs) > 0 {
		log.Error("a snapshot is damaged, so the state is rebuilt from the log; check the disk", "snapshots", s.corruptIDs)
	}
	return s, nil
}

// openSnapshot checks the CRC of a snapshot's state, and its term and index, which its id repeats.
func openSnapshot(store raft.SnapshotStore, meta *raft.SnapshotMeta) (io.ReadCloser, error) {
	if !strings.HasPrefix(meta.ID, fmt.Sprintf("%d-%d-", meta.Term, meta.Index)) {
		return nil, fmt.Errorf("its term %d and index %d do not match its id", meta.Term, meta.Index)
	}
	_, data, err := store.Open(meta.ID)
	return data, err
}

func (s *snapshotFiles) List() ([]*raft.SnapshotMeta, error) {
	all, err := s.FileSnapshotStore.List()
	return slices.DeleteFunc(all, func(meta *raft.SnapshotMeta) bool {
		return slices.Contains(s.corruptIDs, meta.ID)
	}), err
}

func (s *snapshotFiles) Create(
	version raft.SnapshotVersion, index, term uint64,
	members raft.Configuration, membersIndex uint64, transport raft.Transport,
) (raft.SnapshotSink, error) {
	sink, err := s.FileSnapshotStore.Create(version, index, term, members, membersIndex, transport)
	if err != nil {
		s.removeUnfinished(fmt.Sprintf("%d-%d-*", term, index))
		return nil, err
	}
	return cleanupSink{sink, s}, nil
}

// removeUnfinished deletes the unfinished snapshots whose ids match pattern. It ignores failures, which only waste disk
// space.
func (s *snapshotFiles) removeUnfinished(pattern string) {
	names, _ := fs.Glob(os.DirFS(s.dir), pattern+".tmp") // the pattern is well formed
	for _, name := range names {
		// After a failed write Raft leaves the file open, so removing it would free nothing.
		_ = os.Truncate(filepath.Join(s.dir, name, "state.bin"), 0)
		_ = os.RemoveAll(filepath.Join(s.dir, name))
	}
}

// cleanupSink deletes a snapshot's temporary files after a failure.
type cleanupSink struct {
	raft.SnapshotSink
	files *snapshotFiles
}

func (s cleanupSink) Write(p []byte) (int, error) {
	n, err := s.SnapshotSink.Write(p)
	if err != nil {
		s.files.removeUnfinished(s.ID())
	}
	return n, err
}

func (s cleanupSink) Close() error {
	defer s.files.removeUnfinished(s.ID())
	return s.SnapshotSink.Close()
}

func (s cleanupSink) Cancel() error {
	defer s.files.removeUnfinished(s.ID())
	return s.SnapshotSink.Cancel()
}
