package raftstore

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/hashicorp/raft"
)

// DefaultSnapshotEntries is the default of [Config.SnapshotEntries].
const DefaultSnapshotEntries = 8192

func setSnapshotThreshold(conf *raft.Config, entries uint64) {
	entries = cmp.Or(entries, DefaultSnapshotEntries)
	// The interval is only how often Raft compares two indexes, so it is scaled with the threshold.
	conf.SnapshotThreshold, conf.TrailingLogs = entries, entries
	conf.SnapshotInterval = max(
		conf.SnapshotInterval*time.Duration(min(entries, DefaultSnapshotEntries))/DefaultSnapshotEntries,
		100*time.Millisecond)
}

// Hash returns the index of this replica's last command, and the SHA-256 of its encoded state. Replicas at the same
// index have the same hash.
func (s *Store) Hash() (index uint64, sum string, err error) {
	var state *State
	s.View(func(current *State) { state = current.Clone() })
	hash := sha256.New()
	err = state.encodeTo(hash)
	return state.Index, hex.EncodeToString(hash.Sum(nil)), err
}
