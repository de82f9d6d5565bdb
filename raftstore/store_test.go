package raftstore

import (
	"errors"
	"io"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

func TestStore_ReopensFromSnapshotAndLog(t *testing.T) {
	cfg := Config{NodeID: "m1", RaftAddr: testcluster.FreeAddr(t), Dir: t.TempDir(), Log: slog.New(slog.DiscardHandler)}
	s, err := Open(cfg)
	testcluster.Must(t, err)
	if _, err := s.Apply(t.Context(), newCreateCluster("Early")); !errors.Is(err, ErrNotLeader) {
		t.Errorf("a write before any leader: %v", err)
	}
	testcluster.Must(t, s.Bootstrap(t.Context(), []api.Peer{s.Self()}))
	testcluster.WaitUntil(t, "leadership", func() error { return s.Confirm(t.Context()) })
	_, err = s.Apply(t.Context(), newCreateCluster("InSnapshot"))
	testcluster.Must(t, err)
	testcluster.Must(t, s.raft.Snapshot().Error())
	_, err = s.Apply(t.Context(), newCreateCluster("InLog"))
	testcluster.Must(t, err)
	self := s.Self()
	testcluster.Must(t, s.Close())

	s, err = Open(cfg)
	testcluster.Must(t, err)
	defer s.Close()
	testcluster.WaitUntil(t, "leadership", func() error { return s.Confirm(t.Context()) })
	s.View(func(state *State) {
		if len(state.Clusters) != 2 || state.Clusters["InSnapshot"] == nil || state.Clusters["InLog"] == nil {
			t.Errorf("the clusters are %v", state.Clusters)
		}
	})
	if leader, _ := s.Leader(); leader != self {
		t.Errorf("the leader is %+v, expected %+v", leader, self)
	}
}

func TestTransport_RejectsAnotherRaftID(t *testing.T) {
	var layer streamLayer
	var err error
	layer.Listener, err = layer.auth.Listen("127.0.0.1:0")
	testcluster.Must(t, err)
	defer layer.Close()
	layer.self = api.Peer{RaftID: "NEW", RaftAddr: layer.Listener.Addr().String()}
	for id, expected := range map[string]string{"NEW": "vote", "OLD": "calling another master"} {
		out, err := layer.Dial(encodeAddress(api.Peer{RaftID: id, RaftAddr: layer.self.RaftAddr}), time.Minute)
		testcluster.Must(t, err)
		_, err = io.WriteString(out, "vote")
		testcluster.Must(t, errors.Join(err, out.Close()))
		in, err := layer.Accept()
		testcluster.Must(t, err)
		got, err := io.ReadAll(in)
		if err != nil {
			got = append(got, err.Error()...)
		}
		testcluster.Must(t, in.Close())
		if !strings.Contains(string(got), expected) || id == "OLD" && strings.Contains(string(got), "vote") {
			t.Errorf("a call for %s read %q, expected %q", id, got, expected)
		}
	}
}

func TestConfirm_FailsWithoutAQuorum(t *testing.T) {
	var stores []*Store
	var peers []api.Peer
	for _, id := range []string{"m1", "m2"} {
		s, err := Open(Config{NodeID: id, RaftAddr: testcluster.FreeAddr(t), Log: slog.New(slog.DiscardHandler)})
		testcluster.Must(t, err)
		stores, peers = append(stores, s), append(peers, s.Self())
	}
	testcluster.Must(t, stores[0].Bootstrap(t.Context(), peers))
	testcluster.WaitUntil(t, "a confirmed write", func() (err error) {
		stores[0], stores[1] = stores[1], stores[0]
		unconfirmed := stores[0].Confirmed(t.Context(), time.Minute, func() {
			_, err = stores[0].Apply(t.Context(), Command{SetStreamMap: new(api.StreamMap)})
		})
		return errors.Join(unconfirmed, err)
	})
	defer stores[0].Close()
	// The write above is no proof for this call, which the leader begins in good faith.
	testcluster.Must(t, stores[1].Close())
	if err := stores[0].Confirmed(t.Context(), time.Minute, func() {}); !errors.Is(err, ErrNotLeader) {
		t.Errorf("got %v", err)
	}
}
