package raftstore

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// Salvage returns the state in a stopped master's data directory, and modifies no file. Without a quorum to ask, it
// treats every entry as committed. A corrupt entry is an error or, with stopAtDamage, the end of the log.
func Salvage(dir string, stopAtDamage bool) (state *State, err error) {
	err = catchCorruption(func() (err error) {
		state, err = salvageState(dir, stopAtDamage)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("data directory %s: %w", dir, err)
	}
	return state, nil
}

func salvageState(dir string, stopAtDamage bool) (*State, error) {
	if _, err := os.Stat(filepath.Join(dir, logFile)); err != nil {
		return nil, fmt.Errorf("%w; give the --data-dir of a master that has run", err)
	}
	db, err := openLog(dir, true)
	if errors.Is(err, errLocked) {
		return nil, errors.New("its master is running; stop it first")
	} else if err != nil {
		return nil, err
	}
	defer db.Close()
	replica := newFSM()
	_, last, corruption := findLogRange(dir, db)
	if corruption != nil && !errors.Is(corruption, errCorrupt) {
		return nil, corruption
	}
	applied, err := loadSnapshot(dir, replica, last)
	if err != nil {
		return nil, err
	}
	if max(applied, last) == 0 {
		return nil, errors.New("its master never joined an installation; use another's")
	}
	for index := applied + 1; index <= last && replica.err == nil; index++ {
		var entry raft.Log
		if err := readEntry(db, index, &entry); err != nil {
			corruption = fmt.Errorf("%w, and the log ends at %d", newCorruptionError(index, err), last)
			break
		}
		if entry.Type == raft.LogCommand {
			replica.Apply(&entry)
		}
	}
	if corruption != nil && !stopAtDamage {
		return nil, fmt.Errorf("%w; use another master's directory or a saved snapshot, "+
			"or pass --stop-at-damage to lose the writes from there on", corruption)
	}
	return replica.state, replica.err
}

// loadSnapshot restores the newest readable snapshot, and returns its index, or 0 if there is none. It skips a corrupt
// snapshot only if the log, which ends at index last, reaches that snapshot's index.
func loadSnapshot(dir string, replica *fsm, last uint64) (uint64, error) {
	store, err := raft.NewFileSnapshotStoreWithLogger(dir, retainedSnapshotCount, hclog.NewNullLogger())
	if err != nil {
		return 0, err
	}
	snapshots, err := store.List()
	for _, meta := range snapshots {
		data, failure := openSnapshot(store, meta)
		if failure == nil {
			if failure = errors.Join(replica.Restore(data), data.Close()); failure == nil {
				return meta.Index, nil
			}
		}
		if meta.Index > last {
			return 0, fmt.Errorf("snapshot %s: %w; use another master's directory, or a saved snapshot", meta.ID, failure)
		}
	}
	return 0, err
}
