package membership

import (
	"net/http"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/api"
)

func TestFindRemovablePeer_RequiresRemainingMajority(t *testing.T) {
	// A capital is a voter that answers, a small letter one that is down, and a digit a member without a vote.
	for _, c := range []struct {
		members, remove string
		expected        int
	}{
		{"ABC", "A", 0}, {"AB", "B", 0}, {"ABc", "c", 0}, {"A1", "1", 0}, {"ABCde", "d", 0},
		{"ABc", "B", http.StatusConflict}, {"ABCde", "A", http.StatusConflict}, {"A1", "A", http.StatusConflict},
		{"AB", "Z", http.StatusNotFound},
	} {
		var peers []api.PeerHealth
		for name := range strings.SplitSeq(c.members, "") {
			peer := api.PeerHealth{NodeID: name, Voter: name > "9"}
			if name >= "a" {
				peer.Problem = "down"
			}
			peers = append(peers, peer)
		}
		if peer, err := findRemovablePeer(peers, c.remove); api.StatusOf(err) != c.expected || err == nil &&
			peer.NodeID != c.remove {
			t.Errorf("removing %s of %s gave %v, %v; expected %d", c.remove, c.members, peer, err, c.expected)
		}
	}
}
