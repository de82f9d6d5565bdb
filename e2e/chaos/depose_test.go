//go:build integration

package chaos

import (
	"fmt"
	"slices"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// depose has the writes of two deposed leaders reach Nomad after their successor's own: a count, and where workers get
// their binary.
func depose(r *fixture) {
	stage := pick(r, 1, 2)
	count := r.pairs.counts[stage-1]
	for _, m := range r.masters {
		m.relay.hold("/scale")
	}
	r.scale(r.client, r.pairs, stage, count+2)
	first := r.waitForHeldRequest(r.masters)

	// Whoever leads next cannot adopt the jobs, and so does not get to scale them.
	for _, m := range r.listMastersExcept(first) {
		m.relay.hold("/v1/var/", "/scale")
	}
	end := pick(r, pause, partition)(r, first)
	second := r.waitForHeldRequest(r.listMastersExcept(first))
	r.pairs.counts[stage-1] = count
	r.resize(r.newClient(r.listMastersExcept(first)...), r.pairs, stage)
	end()
	r.waitForLeader()

	defer pause(r, second)()
	var late []func()
	for _, m := range r.masters {
		late = append(late, m.relay.releaseHeldWrites()...)
	}
	rest := r.listMastersExcept(second)
	r.waitForWorkers(r.newClient(rest...))
	r.waitUntil("the last leader to adopt the jobs", func() error {
		leader, err := r.findAgreedLeader(rest)
		if err != nil {
			return err
		}
		return r.checkAdoptedBy(leader)
	})
	// It must not get the chance to repair the damage before that is seen.
	defer pause(r, rest...)()
	before := r.readNomadSettings(stage)
	for _, deliver := range late {
		deliver()
	}
	if after := r.readNomadSettings(stage); !slices.Equal(after, before) {
		r.t.Fatalf("a deposed leader undid its successor's change: Nomad had %q, and has %q", before, after)
	}
}

func (r *fixture) waitForHeldRequest(masters []*master) *master {
	var i int
	r.waitUntil("a leader to write to Nomad", func() error {
		i = slices.IndexFunc(masters, func(m *master) bool { return m.relay.hasHeld() })
		return testcluster.Expect(i >= 0, "none has")
	})
	return masters[i]
}

// readNomadSettings returns what leaders have set in Nomad: a stage's count, and each job's address for artifacts.
func (r *fixture) readNomadSettings(stage int) []string {
	job, _, err := r.Nomad.API.Jobs().Info(r.pairs.nomadID(), nil)
	r.must(err)
	values := []string{fmt.Sprint(*job.LookupTaskGroup(fmt.Sprint("stage-", stage)).Count)}
	for _, j := range r.jobs() {
		url, err := r.artifactURL(j)
		r.must(err)
		values = append(values, url)
	}
	return values
}
