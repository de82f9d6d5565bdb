package membership_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testmaster"
	"github.com/mantid-io/mantid/master"
	"github.com/mantid-io/mantid/raftstore"
)

func TestManager_JoinsWithLogAndArtifacts(t *testing.T) {
	t.Parallel()
	first := testmaster.Start(t, "m1", master.Config{})
	job := first.Launch("Shop", "127.0.0.1:9")
	second := testmaster.Start(t, "m2", master.Config{Join: []string{first.Addr}})
	artifact := api.ArtifactPath + job.Metadata.ArtifactSHA256
	testcluster.WaitUntil(t, "a vote and the job's binary", func() error {
		resp := second.Send("HEAD", artifact, "")
		defer resp.Body.Close()
		peers := second.Store.Peers()
		return testcluster.Expect(len(peers) == 2 && peers[1].Voter &&
			resp.StatusCode == http.StatusOK, "%v, %s", peers, resp.Status)
	})
	second.Expect(http.StatusOK, "m1", "GET", artifact, "")

	twin := `"peer": {"nodeId": "m2", "raftId": "TWIN", "httpAddr": "127.0.0.1:9", "raftAddr": "127.0.0.1:9"}`
	first.Expect(http.StatusConflict, "master m2 is running", "POST", "/api/v1/peers",
		fmt.Sprintf(`{%s, "format": %d}`, twin, raftstore.LatestFormat))

	testcluster.WaitUntil(t, "the new format", func() error {
		return testcluster.Expect(first.Store.Format() == raftstore.LatestFormat, "it is %d", first.Store.Format())
	})
	first.Expect(http.StatusConflict, "master m2 reads data format 1", "POST", "/api/v1/peers", "{"+twin+"}")
}

func TestRemovePeer_SucceedsWhenRetried(t *testing.T) {
	t.Parallel()
	masters := testmaster.StartThree(t)
	path := "/api/v1/peers/" + masters[2].Store.Self().NodeID
	for _, m := range masters[:2] {
		m.Expect(http.StatusNoContent, "", "DELETE", path, "", api.IdempotencyHeader, "once")
	}
	masters[0].Expect(http.StatusNotFound, "no master is named", "DELETE", path, "", api.IdempotencyHeader, "another")
}
