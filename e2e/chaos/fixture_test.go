//go:build integration

package chaos

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/discovery"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

const masterCount, nodeCount = 3, 2

// fixture is the installation under test, with its load.
type fixture struct {
	t *testing.T
	*testcluster.Fleet
	network  *testcluster.Network
	security *testcluster.Security
	masters  []*master
	client   *api.Client // of all masters
	// build is the path of the mantid that masters are to run.
	build string
	// small is the path of a program to upload.
	small string
	// random and allowed are the present fault's.
	random  *mathrand.Rand
	allowed permittedEffects

	// pairs has two workers or more in each stage, and singles one. Both read source.
	source, pairs, singles *runningJob
	// replays has two workers or more in each stage, and reads the same events from Kafka.
	replays *runningJob
	kafka   *kafkaLoad
	events  *eventLoad
	calls   *callLoad
}

type master struct {
	*testcluster.Process
	name, addr, raftAddr, dir string
	host                      *testcluster.Host
	relay                     *relay
	client                    *api.Client // of this master alone
}

type runningJob struct {
	cluster, id string
	// counts are the desired ones, from stage 1.
	counts []int
}

func (j *runningJob) nomadID() string { return discovery.DefaultInstallation + "-" + j.id }

type programs struct{ mantid, numbers, small string }

func buildPrograms(t *testing.T) programs {
	return programs{
		testcluster.Binary(t),
		testcluster.Build(t, "./e2e/chaos/numbers"),
		testcluster.Build(t, "./internal/testing/testcluster/crasher"),
	}
}

func startFixture(t *testing.T, network *testcluster.Network, built programs) *fixture {
	r := &fixture{t: t, network: network, security: testcluster.NewSecurity(t)}
	r.build, _ = r.copyWithNewHash(built.mantid)
	r.small, _ = r.copyWithNewHash(built.small)
	r.Fleet = testcluster.StartFleet(t, network, nodeCount)
	for i := range masterCount {
		m := &master{name: fmt.Sprint("m", i+1), dir: filepath.Join(t.TempDir(), "data"), host: network.NewHost()}
		ports := m.host.Ports(t, 2)
		m.addr, m.raftAddr = fmt.Sprint("127.0.0.1:", ports[0]), fmt.Sprint("127.0.0.1:", ports[1])
		m.relay, m.client = startRelay(t, r.Servers, r.Nomad.Addr), r.newClient(m)
		r.startMaster(m)
		r.masters = append(r.masters, m)
	}
	r.client = r.newClient(r.masters...)
	r.waitForLeader()
	r.events = r.newEventLoad()
	numbers := r.upload(built.numbers)
	r.source = r.launch(api.DefaultSourceCluster, api.PublishSourceArtifact, 2)
	r.pairs = r.launch("Pairs", numbers, 2, 2)
	r.singles = r.launch("Singles", numbers, 1, 1)
	r.kafka = r.startKafka()
	r.replays = r.launch(kafkaCluster, numbers, 2, 2)
	r.waitForConvergence()
	r.events.start()
	r.calls = r.startCalls()
	return r
}

func (r *fixture) jobs() []*runningJob { return []*runningJob{r.source, r.pairs, r.singles, r.replays} }

func (r *fixture) ctx() context.Context { return r.t.Context() }

func (r *fixture) must(err error) {
	r.t.Helper()
	testcluster.Must(r.t, err)
}

// waitUntil is [testcluster.WaitUntil], at a pace that leaves the processors to the processes under test.
func (r *fixture) waitUntil(what string, condition func() error) {
	r.t.Helper()
	pace := time.NewTicker(100 * time.Millisecond)
	defer pace.Stop()
	testcluster.WaitUntil(r.t, what, func() error {
		err := condition()
		if err != nil {
			<-pace.C
		}
		return err
	})
}

// copyWithNewHash copies a program with a trailer that gives it a hash of its own, which is all that tells builds apart.
func (r *fixture) copyWithNewHash(program string) (path, sum string) {
	content, err := os.ReadFile(program)
	r.must(err)
	content, path = append(content, rand.Text()...), filepath.Join(r.t.TempDir(), filepath.Base(program))
	r.must(os.WriteFile(path, content, 0o700))
	return path, fmt.Sprintf("%x", sha256.Sum256(content))
}

func (r *fixture) upload(path string) (artifact string) {
	f, err := os.Open(path)
	r.must(err)
	defer f.Close()
	info, err := f.Stat()
	r.must(err)
	pin, err := r.client.Upload(r.ctx(), f, info.Size())
	r.must(err)
	return pin.Location()
}

func defineCluster(name, artifact string, counts ...int) api.ClusterDefinition {
	def := api.JobDefinition{
		Name: name, User: "chaos", Artifact: artifact, SchedulingInfo: api.SchedulingInfo{Stages: map[int]api.Stage{}},
		// A drain moves one worker straight after another, which is the hardest pace.
		MigrationConfig: &api.MigrationConfig{Strategy: "PERCENTAGE", ConfigString: `{"percentToMove":25,"intervalMs":0}`},
	}
	for i, count := range counts {
		def.SchedulingInfo.Stages[i+1] = api.Stage{
			NumberOfInstances: count, Scalable: true, SoftConstraints: []string{api.UniqueHost},
			Machine: api.Machine{CPUCores: 0.5, MemoryMB: 512, NetworkMbps: 10, DiskMB: 256},
		}
	}
	return api.ClusterDefinition{JobDefinition: def}
}

func (r *fixture) launch(cluster, artifact string, counts ...int) *runningJob {
	def := defineCluster(cluster, artifact, counts...)
	if !api.IsBuiltin(artifact) {
		def.JobDefinition.Parameters = []api.Pair{{Name: "webhook", Value: r.events.registerWebhook(cluster)}}
	}
	if cluster == kafkaCluster {
		def.JobDefinition.Parameters = append(def.JobDefinition.Parameters, r.kafka.getParameters()...)
	}
	_, err := r.client.CreateCluster(r.ctx(), def)
	r.must(err)
	job, err := r.client.Submit(r.ctx(), api.SubmitRequest{Name: cluster})
	r.must(err)
	return &runningJob{cluster, job.Metadata.JobID, counts}
}

// scale sets a stage's count through a client, and does not wait for its workers.
func (r *fixture) scale(client *api.Client, j *runningJob, stage, count int) {
	r.t.Helper()
	r.must(client.Scale(r.ctx(), api.ScaleRequest{JobID: j.id, Stage: stage, Workers: count}))
	j.counts[stage-1] = count
}

// resize takes a stage from two workers to three, or back.
func (r *fixture) resize(client *api.Client, j *runningJob, stage int) {
	r.t.Helper()
	count := 2
	if j.counts[stage-1] == 2 {
		count = 3
	}
	r.scale(client, j, stage, count)
}

func (r *fixture) waitForLeader() *master { return r.waitForLeaderAmong(r.masters) }

// waitForLeaderAmong waits until some masters agree that one of them leads.
func (r *fixture) waitForLeaderAmong(masters []*master) (leader *master) {
	r.t.Helper()
	r.waitUntil("a leader", func() (err error) {
		leader, err = r.findAgreedLeader(masters)
		return err
	})
	return leader
}

func (r *fixture) findAgreedLeader(masters []*master) (leader *master, _ error) {
	for _, m := range masters {
		status, err := m.client.Status(r.ctx())
		i := slices.IndexFunc(masters, func(m *master) bool { return m.name == status.Leader })
		if i < 0 || leader != nil && leader != masters[i] {
			return nil, cmp.Or(err, fmt.Errorf("%s says that it is %q", m.name, status.Leader))
		}
		leader = masters[i]
	}
	return leader, nil
}

func (r *fixture) listMastersExcept(m *master) []*master {
	return slices.DeleteFunc(slices.Clone(r.masters), func(other *master) bool { return other == m })
}

func pick[T any](r *fixture, from ...T) T { return from[r.random.IntN(len(from))] }

// pickMaster is the leader two times in three.
func (r *fixture) pickMaster() *master {
	leader := r.waitForLeader()
	m := pick(r, leader, leader, pick(r, r.listMastersExcept(leader)...))
	r.t.Logf("  of %s, with %s leading", m.name, leader.name)
	return m
}
