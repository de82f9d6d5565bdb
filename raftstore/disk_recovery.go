package raftstore

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/mantid-io/mantid/api"
)

// A master with corrupt data moves it to a quarantine directory and joins again under a new Raft id, like a master that
// lost its disk.

const (
	// membersFile repeats the log's last configuration, for when the log cannot be read.
	membersFile      = "members.json"
	quarantinePrefix = "damaged-"
)

// saveMembers ignores a failure, which at worst leaves a recovery to the operator.
func saveMembers(dir string, configuration raft.Configuration) {
	data, err := json.Marshal(listPeers(configuration))
	if err == nil && dir != "" && len(configuration.Servers) > 0 {
		_ = os.WriteFile(filepath.Join(dir, membersFile), data, 0o600)
	}
}

// loadMembers returns nil if the file is missing or damaged.
func loadMembers(dir string) []api.Peer {
	var members []api.Peer
	data, err := os.ReadFile(filepath.Join(dir, membersFile))
	if err != nil || json.Unmarshal(data, &members) != nil {
		return nil
	}
	return members
}

// hasQuorumWithout reports whether the voters among members can elect a leader without the master named nodeID.
func hasQuorumWithout(members []api.Peer, nodeID string) bool {
	voters := slices.DeleteFunc(slices.Clone(members), func(p api.Peer) bool { return !p.Voter })
	voterCount := len(voters)
	others := slices.DeleteFunc(voters, func(p api.Peer) bool { return p.NodeID == nodeID })
	return len(others) > voterCount/2
}

// openOrRecoverStorage opens dir. If that is corrupt and the other masters have a quorum without this one, it
// quarantines the data and returns empty storage.
func openOrRecoverStorage(dir, nodeID string, log hclog.Logger) (*storage, error) {
	s, corruption := openStorage(dir, log)
	if !errors.Is(corruption, errCorrupt) {
		return s, corruption
	}
	if !hasQuorumWithout(loadMembers(dir), nodeID) {
		return nil, fmt.Errorf("%w, and no majority of other masters is known to have a copy; start with an empty "+
			"directory, and restore a saved snapshot, or the writes before the damage from "+
			"`mantid operator snapshot save --data-dir %s --stop-at-damage FILE`", corruption, dir)
	}
	quarantine, err := os.MkdirTemp(dir, quarantinePrefix)
	if err != nil {
		return nil, errors.Join(corruption, err)
	}
	// In this order, a crash in between leaves a directory that is found damaged again.
	for _, name := range []string{snapshotDirectory, logFile, lastIndexFile} {
		err := os.Rename(filepath.Join(dir, name), filepath.Join(quarantine, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, errors.Join(corruption, err)
		}
	}
	log.Error("this master recovers its state from the others; check the disk", "cause", corruption, "movedTo", quarantine)
	return openStorage(dir, log)
}

// FormerPeers returns the members that this master had before it quarantined corrupt data, until it has joined again.
// It must then join only them, and never bootstrap.
func (s *Store) FormerPeers() []api.Peer {
	if s.dir == "" || len(s.Peers()) > 0 {
		return nil
	}
	if quarantines, _ := fs.Glob(os.DirFS(s.dir), quarantinePrefix+"*"); len(quarantines) == 0 { // the pattern is valid
		return nil
	}
	return loadMembers(s.dir)
}
