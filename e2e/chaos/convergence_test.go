//go:build integration

package chaos

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/discovery"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// waitForConvergence waits until the masters, Nomad, Consul and the processes all agree with the desired state.
func (r *fixture) waitForConvergence() {
	r.t.Helper()
	r.waitUntil("three voters", r.checkVoters)
	r.waitUntil("the nodes to be ready", r.Ready)
	r.waitForWorkers(r.client)
	r.waitUntil("Nomad to name the leader", func() error {
		leader, err := r.findAgreedLeader(r.masters)
		if err != nil {
			return err
		}
		return r.checkAdoptedBy(leader)
	})
	r.waitUntil("Consul to list the workers and the masters", func() (err error) {
		for _, j := range r.jobs() {
			err = cmp.Or(err, r.checkConsulHealth(discovery.ServiceName(j.cluster), sum(j.counts)))
		}
		return cmp.Or(err, r.checkConsulHealth(discovery.MasterService, masterCount))
	})
}

func sum(counts []int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}

func (r *fixture) checkVoters() error {
	for _, m := range r.masters {
		if !m.Running() {
			r.t.Fatalf("%s has exited", m.name)
		}
		status, err := m.client.Status(r.ctx())
		if len(status.Peers) != masterCount || status.Leader == "" ||
			slices.ContainsFunc(status.Peers, func(p api.Peer) bool { return !p.Voter }) {
			return cmp.Or(err, fmt.Errorf("%s says %+v", m.name, status))
		}
	}
	return nil
}

func (r *fixture) checkConsulHealth(service string, expected int) error {
	entries, _, err := r.Consul.API.Health().Service(service, "", true, nil)
	return cmp.Or(err,
		testcluster.Expect(len(entries) == expected, "%d of %s pass, expected %d", len(entries), service, expected))
}

// checkAdoptedBy returns nil if new allocations of every job would get their binary from a master.
func (r *fixture) checkAdoptedBy(m *master) error {
	for _, j := range r.jobs() {
		if url, err := r.artifactURL(j); err != nil {
			return err
		} else if !strings.HasSuffix(url, "//"+m.addr) {
			return fmt.Errorf("the workers of %s would get their binary from %s, and not from %s at %s", j.id, url, m.name,
				m.addr)
		}
	}
	return nil
}

func (r *fixture) artifactURL(j *runningJob) (string, error) {
	variable, _, err := r.Nomad.API.Variables().Read("nomad/jobs/"+j.nomadID(), nil)
	if err != nil {
		return "", err
	}
	return variable.Items["artifact_url"], nil
}

// waitForWorkers waits until every stage has its count of started workers, and the nodes run those and no others.
func (r *fixture) waitForWorkers(client *api.Client) {
	r.t.Helper()
	r.waitUntil("exactly the desired workers", func() error {
		registered, err := r.listStartedAllocations(client)
		if err != nil {
			return err
		}
		var running []string
		for _, w := range r.Workers() {
			running = append(running, w.AllocID)
		}
		slices.Sort(running)
		return testcluster.Expect(slices.Equal(running, registered),
			"the allocations %.8s are registered, and %.8s have processes", registered, running)
	})
}

// listStartedAllocations returns the sorted allocations of all workers, or an error unless each stage has exactly its count, all
// listStartedAllocations.
func (r *fixture) listStartedAllocations(client *api.Client) (allocIDs []string, _ error) {
	for _, j := range r.jobs() {
		job, err := client.Job(r.ctx(), j.id)
		if err != nil {
			return nil, err
		}
		for i, count := range j.counts {
			if job.Started(i+1) != count || len(job.Workers) != sum(j.counts) || job.Stages[i].NumWorkers != count {
				return nil, fmt.Errorf("%s should have %v, and has %s %q", j.id, j.counts, describeWorkers(job.Workers),
					job.Messages)
			}
		}
		for _, w := range job.Workers {
			allocIDs = append(allocIDs, w.AllocID)
		}
	}
	slices.Sort(allocIDs)
	return allocIDs, nil
}

func describeWorkers(workers []api.Worker) (all []string) {
	for _, w := range workers {
		all = append(all, fmt.Sprintf("{%d.%d #%d %.8s %s %s}", w.Stage, w.Index, w.Number, w.AllocID, w.Phase, w.Reason))
	}
	return all
}

// waitForEqualStates waits until the masters have applied the same commands, and then expects one state of them. The
// caller stops its writes.
func (r *fixture) waitForEqualStates() {
	r.t.Helper()
	var peers []api.PeerHealth
	r.waitUntil("the masters to catch up", func() (err error) {
		peers, err = r.client.Peers(r.ctx())
		behind := slices.ContainsFunc(peers,
			func(p api.PeerHealth) bool { return p.StateHash == "" || p.StateIndex != peers[0].StateIndex })
		return cmp.Or(err, testcluster.Expect(len(peers) == masterCount && !behind, "%+v", peers))
	})
	if slices.ContainsFunc(peers, func(p api.PeerHealth) bool { return p.StateHash != peers[0].StateHash }) {
		r.t.Fatalf("the masters' states differ at one index: %+v", peers)
	}
}

// waitForArtifacts waits until a master holds, intact, the artifacts of all jobs and of all clusters' versions.
func (r *fixture) waitForArtifacts(m *master) {
	r.t.Helper()
	sums := map[string]bool{}
	for _, j := range r.jobs() {
		sums[r.getJob(j).Metadata.ArtifactSHA256] = true
	}
	clusters, err := r.client.Clusters(r.ctx())
	r.must(err)
	for _, c := range clusters {
		for _, v := range c.Versions {
			sums[v.ArtifactRef.SHA256] = true
		}
	}
	delete(sums, "")
	for expected := range sums {
		r.waitUntil(m.name+" to hold its artifacts", func() error {
			f, err := os.Open(filepath.Join(m.dir, "artifacts", expected))
			if err != nil {
				return err
			}
			defer f.Close()
			hash := sha256.New()
			_, err = io.Copy(hash, f)
			return cmp.Or(err, testcluster.Expect(fmt.Sprintf("%x", hash.Sum(nil)) == expected, "%s is damaged", f.Name()))
		})
	}
}

func (r *fixture) getJob(j *runningJob) api.Job {
	r.t.Helper()
	job, err := r.client.Job(r.ctx(), j.id)
	r.must(err)
	return job
}
