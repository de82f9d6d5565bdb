package raftstore

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/mantid-io/mantid/api"
)

func readFixture(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// The fixtures stand for data on users' disks: once a release has written their format, add new ones and never change
// these.
func TestFormat_Version1Opens(t *testing.T) {
	replayed := newFSM()
	for i, entry := range bytes.Split(bytes.TrimSpace(readFixture(t, "v1.log")), []byte("\n")) {
		if err := replayed.Apply(&raft.Log{Index: uint64(i + 2), Data: entry}).(applyResult).err; err != nil {
			t.Fatalf("entry %d: %v", i, err)
		}
	}
	s := mustRestore(t, readFixture(t, "v1.snapshot"))
	if got, expected := mustEncode(t, replayed.state), mustEncode(t, s); !bytes.Equal(got, expected) {
		t.Errorf("the log gives\n%s\nand the snapshot\n%s", got, expected)
	}
	endpoints, _ := s.Endpoints("Shop")
	got := fmt.Sprintln(s.Clusters["Shop"].SLA.Max, s.Jobs["Shop-1"].EndReason, s.Jobs["Shop-2"].State,
		s.Jobs["Shop-2"].Counts, endpoints, s.StreamMap.Mappings, s.jobIDsByKey)
	if expected := "2 upgraded Launched map[1:3] [{127.0.0.1:20001 Shop Shop-2 1 true true}] " +
		"map[shop:map[__default__:Shop]] map[k1:Shop-1]\n"; got != expected {
		t.Errorf("got  %swant %s", got, expected)
	}
	machine := s.Jobs["Shop-2"].Request.SchedulingInfo.Stages[1].Machine
	if machine != (api.Machine{CPUCores: 0.5, MemoryMB: 512, NetworkMbps: 128, DiskMB: 256, NumPorts: 1}) {
		t.Errorf("the machine is %+v", machine)
	}
}

func TestFormat_NewerVersionStopsTheReplica(t *testing.T) {
	for entry, expected := range map[string]string{
		"\x7f{}": "format version 127", "\x01{}": "unknown kind", "\x01{\"scale\":{\"teleport\":1}}": "teleport",
	} {
		s := Store{fsm: newFSM(), storage: &storage{}}
		s.fsm.Apply(&raft.Log{Index: 2, Data: []byte(entry)})
		s.fsm.Apply(&raft.Log{Index: 3, Data: mustEncode(t, new(newCreateCluster("A")))})
		if err := s.Failure(context.Background()); !strings.Contains(err.Error(), expected) || len(s.fsm.state.Clusters) > 0 {
			t.Errorf("after %q: %v, and %d clusters", entry, err, len(s.fsm.state.Clusters))
		}
	}
	if err := newFSM().Restore(io.NopCloser(strings.NewReader("\x7f{}"))); err == nil ||
		!strings.Contains(err.Error(), "format version 127") {
		t.Errorf("a newer snapshot: %v", err)
	}
}
