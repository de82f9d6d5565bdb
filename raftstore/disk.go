package raftstore

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	logFile               = "raft.db"
	snapshotDirectory     = "snapshots"
	retainedSnapshotCount = 2
	logCacheSize          = 512
)

// errLocked means that another process holds the lock on the log file.
var errLocked = errors.New("another master is using it; give each master its own")

// storage is where Raft keeps what must survive a restart.
type storage struct {
	raftID     string
	logs       raft.LogStore
	stable     raft.StableStore
	snapshots  raft.SnapshotStore
	close      func() error
	fault      atomic.Pointer[diskFault]
	corruption <-chan error // nil in memory
}

// openStorage opens or creates dir, or keeps everything in memory if dir is "".
func openStorage(dir string, log hclog.Logger) (*storage, error) {
	if dir == "" {
		mem := raft.NewInmemStore()
		return &storage{
			raftID: rand.Text(), logs: mem, stable: mem, snapshots: raft.NewInmemSnapshotStore(),
			close: func() error { return nil },
		}, nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	s := &storage{close: func() error { return nil }}
	if err := catchCorruption(func() error { return s.openFiles(dir, log) }); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

// openFiles keeps s.close up to date with what it has opened.
func (s *storage) openFiles(dir string, log hclog.Logger) error {
	db, err := openLog(dir, false)
	if err != nil {
		return err
	}
	s.close = db.Close
	logs, err := newChecksummedLog(dir, db)
	if err != nil {
		return err
	}
	s.close = func() error { return errors.Join(db.Close(), logs.lastIndexFile.Close()) }
	snapshots, err := openSnapshots(dir, db, log)
	if err != nil {
		return err
	}
	if err := verifyLog(db, logs, snapshots.validIndex, log); err != nil {
		return err
	}
	if s.raftID, err = loadRaftID(db); err != nil {
		return err
	}
	guarded := &faultTolerantLog{StableStore: db, dir: dir, fault: &s.fault}
	s.logs, s.stable, s.snapshots, s.corruption = guarded, guarded, snapshots, logs.corruption
	guarded.LogStore, err = raft.NewLogCache(logCacheSize, logs)
	return err
}

func openLog(dir string, readOnly bool) (*raftboltdb.BoltStore, error) {
	db, err := raftboltdb.New(raftboltdb.Options{
		Path: filepath.Join(dir, logFile), BoltOptions: &bbolt.Options{Timeout: time.Second, ReadOnly: readOnly},
	})
	_, isSystemError := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil:
		return db, nil
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, errLocked
	case isSystemError:
		return nil, fmt.Errorf("open %s: %w", logFile, err)
	}
	return nil, fmt.Errorf("%w: open %s: %w", errCorrupt, logFile, err)
}
