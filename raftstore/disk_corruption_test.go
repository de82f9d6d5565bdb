package raftstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// editLogFile lets edit change the bytes of the log in dir.
func editLogFile(t *testing.T, dir string, edit func(data []byte)) {
	t.Helper()
	path := filepath.Join(dir, logFile)
	data := testcluster.Read(t, path)
	edit(data)
	testcluster.Must(t, os.WriteFile(path, data, 0o600))
}

// flipLastBit returns an edit of every copy of text, since the file has stale pages too.
func flipLastBit(text string) func([]byte) {
	flipped := []byte(text)
	flipped[len(flipped)-1] ^= 1
	return func(data []byte) { copy(data, bytes.ReplaceAll(data, []byte(text), flipped)) }
}

// damageNewestMetaPage makes bbolt open the transaction before the last.
func damageNewestMetaPage(data []byte) {
	const txIDOffset = 64
	page, other := data, data[os.Getpagesize():]
	if binary.NativeEndian.Uint64(other[txIDOffset:]) > binary.NativeEndian.Uint64(page[txIDOffset:]) {
		page = other
	}
	page[txIDOffset] ^= 1
}

func TestOpen_RejectsCorruptDataOnASingleMaster(t *testing.T) {
	dir := t.TempDir()
	s := openSingleNode(t, dir, true)
	addClusters(t, s, "Cluster", 6)
	raftID := s.Self().RaftID
	testcluster.Must(t, s.Close())
	intact := testcluster.Read(t, filepath.Join(dir, logFile))

	for _, c := range []struct {
		name, cause   string
		edit          func([]byte)
		salvagedCount int // -1 if the damage leaves nothing to salvage, or spares the entries
	}{
		{"a command", "fails its checksum", flipLastBit("Cluster3"), 3},
		{"the last transaction", "the log ends at entry", damageNewestMetaPage, 5},
		{"the Raft id", "Raft id fails", flipLastBit("MantidRaftID" + raftID), -1},
		{"the term", "the current term is 0", flipLastBit(termKey), -1},
		{"both meta pages", "open raft.db", func(data []byte) { clear(data[:2*os.Getpagesize()]) }, -1},
		{"all other pages", "cannot be read", func(data []byte) { clear(data[2*os.Getpagesize():]) }, -1},
	} {
		t.Run(c.name, func(t *testing.T) {
			damagedDir := t.TempDir()
			testcluster.Must(t, os.CopyFS(damagedDir, os.DirFS(dir)))
			editLogFile(t, damagedDir, c.edit)
			if bytes.Equal(intact, testcluster.Read(t, filepath.Join(damagedDir, logFile))) {
				t.Fatal("the edit changed nothing")
			}
			_, err := Open(newSingleNodeConfig(damagedDir))
			message := fmt.Sprint(err)
			if !strings.Contains(message, c.cause) || !strings.Contains(message, "--stop-at-damage") {
				t.Fatalf("opening gave %v", err)
			}
			if c.salvagedCount < 0 {
				return
			}
			if _, err := Salvage(damagedDir, false); !errors.Is(err, errCorrupt) {
				t.Errorf("salvaging everything gave %v", err)
			}
			if state, err := Salvage(damagedDir, true); err != nil || len(state.Clusters) != c.salvagedCount {
				t.Errorf("salvaging up to the damage gave %v, %v", state, err)
			}
		})
	}
}

func TestOpen_SkipsACorruptEntryThatASnapshotCovers(t *testing.T) {
	dir := t.TempDir()
	s := openSingleNode(t, dir, true)
	addClusters(t, s, "Early", 5)
	testcluster.Must(t, s.raft.Snapshot().Error())
	addClusters(t, s, "Late", 5)
	testcluster.Must(t, s.Close())
	editLogFile(t, dir, flipLastBit("Early3"))
	s = openSingleNode(t, dir, false)
	defer s.Close()
	expectClusters(t, s, 10)
}

func TestOpen_AddsChecksumsToFormat1Entries(t *testing.T) {
	dir := t.TempDir()
	db, err := openLog(dir, false)
	testcluster.Must(t, err)
	entry := &raft.Log{Index: 1, Term: 1, Data: []byte("status >= 500")}
	testcluster.Must(t,
		errors.Join(db.Set(raftIDKey, []byte("A")), db.SetUint64([]byte(termKey), 1), db.StoreLog(entry), db.Close()))

	log := newRaftLogger(newSingleNodeConfig(dir).Log)
	disk, err := openStorage(dir, log)
	testcluster.Must(t, err)
	testcluster.Must(t, disk.close())
	editLogFile(t, dir, flipLastBit("status >= 5"))
	if _, err := openStorage(dir, log); !errors.Is(err, errCorrupt) {
		t.Errorf("opening gave %v", err)
	}
}

func TestStore_FailsOnCorruptionWhileRunning(t *testing.T) {
	inner := raft.NewInmemStore()
	logs, err := newChecksummedLog(t.TempDir(), inner)
	testcluster.Must(t, err)
	defer logs.lastIndexFile.Close()
	entry := &raft.Log{Index: 1, Term: 1, Data: []byte("status >= 500")}
	testcluster.Must(t, logs.StoreLog(entry))
	testcluster.Must(t, logs.GetLog(1, new(raft.Log)))

	entry.Data[len(entry.Data)-3] ^= 1 // the store in memory shares these bytes
	if err := logs.GetLog(1, new(raft.Log)); !errors.Is(err, errCorrupt) {
		t.Fatalf("reading gave %v", err)
	}
	s := Store{fsm: newFSM(), storage: &storage{corruption: logs.corruption}}
	if err := s.Failure(t.Context()); !errors.Is(err, errCorrupt) {
		t.Errorf("the failure is %v", err)
	}
}

func TestChecksummedLog_TruncationIsNotCorruption(t *testing.T) {
	dir := t.TempDir()
	log := newRaftLogger(newSingleNodeConfig(dir).Log)
	disk, err := openStorage(dir, log)
	testcluster.Must(t, err)
	testcluster.Must(t, disk.logs.StoreLogs([]*raft.Log{{Index: 1}, {Index: 2}, {Index: 3}}))
	testcluster.Must(t, errors.Join(disk.logs.DeleteRange(2, 3), disk.close())) // as a new leader's entries would
	disk, err = openStorage(dir, log)
	testcluster.Must(t, err)
	testcluster.Must(t, disk.close())
}

func TestRecovery_RequiresAQuorumOfOtherMasters(t *testing.T) {
	members := []api.Peer{
		{NodeID: "learner"}, {NodeID: "m1", Voter: true}, {NodeID: "m2", Voter: true}, {NodeID: "m3", Voter: true},
	}
	for count, expected := range []bool{false, false, false, false, true} {
		if actual := hasQuorumWithout(members[:count], "m1"); actual != expected {
			t.Errorf("with %v, it is %v", members[:count], actual)
		}
	}
	if !hasQuorumWithout(members[:2], "learner") {
		t.Error("a non-voter cannot recover")
	}
}
