package httpapi

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/master/internal/peerapi"
	"github.com/mantid-io/mantid/raftstore"
)

func TestProxyRequest_LeavesAuditEntryOnlyToLeaderThatResponds(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	store, err := raftstore.Open(raftstore.Config{NodeID: "m1", Log: log})
	testcluster.Must(t, err)
	defer store.Close()
	peers := peerapi.NewClient(auth.Config{})
	defer peers.Close()
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	follower := &forwarder{store: store, peers: peers, responder: &responder{store: store, log: log}}
	for addr, responds := range map[string]bool{server.Listener.Addr().String(): true, testcluster.FreeAddr(t): false} {
		details, w := new(auditDetails), httptest.NewRecorder()
		ctx := context.WithValue(t.Context(), auditDetailsKey{}, details)
		r := httptest.NewRequestWithContext(ctx, put, v1+"/snapshot", http.NoBody)
		follower.proxyRequest(w, r, api.Peer{HTTPAddr: addr})
		if details.isRecordedByLeader != responds {
			t.Errorf("isRecordedByLeader is %v with the status %d, expected %v", details.isRecordedByLeader, w.Code, responds)
		}
	}
}
