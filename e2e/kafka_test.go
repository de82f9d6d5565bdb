//go:build integration

package e2e

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
)

// broker is a Kafka cluster, with a new topic of eight partitions.
type broker struct {
	*kgo.Client
	t     *testing.T
	opts  []kgo.Opt
	topic string
}

// startBroker uses the brokers in MANTID_TEST_KAFKA, or else an in-process fake.
func startBroker(t *testing.T) (b *broker, parameters []string) {
	addrs := os.Getenv("MANTID_TEST_KAFKA")
	if addrs == "" {
		addrs = startFake(t).ListenAddrs()[0]
	}
	b = connect(t, addrs)
	return b, []string{"kafka.brokers=" + addrs, "kafka.topic=" + b.topic, "kafka.lateness=0s"}
}

func startFake(t *testing.T, opts ...kfake.Opt) *kfake.Cluster {
	fake, err := kfake.NewCluster(append(opts, kfake.NumBrokers(1))...)
	testcluster.Must(t, err)
	t.Cleanup(fake.Close)
	return fake
}

func connect(t *testing.T, addrs string, opts ...kgo.Opt) *broker {
	b := &broker{t: t, opts: append(opts, kgo.SeedBrokers(strings.Split(addrs, ",")...))}
	var err error
	defaults := []kgo.Opt{kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.ProducerLinger(5 * time.Millisecond)}
	b.Client, err = kgo.NewClient(append(defaults, b.opts...)...)
	testcluster.Must(t, err)
	t.Cleanup(b.Close)
	b.topic = b.newTopic()
	return b
}

func (b *broker) newTopic() string {
	name := "mantid-test-" + rand.Text()
	_, err := kadm.NewClient(b.Client).CreateTopic(b.t.Context(), 8, 1, nil, name)
	testcluster.Must(b.t, err)
	return name
}

func (b *broker) produce(at time.Time, event []byte) {
	b.Produce(
		context.Background(),
		&kgo.Record{Topic: b.topic, Timestamp: at, Value: event},
		func(_ *kgo.Record, err error) {
			if err != nil && b.t.Context().Err() == nil {
				b.t.Error(err)
			}
		},
	)
}

func (b *broker) getCommittedOffsets(group string) (sum int64) {
	// The partitions are named, since librdkafka's mock cannot list a group's.
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = group
	request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: b.topic, Partitions: []int32{0, 1, 2, 3, 4, 5, 6, 7}}}
	response, err := request.RequestWith(b.t.Context(), b.Client)
	if err != nil {
		return 0
	}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			sum += max(partition.Offset, 0)
		}
	}
	return sum
}

// waitForCommits waits until a group's offsets add up to expectedSum.
func (b *broker) waitForCommits(group string, expectedSum int64) {
	b.t.Helper()
	testcluster.WaitUntil(b.t, fmt.Sprint("commits that add up to ", expectedSum), func() error {
		sum := b.getCommittedOffsets(group)
		return testcluster.Expect(sum == expectedSum, "they add up to %d", sum)
	})
}

// findDefaultGroup returns the consumer group of a job cluster that sets no kafka.group, or "" if it has none yet.
func (b *broker) findDefaultGroup(cluster string) string {
	groups, _ := kadm.NewClient(b.Client).ListGroups(b.t.Context())
	for group := range groups {
		if strings.HasPrefix(group, "mantid-"+cluster) {
			return group
		}
	}
	return ""
}

// read gathers the rows that a job writes to a topic.
func (b *broker) read(topic string) *rowCollector {
	client, err := kgo.NewClient(append(b.opts, kgo.ConsumeTopics(topic), kgo.FetchMaxWait(100*time.Millisecond))...)
	testcluster.Must(b.t, err)
	y := &rowCollector{t: b.t, name: topic}
	var reading sync.WaitGroup
	b.t.Cleanup(reading.Wait)
	reading.Go(func() {
		defer client.Close()
		for b.t.Context().Err() == nil {
			client.PollFetches(b.t.Context()).EachRecord(func(r *kgo.Record) { y.add(r.Value) })
		}
	})
	return y
}

// startWebhook gathers the rows that a job posts, and returns the address. before, if not nil, can refuse a post.
func startWebhook(t *testing.T, before func() (status int)) (*rowCollector, string) {
	y := &rowCollector{t: t, name: "the webhook"}
	return y, "http://" + testplane.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var batch []json.RawMessage
		if json.NewDecoder(r.Body).Decode(&batch) != nil {
			return // its worker was killed
		}
		if before != nil {
			if status := before(); status != 0 {
				if status == http.StatusTooManyRequests {
					w.Header().Set("Retry-After", "1")
				}
				y.refusedCount.Add(1)
				w.WriteHeader(status)
				return
			}
		}
		for _, data := range batch {
			y.add(data)
		}
	}))
}

func TestKafka_LosesNothingToResizesOrKills(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	b, parameters := startBroker(t)
	sinkTopic := b.newTopic()
	counts := b.read(sinkTopic)
	copies, address := startWebhook(t, nil)
	counter := runMQL(in, "Counter"+rand.Text(), append(parameters, countQuery, "kafka.sinkTopic="+sinkTopic)...)
	copier := runMQL(
		in,
		"Copier"+rand.Text(),
		append(parameters, "query=select text as key, n as value", "webhook="+address)...)
	produced := map[string]int{} // by key and window; under the load's lock
	sent := 0
	l := startLoad(t, func(_ int, event []byte) {
		var e struct{ Text string }
		_ = json.Unmarshal(event, &e)
		now := time.Now()
		b.produce(now, event)
		produced[fmt.Sprint(e.Text, " ", now.Unix()*1000)]++
		sent++
	})
	check := func(mayRepeat bool) {
		t.Helper()
		l.mu.Lock()
		until, last := time.Now().Unix()*1000, sent
		l.mu.Unlock()
		counts.waitForRow("later windows", func(r row) bool { return r.Window.Start > until+1000 })
		l.mu.Lock()
		expected := maps.Clone(produced)
		l.mu.Unlock()
		testcluster.WaitUntil(t, "every row and event", func() error {
			got, ids, seen := map[string]int{}, map[string]string{}, map[int]bool{}
			for _, r := range counts.waitForRow("any row", func(row) bool { return true }) {
				id := fmt.Sprint(r.Key, " ", r.Window.Start)
				if r.Window.Start < until &&
					(r.Value != expected[id] || r.Partial || got[id] > 0 && !mayRepeat || r.ID == "" || cmp.Or(ids[id], r.ID) != r.ID) {
					t.Fatalf("a row is %+v, with %d produced and %d given before", r, expected[id], got[id])
				}
				got[id], ids[id] = r.Value, r.ID
			}
			for id := range expected {
				if _, start, _ := strings.Cut(id, " "); start < fmt.Sprint(until) && got[id] == 0 {
					return fmt.Errorf("the row of %s is missing", id)
				}
			}
			for _, r := range copies.waitForRow("any row", func(row) bool { return true }) {
				if seen[r.Value] && !mayRepeat {
					t.Fatalf("event %d came twice", r.Value)
				}
				seen[r.Value] = true
			}
			for n := range last {
				if !seen[n] {
					return fmt.Errorf("event %d is missing", n)
				}
			}
			return nil
		})
	}
	l.count(func() { resizeJobs(t, in, counter, copier) })
	check(false)
	testcluster.WaitUntil(t, "commits to follow the windows", func() error {
		offset := b.getCommittedOffsets(b.findDefaultGroup(counter.Metadata.Cluster))
		return testcluster.Expect(offset >= int64(sumCounts(l.counts)), "%d are committed", offset)
	})

	l.count(func() {
		for _, stage := range []int{2, 1} {
			for _, job := range []api.Job{counter, copier} {
				job = in.ScaleStage(job, stage, 2)
				waitForInput(in, job)
				testcluster.Must(t, syscall.Kill(in.WorkerPID(testcluster.StageWorkers(job, stage)[0]), syscall.SIGKILL))
			}
			check(true)
		}
		runMQL(in, counter.Metadata.Cluster, append(parameters, countQuery, "kafka.sinkTopic="+sinkTopic)...)
		check(true)
	})
}

func TestKafka_CommitsOnlyWhatHasLeftTheJob(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	b, parameters := startBroker(t)
	var mu sync.Mutex
	refusals, refusing := 0, true
	y, address := startWebhook(t, func() int {
		mu.Lock()
		defer mu.Unlock()
		if refusals++; refusing {
			return http.StatusServiceUnavailable
		}
		return 0
	})
	const n = 30_000 // of which the sink's queue takes about a quarter
	for i := range n {
		b.produce(time.Now(), fmt.Appendf(nil, `{"value":%d,"pad":"%02000d"}`, i, 0))
	}
	testcluster.Must(t, b.Flush(t.Context()))
	job := runMQL(in, "Copier", append(parameters, "query=select *", "webhook="+address, "kafka.group="+b.topic)...)
	committed := func() int64 { return b.getCommittedOffsets(b.topic) }
	in.WaitJob("Copier", "its sink's problem, and lag", func(job api.Job) bool {
		first, last := job.Workers[0].Report, job.Workers[len(job.Workers)-1].Report
		return first != nil && last != nil && first.Lag > n/2 && strings.Contains(last.Problem, "503")
	})
	if offset := committed(); offset != 0 {
		t.Errorf("%d records were committed before any had left", offset)
	}
	mu.Lock()
	refusing = false
	mu.Unlock()
	testcluster.WaitUntil(t, "all to be committed",
		func() error { return testcluster.Expect(committed() == n, "%d are", committed()) })
	seen := map[int]bool{}
	for _, r := range y.waitForRow("any row", func(row) bool { return true }) {
		seen[r.Value] = true
	}
	if in.WaitJob(job.Metadata.Cluster, "no lag",
		func(job api.Job) bool { return job.Workers[0].Report != nil && job.Workers[0].Report.Lag == 0 }); len(
		seen,
	) != n {
		t.Errorf("%d of %d records arrived", len(seen), n)
	}
}

func TestKafka_RecordsThatComeLateGiveTheirWindowAMarker(t *testing.T) {
	t.Parallel()
	in := testcluster.StartDev(t).Installation
	b, parameters := startBroker(t)
	y, address := startWebhook(t, nil)
	windowStart := time.Now().Add(-time.Hour).Truncate(time.Second)
	produce := func(at time.Time) {
		b.produce(at, []byte(`{"text":"a"}`))
		testcluster.Must(t, b.Flush(t.Context()))
	}
	produce(windowStart)
	produce(time.Now())
	runMQL(in, "Late", append(parameters, countQuery, "webhook="+address, "kafka.group="+b.topic, "kafka.idle=1s")...)
	isOfWindow := func(r row) bool { return r.Window.Start == windowStart.UnixMilli() }
	if rows := y.waitForRow("the first window", isOfWindow); rows[0].Partial || rows[0].Value != 1 {
		t.Fatalf("the rows are %+v", rows)
	}
	produce(windowStart)
	y.waitForRow("its marker", func(r row) bool { return isOfWindow(r) && r.marker })
}

func TestKafka_SourceServesQueriesOverTLSAndSASL(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	donor := httptest.NewTLSServer(nil) // for its certificate
	defer donor.Close()
	addr := startFake(t, kfake.TLS(&tls.Config{Certificates: donor.TLS.Certificates}), kfake.EnableSASL(),
		kfake.Superuser("SCRAM-SHA-256", "ops", "hunter2")).ListenAddrs()[0]
	b := connect(t, addr,
		kgo.DialTLSConfig(&tls.Config{RootCAs: donor.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}),
		kgo.SASL(scram.Auth{User: "ops", Pass: "hunter2"}.AsSha256Mechanism()))
	ca := writeFile(t, "ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}))
	run := func(name, password string) {
		in.RunJob("builtin:kafka-source", "--name", name, "-p", "kafka.brokers="+addr, "-p", "kafka.topic="+b.topic, "-p",
			"kafka.caFile="+ca, "-p", "kafka.sasl=scram-sha-256", "-p", "kafka.user=ops", "--secret",
			"kafka.password=@"+writeFile(t, "password", []byte(password)))
	}
	run("Orders", "hunter2\r\n")
	_, err := in.Client.SetStreamMap(t.Context(),
		api.StreamMap{Mappings: map[string]map[string]string{api.DefaultKey: {"orders": "Orders"}}})
	testcluster.Must(t, err)
	query := startQuery(t, in, "select id, token from orders where total > 10 limit 1")
	testcluster.WaitUntil(t, "a row", func() error {
		b.produce(time.Now(), []byte(`{"id":1,"total":5}`))
		b.produce(time.Now(), []byte("{\n \"id\": 2, \"total\": 50, \"token\": \"t\"\n}"))
		return testcluster.Expect(!query.Running(), "%s", query.Output())
	})
	if rows := parseRows(query); len(rows) != 1 || rows[0] != `{"id":2,"token":"***"}` {
		t.Errorf("the query gave %s", query.Output())
	}
	run("Refused", "wrong")
	in.WaitJob("Refused", "a problem",
		func(job api.Job) bool { return job.Workers[0].Report != nil && job.Workers[0].Report.Problem != "" })
}
