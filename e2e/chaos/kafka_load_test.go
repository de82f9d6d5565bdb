//go:build integration

package chaos

import (
	"cmp"
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

const (
	kafkaCluster, kafkaTopic, kafkaGroup = "Replays", "numbers", "chaos"
	kafkaPartitionCount                  = 6
)

// kafkaLoad is three kfake brokers in the test's process, and the producer that copies every event to their topic.
type kafkaLoad struct {
	fixture  *fixture
	brokers  *kfake.Cluster
	producer *kgo.Client
	admin    *kadm.Client
	// producedCount chooses each record's partition.
	producedCount atomic.Int32
}

func (r *fixture) startKafka() *kafkaLoad {
	brokers, err := kfake.NewCluster(
		kfake.Ports(testcluster.FreePorts(r.t, 3)...), kfake.SeedTopics(kafkaPartitionCount, kafkaTopic))
	r.must(err)
	r.t.Cleanup(brokers.Close)
	producer, err := kgo.NewClient(
		kgo.SeedBrokers(brokers.ListenAddrs()...), kgo.DefaultProduceTopic(kafkaTopic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(100*time.Millisecond),
		// Produce is called under the event load's lock, and must not block while a partition has no leader.
		kgo.MaxBufferedRecords(1_000_000), kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
	)
	r.must(err)
	r.t.Cleanup(producer.Close)
	return &kafkaLoad{fixture: r, brokers: brokers, producer: producer, admin: kadm.NewClient(producer)}
}

func (k *kafkaLoad) getParameters() []api.Pair {
	return []api.Pair{
		{Name: "kafka.brokers", Value: strings.Join(k.brokers.ListenAddrs(), ",")},
		{Name: "kafka.topic", Value: kafkaTopic},
		{Name: "kafka.group", Value: kafkaGroup},
		{Name: "kafka.lateness", Value: "0s"}, // one producer keeps each partition in order
	}
}

func (k *kafkaLoad) produce(timestamp time.Time, event []byte) {
	record := &kgo.Record{Partition: k.producedCount.Add(1) % kafkaPartitionCount, Timestamp: timestamp, Value: event}
	k.producer.Produce(context.Background(), record, func(_ *kgo.Record, err error) {
		if err != nil && k.fixture.ctx().Err() == nil {
			k.fixture.t.Errorf("produce %s: %v", event, err)
		}
	})
}

// listEnds returns the end offsets of all partitions.
func (k *kafkaLoad) listEnds() (ends kadm.ListedOffsets) {
	k.fixture.waitUntil("Kafka's end offsets", func() (err error) {
		ends, err = k.admin.ListEndOffsets(k.fixture.ctx(), kafkaTopic)
		return cmp.Or(err, ends.Error())
	})
	return ends
}

// waitForCommits waits until every partition's commit has reached the end that it had at the call.
func (k *kafkaLoad) waitForCommits() {
	k.fixture.t.Helper()
	ends := k.listEnds()
	k.fixture.waitUntil(kafkaCluster+" to commit", func() error {
		commits, err := k.admin.FetchOffsets(k.fixture.ctx(), kafkaGroup)
		for id, end := range ends[kafkaTopic] {
			offset := commits[kafkaTopic][id].At
			err = cmp.Or(err, testcluster.Expect(offset >= end.Offset, "partition %d is at %d of %d", id, offset, end.Offset))
		}
		return err
	})
}
