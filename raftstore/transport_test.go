package raftstore

import (
	"errors"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
)

func TestTransport_DisablesPipelining(t *testing.T) {
	l, err := auth.Config{}.Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	self := api.Peer{RaftID: "a", RaftAddr: l.Addr().String()}
	transport := newTransport(streamLayer{Listener: l, self: self}, hclog.NewNullLogger())
	defer transport.Close()
	if _, err := transport.AppendEntriesPipeline("a", encodeAddress(self)); !errors.Is(err,
		raft.ErrPipelineReplicationNotSupported) {
		t.Errorf("asking for a pipeline gave %v", err)
	}
}
