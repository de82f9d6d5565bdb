package raftstore

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// A state that is taken can be resumed and read, and survives being written.
func FuzzState(f *testing.F) {
	whole := testcluster.Read(f, "testdata/v1.snapshot")
	f.Add(whole)
	// Changing bytes seldom makes a null, which is what readers trip over.
	for at := range whole {
		var value json.RawMessage
		if (whole[at] == '{' || whole[at] == '[') && json.NewDecoder(bytes.NewReader(whole[at:])).Decode(&value) == nil {
			f.Add(slices.Concat(whole[:at], []byte("null"), whole[at+len(value):]))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		state, err := DecodeState(data)
		if err != nil {
			return
		}
		first := mustEncode(t, state)
		if second := mustEncode(t, mustRestore(t, first).Clone()); !bytes.Equal(first, second) {
			t.Errorf("%s came back as %s", first, second)
		}
		state.ListReferencedArtifacts()
		for name := range state.Clusters {
			state.Endpoints(name)
		}
		for _, cmd := range []Command{
			newRegister("Shop-2", 1, "a", "b", api.PhaseStarted), newSubmit(api.SubmitRequest{Name: "Shop"}),
		} {
			_, _ = state.Clone().Apply(state.Index+1, cmd) // a refusal is an answer too
		}
		if _, err := state.Resume(map[string]scheduler.ObservedJob{"Shop-2": {}}, true, 1); err == nil {
			mustRestore(t, mustEncode(t, state))
		}
	})
}

// An entry that cannot be read stops the replica, and changes nothing.
func FuzzLogEntry(f *testing.F) {
	for entry := range bytes.Lines(testcluster.Read(f, "testdata/v1.log")) {
		f.Add(entry)
	}
	f.Add([]byte("\x01{\"restore\":{\"state\":\"AAAA\"}}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var cmd, again Command
		if decode(data, &cmd) == nil {
			if first := mustEncode(t, &cmd); decode(first, &again) != nil || !bytes.Equal(first, mustEncode(t, &again)) {
				t.Errorf("%s came back as %s", first, mustEncode(t, &again))
			}
			return
		}
		replica := newFSM()
		replica.Apply(&raft.Log{Index: 2, Data: data})
		if replica.err == nil || !bytes.Equal(mustEncode(t, replica.state), mustEncode(t, NewState())) {
			t.Errorf("%q left %v", data, replica.err)
		}
	})
}

func FuzzPeerAddress(f *testing.F) {
	f.Add("m 1&", "ID@/", "[::1]:1")
	f.Fuzz(func(t *testing.T, node, id, http string) {
		decodeAddress(raft.ServerAddress(node))
		peer := (api.Peer{NodeID: node, RaftID: id, HTTPAddr: http, RaftAddr: "127.0.0.1:1"})
		if decodeAddress(encodeAddress(peer)) != peer {
			t.Errorf("%+v came back as %+v", peer, decodeAddress(encodeAddress(peer)))
		}
	})
}
