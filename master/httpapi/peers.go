package httpapi

import (
	"encoding/json"
	"net/http"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/membership"
	"github.com/mantid-io/mantid/raftstore"
)

type peerHandlers struct {
	store      *raftstore.Store
	commands   *commandWriter
	membership *membership.Manager
}

func (h *peerHandlers) handleHello(r *request) (response, error) {
	var hello membership.Hello
	if err := json.Unmarshal(r.body, &hello); err != nil || hello.Peer.HTTPAddr == "" {
		return response{}, newBadRequest("this route is for masters, and the body has no peer.httpAddr")
	}
	return respondOK(h.membership.HandleHello(hello))
}

func (h *peerHandlers) handleJoin(r *request) (response, error) {
	var join membership.JoinRequest
	if err := json.Unmarshal(r.body, &join); err != nil || join.Peer.RaftID == "" || join.Peer.NodeID == "" {
		return response{}, newBadRequest("this route is for masters, and the body lacks peer.raftId or peer.nodeId")
	}
	return respondOK(h.membership.HandleJoin(r.Context(), join))
}

func (h *peerHandlers) listPeers(r *request) (response, error) {
	return respondOK(h.membership.GetPeerHealthWithHashes(r.Context()), nil)
}

func (h *peerHandlers) removePeer(r *request) (response, error) {
	err := h.membership.Remove(r.Context(), r.pathVar("node"), func() error { return h.commands.recordIntent(r) })
	if h.commands.isRetriedRemoval(r, err) {
		err = nil
	}
	return response{status: http.StatusNoContent}, err
}

func (h *peerHandlers) getMasterStatus(*request) (response, error) {
	currentLeader, _ := h.store.Leader()
	return respondOK(api.Status{NodeID: h.store.Self().NodeID, Leader: currentLeader.NodeID, Peers: h.store.Peers()}, nil)
}
