package replica

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

func TestCheckPeersReadFormat_NamesBlockingMasters(t *testing.T) {
	peers := []api.PeerHealth{{NodeID: "m1", Format: 2}, {NodeID: "m2", Format: 1}, {NodeID: "m3", Problem: "refused"}}
	testcluster.Must(t, checkPeersReadFormat(peers[:1], 2))
	err := checkPeersReadFormat(peers, 2)
	if !strings.Contains(fmt.Sprint(err), "master m2 runs an older release, and master m3 does not answer") {
		t.Errorf("got %v", err)
	}
}
