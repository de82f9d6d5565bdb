//go:build integration

package e2e

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

const copyQuery = "query=select text as key"

// kafkaFixture is an installation, a Kafka cluster with a topic of two or more partitions, and a webhook for one job.
type kafkaFixture struct {
	*broker
	in    *testcluster.Installation
	fake  *kfake.Cluster // nil on another kind of cluster
	addrs string
	// parameters are added to those of every job.
	parameters []string
	admin      *kadm.Client
	rows       *rowCollector
	webhookURL string
	job        api.Job
}

func startKafkaFixture(t *testing.T) *kafkaFixture {
	t.Parallel()
	f := &kafkaFixture{in: testcluster.StartDev(t).Installation, fake: startFake(t)}
	f.addrs = f.fake.ListenAddrs()[0]
	f.broker = connect(t, f.addrs, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	f.admin = kadm.NewClient(f.Client)
	f.topic = "events"
	f.createTopic(2)
	f.rows, f.webhookURL = startWebhook(t, nil)
	return f
}

func (f *kafkaFixture) createTopic(partitionCount int32) {
	_, err := f.admin.CreateTopic(f.t.Context(), partitionCount, 1, nil, f.topic)
	testcluster.Must(f.t, err)
}

func (f *kafkaFixture) recreateTopic(partitionCount int32) {
	_, err := f.admin.DeleteTopic(f.t.Context(), f.topic)
	testcluster.Must(f.t, err)
	f.PurgeTopicsFromClient(f.topic)
	f.createTopic(partitionCount)
}

// runJob starts a job whose consumer group has the topic's name.
func (f *kafkaFixture) runJob(parameters ...string) {
	parameters = slices.Concat(parameters, f.parameters)
	f.job = runMQL(f.in, "Reader", append(parameters, "kafka.brokers="+f.addrs, "kafka.topic="+f.topic,
		"kafka.group="+f.topic, "kafka.lateness=0s", "kafka.idle=1s", "webhook="+f.webhookURL)...)
}

// produceKeys writes one event for each key to a partition.
func (f *kafkaFixture) produceKeys(partition int32, timestamp time.Time, keys ...string) {
	var records []*kgo.Record
	for _, key := range keys {
		value := fmt.Appendf(nil, `{"text":%q}`, key)
		records = append(records, &kgo.Record{Topic: f.topic, Partition: partition, Timestamp: timestamp, Value: value})
	}
	testcluster.Must(f.t, f.ProduceSync(f.t.Context(), records...).FirstErr())
}

// waitForRow returns the first row of a key.
func (f *kafkaFixture) waitForRow(key string) row {
	f.t.Helper()
	hasKey := func(r row) bool { return r.Key == key }
	rows := f.rows.waitForRow("the row of "+key, hasKey)
	return rows[slices.IndexFunc(rows, hasKey)]
}

func (f *kafkaFixture) expectCompleteRow(key string, expectedCount int) {
	f.t.Helper()
	if r := f.waitForRow(key); r.Partial || r.Value != expectedCount {
		f.t.Errorf("the row is %+v, expected a complete one with the count %d", r, expectedCount)
	}
}

func (f *kafkaFixture) waitForProblem(text string) {
	f.t.Helper()
	f.in.WaitJob("Reader", "a problem that names "+text, func(job api.Job) bool {
		return slices.ContainsFunc(job.Workers, func(w api.Worker) bool {
			return w.Report != nil && strings.Contains(w.Report.Problem, text)
		})
	})
}

func (f *kafkaFixture) waitForDropCount(reason string, expected int64) {
	f.t.Helper()
	f.in.WaitJob("Reader", fmt.Sprint(expected, " drops for ", reason), func(job api.Job) bool {
		var count int64
		for _, w := range job.Workers {
			if w.Report != nil {
				count += w.Report.Dropped[reason]
			}
		}
		return count == expected
	})
}

// expectNoReplay fails if a worker has been restarted since runJob.
func (f *kafkaFixture) expectNoReplay() {
	f.t.Helper()
	job, err := f.in.Client.Job(f.t.Context(), f.job.Metadata.JobID)
	testcluster.Must(f.t, err)
	if restartCount := job.Metadata.NextWorkerNumber - f.job.Metadata.NextWorkerNumber; restartCount != 0 {
		f.t.Errorf("%d workers were restarted, expected none", restartCount)
	}
}

func (f *kafkaFixture) commitOffset(partition int32, offset int64) {
	offsets := kadm.Offsets{}
	offsets.AddOffset(f.topic, partition, offset, -1)
	testcluster.Must(f.t, f.admin.CommitAllOffsets(f.t.Context(), f.topic, offsets))
}

func (f *kafkaFixture) removeLeader(partition int32) *kfake.FaultHandle {
	return f.fake.Fault(kfake.Fault{
		Keys:  []kmsg.Key{kmsg.Metadata, kmsg.ListOffsets, kmsg.Fetch},
		Topic: f.topic, Partitions: []int32{partition}, Err: kerr.LeaderNotAvailable, Count: -1,
	})
}

func TestKafka_PartitionEmptiedByRetentionHoldsNoWindow(t *testing.T) {
	f := startKafkaFixture(t)
	f.produceKeys(0, time.Now(), slices.Repeat([]string{"expired"}, 10)...)
	f.commitOffset(0, 5)
	logStart := kadm.Offsets{}
	logStart.AddOffset(f.topic, 0, 10, -1)
	_, err := f.admin.DeleteRecords(t.Context(), logStart)
	testcluster.Must(t, err)
	f.produceKeys(1, time.Now(), "kept")
	f.runJob(countQuery)
	if r := f.waitForRow("kept"); !r.Partial {
		t.Errorf("the row is %+v, expected a partial one", r)
	}
	f.waitForDropCount("job_slow", 5)
	f.waitForCommits(f.topic, 11)
}

func TestKafka_PartitionWhoseLastRecordsWereCompactedHoldsNoWindow(t *testing.T) {
	f := startKafkaFixture(t)
	f.produceKeys(0, time.Now(), "removed", "removed")
	// Compaction keeps a log's last batch, without its records.
	emptyBatch := kmsg.RecordBatch{Length: 49, Magic: 2, LastOffsetDelta: 1, ProducerID: -1}
	f.replaceBatch(0, emptyBatch)
	f.produceKeys(1, time.Now(), "kept")
	f.runJob(countQuery)
	f.expectCompleteRow("kept", 1)
	f.waitForCommits(f.topic, 3)
}

func TestKafka_RecreatedTopicIsReadFromItsStart(t *testing.T) {
	f := startKafkaFixture(t)
	f.runJob(countQuery, "kafka.start=latest")
	testcluster.WaitUntil(t, "both partitions to be claimed", func() error {
		offsets, _ := f.admin.FetchOffsets(t.Context(), f.topic)
		return testcluster.Expect(len(offsets[f.topic]) == 2, "the offsets are %v", offsets)
	})
	f.produceKeys(0, time.Now(), "old", "old")
	f.waitForCommits(f.topic, 2)
	f.recreateTopic(1)
	f.produceKeys(0, time.Now().Add(time.Second), "new", "new", "new")
	if r := f.waitForRow("new"); r.Value != 3 {
		t.Errorf("the row is %+v, expected the count 3", r)
	}
	f.rows.waitForRow("a marker", func(r row) bool { return r.marker })
	f.waitForProblem("created again")
	f.expectNoReplay()
}

// A worker can be given partitions of a topic before it has learned that the topic was deleted.
func TestKafka_ReleasingAnUnreadPartitionOfADeletedTopicCausesNoReplay(t *testing.T) {
	f := startKafkaFixture(t)
	fault := f.fake.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.OffsetCommit}, Group: f.topic, Err: kerr.UnknownTopicID, Count: -1,
	})
	f.runJob(copyQuery)
	f.waitForProblem("UNKNOWN_TOPIC_ID")
	f.in.Scale(f.job, 2)
	f.in.WaitJob("Reader", "both workers holding a partition", func(job api.Job) bool {
		readers := testcluster.StageWorkers(job, 1)
		return len(readers) == 2 && !slices.ContainsFunc(readers, func(w api.Worker) bool {
			return w.Report == nil || !strings.Contains(w.Report.Problem, "UNKNOWN_TOPIC_ID")
		})
	})
	fault.Remove()
	f.job.Metadata.NextWorkerNumber++ // the scale-out's
	f.expectNoReplay()
}

func TestKafka_LeaderlessPartitionStopsNoOther(t *testing.T) {
	f := startKafkaFixture(t)
	f.produceKeys(0, time.Now(), "delayed")
	f.produceKeys(1, time.Now(), "a", "b")
	fault := f.removeLeader(0)
	f.runJob(copyQuery)
	f.waitForCommits(f.topic, 2)
	f.waitForProblem("partition 0")
	fault.Remove()
	f.waitForRow("delayed")
	f.waitForCommits(f.topic, 3)
	f.expectNoReplay()
}

// A new leader that has no record of its own yet cannot say where its log diverged, so the client reads from the start.
func TestKafka_ClientResetRepeatsNoRecord(t *testing.T) {
	f := startKafkaFixture(t)
	f.produceKeys(0, time.Now(), "before")
	f.runJob(copyQuery)
	f.waitForRow("before")
	var hasValidated atomic.Bool
	f.fake.ControlKey(int16(kmsg.OffsetForLeaderEpoch), func(kmsg.Request) (kmsg.Response, error, bool) {
		hasValidated.Store(true)
		return nil, nil, false
	})
	f.fake.ShufflePartitionLeaders()
	testcluster.WaitUntil(t, "the client to validate its offset", func() error {
		return testcluster.Expect(hasValidated.Load(), "it has not")
	})
	f.produceKeys(0, time.Now(), "after")
	rows := f.rows.waitForRow("the later record", func(r row) bool { return r.Key == "after" })
	if len(rows) != 2 {
		t.Errorf("the rows are %+v, expected each of two once", rows)
	}
}

func TestKafka_CoordinatorFailoverCausesNoReplay(t *testing.T) {
	f := startKafkaFixture(t)
	f.produceKeys(0, time.Now(), "before")
	f.runJob(copyQuery)
	f.job = f.in.Scale(f.job, 2)
	f.produceKeys(1, time.Now(), "before")
	f.waitForCommits(f.topic, 2)
	const failoverDuration = 9 * time.Second // Kafka's default broker.session.timeout.ms
	end := time.Now().Add(failoverDuration)
	fault := f.fake.Fault(kfake.Fault{
		Keys:  []kmsg.Key{kmsg.Heartbeat, kmsg.OffsetCommit, kmsg.FindCoordinator, kmsg.JoinGroup},
		Group: f.topic, Err: kerr.CoordinatorNotAvailable, Count: -1,
		When: func(kmsg.Request) bool { return time.Now().Before(end) },
	})
	testcluster.WaitUntil(t, "both workers to retry", func() error {
		return testcluster.Expect(fault.Hits() >= 8, "%d requests have failed", fault.Hits())
	})
	testcluster.Must(t,
		f.in.Client.Scale(t.Context(), api.ScaleRequest{JobID: f.job.Metadata.JobID, Stage: 1, Workers: 1}))
	f.produceKeys(0, time.Now(), "during")
	f.in.WaitStage(f.job, 1, 1)
	f.waitForCommits(f.topic, 3)
	f.expectNoReplay()
}

func TestKafka_RecordFromTheFutureStopsNoCommitAndClosesNoWindow(t *testing.T) {
	f := startKafkaFixture(t)
	start := time.Now().Add(-time.Hour)
	f.produceKeys(0, start, "backlog")
	f.produceKeys(0, time.Now().AddDate(5, 0, 0), "future")
	f.produceKeys(1, start.Add(time.Second), "other")
	f.runJob(countQuery)
	f.expectCompleteRow("other", 1)
	f.produceKeys(0, start.Add(10*time.Minute), "later", "later")
	f.expectCompleteRow("later", 2)
	f.waitForCommits(f.topic, 5)
	f.waitForDropCount("invalid_event", 1)
}

func TestKafka_InstallationsDoNotShareTheDefaultGroup(t *testing.T) {
	f := startKafkaFixture(t)
	f.produceKeys(0, time.Now(), "a")
	parameters := []string{copyQuery, "kafka.brokers=" + f.addrs, "kafka.topic=" + f.topic}
	runMQL(f.in, "Reader", append(parameters, "webhook="+f.webhookURL)...)
	f.waitForRow("a")
	testcluster.WaitUntil(t, "a commit", func() error {
		return testcluster.Expect(f.getCommittedOffsets(f.findDefaultGroup("Reader")) == 1, "there is none")
	})
	otherRows, otherURL := startWebhook(t, nil)
	runMQL(testcluster.StartDev(t).Installation, "Reader", append(parameters, "webhook="+otherURL)...)
	otherRows.waitForRow("the same record", func(r row) bool { return r.Key == "a" })
}

// replaceBatch answers a fetch from offset 0 of a partition with batch, and with nothing for other partitions.
func (f *kafkaFixture) replaceBatch(partition int32, batch kmsg.RecordBatch) {
	const crcOffset = 21 // the checksum covers what follows it
	batch.CRC = int32(crc32.Checksum(batch.AppendTo(nil)[crcOffset:], crc32.MakeTable(crc32.Castagnoli)))
	f.fake.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		request := r.(*kmsg.FetchRequest)
		isReplaced := func(p kmsg.FetchRequestTopicPartition) bool { return p.Partition == partition && p.FetchOffset == 0 }
		if len(request.Topics) == 0 || !slices.ContainsFunc(request.Topics[0].Partitions, isReplaced) {
			return nil, nil, false
		}
		f.fake.KeepControl()
		result := kmsg.NewFetchResponseTopicPartition()
		result.Partition, result.RecordBatches = partition, batch.AppendTo(nil)
		result.HighWatermark, result.LastStableOffset = int64(batch.LastOffsetDelta+1), int64(batch.LastOffsetDelta+1)
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.Topics = []kmsg.FetchResponseTopic{{
			Topic: request.Topics[0].Topic, TopicID: request.Topics[0].TopicID,
			Partitions: []kmsg.FetchResponseTopicPartition{result},
		}}
		return response, nil, true
	})
}
