package raftstore

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

func newSingleNodeConfig(dir string) Config {
	return Config{NodeID: "m1", Dir: dir, Log: slog.New(slog.DiscardHandler)}
}

func openSingleNode(t *testing.T, dir string, found bool) *Store {
	t.Helper()
	s, err := Open(newSingleNodeConfig(dir))
	testcluster.Must(t, err)
	if found {
		testcluster.Must(t, s.Bootstrap(t.Context(), []api.Peer{s.Self()}))
	}
	testcluster.WaitUntil(t, "leadership", func() error { return s.Confirm(t.Context()) })
	return s
}

func addClusters(t *testing.T, s *Store, prefix string, n int) {
	t.Helper()
	for i := range n {
		_, err := s.Apply(t.Context(), newCreateCluster(fmt.Sprint(prefix, i)))
		testcluster.Must(t, err)
	}
}

func expectClusters(t *testing.T, s *Store, n int) {
	t.Helper()
	s.View(func(state *State) {
		if len(state.Clusters) != n {
			t.Errorf("there are %d clusters, expected %d", len(state.Clusters), n)
		}
	})
}

func listSnapshotDirectories(t *testing.T, dir string) []string {
	t.Helper()
	dirs, err := filepath.Glob(filepath.Join(dir, "snapshots", "*"))
	testcluster.Must(t, err)
	return dirs
}

// A limit of 0 on the size of files fails even the writes that need no new space,
// as a full disk does where files are copied on write.
func TestFaultTolerantLog_StoresThePendingTermFirst(t *testing.T) {
	disk, err := openStorage(t.TempDir(), newRaftLogger(slog.New(slog.DiscardHandler)))
	testcluster.Must(t, err)
	defer disk.close() //nolint:errcheck // the test is over
	var usual syscall.Rlimit
	testcluster.Must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	testcluster.Must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Max: usual.Max}))
	termErr, voteErr := disk.stable.SetUint64([]byte(termKey), 7), disk.stable.SetUint64([]byte("LastVoteTerm"), 7)
	testcluster.Must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual))
	if termErr != nil || !errors.Is(voteErr, syscall.EFBIG) || disk.fault.Load() == nil {
		t.Errorf("the term gave %v, and the vote %v", termErr, voteErr)
	}
	testcluster.Must(t, disk.logs.StoreLog(&raft.Log{Index: 1, Term: 7}))
	if term, err := disk.stable.GetUint64([]byte(termKey)); term != 7 || disk.fault.Load() != nil {
		t.Errorf("beside an entry of term 7, the term is %d (%v)", term, err)
	}
}

func TestFaultTolerantLog_UsesRaftsTermKey(t *testing.T) {
	s := openSingleNode(t, t.TempDir(), true)
	defer s.Close()
	if term, err := s.storage.stable.GetUint64([]byte(termKey)); term == 0 || err != nil {
		t.Errorf("%s holds %d (%v)", termKey, term, err)
	}
}

func TestOpen_RebuildsOrRejectsACorruptSnapshot(t *testing.T) {
	for _, c := range []struct {
		name, file string
		compacted  bool
	}{
		{"state", "state.bin", false}, {"description", "meta.json", false},
		{"state, with the log cut", "state.bin", true}, {"description, with the log cut", "meta.json", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			s := openSingleNode(t, dir, true)
			if settings := s.raft.ReloadableConfig(); c.compacted {
				settings.TrailingLogs = 1
				testcluster.Must(t, s.raft.ReloadConfig(settings))
			}
			addClusters(t, s, "Early", 5)
			testcluster.Must(t, s.raft.Snapshot().Error())
			addClusters(t, s, "Late", 5)
			testcluster.Must(t, s.Close())
			if path := filepath.Join(listSnapshotDirectories(t, dir)[0], c.file); c.file == "state.bin" {
				testcluster.FlipBit(t, path)
			} else {
				testcluster.Must(t, os.Truncate(path, 10))
			}

			salvaged, salvageErr := Salvage(dir, false)
			if c.compacted {
				_, err := Open(newSingleNodeConfig(dir))
				if !strings.Contains(fmt.Sprint(err), "snapshot is damaged or missing") || salvageErr == nil {
					t.Errorf("opening gave %v, and salvaging %v", err, salvageErr)
				}
				return
			}
			if salvageErr != nil || len(salvaged.Clusters) != 10 {
				t.Errorf("salvaging gave %v, %v", salvaged, salvageErr)
			}
			s = openSingleNode(t, dir, false)
			defer s.Close()
			expectClusters(t, s, 10)
		})
	}
}
