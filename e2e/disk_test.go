//go:build integration

package e2e

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
)

// mastersDiskMB holds the mantid binary, which a master keeps for workers, and a few small artifacts.
func mastersDiskMB(t *testing.T) int {
	info, err := os.Stat(testcluster.Binary(t))
	testcluster.Must(t, err)
	return int(info.Size()>>20) + 40
}

// defineIdle creates a cluster with no job, whose definition has some bulk.
func defineIdle(ctx context.Context, t *testing.T, client *api.Client, name, artifact string, bulk int) error {
	def := testcluster.SourceDefinition(t, name, 1, nil)
	def.JobDefinition.Artifact, def.JobDefinition.SLAMin, def.Owner.Description = artifact, 0, strings.Repeat("x", bulk)
	_, err := client.CreateCluster(ctx, def)
	return err
}

func expectRefusedWith(t *testing.T, r testcluster.Result, expected string) {
	t.Helper()
	if r.Code == 0 || !strings.Contains(r.Stderr, expected) {
		t.Errorf("got %+v, expected a failure with %q", r, expected)
	}
}

func expectNoPartialFile(t *testing.T, dir string) {
	t.Helper()
	if left, _ := filepath.Glob(filepath.Join(dir, "*partial*")); len(left) > 0 {
		t.Errorf("%q are left", left)
	}
}

func expectClusterNames(t *testing.T, client *api.Client, expected ...string) {
	t.Helper()
	clusters, err := client.Clusters(t.Context())
	var got []string
	for _, c := range clusters {
		got = append(got, c.Name)
	}
	if err != nil || !slices.Equal(got, expected) {
		t.Errorf("the clusters are %q (%v), expected %q", got, err, expected)
	}
}

func uploadProgram(t *testing.T, client *api.Client, program []byte) (api.ArtifactRef, error) {
	return client.Upload(t.Context(), bytes.NewReader(program), int64(len(program)))
}

func downloadArtifact(t *testing.T, m *testcluster.Master, pin api.ArtifactRef) (status int, body []byte) {
	reply := testplane.Open(t, "http://"+m.Addr+api.ArtifactPath+pin.SHA256)
	defer reply.Close()
	body, err := io.ReadAll(reply.Body)
	testcluster.Must(t, err)
	return reply.StatusCode, body
}

func TestMaster_SurvivesAFullDisk(t *testing.T) {
	t.Parallel()
	disk := testcluster.NewDisk(t, mastersDiskMB(t))
	c := testcluster.StartCluster(t, testcluster.Options{ServerArgs: []string{"--data-dir", disk.Dir}})
	m, program := c.Masters[0], testcluster.Read(t, testcluster.Probe(t))
	pin, err := uploadProgram(t, c.Client, program)
	testcluster.Must(t, err)
	testcluster.Must(t, defineIdle(t.Context(), t, c.Client, "Saved", pin.Location(), 0))

	t.Log("a snapshot with no room leaves the earlier file")
	backups := testcluster.NewDisk(t, 16)
	saved := filepath.Join(backups.Dir, "mantid.snap")
	mustRun(t, c.Installation, "", "operator", "snapshot", "save", saved)
	backups.Fill(100 << 10)
	expectRefusedWith(t, c.Run("", "operator", "snapshot", "save", saved), "no space left")
	mustRun(t, c.Installation, "", "operator", "snapshot", "inspect", saved)
	expectNoPartialFile(t, backups.Dir)
	testcluster.Must(t, defineIdle(t.Context(), t, c.Client, "Unsaved", api.SyntheticArtifact, 0))

	t.Log("an upload and a restore with no room change nothing")
	disk.Fill(100 << 10)
	other := append(slices.Clone(program), 0)
	if _, err := uploadProgram(t, c.Client, other); api.StatusOf(err) != http.StatusInsufficientStorage ||
		!strings.Contains(err.Error(), "is full; free space") {
		t.Errorf("the upload gave %v", err)
	}
	if status, _ := downloadArtifact(t, m,
		api.ArtifactRef{SHA256: fmt.Sprintf("%x", sha256.Sum256(other))}); status != http.StatusNotFound {
		t.Errorf("what was not stored is served with %d", status)
	}
	expectRefusedWith(t, c.Run("", "operator", "snapshot", "restore", "--replace", saved), "is full; free space")
	expectNoPartialFile(t, filepath.Join(disk.Dir, "artifacts"))
	expectClusterNames(t, c.Client, "Saved", "Unsaved")

	t.Log("a write with no room in the log is refused with the reason, also after a restart")
	disk.Fill(0)
	m.Kill()
	m.Restart()
	testcluster.WaitUntil(t, "the master to serve", func() error { _, err := c.Client.Status(t.Context()); return err })
	// The client would go on trying for 15 s. A master gives its first answer after 4.
	ctx, cancel := context.WithTimeout(t.Context(), testcluster.WaitTimeout)
	defer cancel()
	body := fmt.Sprintf(`{"labels": [{"name": "bulk", "value": %q}]}`, strings.Repeat("x", 900<<10))
	req, err := http.NewRequestWithContext(ctx, http.MethodPost,
		"http://"+m.Addr+"/api/v1/jobClusters/Saved/actions/updateLabel", strings.NewReader(body))
	testcluster.Must(t, err)
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	testcluster.Must(t, err)
	defer resp.Body.Close()
	if reason, _ := io.ReadAll(
		resp.Body); resp.StatusCode != http.StatusServiceUnavailable || !bytes.Contains(reason, []byte("no space left on device")) ||
		!bytes.Contains(reason, []byte("free space on that disk")) {
		t.Errorf("the write gave %s %.500s", resp.Status, reason)
	}
	if status, got := downloadArtifact(t, m, pin); !bytes.Equal(got, program) {
		t.Errorf("meanwhile an artifact is served as %d, with %d bytes", status, len(got))
	}

	t.Log("with room again, all of it works, and nothing that was refused has happened")
	disk.Free()
	testcluster.Must(t, defineIdle(t.Context(), t, c.Client, "Later", api.SyntheticArtifact, 900<<10))
	expectClusterNames(t, c.Client, "Later", "Saved", "Unsaved")
	if cluster, err := c.Client.Cluster(t.Context(), "Saved"); err != nil || api.Value(cluster.Labels, "bulk") != "" {
		t.Errorf("the refused label is there, or %v", err)
	}
	_, err = uploadProgram(t, c.Client, other)
	testcluster.Must(t, err)
	mustRun(t, c.Installation, "", "operator", "snapshot", "restore", "--replace", saved)
	expectClusterNames(t, c.Client, "Saved")

	t.Log("a damaged snapshot is refused")
	testcluster.FlipBit(t, saved)
	expectRefusedWith(t, c.Run("", "operator", "snapshot", "restore", "--replace", saved), "the snapshot is")
}

func TestMasters_CompensateForAFullDiskAndADamagedArtifact(t *testing.T) {
	t.Parallel()
	disk := testcluster.NewDisk(t, mastersDiskMB(t))
	// The first founds the installation, and so leads.
	c := testcluster.StartCluster(t, testcluster.Options{ServerArgs: []string{"--data-dir", disk.Dir}})
	full, second, third := c.Masters[0], c.AddMaster("m2"), c.AddMaster("m3")
	full.DataDir = disk.Dir
	testcluster.WaitUntil(t, "three voters", func() error {
		peers, err := c.Client.Peers(t.Context())
		return testcluster.Expect(
			len(peers) == 3 && !slices.ContainsFunc(peers, func(p api.PeerHealth) bool { return !p.Voter }), "%+v, %v", peers,
			err)
	})

	t.Log("the leader's disk fills, and another takes the writes")
	disk.Fill(0)
	testcluster.Must(t, defineIdle(t.Context(), t, full.Client, "Bulky", api.SyntheticArtifact, 900<<10))
	program := testcluster.Read(t, testcluster.Probe(t))
	pin, err := uploadProgram(t, second.Client, program)
	testcluster.Must(t, err)
	testcluster.Must(t, defineIdle(t.Context(), t, full.Client, "Probe", pin.Location(), 0))
	if leader := c.Leader(); leader == full || !strings.Contains(full.Output(), "no space left") {
		t.Errorf("%s leads, and the full master has said:\n%s", leader.NodeID, full.Output())
	}

	t.Log("with room again, it catches up")
	disk.Free()
	holds := func(m *testcluster.Master) {
		t.Helper()
		testcluster.WaitUntil(t, m.NodeID+" to hold the artifact", func() error {
			data, err := os.ReadFile(filepath.Join(m.DataDir, "artifacts", pin.SHA256))
			return testcluster.Expect(bytes.Equal(data, program), "it has %d bytes (%v)", len(data), err)
		})
	}
	holds(full)
	holds(third)

	t.Log("a damaged artifact is not served, and is copied again")
	testcluster.FlipBit(t, filepath.Join(third.DataDir, "artifacts", pin.SHA256))
	// Its own first check of the file may have come just now.
	if status, got := downloadArtifact(t, third, pin); !bytes.Equal(got, program) &&
		(status != http.StatusNotFound || !strings.Contains(third.Output(), "was damaged")) {
		t.Errorf("it is served as %d, with %d bytes", status, len(got))
	}
	holds(third)

	t.Log("a snapshot gets a whole copy, although the leader's is damaged")
	testcluster.FlipBit(t, filepath.Join(c.Leader().DataDir, "artifacts", pin.SHA256))
	if r := mustRun(t, c.Installation, "", "operator", "snapshot", "save",
		filepath.Join(t.TempDir(), "s")); strings.Contains(
		r.Stdout,
		"Missing",
	) {
		t.Errorf("the snapshot is\n%s", r.Stdout)
	}

	t.Log("the state can be salvaged from a master whose artifact is damaged")
	c.KillMasters()
	testcluster.FlipBit(t, filepath.Join(full.DataDir, "artifacts", pin.SHA256))
	r := mustRun(t, c.Installation, "", "operator", "snapshot", "save", "--data-dir", full.DataDir,
		filepath.Join(t.TempDir(), "s"))
	if report := strings.Join(strings.Fields(r.Stdout), " "); !strings.Contains(report, "Clusters 2") ||
		!strings.Contains(report, "Missing artifact "+pin.SHA256) {
		t.Errorf("the snapshot is\n%s", r.Stdout)
	}
}
