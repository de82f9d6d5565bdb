//go:build integration

package chaos

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// fallBehind keeps a follower down until the others have dropped the entries that it lacks, and an artifact has been
// added.
func fallBehind(r *fixture) {
	m := pick(r, r.listMastersExcept(r.waitForLeader())...)
	installs := func() int { return strings.Count(m.Output(), "Installed remote snapshot") }
	end, before := kill(r, m), installs()
	peers, err := r.client.Peers(r.ctx())
	r.must(err)
	had := slices.MaxFunc(peers, func(a, b api.PeerHealth) int { return cmp.Compare(a.LastIndex, b.LastIndex) }).LastIndex
	r.addArtifact()
	for _, other := range r.listMastersExcept(m) {
		r.waitUntil(other.name+" to compact its log", func() error {
			for range snapshotEntries / 2 {
				r.must(r.client.SetLabels(r.ctx(), api.LabelsRequest{Name: r.pairs.cluster, User: "chaos", Labels: []api.Pair{}}))
			}
			// It compacts after taking a snapshot, so the one before the last must be far enough on.
			indexes := other.listSnapshots()
			return testcluster.Expect(len(indexes) > 1 && indexes[len(indexes)-2] > had+snapshotEntries,
				"it has the snapshots %v, and %s up to %d", indexes, m.name, had)
		})
	}
	end()
	r.waitUntil(m.name+" to be sent a snapshot",
		func() error { return testcluster.Expect(installs() > before, "it has logged none") })
	r.waitForArtifacts(m)
}

// listSnapshots returns the sorted log indexes of those on the master's disk.
func (m *master) listSnapshots() (indexes []uint64) {
	entries, _ := os.ReadDir(filepath.Join(m.dir, "snapshots")) // then it has none
	for _, entry := range entries {
		var term, index uint64
		if _, err := fmt.Sscanf(entry.Name(), "%d-%d-", &term, &index); err == nil &&
			!strings.HasSuffix(entry.Name(), ".tmp") {
			indexes = append(indexes, index)
		}
	}
	slices.Sort(indexes)
	return indexes
}

// addArtifact uploads one that no master has had, and names it in a cluster.
func (r *fixture) addArtifact() {
	const name = "Stored"
	if _, err := r.client.Cluster(r.ctx(), name); err == nil {
		r.must(r.client.DeleteCluster(r.ctx(), name, "chaos"))
	}
	path, _ := r.copyWithNewHash(r.small)
	_, err := r.client.CreateCluster(r.ctx(), defineCluster(name, r.upload(path), 1))
	r.must(err)
}

func wipe(r *fixture) {
	m := r.pickMaster()
	end := kill(r, m)
	r.must(os.RemoveAll(m.dir))
	if pick(r, true, false) { // otherwise it returns in the middle of any election
		r.waitForLeaderAmong(r.listMastersExcept(m))
		r.addArtifact()
	}
	end()
	r.waitForVoter(m)
	r.waitForArtifacts(m)
}

// waitForVoter waits until the process that now has a master's name is a voter.
func (r *fixture) waitForVoter(m *master) {
	r.t.Helper()
	r.waitUntil(m.name+" to vote", func() error {
		peers, err := m.client.Peers(r.ctx())
		return cmp.Or(
			err,
			r.checkVoters(),
			testcluster.Expect(!slices.ContainsFunc(peers, func(p api.PeerHealth) bool { return p.Problem != "" }), "%+v",
				peers),
		)
	})
}

// upgrade gives each master in turn a new build, in place or on an empty disk, and then resizes jobs of the old one.
func upgrade(r *fixture) {
	old, sum := r.build, ""
	r.build, sum = r.copyWithNewHash(old)
	fresh := pick(r, true, false)
	for _, i := range r.random.Perm(masterCount) {
		m := r.masters[i]
		if code := m.Stop(); code != 0 {
			r.t.Fatalf("%s stopped with %d", m.name, code)
		}
		if fresh {
			r.must(os.RemoveAll(m.dir))
		}
		m.Replace(r.build)
		r.waitForVoter(m)
		r.waitForArtifacts(m)
	}
	r.must(os.Remove(old))
	peers, err := r.client.Peers(r.ctx())
	r.must(err)
	if pinned := r.getJob(r.source).Metadata.ArtifactSHA256; pinned == sum ||
		slices.ContainsFunc(peers, func(p api.PeerHealth) bool { return p.Binary != sum }) {
		r.t.Fatalf("the new build is %s, the Source Job's %s, and the masters are %+v", sum, pinned, peers)
	}
	// Only a new worker needs the old binary.
	r.scale(r.client, r.source, 1, 3)
	r.resize(r.client, r.pairs, pick(r, 1, 2))
	r.waitForWorkers(r.client)
	r.allowed.passing[r.source]++
	r.scale(r.client, r.source, 1, 2)
}
