package raftstore

import (
	"testing"

	"github.com/mantid-io/mantid/api"
)

func TestHash_DistinguishesStatesAndSurvivesASnapshot(t *testing.T) {
	hash := func(state *State) string {
		t.Helper()
		index, sum, err := (&Store{fsm: &fsm{state: state}}).Hash()
		if err != nil || index != state.Index {
			t.Fatalf("the hash is at index %d (%v), expected %d", index, err, state.Index)
		}
		return sum
	}
	state := NewState()
	state.Index, state.Clusters["A"] = 7, &Cluster{Name: "A", Versions: []api.Version{{Version: "1"}}}
	data, err := state.Encode()
	if err != nil {
		t.Fatal(err)
	}
	restored, err := DecodeState(data)
	if err != nil {
		t.Fatal(err)
	}
	if hash(restored) != hash(state) {
		t.Error("a snapshot changes the hash")
	}
	restored.Clusters["A"].Disabled = true
	if hash(restored) == hash(state) {
		t.Error("two states at one index have one hash")
	}
}
