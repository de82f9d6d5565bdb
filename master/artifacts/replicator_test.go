//go:build integration

package artifacts_test

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testmaster"
)

func hasArtifact(m *testmaster.Master, sum string) bool {
	resp := m.Send("HEAD", api.ArtifactPath+sum, "")
	defer resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

func TestReplicator_UploadSurvivesLossOfItsMaster(t *testing.T) {
	t.Parallel()
	masters := testmaster.StartThree(t)
	program := testcluster.Read(t, testcluster.Probe(t))
	upload := func(m *testmaster.Master, content []byte) (api.ArtifactRef, error) {
		return m.Upload(t.Context(), bytes.NewReader(content), int64(len(content)))
	}
	ref, err := upload(masters[0], program)
	testcluster.Must(t, err)
	masters[0].Stop()
	if ref.SHA256 != fmt.Sprintf("%x", sha256.Sum256(program)) || !hasArtifact(masters[1], ref.SHA256) &&
		!hasArtifact(masters[2], ref.SHA256) {
		t.Fatalf("no other master has %+v", ref)
	}
	def := testcluster.SourceDefinition(t, "Shop", 1, nil)
	def.JobDefinition.Artifact = api.ArtifactRef{SHA256: strings.Repeat("0", 64)}.Location()
	if _, err := masters[1].CreateCluster(t.Context(), def); api.StatusOf(err) != http.StatusBadRequest ||
		!strings.Contains(err.Error(), "upload it first") {
		t.Errorf("naming what was never uploaded: %v", err)
	}
	def.JobDefinition.Artifact = ref.Location()
	if c, err := masters[1].CreateCluster(t.Context(), def); err != nil || c.Latest().ArtifactRef != ref ||
		!hasArtifact(masters[1], ref.SHA256) || !hasArtifact(masters[2], ref.SHA256) {
		t.Errorf("the cluster is %+v, %v", c, err)
	}

	masters[1].Stop()
	masters[2].Expect(http.StatusServiceUnavailable, "reached 1 of 3 masters", "POST", "/api/v1/artifacts",
		string(program)+"changed")

	// The limit is enforced before any of the body is sent.
	conn, err := auth.Config{}.Dial(t.Context(), masters[2].Addr)
	testcluster.Must(t, err)
	defer conn.Close()
	fmt.Fprintf(conn, "POST /api/v1/artifacts HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n",
		api.MaxArtifactBytes+1)
	if line, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, "413") {
		t.Errorf("an oversize upload got %q, %v", line, err)
	}
}

func TestResolve_DownloadsURLWhenItIsNamed(t *testing.T) {
	t.Parallel()
	m := testmaster.StartThree(t)[1]
	program := testcluster.Read(t, testcluster.Probe(t))
	var fetches atomic.Int64
	files := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/latest":
			http.Redirect(w, r, "/job", http.StatusFound)
		case "/job":
			fmt.Fprintf(w, "%s%d", program, fetches.Add(1))
		case "/page":
			fmt.Fprint(w, "<html>Sign in first, please, to see this file</html>")
		case "/huge":
			w.Header().Set("Content-Length", fmt.Sprint(api.MaxArtifactBytes+1))
		default:
			http.NotFound(w, r)
		}
	}))
	defer files.Close()
	def := testcluster.SourceDefinition(t, "Shop", 1, nil)
	for path, expected := range map[string]string{"/page": "not a Go program", "/huge": "over the limit",
		"/latest": "<nil>"} {
		def.JobDefinition.Artifact = files.URL + path
		if _, err := m.CreateCluster(t.Context(), def); !strings.Contains(fmt.Sprint(err), expected) {
			t.Errorf("%s gave %v, expected %s", path, err, expected)
		}
	}
	// A change of leader repeats a fetch, so the pin is the latest one's.
	created := fetches.Load()
	for _, req := range []api.SubmitRequest{{Name: "Shop"},
		{Name: "Shop", Artifact: files.URL + "/job", SchedulingInfo: &def.JobDefinition.SchedulingInfo}} {
		job, err := m.Submit(t.Context(), req)
		fetch := fetches.Load()
		if fetched := fetch > created; fetched != (req.Artifact != "") {
			t.Errorf("%+v made %d fetches", req, fetch-created)
		}
		if expected := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%s%d", program, fetch))); err != nil ||
			job.Metadata.ArtifactSHA256 != expected {
			t.Errorf("%+v gave %+v, %v; expected the content of fetch %d", req, job.Metadata, err, fetch)
		}
	}
}
