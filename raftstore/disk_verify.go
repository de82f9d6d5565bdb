package raftstore

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

// This file checks a data directory before Raft reads it.

var raftIDKey, raftIDChecksumKey = []byte("MantidRaftID"), []byte("MantidRaftIDChecksum")

// catchCorruption runs read, and turns the panics and memory faults of bbolt on a damaged page into an error.
func catchCorruption(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %s cannot be read: %v", errCorrupt, logFile, cause)
		}
	}()
	return read()
}

// findLogRange returns the first and the last index of the log, which are 0 if it is empty.
func findLogRange(dir string, logs raft.LogStore) (first, last uint64, err error) {
	first, firstErr := logs.FirstIndex()
	last, lastErr := logs.LastIndex()
	if err := errors.Join(firstErr, lastErr); err != nil {
		return 0, 0, err
	}
	if expected := readLastIndex(dir); last < expected {
		err = fmt.Errorf("%w: the log ends at entry %d, and it had %d", errCorrupt, last, expected)
	}
	return first, last, err
}

// verifyLog checks every entry. It deletes corrupt entries that the snapshot at snapshotIndex covers, and adds the
// checksums that format version 1 lacks.
func verifyLog(db *raftboltdb.BoltStore, logs *checksummedLog, snapshotIndex uint64, log hclog.Logger) error {
	first, last, err := findLogRange(logs.dir, db)
	if err != nil || last == 0 {
		return err
	}
	var unchecked []*raft.Log
	var lastDamaged, lastTerm uint64
	for index := min(first, snapshotIndex+1); index <= last; index++ {
		entry := new(raft.Log)
		switch err := readEntry(db, index, entry); {
		case err == nil:
			lastTerm = entry.Term
			if len(entry.Extensions) == 0 {
				unchecked = append(unchecked, entry)
			}
		case index > snapshotIndex:
			return newCorruptionError(index, err)
		case errors.Is(err, errCorrupt): // a missing one is the gap that a leader's snapshot leaves
			lastDamaged, unchecked = index, nil
		}
	}
	if term, _ := db.GetUint64([]byte(termKey)); term < lastTerm { // a missing term is 0
		return fmt.Errorf("%w: the current term is %d, and the log has term %d", errCorrupt, term, lastTerm)
	}
	if lastDamaged > 0 {
		log.Error("a damaged log entry is removed, since a snapshot covers it; check the disk", "index", lastDamaged)
		if err := logs.DeleteRange(first, lastDamaged); err != nil {
			return err
		}
	}
	if len(unchecked) > 0 {
		if err := db.StoreLogs(addChecksums(unchecked)); err != nil {
			log.Warn("cannot add checksums to the log; the next start tries again", "error", err)
		}
	}
	return nil
}

// newCorruptionError returns the error for an entry that must be in the log.
func newCorruptionError(index uint64, err error) error {
	if errors.Is(err, raft.ErrLogNotFound) {
		return fmt.Errorf("%w: log entry %d is missing", errCorrupt, index)
	}
	return err
}

// loadRaftID returns this master's id, which it creates for an empty log. The id is in the file that holds the log and
// the votes, so that none of them can be lost without the others.
func loadRaftID(db *raftboltdb.BoltStore) (string, error) {
	id, err := db.Get(raftIDKey)
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		if last, _ := db.LastIndex(); last > 0 {
			return "", fmt.Errorf("%w: the master's Raft id is missing", errCorrupt)
		}
		id = []byte(rand.Text())
		err = db.Set(raftIDKey, id)
	}
	if err != nil {
		return "", err
	}
	stored, err := db.Get(raftIDChecksumKey)
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		_ = db.Set(raftIDChecksumKey, computeChecksum(id)) // on a full disk, the next start tries again
	} else if !bytes.Equal(stored, computeChecksum(id)) {
		return "", fmt.Errorf("%w: the master's Raft id fails its checksum", errCorrupt)
	}
	return string(id), nil
}
